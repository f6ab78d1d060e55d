// Summaries of a market's days.
import { clamp, maxBy, median, range } from "es-toolkit";
import type { Analytics } from "./analytics.ts";
import { byDay, byWeek, type MarketDay } from "./days.ts";
import { type Figure, minus, over, sum } from "./metrics.ts";

/** Below this share of its peak a pool is so small that one payment reads as a huge yield. */
const DUST_SHARE = 0.01;

export const HOT_UTILIZATION = 0.9;
export const LOW_UTILIZATION = 0.5;

/** The highest value of a column, the earliest on a tie, and how far the latest lies below it. */
export function peakOf(daily: readonly MarketDay[], column: "tvl" | "total_borrowed" = "tvl") {
  const top = maxBy(daily, (row) => row[column] ?? -1);
  const value = top?.[column] ?? null;
  if (!top || value === null) return null;
  return { day: top.day, value, drawdown: minus(1, over(daily.at(-1)?.[column] ?? null, value)) };
}

/** The yields, with nulls on the days when the pool was too small for them to mean anything. */
export function meaningfulYields(daily: readonly MarketDay[], yields: Analytics["yield"]): Analytics["yield"] {
  const least = DUST_SHARE * (peakOf(daily)?.value ?? 0);
  const rows = byDay(daily);
  return yields.map((row) => {
    if ((rows.get(row.day)?.tvl ?? 0) >= least) return row;
    return { ...Object.fromEntries(Object.keys(row).map((column) => [column, null])), day: row.day } as typeof row;
  });
}

/** Each week's sums, dated its Monday, and how many of its days they are known for. */
export function weeklyFlows(flows: Analytics["flows"]) {
  return [...byWeek(flows)].map(([day, week]) => ({
    day,
    days: week.filter((row) => row.net_flow !== null).length,
    net_flow: sum(week.map((row) => row.net_flow)),
    borrow_change: sum(week.map((row) => row.borrow_change)),
  }));
}

/** An unknown figure stays a gap, and adds nothing. */
export function runningTotal(figures: readonly Figure[]): Figure[] {
  let total = 0;
  return figures.map((figure) => {
    total += figure ?? 0;
    return figure === null ? null : total;
  });
}

const medianOf = (figures: readonly number[]): Figure => (figures.length > 0 ? median(figures) : null);

/** How the borrow rate has answered to `utilization`, on the days when the pool held something. */
export function rateModel(daily: readonly MarketDay[]) {
  const days = daily.flatMap(({ day, tvl, utilization, borrow_apr }) =>
    (tvl ?? 0) > 0 && utilization !== null && borrow_apr !== null ? { day, utilization, borrow_apr } : [],
  );
  const medianRate = (some: typeof days) => medianOf(some.map(({ borrow_apr }) => borrow_apr));
  const buckets = (count: number) =>
    range(count).map((index) => ({
      middle: (index + 0.5) / count,
      days: days.filter(({ utilization }) => clamp(Math.floor(utilization * count), 0, count - 1) === index),
    }));
  const hot = days.filter(({ utilization }) => utilization >= HOT_UTILIZATION);
  return {
    days,
    medianUtilization: medianOf(days.map(({ utilization }) => utilization)),
    hotShare: over(hot.length, days.length),
    hotRate: medianRate(hot),
    lowRate: medianRate(days.filter(({ utilization }) => utilization < LOW_UTILIZATION)),
    curve: buckets(20)
      .filter((bucket) => bucket.days.length > 0)
      .map((bucket) => ({ utilization: bucket.middle, borrow_apr: medianRate(bucket.days) })),
    histogram: buckets(10).map((bucket) => ({ utilization: bucket.middle, days: bucket.days.length })),
  };
}
