import { z } from "zod";
import type { Range, Ranges } from "../../core/ranges.ts";
import { ceilTo, DAY, duration, floorTo } from "../../core/time.ts";

/** Divides time, in UTC. */
export interface Periods {
  /** Null for weeks and months, which follow the calendar. */
  seconds: number | null;
  /** The period in which the time lies. */
  around(time: number): Range;
}

const FIRST_MONDAY = 4 * DAY;

function evenly(length: number, origin: number, time: number): Range {
  const start = origin + floorTo(time - origin, length);
  return [start, start + length];
}

/** Counted from 1970, as a grid's points are. */
export const every = (seconds: number): Periods => ({ seconds, around: (time) => evenly(seconds, 0, time) });

const weeks = (count: number): Periods => ({
  seconds: null,
  around: (time) => evenly(count * 7 * DAY, FIRST_MONDAY, time),
});

function months(count: number): Periods {
  const startOf = (month: number) => Date.UTC(1970, month) / 1000;
  return {
    seconds: null,
    around(time) {
      const date = new Date(time * 1000);
      const first = floorTo((date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth(), count);
      return [startOf(first), startOf(first + count)];
    },
  };
}

const WORDS = new Map(Object.entries({ hour: "1h", day: "1d", week: "1w", month: "1M", year: "1y" }));

/** Grafana writes `1w`, `1M` and `1y`, and its `$__interval_ms` is a bare number. */
function parsePeriods(given: string): Periods | undefined {
  const text = WORDS.get(given) ?? given;
  const [, count, unit] = /^([1-9]\d{0,3})(w|M|mo|y)$/.exec(text) ?? [];
  if (unit === "w") return weeks(Number(count));
  if (unit) return months(Number(count) * (unit === "y" ? 12 : 1));
  const seconds = duration.safeParse(text.replace(/^(\d+)000(ms)?$/, "$1s")).data;
  return seconds === undefined ? undefined : every(seconds);
}

const HINT = "expected a duration such as 6h or 1d, or week or month";

export const periodsSchema = z.string(HINT).transform((text, context) => {
  const periods = parsePeriods(text);
  if (!periods) context.addIssue(HINT);
  return periods ?? z.NEVER;
});

/** The periods in which a grid has any of these points, oldest or newest first. */
export function* periodsOf(points: Ranges, interval: number, periods: Periods, descending = false): Generator<Range> {
  let [from, until] = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
  for (const [first, end] of descending ? points.toReversed() : points) {
    for (;;) {
      const ts = descending ? floorTo(Math.min(end, until) - 1, interval) : ceilTo(Math.max(first, from), interval);
      if (ts < first || ts >= end) break;
      const period = periods.around(ts);
      if (descending) until = period[0];
      else from = period[1];
      yield period;
    }
  }
}
