import { byDay, weekEnds } from "./days.ts";
import type { MarketFile } from "./market-file.ts";
import type { MarketDescription } from "./meta-file.ts";
import { indebted, underCollateralised } from "./risk.ts";
import { meaningfulYields, peakOf } from "./trends.ts";

/** No market's id has a dot, so no market's file can take this name. */
export const OVERVIEW_FILE = "loop.overview";

/** A market's latest figures, and its history a week at a time. */
export function summarise({ daily, vaults, analytics }: MarketFile) {
  const yields = byDay(meaningfulYields(daily, analytics.yield));
  return {
    latest: daily.at(-1) ?? null,
    latestYield: analytics.yield.at(-1) ?? null,
    peak: peakOf(daily),
    weekly: weekEnds(daily).map(({ day, tvl, cash_utilization, supply_apr }) => ({
      day,
      tvl,
      cash_utilization,
      supply_apr,
      staker_apy_90d: yields.get(day)?.staker_apy_90d ?? null,
    })),
    borrowingVaults: indebted(vaults).length,
    underCollateralised: underCollateralised(vaults),
  };
}

export type MarketSummary = MarketDescription & ReturnType<typeof summarise>;

export interface OverviewFile {
  markets: MarketSummary[];
}
