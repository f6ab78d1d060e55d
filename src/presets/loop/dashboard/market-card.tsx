import { Sparkline } from "../../../dashboard/chart/sparkline.tsx";
import { amount, date, percent } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import type { Tone } from "../../../dashboard/ui/layout.tsx";
import type { MarketSummary } from "../overview.ts";
import { HOT_UTILIZATION } from "../trends.ts";
import { weekAxis } from "./axis.ts";

/** With this little cash left, lenders may be unable to withdraw. */
export const cashTone = (utilization: number | null | undefined): Tone | undefined =>
  (utilization ?? 0) >= HOT_UTILIZATION ? "warn" : undefined;

export function MarketCard({ market, color }: { market: MarketSummary; color: string }) {
  const { id, name, chainName, underlying, latest, latestYield, peak, weekly, vaults, borrowingVaults } = market;
  const facts = {
    "TVL, book value": amount(latest?.tvl, underlying.symbol),
    [peak?.value ? `Peak, ${date(peak.day)}` : "Peak"]: amount(peak?.value, underlying.symbol),
    "Below the peak": percent(peak?.drawdown, 1),
    "Quoted supply APR": percent(latest?.supply_apr),
    "Vaults borrowing": `${latest?.vault_debt_partial ? "At least " : ""}${borrowingVaults} of ${vaults.length}`,
  };
  return (
    <article class="card market-card">
      <div class="heading">
        <h2>
          <a href={href(["loop", id])}>{name}</a>
        </h2>
        <span class="note">{chainName}</span>
      </div>
      <dl class="lead">
        <div>
          <dt>Staker APY, 30d</dt>
          <dd class="figure">{percent(latestYield?.staker_apy_30d)}</dd>
        </div>
        <div>
          <dt>Cash utilization</dt>
          <dd class="figure" data-tone={cashTone(latest?.cash_utilization)}>
            {percent(latest?.cash_utilization, 1)}
          </dd>
        </div>
      </dl>
      {peak?.value ? (
        <Sparkline values={weekAxis(weekly).of(weekly, "tvl")} color={color} />
      ) : (
        <p class="note blank">Nothing has been deposited</p>
      )}
      <dl class="facts">
        {Object.entries(facts).map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </article>
  );
}
