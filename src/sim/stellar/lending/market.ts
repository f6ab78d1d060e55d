import { address, bool, contractNamed, i128, type Json, struct, u32, u64, vec } from "../scval.ts";

// The pool's arithmetic. The indexer has its own, and the two are written apart so that each can check the other.

export const RAY = 10n ** 27n;
export const WAD = 10n ** 18n;
const YEAR_MS = 31_556_926_000n;

export type Rounding = (top: bigint, bottom: bigint) => bigint;
export const down: Rounding = (top, bottom) => top / bottom;
export const up: Rounding = (top, bottom) => (top + bottom - 1n) / bottom;
export const nearest: Rounding = (top, bottom) => (top + bottom / 2n) / bottom;

export const least = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const times = (a: bigint, b: bigint): bigint => nearest(a * b, RAY);
const over = (a: bigint, b: bigint): bigint => nearest(a * RAY, b);
const percent = (value: number): bigint => (RAY * BigInt(value)) / 100n;

export interface Token {
  symbol: string;
  asset: string;
  decimals: number;
  /** In USD, around which the price moves by up to `swing`. */
  usd: number;
  swing: number;
  threshold: number;
}

export const TOKENS: Token[] = [
  { symbol: "XLM", decimals: 7, usd: 0.31, swing: 0.22, threshold: 7800 },
  { symbol: "USDC", decimals: 7, usd: 1, swing: 0.001, threshold: 9000 },
  { symbol: "EURC", decimals: 7, usd: 1.09, swing: 0.02, threshold: 8500 },
  { symbol: "BTC", decimals: 8, usd: 94_000, swing: 0.15, threshold: 7500 },
  { symbol: "USTRY", decimals: 18, usd: 1.04, swing: 0.005, threshold: 8000 },
  { symbol: "CETES", decimals: 5, usd: 0.056, swing: 0.08, threshold: 7000 },
].map((token) => ({ ...token, asset: contractNamed(token.symbol) }));

export class Market {
  readonly hub: number;
  readonly token: Token;
  readonly id: string;
  curve = {
    base_borrow_rate: percent(1),
    slope1: percent(4),
    slope2: percent(10),
    slope3: percent(150),
    mid_utilization: percent(50),
    optimal_utilization: percent(80),
    max_utilization: percent(95),
    max_borrow_rate: percent(120),
  };
  reserveFactor = 1000n;
  state: Record<"timeMs" | "supplyIndex" | "borrowIndex" | "cash" | "supplied" | "borrowed" | "revenue", bigint>;

  constructor(hub: number, token: Token, timeMs: bigint) {
    this.hub = hub;
    this.token = token;
    this.id = `${hub}:${token.asset}`;
    this.state = { timeMs, supplyIndex: RAY, borrowIndex: RAY, cash: 0n, supplied: 0n, borrowed: 0n, revenue: 0n };
  }

  tokens(shares: bigint, index: bigint, round: Rounding): bigint {
    return round(round(shares * index, RAY), 10n ** BigInt(27 - this.token.decimals));
  }

  shares(tokens: bigint, index: bigint, round: Rounding): bigint {
    return round(tokens * 10n ** BigInt(27 - this.token.decimals) * RAY, index);
  }

  /** The state as it would be stored at that time. */
  at(timeMs: bigint): Market["state"] {
    const next = { ...this.state };
    while (next.timeMs < timeMs) {
      const elapsed = least(timeMs - next.timeMs, YEAR_MS);
      const [owed, held] = [times(next.borrowed, next.borrowIndex), times(next.supplied, next.supplyIndex)];
      const x = nearest(this.#rate(held === 0n ? 0n : least(over(owed, held), RAY)), YEAR_MS) * elapsed;
      let [growth, power] = [RAY, RAY];
      for (const factorial of [1n, 2n, 6n, 24n, 120n, 720n, 5040n, 40320n]) {
        power = times(power, x);
        growth += nearest(power, factorial);
      }
      next.borrowIndex = times(next.borrowIndex, growth);
      const interest = times(next.borrowed, next.borrowIndex) - owed;
      const reward = interest - nearest(interest * this.reserveFactor, 10_000n);
      const raised = reward > 0n && held > 0n ? ((held + reward) * RAY) / next.supplied : 0n;
      if (raised > next.supplyIndex) next.supplyIndex = raised;
      const minted = ((interest - (times(next.supplied, next.supplyIndex) - held)) * RAY) / next.supplyIndex;
      next.supplied += minted;
      next.revenue += minted;
      next.timeMs += elapsed;
    }
    return next;
  }

  #rate(used: bigint): bigint {
    const { slope1, slope2, slope3, mid_utilization: mid, optimal_utilization: optimal } = this.curve;
    let rate = this.curve.base_borrow_rate;
    for (const [from, to, slope] of [
      [0n, mid, slope1],
      [mid, optimal, slope2],
      [optimal, RAY + 1n, slope3],
    ] as const) {
      if (used >= to) rate += slope;
      else if (used >= from) rate += over(times(used - from, slope), least(to, RAY) - from);
    }
    return least(rate, this.curve.max_borrow_rate);
  }

  get key(): Record<"asset" | "hub_id", Json> {
    return { asset: address(this.token.asset), hub_id: u32(this.hub) };
  }

  get curveFields(): Record<string, Json> {
    const rates = Object.entries(this.curve).map(([name, value]) => [name, i128(value)]);
    return { ...Object.fromEntries(rates), reserve_factor: u32(this.reserveFactor) };
  }

  get params(): Json {
    const asset = { asset_decimals: u32(this.token.decimals), asset_id: this.key.asset };
    return struct({ ...this.curveFields, ...asset, flashloan_fee: u32(9), is_flashloanable: bool(true) });
  }

  get row(): Json {
    const { timeMs, supplyIndex, borrowIndex, cash, supplied, borrowed, revenue } = this.state;
    const figures = [supplyIndex, borrowIndex, cash, supplied, borrowed, revenue].map(i128);
    return vec(this.key.hub_id, this.key.asset, u64(timeMs), ...figures);
  }
}
