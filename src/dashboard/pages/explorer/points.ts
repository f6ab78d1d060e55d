import type { Ranges } from "../../../core/ranges.ts";
import type { Catalogue } from "../../../exports/files/catalogue.ts";
import type { FailuresFile } from "../../../exports/files/failures-file.ts";
import type { SeriesFile } from "../../../exports/files/grid-files.ts";
import type { Trace } from "../../chart/spec.ts";
import type { Get } from "../../data/use-data.ts";
import { DAY, toSeconds } from "../../format.ts";
import { withQuery } from "../../route.ts";
import { periodFor, type Window } from "./view.ts";

export type Series = Catalogue["series"][number];
export type Point = Omit<SeriesFile["points"][number], "day">;

export interface Line {
  series: Series;
  /** Seconds between the points shown. */
  period: number;
  /** Whether each point is the last of its period, and not all that was sampled. */
  thinned: boolean;
  /** By the start of their period, oldest first. */
  points: Map<number, Point>;
  /** The periods whose last point has a value, though an earlier one has none. */
  broken: Set<number>;
}

/** When each series of a source gave no value, as last published. */
export async function loadFailures(get: Get, source: string): Promise<[id: string, Ranges][]> {
  const { series } = await get<FailuresFile>(`data/failures.${source}.json`);
  return series.map(({ id, ranges }) => [id, ranges]);
}

export function withFailures(line: Line, failures: Ranges = []): Line {
  const { points, period, thinned } = line;
  const holdsFailure = (start: number) => failures.some(([from, until]) => from < start + period && start < until);
  const broken = thinned ? [...points].filter(([start, { value }]) => value !== null && holdsFailure(start)) : [];
  return { ...line, broken: new Set(broken.map(([start]) => start)) };
}

/** From the API, or with no database from the series' end-of-day file. */
export async function loadLine(
  get: Get,
  series: Series,
  interval: number,
  window: Window,
  live: boolean,
): Promise<Line> {
  const period = live ? periodFor(window, interval) : Math.max(DAY, interval);
  const [from, to] = [Math.floor(window[0] / period) * period, Math.ceil(window[1])];
  const thinned = period !== interval;
  const path = live
    ? withQuery(`v1/series/${encodeURIComponent(series.id)}`, { from, to, interval: thinned ? `${period}s` : null })
    : `data/${encodeURIComponent(series.file)}`;
  const { points } = await get<{ points: Point[] }>(path);
  const placed = points.map((point) => [Math.floor(toSeconds(point.ts) / period) * period, point] as const);
  const inView = new Map(placed.filter(([start]) => from <= start && start <= to));
  return { series, period, thinned, points: inView, broken: new Set() };
}

/** A line's values, with a null where a call gave none and another after each point that lacks its successor. */
function valuesWithGaps({ points, period }: Line): Map<number, number | null> {
  const values = new Map<number, number | null>();
  let expected: number | undefined;
  for (const [start, { value }] of points) {
    if (expected !== undefined && start > expected) values.set(expected, null);
    values.set(start, value === null ? null : Number(value));
    expected = start + period;
  }
  return values;
}

/** Puts lines of any grids on one time axis. */
export function align(lines: readonly Line[]): { x: number[]; columns: Trace["values"][] } {
  const values = lines.map(valuesWithGaps);
  const x = [...new Set(values.flatMap((line) => [...line.keys()]))].sort((a, b) => a - b);
  return { x, columns: values.map((line) => x.map((time) => line.get(time))) };
}

/** Each value as a share of the largest, so that series of any units can be compared by shape. */
export function relativeToPeak(values: Trace["values"]): Trace["values"] {
  const peak = Math.max(...values.map((value) => Math.abs(value ?? 0))) || 1;
  return values.map((value) => (typeof value === "number" ? value / peak : value));
}
