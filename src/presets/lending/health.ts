import { accrued, BPS, ceil, floor, min, RAY, type Round, WAD } from "./math.ts";
import type { Market, Price } from "./schema.ts";
import type { Position, SupplyPosition } from "./shapes.ts";

/** What a market's shares are worth at one moment. */
export interface Quote {
  supplyIndex: bigint;
  borrowIndex: bigint;
  /** Null when the oracle has none that the contracts would use. */
  price: bigint | null;
}

/** By market. One whose state is not known has none. */
export type Quotes = ReadonlyMap<string, Quote>;

export interface Holdings {
  supply: readonly Pick<SupplyPosition, "market" | "shares" | "liquidationThreshold">[];
  debt: readonly Position[];
}

export interface Health {
  /** USD to 18 places, as are the others. */
  collateral: bigint;
  /** The collateral, each position counted at its liquidation threshold. */
  weighted: bigint;
  debt: bigint;
  /** Below 1 the account can be liquidated. */
  factor: bigint;
}

const MAX_FACTOR = 2n ** 127n - 1n;

export function quotesAt(markets: Iterable<Market>, prices: Record<string, Price>, time: number): Quotes {
  const quotes = new Map<string, Quote>();
  for (const { id, asset, state, params } of markets) {
    const usd = prices[asset]?.usd;
    if (state && params) quotes.set(id, { ...accrued(state, params, time * 1000), price: usd ? BigInt(usd) : null });
  }
  return quotes;
}

function usdValue(shares: string, index: bigint, price: bigint, round: Round): bigint {
  return round(round(round(BigInt(shares) * index, RAY), RAY / WAD) * price, WAD);
}

/** Null if any position cannot be valued. Everything rounds against the account, as it does on chain. */
export function accountHealth({ supply, debt: loans }: Holdings, quotes: Quotes): Health | null {
  let [collateral, weighted, debt] = [0n, 0n, 0n];
  for (const { market, shares, liquidationThreshold } of supply) {
    const quote = quotes.get(market);
    if (quote?.price == null) return null;
    const usd = usdValue(shares, quote.supplyIndex, quote.price, floor);
    collateral += usd;
    weighted += floor(usd * BigInt(liquidationThreshold), BPS);
  }
  for (const { market, shares } of loans) {
    const quote = quotes.get(market);
    if (quote?.price == null) return null;
    debt += usdValue(shares, quote.borrowIndex, quote.price, ceil);
  }
  return {
    collateral,
    weighted,
    debt,
    factor: debt === 0n ? MAX_FACTOR : min(floor(weighted * WAD, debt), MAX_FACTOR),
  };
}
