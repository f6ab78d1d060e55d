import type { MarketState, Params } from "./shapes.ts";

// The contracts' fixed-point arithmetic, step for step: a result is only exact if it rounds where they do.

export const RAY = 10n ** 27n;
export const WAD = 10n ** 18n;
export const BPS = 10_000n;

const YEAR_MS = 31_556_926_000;
const MAX_INDEX = 10n ** 36n;
const SERIES_TERMS = 8n;

export type Round = (dividend: bigint, divisor: bigint) => bigint;

export const floor: Round = (x, y) => x / y;
export const ceil: Round = (x, y) => (x + y - 1n) / y;
export const half: Round = (x, y) => (x + y / 2n) / y;

export const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
const mul = (a: bigint, b: bigint): bigint => half(a * b, RAY);
const div = (a: bigint, b: bigint): bigint => (b === 0n ? 0n : half(a * RAY, b));

export type Totals = Record<Exclude<keyof MarketState, "lastTimestamp">, bigint>;

export function parseTotals({ supplyIndex, borrowIndex, cash, supplied, borrowed, revenue }: MarketState): Totals {
  return {
    supplyIndex: BigInt(supplyIndex),
    borrowIndex: BigInt(borrowIndex),
    cash: BigInt(cash),
    supplied: BigInt(supplied),
    borrowed: BigInt(borrowed),
    revenue: BigInt(revenue),
  };
}

/** Shares have 27 decimals whatever the token's are, and the contracts round twice on the way. */
export function sharesToTokens(shares: bigint, index: bigint, decimals: number, round: Round): bigint {
  return round(round(shares * index, RAY), 10n ** BigInt(27 - decimals));
}

/** In tokens, as the pool's four views give them. */
export function tokenAmounts(
  { supplied, borrowed, revenue, cash, supplyIndex, borrowIndex }: Totals,
  decimals: number,
) {
  return {
    supplied: sharesToTokens(supplied, supplyIndex, decimals, half),
    borrowed: sharesToTokens(borrowed, borrowIndex, decimals, half),
    cash,
    revenue: sharesToTokens(revenue, supplyIndex, decimals, floor),
  };
}

export const utilizationRate = ({ borrowed, borrowIndex, supplied, supplyIndex }: Totals): bigint =>
  div(mul(borrowed, borrowIndex), mul(supplied, supplyIndex));

function borrowRateAt(utilization: bigint, params: Params): bigint {
  const used = min(utilization, RAY);
  const [mid, optimal] = [BigInt(params.midUtilization), BigInt(params.optimalUtilization)];
  const [first, second, third] = [BigInt(params.slope1), BigInt(params.slope2), BigInt(params.slope3)];
  let rise: bigint;
  if (used < mid) rise = div(mul(used, first), mid);
  else if (used < optimal) rise = first + div(mul(used - mid, second), optimal - mid);
  else rise = first + second + div(mul(used - optimal, third), RAY - optimal);
  return min(BigInt(params.baseBorrowRate) + rise, BigInt(params.maxBorrowRate));
}

/** Yearly, before compounding. */
export function interestRates(totals: Totals, params: Params): { borrowRate: bigint; depositRate: bigint } {
  const utilization = utilizationRate(totals);
  const borrowRate = borrowRateAt(utilization, params);
  return { borrowRate, depositRate: half(mul(utilization, borrowRate) * (BPS - BigInt(params.reserveFactor)), BPS) };
}

/** e^x by its series. */
function growthOver(x: bigint): bigint {
  let [sum, power, factorial] = [RAY, RAY, 1n];
  for (let term = 1n; term <= SERIES_TERMS; term++) {
    power = mul(power, x);
    factorial *= term;
    sum += half(power, factorial);
  }
  return sum;
}

function accrueOnce(totals: Totals, params: Params, elapsedMs: number): Totals {
  const { supplied, borrowed } = totals;
  const perMs = half(borrowRateAt(utilizationRate(totals), params), BigInt(YEAR_MS));
  const borrowIndex = min(mul(totals.borrowIndex, growthOver(perMs * BigInt(elapsedMs))), MAX_INDEX);

  const interest = mul(borrowed, borrowIndex) - mul(borrowed, totals.borrowIndex);
  const reward = interest - half(interest * BigInt(params.reserveFactor), BPS);
  const held = mul(supplied, totals.supplyIndex);
  const raised = reward === 0n || held === 0n ? 0n : min(floor((held + reward) * RAY, supplied), MAX_INDEX);
  const supplyIndex = max(raised, totals.supplyIndex);

  // The protocol takes its fee, and whatever rounding kept from the suppliers.
  const earned = floor((interest - (mul(supplied, supplyIndex) - held)) * RAY, supplyIndex);
  return { ...totals, borrowIndex, supplyIndex, supplied: supplied + earned, revenue: totals.revenue + earned };
}

/** The market as it would be stored if somebody touched it at that time. */
export function accrued(state: MarketState, params: Params, timeMs: number): Totals {
  let totals = parseTotals(state);
  for (let leftMs = timeMs - state.lastTimestamp; leftMs > 0; leftMs -= YEAR_MS) {
    totals = accrueOnce(totals, params, Math.min(leftMs, YEAR_MS));
  }
  return totals;
}
