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

/** The USD value of a supply position and the part of it that backs debt, or null without a price. */
export function supplyValue({ market, shares, liquidationThreshold }: Holdings["supply"][number], quotes: Quotes) {
  const quote = quotes.get(market);
  if (quote?.price == null) return null;
  const usd = usdValue(shares, quote.supplyIndex, quote.price, floor);
  return { usd, weighted: floor(usd * BigInt(liquidationThreshold), BPS) };
}

export function debtValue({ market, shares }: Position, quotes: Quotes): bigint | null {
  const quote = quotes.get(market);
  return quote?.price == null ? null : usdValue(shares, quote.borrowIndex, quote.price, ceil);
}

/** Null if any position cannot be valued. Everything rounds against the account, as it does on chain. */
export function accountHealth({ supply, debt: loans }: Holdings, quotes: Quotes): Health | null {
  let [collateral, weighted, debt] = [0n, 0n, 0n];
  for (const position of supply) {
    const value = supplyValue(position, quotes);
    if (!value) return null;
    collateral += value.usd;
    weighted += value.weighted;
  }
  for (const position of loans) {
    const usd = debtValue(position, quotes);
    if (usd === null) return null;
    debt += usd;
  }
  return {
    collateral,
    weighted,
    debt,
    factor: debt === 0n ? MAX_FACTOR : min(floor(weighted * WAD, debt), MAX_FACTOR),
  };
}
