import { Chart } from "../../../../dashboard/chart/chart.tsx";
import { amount, date, percent, plural, precise, signed } from "../../../../dashboard/format.ts";
import { Badge, Columns, Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { minus, over } from "../../metrics.ts";
import { peakOf } from "../../trends.ts";
import { dayAxis } from "../axis.ts";
import { cashTone } from "../market-card.tsx";
import type { TabProps } from "../market-range.ts";
import { VaultTable } from "../vault-table.tsx";

function describeTrend({ daily, latest, range, changePhrase }: TabProps, column: "tvl" | "total_borrowed"): string {
  if (range === "all") {
    const peak = peakOf(daily, column);
    return peak?.value ? `Peak ${amount(peak.value)}, ${date(peak.day)}` : "Never above zero";
  }
  const change = minus(over(latest[column], daily[0]?.[column] ?? null), 1);
  return `${signed(change, (value) => percent(value, 1))} ${changePhrase}`;
}

export function OverviewTab(props: TabProps) {
  const { market, file, daily, latest, unit } = props;
  const { x, of } = dayAxis(daily);
  const partial = daily.map((row) => row.collateral_value_partial || row.vault_debt_partial);
  const partialDays = partial.filter(Boolean).length;
  const collateral = (isPartial: boolean) =>
    of(
      daily.filter((row) => row.collateral_value_partial === isPartial),
      "collateral_value",
    );
  return (
    <>
      <Tiles>
        <Tile
          label="Staker APY, 30 days"
          value={percent(file.analytics.yield.at(-1)?.staker_apy_30d)}
          note="What stakers really earned"
        />
        <Tile
          label="Cash utilization"
          value={percent(latest.cash_utilization, 1)}
          tone={cashTone(latest.cash_utilization)}
          note={`${amount(latest.available_liquidity, unit)} in cash`}
        />
        <Tile label="TVL, book value" value={amount(latest.tvl)} unit={unit} note={describeTrend(props, "tvl")} />
        <Tile
          label="Borrowed"
          value={amount(latest.total_borrowed)}
          unit={unit}
          note={describeTrend(props, "total_borrowed")}
        />
        <Tile label="Borrow APR" value={percent(latest.borrow_apr)} note="Not compounded" />
        <Tile label="Supply APR" value={percent(latest.supply_apr)} note="As quoted to lenders" />
      </Tiles>
      <Columns>
        <Chart
          title="TVL and loans"
          note="TVL is book value: it counts interest that is owed and unpaid."
          x={x}
          unit={unit}
          traces={[
            { label: "TVL", values: of(daily, "tvl"), shape: "area" },
            { label: "Borrowed", values: of(daily, "total_borrowed") },
          ]}
        />
        <Chart
          title="Utilization"
          note="Unpaid interest can make a pool with no cash look partly idle on the books."
          x={x}
          unit="%"
          traces={[
            { label: "By cash", values: of(daily, "cash_utilization"), shape: "area" },
            { label: "By book value", values: of(daily, "utilization"), shape: "dashed" },
          ]}
        />
        <Chart
          title="Rates"
          note="Yearly, and not compounded."
          x={x}
          unit="%"
          traces={[
            { label: "Borrow APR", values: of(daily, "borrow_apr") },
            { label: "Supply APR", values: of(daily, "supply_apr") },
          ]}
        />
        <Chart
          title="Collateral and debt"
          note={
            partialDays > 0
              ? `On ${plural(partialDays, "day")} a total lacks a vault whose call reverted.`
              : "Summed over all vaults."
          }
          actions={partial.at(-1) && <Badge tone="warn">Partial</Badge>}
          x={x}
          unit={unit}
          traces={[
            { label: "Collateral", values: collateral(false) },
            { label: "Debt", values: of(daily, "vault_debt") },
            ...(partialDays > 0
              ? [
                  {
                    label: "Collateral, partial",
                    values: collateral(true),
                    shape: "dashed" as const,
                    color: "series-5",
                  },
                ]
              : []),
          ]}
        />
        <Chart
          title="Share prices"
          note={`${market.pool.symbol} redeems at 1. Its book value is TVL for each share, which can be above or below 1.`}
          x={x}
          fit
          format={precise}
          traces={[
            ...(market.staking
              ? [{ label: `${market.staking.symbol}, in ${market.pool.symbol}`, values: of(daily, "slp_price") }]
              : []),
            { label: `${market.pool.symbol}, book value`, values: of(daily, "lp_price"), shape: "dashed" },
          ]}
        />
        <Chart
          title="Staked and locked"
          note="Pool shares, at book value."
          x={x}
          unit={unit}
          traces={[
            { label: "Staked", values: of(daily, "staked_tvl"), shape: "area" },
            { label: "Locked", values: of(daily, "locked_tvl"), shape: "area" },
          ]}
        />
      </Columns>
      <VaultTable {...props} />
    </>
  );
}
