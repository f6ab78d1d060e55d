import { amount, shorten, UNKNOWN } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import type { Quantity } from "../routes/catalogue.ts";

interface InMarket {
  market: string | null;
  symbol: string | null;
}

/** Anyone can give a token any symbol, so the market's own page shows its contract too. */
export const tokenName = ({ market, symbol }: InMarket): string => symbol ?? shorten(market?.split(":")[1] ?? "", 4);

export const marketName = (where: InMarket): string => `${tokenName(where)} · hub ${where.market?.split(":")[0]}`;

export const tokens = (quantity: Quantity | null, where: InMarket): string => amount(quantity?.value, tokenName(where));

export const usd = (quantity: Quantity | null | undefined): string => amount(quantity?.value, "USD");

/** Cut, not rounded: 0.99996 must not read as 1. */
export function healthFactor(quantity: Quantity | null): string {
  const [whole, fraction = ""] = quantity?.value?.split(".") ?? [];
  if (!whole) return UNKNOWN;
  return whole.length > 3 ? amount(whole) : `${whole}.${fraction.padEnd(4, "0").slice(0, 4)}`;
}

export const MarketLink = (where: InMarket) =>
  where.market ? <a href={href(["lending", "markets", where.market])}>{marketName(where)}</a> : UNKNOWN;

export const AccountLink = ({ id }: { id: string | null }) =>
  id === null ? UNKNOWN : <a href={href(["lending", "accounts", id])}>#{id}</a>;

export const Address = ({ of }: { of: string }) => <code title={of}>{shorten(of)}</code>;

/** One line for each of several amounts in a cell. */
export const Lines = ({ of }: { of: readonly string[] }) => of.map((line, index) => <div key={index}>{line}</div>);
