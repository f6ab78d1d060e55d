// What an alert's rule says of a point. It depends on the stored points alone, and not on when they were read.
import { partition } from "es-toolkit";
import { ceilTo } from "../../core/time.ts";
import type { Sample } from "../../sync/series/model.ts";
import { pointStatus, valueNumber, valueText } from "../../sync/series/values.ts";
import type { Alert } from "./config.ts";

/** The rule could be applied. With `pending`, its condition holds, but has not yet for long enough. */
export interface Judged {
  state: "ok" | "pending" | "firing";
  ts: number;
  value: string;
}

export interface Trouble {
  state: "stale" | "no-value";
  reason: string;
  /** How long it has to last before a message is sent. */
  graceSeconds: number;
}

export type Verdict = Judged | Trouble;

/** The grace of a trouble that is likely to end by itself: with the first sync, a rebuild or the next few points. */
export const LONG_GRACE_SECONDS = 900;

/** Rounded, so that a fall from 1 to 0.9 counts as 10%. Any move away from zero is infinite. */
const shareMoved = (from: number, to: number): number =>
  from === to ? 0 : Number(Math.abs((to - from) / from).toPrecision(12));

/** Whether the condition holds at a point. Null if the point, or all that it is compared with, has no value. */
function holdsAt({ rule, series }: Alert, values: ReadonlyMap<number, number | null>, ts: number): boolean | null {
  const value = values.get(ts) ?? null;
  if (value === null) return null;
  if (rule.above !== null) return value > rule.above;
  if (rule.below !== null) return value < rule.below;

  const earlier: number[] = [];
  for (let at = ts - series.interval; at >= ts - (rule.within ?? 0); at -= series.interval) {
    const then = values.get(at) ?? null;
    if (then !== null) earlier.push(then);
  }
  if (earlier.length === 0) return null;
  // The share grows towards zero, so each side of zero has extremes of its own.
  const sides = partition(earlier, (then) => then < 0).filter(({ length }) => length > 0);
  const extremes = sides.flatMap((side) => [Math.min(...side), Math.max(...side)]);
  return extremes.some((then) => shareMoved(then, value) >= (rule.change ?? 0));
}

/** The verdicts on the points from `from` on. The samples, oldest first, must reach back as far as the rule looks. */
export function judge(alert: Alert, samples: readonly Sample[], from: number): Verdict[] {
  const { rule, series } = alert;
  const values = new Map(samples.map(({ ts, reading }) => [ts, valueNumber(reading, series)]));

  function verdictOn({ ts, reading }: Sample): Verdict {
    const value = valueText(reading, series);
    if (value === null) {
      return { state: "no-value", reason: `Its newest point has the status ${pointStatus(reading)}.`, graceSeconds: 0 };
    }
    const holds = holdsAt(alert, values, ts);
    if (holds === null) {
      return {
        state: "no-value",
        reason: "It has no earlier value to compare with.",
        graceSeconds: LONG_GRACE_SECONDS,
      };
    }
    if (!holds) return { state: "ok", ts, value };
    for (let at = ts - ceilTo(rule.for ?? 0, series.interval); at < ts; at += series.interval) {
      if (!holdsAt(alert, values, at)) return { state: "pending", ts, value };
    }
    return { state: "firing", ts, value };
  }
  return samples.filter(({ ts }) => ts >= from).map(verdictOn);
}
