import { DAY, HOUR, isoTime, toSeconds } from "../../format.ts";
import { setQuery } from "../../route.ts";

export type Window = readonly [from: number, to: number];

export const RANGES = { "1d": "1D", "7d": "7D", "30d": "30D", "365d": "1Y", all: "All" };

export type RangeName = keyof typeof RANGES;

/** About as many as a wide screen has pixels for. */
const MAX_POINTS = 2_500;

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: HOUR, d: DAY };

export const secondsIn = (duration: string): number =>
  Number.parseInt(duration, 10) * (UNIT_SECONDS[duration.slice(-1)] ?? 1);

/** The times in the address: `from` and `to`, or else a `range` that ends with the data and moves on with it. */
export function windowOf(query: URLSearchParams, history: Window): { window: Window; range: RangeName | null } {
  const [from, to] = [toSeconds(query.get("from") ?? ""), toSeconds(query.get("to") ?? "")];
  if (from >= 0 && from < to) return { window: [from, to], range: null };
  const range = (Object.keys(RANGES).find((name) => name === query.get("range")) ?? "all") as RangeName;
  const [first, last] = history;
  return { window: [range === "all" ? first : last - secondsIn(range), last], range };
}

/** The finest period at which the window is still a readable number of points. */
export function periodFor([from, to]: Window, interval: number): number {
  const periods = [interval, ...(HOUR % interval === 0 ? [HOUR] : [])];
  return periods.find((period) => (to - from) / period <= MAX_POINTS) ?? Math.max(DAY, interval);
}

/** Goes to a window, moved to lie within the history and widened to whole steps. */
export function showWindow([from, to]: Window, [first, last]: Window, step: number): void {
  const span = Math.max(to - from, 2 * step);
  const start = Math.max(first, Math.min((from + to - span) / 2, last - span));
  const ends = { from: isoTime(Math.floor(start / step) * step), to: isoTime(Math.ceil((start + span) / step) * step) };
  setQuery({ range: null, ...(span >= last - first ? { from: null, to: null } : ends) }, { push: true });
}
