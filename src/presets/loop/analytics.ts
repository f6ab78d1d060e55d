// What Loop's end-of-day rows say when set beside one another: the `analytics` part of a market's file.
import { sortBy } from "es-toolkit";
import { addDays, allVaults, byDay, type MarketDay, type VaultDays } from "./days.ts";
import { type Figure, minus, over, sum, times, withShares } from "./metrics.ts";

const ORACLE_MOVE = 0.2;

/** The growth of a price over some days, compounded to a year. */
export function apy(before: Figure, after: Figure, days: number): Figure {
  const growth = over(after, before);
  const yearly = growth !== null && growth > 0 ? growth ** (365 / days) - 1 : null;
  return Number.isFinite(yearly) ? yearly : null;
}

/** `realized_apy` rests on `lp_price`, which nobody can redeem at. `staker_apy` is what a staker could take out. */
function yields(daily: readonly MarketDay[]) {
  const rows = byDay(daily);
  return daily.map((row) => {
    const earlier = (days: number) => rows.get(addDays(row.day, -days));
    const apyOf = (price: "lp_price" | "slp_price", days: number) =>
      apy(earlier(days)?.[price] ?? null, row[price], days);
    return {
      day: row.day,
      realized_apy_7d: apyOf("lp_price", 7),
      realized_apy_30d: apyOf("lp_price", 30),
      realized_apy_90d: apyOf("lp_price", 90),
      pass_through: over(row.supply_apr, times(row.borrow_apr, row.utilization)),
      staker_apy_7d: apyOf("slp_price", 7),
      staker_apy_30d: apyOf("slp_price", 30),
      staker_apy_90d: apyOf("slp_price", 90),
    };
  });
}

function flows(daily: readonly MarketDay[]) {
  return daily.flatMap((today, index) => {
    const yesterday = daily[index - 1];
    if (yesterday?.day !== addDays(today.day, -1)) return [];
    const tvl_change = minus(today.tvl, yesterday.tvl);
    const byPrice = {
      interest: times(yesterday.lp_supply, minus(today.lp_price, yesterday.lp_price)),
      net_flow: times(minus(today.lp_supply, yesterday.lp_supply), today.lp_price),
    };
    // A pool with no shares has no share price, so all that its TVL changed by was deposited or withdrawn.
    const hadNoShares = today.lp_supply === 0 || yesterday.lp_supply === 0;
    return {
      day: today.day,
      tvl_change,
      ...(hadNoShares ? { interest: tvl_change === null ? null : 0, net_flow: tvl_change } : byPrice),
      borrow_change: minus(today.total_borrowed, yesterday.total_borrowed),
    };
  });
}

function concentration(vaults: VaultDays) {
  const days = Map.groupBy(sortBy(allVaults(vaults), ["day"]), ({ day }) => day);
  return [...days].map(([day, rows]) => {
    const shares = withShares(rows).flatMap(({ debt_share }) => debt_share ?? []);
    return {
      day,
      debt_hhi: sum(shares.map((share) => share ** 2)),
      top_vault_share: shares.length > 0 ? Math.max(...shares) : null,
      borrowing_vaults: rows.filter(({ total_debt }) => (total_debt ?? 0) > 0).length,
    };
  });
}

export interface OracleEvent {
  vault: string;
  day: string;
  kind: "move" | "reverted";
  from: number;
  to: Figure;
  change: Figure;
}

function oracleEvents(vaults: VaultDays): OracleEvent[] {
  const events = Object.entries(vaults).flatMap(([vault, rows]) =>
    rows.flatMap(({ day, spot_price: to }, index): OracleEvent[] => {
      const from = rows[index - 1]?.spot_price ?? null;
      if (from === null) return [];
      if (to === null) return [{ vault, day, kind: "reverted", from, to, change: null }];
      const change = minus(over(to, from), 1);
      // In binary, 1.2 / 1 - 1 falls just short of 0.2.
      const isMove = change !== null && Math.abs(change) >= ORACLE_MOVE - Number.EPSILON;
      return isMove ? [{ vault, day, kind: "move", from, to, change }] : [];
    }),
  );
  return sortBy(events, ["day", "vault"]);
}

export function analyticsOf(daily: readonly MarketDay[], vaults: VaultDays) {
  return {
    yield: yields(daily),
    flows: flows(daily),
    concentration: concentration(vaults),
    oracleEvents: oracleEvents(vaults),
  };
}

export type Analytics = ReturnType<typeof analyticsOf>;

/** What a market's published file holds. */
export interface MarketFile {
  market: string;
  daily: MarketDay[];
  vaults: VaultDays;
  analytics: Analytics;
}
