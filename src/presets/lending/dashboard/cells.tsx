import { amount, count, fixed, percent, shorten, UNKNOWN } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import { Id } from "../../../dashboard/ui/copy.tsx";
import { Badge } from "../../../dashboard/ui/layout.tsx";
import type { AccountReport } from "../routes/accounts.ts";
import type { Quantity } from "../routes/quantity.ts";

interface InMarket {
  market: string | null;
  symbol: string | null;
}

/** Anyone can give a token any symbol, so the market's own page shows its contract too. */
export const tokenName = ({ market, symbol }: InMarket): string => symbol ?? shorten(market?.split(":")[1] ?? "", 4);

export const marketName = (where: InMarket): string => `${tokenName(where)} · hub ${where.market?.split(":")[0]}`;

export const tokens = (quantity: Quantity | null, where: InMarket): string => amount(quantity?.value, tokenName(where));

export const usd = (quantity: Quantity | null | undefined): string => amount(quantity?.value, "USD");

/** A factor beyond this says only that the debt is dust. */
const MAX_FACTOR = 1_000;

/** An account with debt and no factor may be liquidatable, so it must not look like one with no debt. */
export function HealthFactor({ healthFactor, debt }: Pick<AccountReport, "healthFactor" | "debt">) {
  if (debt.length === 0) return "No debt";
  if (!healthFactor?.value) return <Badge tone="warn">Unknown: no price</Badge>;
  if (Number(healthFactor.value) > MAX_FACTOR) return `> ${count(MAX_FACTOR)}`;
  return (
    <span class="toned" data-tone={isLiquidatable(healthFactor) ? "bad" : undefined} title={healthFactor.value}>
      {fixed(healthFactor.value)}
    </span>
  );
}

/** By its digits, since a float takes the last step below 1 for 1. */
export const isLiquidatable = (factor: Quantity | null): boolean => /^0(\.|$)/.test(factor?.value ?? "");

/** The API's sentences, which name a market by its id. */
export function describeObstacles({ obstacles, supply, debt }: AccountReport): string[] {
  const positions = [...supply, ...debt];
  return obstacles.map((text) => {
    const where = positions.find(({ market }) => text.startsWith(market));
    return where ? marketName(where) + text.slice(where.market.length) : text;
  });
}

export const basisPoints = (bps: number | undefined, digits = 2): string =>
  percent(bps === undefined ? null : bps / 10_000, digits);

export const MarketLink = (where: InMarket) =>
  where.market ? <a href={href(["lending", "markets", where.market])}>{marketName(where)}</a> : UNKNOWN;

export const AccountLink = ({ id }: { id: string | null }) =>
  id === null ? UNKNOWN : <a href={href(["lending", "accounts", id])}>#{id}</a>;

export const Owner = ({ of }: { of: string }) => <Id of={of} href={href(["lending", "accounts"], { owner: of })} />;

/** One line for each of several amounts in a cell. */
export const Lines = ({ of }: { of: readonly string[] }) => of.map((line, index) => <div key={index}>{line}</div>);

/** As it is typed, or copied from a page. */
export const accountNumber = (text: string | null | undefined): string => (text ?? "").replace(/[#,\s]/g, "");
