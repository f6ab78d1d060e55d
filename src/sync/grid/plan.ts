import { between, intersect, type Ranges, subtract } from "../../core/ranges.ts";
import { MINUTE } from "../../core/time.ts";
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

/** The progress row lists every range, and D1 caps a row at 2 MB. */
const MAX_FAILED_RANGES = 5_000;

/** Which of the missing points to sample next. */
export function planPoints(state: GridState, missing: Ranges, size: number, now: number): Plan {
  const { interval } = state;
  const untried = state.failed.length > MAX_FAILED_RANGES ? [] : subtract(missing, state.failed);
  if (untried.length > 0) {
    const times = newestFirst(untried, interval).take(size).toArray();
    // The newest point goes alone, so that current values show before any history is read.
    const triedNewer = (tried: Ranges) => intersect(tried, between(times[0] ?? 0, now)).length > 0;
    const isNewest = !triedNewer(state.failed) && !state.cohorts.every(({ held }) => triedNewer(held));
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
  return { ...state, retries: state.retries + 1, retryAt: now + Math.min(30 * MINUTE, 5 * 2 ** state.retries) };
}
