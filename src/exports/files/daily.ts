import { contains, type Ranges } from "../../core/ranges.ts";

/** Replaces the rows of the days that were read again, and keeps the others. */
export function mergeDays<Row extends { day: string }>(
  previous: readonly Row[],
  days: Ranges,
  fresh: readonly Row[],
): Row[] {
  const kept = previous.filter(({ day }) => !contains(days, Date.parse(day) / 1000));
  return [...kept, ...fresh].sort((a, b) => (a.day < b.day ? -1 : 1));
}
