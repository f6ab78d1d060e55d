import { Chart } from "../../../../dashboard/chart/chart.tsx";
import type { Trace } from "../../../../dashboard/chart/spec.ts";
import { amount, percent } from "../../../../dashboard/format.ts";
import { Columns, Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { sum } from "../../metrics.ts";
import { runningTotal } from "../../trends.ts";
import { dayAxis } from "../axis.ts";
import type { TabProps } from "../market-range.ts";

const WINDOWS = [7, 30, 90] as const;

export function YieldTab({ file, daily, latest, yields, flows, unit, flowPhrase }: TabProps) {
  const { x, of } = dayAxis(daily);
  const [earned, book] = [file.analytics.yield.at(-1), yields.at(-1)];
  const windows = (kind: "staker" | "realized") =>
    WINDOWS.map(
      (days, index): Trace => ({
        label: `${days} days`,
        values: of(yields, `${kind}_apy_${days}d`),
        color: ["faint", "series-1", "series-2"][index],
      }),
    );
  return (
    <>
      <Tiles>
        <Tile
          label="Staker APY, 30 days"
          value={percent(earned?.staker_apy_30d)}
          note={`Over 7 days: ${percent(earned?.staker_apy_7d)}`}
        />
        <Tile label="Staker APY, 90 days" value={percent(earned?.staker_apy_90d)} note="From the staking share" />
        <Tile label="Quoted supply APR" value={percent(latest.supply_apr)} note="If borrowers pay" />
        <Tile
          label="Book APY, 30 days"
          value={percent(book?.realized_apy_30d)}
          note={`Over 90 days: ${percent(book?.realized_apy_90d)}`}
        />
        <Tile
          label="Interest, book value"
          value={amount(sum(flows.map((row) => row.interest)))}
          unit={unit}
          note={`Accrued less paid, ${flowPhrase}`}
        />
        <Tile label="Pass-through" value={percent(book?.pass_through, 0)} note="Of interest, to lenders" />
      </Tiles>
      <Chart
        title="Earned against quoted"
        note="Stakers earn when the staking share rises. Yields are hidden on days when TVL was under 1% of its peak."
        x={x}
        unit="%"
        height={260}
        traces={[
          { label: "Staker APY, 30 days", values: of(yields, "staker_apy_30d"), shape: "area" },
          { label: "Quoted supply APR", values: of(daily, "supply_apr") },
          { label: "Book APY, 30 days", values: of(yields, "realized_apy_30d"), shape: "dashed", color: "faint" },
        ]}
      />
      <Columns>
        <Chart
          title="Staker APY"
          note="Income arrives in steps, so the short window swings."
          x={x}
          unit="%"
          traces={windows("staker")}
        />
        <Chart
          title="Book APY"
          note="The growth of a share's book value, which nobody can redeem at. It can be negative."
          x={x}
          unit="%"
          traces={windows("realized")}
        />
        <Chart
          title="Interest, book value"
          note="Accrued less paid, summed over the range."
          x={x}
          unit={unit}
          traces={[{ label: "Cumulative interest", values: runningTotal(of(flows, "interest")), shape: "area" }]}
        />
        <Chart
          title="Pass-through"
          note="The supply APR over the borrow APR times book utilization."
          x={x}
          unit="%"
          traces={[{ label: "Pass-through", values: of(yields, "pass_through") }]}
        />
      </Columns>
    </>
  );
}
