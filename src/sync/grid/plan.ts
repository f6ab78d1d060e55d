import { sumBy } from "es-toolkit";
import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { MINUTE } from "../../core/time.ts";
import { backoff } from "../../net/backoff.ts";
import { newestFirst, rangesOf, samplePoints } from "./grid.ts";
import type { GridState } from "./state.ts";

export interface Plan {
  /** Newest first. */
  times: number[];
  /** These points have failed before. */
  isRetry: boolean;
}

/** A node without history fails thousands of points alike, and a sample shows as well as all whether it still does. */
const RETRY_SAMPLE = 32;

const RETRY_BACKOFF = { baseMs: 5_000, maxMs: 30 * MINUTE * 1000 };

/** The progress row lists every range of stored points, in 24 bytes, and a row may hold only 2 MB. */
const MAX_STORED_RANGES = 40_000;

/** Up to this many ranges, `failed` lists exactly the points that failed. */
const MAX_EXACT_FAILED_RANGES = 100;

export const isTooFragmented = ({ groups }: GridState): boolean =>
  sumBy(groups, ({ stored }) => stored.length) > MAX_STORED_RANGES;

/** Joins failed ranges that have no untried point between them, so that scattered failures take no room. */
export function compactFailed(failed: Ranges, missing: Ranges): Ranges {
  if (missing.length === 0) return [];
  if (failed.length <= MAX_EXACT_FAILED_RANGES) return failed;
  const whole = between(failed[0]?.[0] ?? 0, failed.at(-1)?.[1] ?? 0);
  return subtract(whole, subtract(missing, failed));
}

/** Which of the missing points to sample next. */
export function planPoints(state: GridState, missing: Ranges, size: number, now: number): Plan {
  const { interval } = state;
  // Only going further back adds ranges without bound. New points and the gaps between stored ones always go on.
  const oldest = isTooFragmented(state) ? Math.max(...state.groups.map(({ stored }) => stored[0]?.[0] ?? 0)) : 0;
  const untried = subtract(missing, union(state.failed, between(0, oldest)));
  if (untried.length > 0) {
    const times = newestFirst(untried, interval).take(size).toArray();
    // The newest point goes alone, so that current values show before any history is read.
    const triedNewer = (tried: Ranges) => intersect(tried, between(times[0] ?? 0, now)).length > 0;
    const isNewest = !triedNewer(state.failed) && !state.groups.every(({ stored }) => triedNewer(stored));
    return { times: isNewest ? times.slice(0, 1) : times, isRetry: false };
  }

  const failed = now >= state.retryAt ? intersect(missing, state.failed) : [];
  return {
    times: [...newestFirst(samplePoints(failed, interval, Math.min(size, RETRY_SAMPLE)), interval)],
    isRetry: true,
  };
}

/** After a retry: any success makes the rest worth trying again at once, and none makes the next wait longer. */
export function afterRetry(state: GridState, plan: Plan, anyStored: boolean, now: number): GridState {
  if (anyStored) {
    const failed = intersect(state.failed, rangesOf(plan.times, state.interval));
    return { ...state, failed, retries: 0, retryAt: 0 };
  }
  return backOff(state, now);
}

export function backOff(state: GridState, now: number): GridState {
  const retries = state.retries + 1;
  return { ...state, retries, retryAt: now + Math.ceil(backoff(retries, RETRY_BACKOFF) / 1000) };
}
