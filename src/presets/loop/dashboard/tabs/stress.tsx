import { clamp, range } from "es-toolkit";
import { useState } from "preact/hooks";
import { Chart } from "../../../../dashboard/chart/chart.tsx";
import { amount, count, percent } from "../../../../dashboard/format.ts";
import { setQuery, useRoute } from "../../../../dashboard/route.ts";
import { Badge, Card, Notice, Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { Empty } from "../../../../dashboard/ui/states.tsx";
import { Table } from "../../../../dashboard/ui/table.tsx";
import { over } from "../../metrics.ts";
import { indebted, stressTest, withUnknownDebt } from "../../risk.ts";
import { type TabProps, vaultName } from "../market-range.ts";

const [DEFAULT_FALL, MAX_FALL] = [20, 90];

const FALLS = range(MAX_FALL + 1);

function fallIn(query: URLSearchParams): number {
  const fall = Number.parseInt(query.get("fall") ?? "", 10);
  return Number.isNaN(fall) ? DEFAULT_FALL : clamp(fall, 0, MAX_FALL);
}

const UnknownDebts = ({ of }: { of: readonly string[] }) => (
  <Notice tone="warn" title="Left out, since their debt could not be read:">
    {of.join("; ")}.
  </Notice>
);

function Outcome({ liquidatable, uncovered, margin }: { liquidatable: boolean; uncovered: number; margin: number }) {
  if (uncovered > 0) return <Badge tone="bad">Uncovered</Badge>;
  if (liquidatable) return <Badge tone="warn">Liquidatable</Badge>;
  return margin < 1e-12 ? <Badge tone="warn">At the limit</Badge> : <Badge tone="good">Safe</Badge>;
}

export function StressTest({ market, file, unit }: TabProps) {
  // The address follows only when the slider is let go: browsers limit how often it may change.
  const [dragged, setDragged] = useState<number | null>(null);
  const shared = fallIn(useRoute().query);
  const fall = dragged ?? shared;
  const debtors = indebted(file.vaults);
  const unknown = withUnknownDebt(file.vaults).map((vault) => vaultName(market, vault));
  if (debtors.length === 0) {
    return (
      <Card title="Stress test">
        {unknown.length > 0 ? <UnknownDebts of={unknown} /> : <Empty title="No vault has any debt" />}
      </Card>
    );
  }

  const { tested, leftOut, debt, debtAtRisk, uncovered } = stressTest(debtors, fall / 100);
  const curve = FALLS.map((one) => stressTest(debtors, one / 100));
  const isPartial = unknown.length > 0 || leftOut.length > 0;
  const shareOfDebt = (part: number) =>
    `${percent(over(part, debt), 0)} of ${amount(debt, unit)}${isPartial ? " that can be tested" : ""}`;
  const ifTested = (figure: number) => (tested.length > 0 ? figure : null);
  const omitted = leftOut.map((row) => `${vaultName(market, row.vault)}, owing ${amount(row.total_debt, unit)}`);
  return (
    <>
      <Card
        title="Stress test"
        note="On the latest figures. Each vault counts as one position, so single borrowers can be liquidated sooner. Its margin is the largest fall from today's prices that it can take."
      >
        <Tiles>
          <Tile
            label="Vaults liquidatable"
            value={count(ifTested(tested.filter((row) => row.liquidatable).length))}
            unit={`of ${tested.length}`}
            note="Below their liquidation ratio"
          />
          <Tile
            label="Debt at risk"
            value={amount(ifTested(debtAtRisk))}
            unit={unit}
            tone={debtAtRisk > 0 ? "warn" : undefined}
            note={shareOfDebt(debtAtRisk)}
          />
          <Tile
            label="Uncovered debt"
            value={amount(ifTested(uncovered))}
            unit={unit}
            tone={uncovered > 0 ? "bad" : undefined}
            note={shareOfDebt(uncovered)}
          />
        </Tiles>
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
              setQuery({ fall: currentTarget.value }, { replace: true });
              setDragged(null);
            }}
          />
          <span class="figure">{fall}%</span>
        </div>
        <Table
          label="Vaults under stress"
          rows={tested}
          empty="No vault can be tested"
          columns={[
            { label: "Vault", wrap: true, cell: ({ vault }) => vaultName(market, vault) },
            {
              label: "Outcome",
              cell: (row) => <Outcome {...row} margin={(row.drop_to_liquidation ?? 0) - fall / 100} />,
            },
            { label: "Debt", numeric: true, cell: (row) => amount(row.total_debt, unit) },
            { label: "Collateral after the fall", numeric: true, cell: (row) => amount(row.collateral, unit) },
            { label: "Margin", numeric: true, cell: (row) => percent(row.drop_to_liquidation, 1, fall / 100) },
          ]}
        />
        {unknown.length > 0 && <UnknownDebts of={unknown} />}
        {omitted.length > 0 && (
          <Notice tone="warn" title="Left out, for lack of a price or a ratio:">
            {omitted.join("; ")}.
          </Notice>
        )}
      </Card>
      <Chart
        title="Debt at each fall"
        note="Uncovered debt is what the collateral would no longer repay."
        x={FALLS}
        xAxis={{ label: "Fall in collateral prices", format: (one) => `${one}%` }}
        empty="No vault can be tested"
        marker={fall}
        unit={unit}
        traces={[
          {
            label: "At risk",
            values: curve.map((result) => ifTested(result.debtAtRisk)),
            shape: "step",
            color: "series-2",
          },
          {
            label: "Uncovered",
            values: curve.map((result) => ifTested(result.uncovered)),
            shape: "area",
            color: "bad",
          },
        ]}
      />
    </>
  );
}
