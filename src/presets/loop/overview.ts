import type { MarketFile } from "./analytics.ts";
import { weekEnds } from "./days.ts";
import { minus, over } from "./metrics.ts";
import type { Chain, Market } from "./registry.ts";
import { indebted, underCollateralised } from "./risk.ts";
import { peakOf } from "./trends.ts";

/** No market's id has a dot, so no market's file can take this name. */
export const OVERVIEW_FILE = "loop.overview";

export function describeMarket({ id, name, underlying, pool, staking, vaults }: Market, chain: Chain) {
  const token = ({ address, symbol, decimals }: Market["underlying"]) => ({ address, symbol, decimals });
  const share = ({ address, symbol }: Market["pool"]) => ({ address, symbol });
  return {
    id,
    name,
    chain: chain.id,
    chainName: chain.name,
    chainId: chain.chainId,
    explorer: chain.explorer,
    underlying: token(underlying),
    pool: share(pool),
    staking: staking ? share(staking) : null,
    vaults: vaults.map((vault) => ({
      id: vault.id,
      name: vault.name,
      address: vault.address,
      collateral: token(vault.collateral),
      registered: vault.creditManager,
      notes: vault.note,
    })),
  };
}

type MarketDescription = ReturnType<typeof describeMarket>;

/** A market's latest figures, and its history a week at a time. */
export function summarise({ daily, vaults, analytics }: MarketFile) {
  const firstPrice = daily.find(({ slp_price }) => slp_price !== null)?.slp_price ?? null;
  return {
    latest: daily.at(-1) ?? null,
    latestYield: analytics.yield.at(-1) ?? null,
    peak: peakOf(daily),
    weekly: weekEnds(daily).map(({ day, tvl, cash_utilization, supply_apr, slp_price }) => ({
      day,
      tvl,
      cash_utilization,
      supply_apr,
      staker_return: minus(over(slp_price, firstPrice), 1),
    })),
    borrowingVaults: indebted(vaults).length,
    underCollateralised: underCollateralised(vaults),
  };
}

export type MarketSummary = MarketDescription & ReturnType<typeof summarise>;

export interface OverviewFile {
  markets: MarketSummary[];
}
