import { Chart } from "../../../dashboard/chart/chart.tsx";
import { paletteColor } from "../../../dashboard/chart/spec.ts";
import { Columns } from "../../../dashboard/ui/layout.tsx";
import type { MarketSummary } from "../overview.ts";
import { weekAxis, weekOf } from "./axis.ts";
import { MarketCard } from "./market-card.tsx";
import { Shortfalls } from "./shortfalls.tsx";

export function Markets({ markets }: { markets: readonly MarketSummary[] }) {
  const weeks = weekAxis(markets.flatMap(({ weekly }) => weekly));
  const across = (column: "staker_return" | "cash_utilization" | "supply_apr") => ({
    x: weeks.x,
    describeX: weekOf,
    unit: "%",
    // A pool that has always been empty would only add a line along the axis.
    traces: markets.flatMap(({ name, weekly, peak }, index) =>
      peak?.value ? { label: name, values: weeks.of(weekly, column), color: paletteColor(index) } : [],
    ),
  });
  return (
    <>
      <div class="market-cards">
        {markets.map((market, index) => (
          <MarketCard key={market.id} market={market} color={paletteColor(index)} />
        ))}
      </div>
      <Columns>
        <Chart
          title="What stakers earned"
          note="The growth of the staking share's price since its first day."
          {...across("staker_return")}
        />
        <Chart
          title="Cash utilization"
          note="Loans over loans plus cash. At 100% nobody can withdraw."
          {...across("cash_utilization")}
        />
      </Columns>
      <Shortfalls markets={markets} />
      <Chart
        title="Quoted supply APR"
        note="What each pool quotes to lenders, whether or not borrowers pay it."
        {...across("supply_apr")}
      />
    </>
  );
}
