import type { Settings } from "../core/settings.ts";
import { DAY, floorTo, MINUTE } from "../core/time.ts";
import type { Source } from "./source.ts";

// The limits of Cloudflare's plans that outlast a step, and what to do when a step hits one of its own.

export type Plan = Settings["CLOUDFLARE_PLAN"];

/** The source has written its share of the Free plan's rows for now. */
export class QuotaError extends Error {
  override name = "QuotaError";

  constructor() {
    super("Held back to stay within the Free plan's 100,000 D1 writes a day. It carries on as the day's share allows.");
  }
}

/** Of 100,000. Past that D1 fails every query of the account, so the rest is left for the run log and for others. */
const FREE_ROWS_A_DAY = 85_000;

/** The remainder is released through the day, so that a back-fill leaves room for new data. */
const SHARE_AT_ONCE = 0.8;

/** How many rows one of so many sources may have written today by now. */
export function rowsAllowed(plan: Plan, sources: number, now: number): number {
  if (plan === "paid") return Number.POSITIVE_INFINITY;
  return Math.floor((FREE_ROWS_A_DAY / sources) * (SHARE_AT_ONCE + ((1 - SHARE_AT_ONCE) * (now % DAY)) / DAY));
}

/** Of the 100,000 that all objects may make in their own storage. The rest is for the cycle, the hubs and the meter. */
const FREE_OWN_WRITES_A_DAY = 65_000;

/** Each tick sets a grid's alarm, and the step saves what it did. Its back-fill is held by its rows. */
const OWN_WRITES_OF_A_GRID = (2 * DAY) / MINUTE;

/** Enough for a first sync or an audit. The remainder is released through the day. */
const OWN_WRITES_AT_ONCE = 0.1;

/** When a stream whose object has made so many writes today can afford its next step. Cron wakes it regardless. */
export function affordableAt(plan: Plan, sources: readonly Source[], ownWrites: number, now: number): number {
  if (plan === "paid") return 0;
  const streams = sources.filter(({ kind }) => kind === "stream").length;
  const share = Math.max(1, FREE_OWN_WRITES_A_DAY - (sources.length - streams) * OWN_WRITES_OF_A_GRID) / streams;
  return floorTo(now, DAY) + (DAY * (ownWrites / share - OWN_WRITES_AT_ONCE)) / (1 - OWN_WRITES_AT_ONCE);
}

const DATABASE_BYTES: Record<Plan, number> = { paid: 10e9, free: 500e6 };

/** Set from nine tenths on, which leaves time to act before writes fail. */
export function fullnessProblem({ CLOUDFLARE_PLAN }: Settings, bytes: number): string | null {
  const most = DATABASE_BYTES[CLOUDFLARE_PLAN];
  if (bytes < 0.9 * most) return null;
  return `The database holds ${Math.round(bytes / 1e6)} MB of the ${most / 1e6} MB that D1 allows on this plan.`;
}

const TOO_MANY = /too many (subrequests|api requests)/i;
const TOO_HEAVY = /D1 DB is overloaded|exceeded (its )?(timeout|memory|cpu)|SQLITE_TOOBIG/i;

/** How far steps have had to shrink below their plan's budget. */
export interface Shrinkage {
  /** The cloud refused a number of subrequests that the Paid plan allows. */
  freeCounts: boolean;
  /** How many times the budget has been halved. It wears off with steps that succeed. */
  halvings: number;
}

export const UNSHRUNK: Shrinkage = { freeCounts: false, halvings: 0 };

/** The plan as set, unless the cloud has shown otherwise. */
export const planOf = (settings: Settings, { freeCounts }: Shrinkage): Plan =>
  freeCounts ? "free" : settings.CLOUDFLARE_PLAN;

/** The wait before the smaller step, since an overloaded D1 needs a moment. */
export const RESPITE_MS = 500;

const MAX_HALVINGS = 4;

export const halved = (was: Shrinkage, times = 1): Shrinkage => ({
  ...was,
  halvings: Math.min(MAX_HALVINGS, was.halvings + times),
});

export const eased = (was: Shrinkage): Shrinkage => ({ ...was, halvings: Math.max(0, was.halvings - 0.05) });

/** Null unless the problem is one of the cloud's limits, and there is still room to get smaller. */
export function shrunkBy(problem: string, was: Shrinkage): Shrinkage | null {
  if (TOO_MANY.test(problem) && !was.freeCounts) return { ...was, freeCounts: true };
  return (TOO_MANY.test(problem) || TOO_HEAVY.test(problem)) && was.halvings < MAX_HALVINGS ? halved(was) : null;
}
