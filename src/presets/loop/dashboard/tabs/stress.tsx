import { clamp, range } from "es-toolkit";
import { useState } from "preact/hooks";
import { Chart } from "../../../../dashboard/chart/chart.tsx";
import { amount, percent } from "../../../../dashboard/format.ts";
import { setQuery, useRoute } from "../../../../dashboard/route.ts";
import { Badge, Card, Columns, Notice, Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { Empty } from "../../../../dashboard/ui/states.tsx";
import { Table } from "../../../../dashboard/ui/table.tsx";
import { over } from "../../metrics.ts";
import { indebted, stressTest } from "../../risk.ts";
import { type TabProps, vaultName } from "../market-range.ts";

const [DEFAULT_FALL, MAX_FALL] = [20, 90];

const FALLS = range(MAX_FALL + 1);

function fallIn(query: URLSearchParams): number {
  const fall = Number.parseInt(query.get("fall") ?? "", 10);
  return Number.isNaN(fall) ? DEFAULT_FALL : clamp(fall, 0, MAX_FALL);
}

export function StressTest({ market, file, unit }: TabProps) {
  // The address follows only when the slider is let go: browsers limit how often it may change.
  const [dragged, setDragged] = useState<number | null>(null);
  const shared = fallIn(useRoute().query);
  const fall = dragged ?? shared;
  const debtors = indebted(file.vaults);
  if (debtors.length === 0) {
    return (
      <Card title="Stress test">
        <Empty title="No vault has any debt" />
      </Card>
    );
  }

  const { tested, leftOut, debt, debtAtRisk, uncovered } = stressTest(debtors, fall / 100);
  const curve = FALLS.map((one) => stressTest(debtors, one / 100));
  const shareOfDebt = (part: number) => `${percent(over(part, debt), 0)} of ${amount(debt, unit)}`;
  const omitted = leftOut.map((row) => `${vaultName(market, row.vault)}, owing ${amount(row.total_debt, unit)}`);
  return (
    <>
      <Card
        title="Stress test"
        note="On the latest figures. Each vault counts as one position, so single borrowers can be liquidated sooner."
      >
        <div class="shock">
          <label for="shock">Collateral prices fall by</label>
          <input
            id="shock"
            type="range"
            max={MAX_FALL}
            value={fall}
            aria-valuetext={`${fall}%`}
            onInput={({ currentTarget }) => setDragged(currentTarget.valueAsNumber)}
            onChange={({ currentTarget }) => {
              setQuery({ fall: currentTarget.value });
              setDragged(null);
            }}
          />
          <span class="figure">{fall}%</span>
        </div>
        <Tiles>
          <Tile
            label="Vaults liquidatable"
            value={tested.filter((row) => row.liquidatable).length}
            unit={`of ${tested.length}`}
            note="Below their liquidation ratio"
          />
          <Tile
            label="Debt at risk"
            value={amount(debtAtRisk)}
            unit={unit}
            tone={debtAtRisk > 0 ? "warn" : undefined}
            note={shareOfDebt(debtAtRisk)}
          />
          <Tile
            label="Uncovered debt"
            value={amount(uncovered)}
            unit={unit}
            tone={uncovered > 0 ? "bad" : undefined}
            note={shareOfDebt(uncovered)}
          />
        </Tiles>
        {omitted.length > 0 && (
          <Notice tone="warn" title="Left out, for lack of a price or a ratio:">
            {omitted.join("; ")}.
          </Notice>
        )}
      </Card>
      <Columns>
        <Chart
          title="Debt at each fall"
          note="Uncovered debt is what the collateral would no longer repay."
          x={FALLS}
          xAxis={{ label: "Fall in collateral prices", format: (one) => `${one}%` }}
          marker={fall}
          unit={unit}
          traces={[
            { label: "At risk", values: curve.map((result) => result.debtAtRisk), shape: "step", color: "series-2" },
            { label: "Uncovered", values: curve.map((result) => result.uncovered), shape: "area", color: "bad" },
          ]}
        />
        <Card
          title={`Vaults after a fall of ${fall}%`}
          note={`In ${unit}. The margin is the fall that makes a vault liquidatable.`}
        >
          <Table
            label="Vaults under stress"
            rows={tested}
            columns={[
              { label: "Vault", cell: ({ vault }) => vaultName(market, vault) },
              {
                label: "Outcome",
                cell: (row) =>
                  row.liquidatable ? (
                    <Badge tone={row.uncovered > 0 ? "bad" : "warn"}>
                      {row.uncovered > 0 ? "Uncovered" : "Liquidatable"}
                    </Badge>
                  ) : (
                    <Badge tone="good">Safe</Badge>
                  ),
              },
              { label: "Debt", numeric: true, cell: (row) => amount(row.total_debt) },
              { label: "Collateral", numeric: true, cell: (row) => amount(row.collateral) },
              { label: "Margin", numeric: true, cell: (row) => percent(row.drop_to_liquidation, 0) },
            ]}
          />
        </Card>
      </Columns>
    </>
  );
}
