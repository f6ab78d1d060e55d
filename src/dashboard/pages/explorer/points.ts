import type { Ranges } from "../../../core/ranges.ts";
import type { Catalogue, CoverageFile } from "../../../exports/files/catalogue.ts";
import type { FailuresFile } from "../../../exports/files/failures-file.ts";
import type { Aggregate } from "../../../sync/series/model.ts";
import type { SeriesPoint } from "../../../sync/series/summary.ts";
import type { Trace } from "../../chart/spec.ts";
import type { Get } from "../../data/use-data.ts";
import { DAY, toSeconds } from "../../format.ts";
import { type Query, withQuery } from "../../route.ts";
import { every, type Period, periodFor, secondsIn } from "./periods.ts";
import type { View, Window } from "./view.ts";

export type Series = Catalogue["series"][number];

export interface Line {
  series: Series;
  /** What each point shown stands for. */
  period: Period;
  /** How a period's points are made into one. Null if every point is shown. */
  agg: Aggregate | null;
  /** By the start of their period, oldest first. */
  points: Map<number, SeriesPoint>;
  /** The periods whose last point has a value, though an earlier one has none. */
  broken: Set<number>;
}

/** About as many points as a wide screen has pixels for, and as many bars as can be told apart. */
const MAX_POINTS = 2_500;
const MAX_BARS = 400;

export const intervalOf = ({ interval }: Series): number => secondsIn(interval) ?? DAY;

/** Its values are amounts within a period, and not states at an instant. */
export const isSum = ({ series, agg }: Line): boolean => (agg ?? series.agg) === "sum";

interface Answer {
  points: SeriesPoint[];
  next?: string | null;
}

/** From the API, or with no database from the series' end-of-day file, which takes no parameters. */
const pathOf = ({ id, file }: Series, live: boolean, query: Query): string =>
  live ? withQuery(`v1/series/${encodeURIComponent(id)}`, query) : `data/${encodeURIComponent(file)}`;

/** From the first point of any of the series to the last. A grid's coverage also has those that are still to be read. */
export async function loadHistory(
  get: Get,
  series: readonly Series[],
  sources: CoverageFile["sources"],
  live: boolean,
): Promise<Window | null> {
  async function timesOf(one: Series): Promise<(string | number)[]> {
    const grid = one.kind === "sampled" && sources.find(({ id }) => id === one.source);
    if (grid) return Object.values(grid.coverage).flatMap((ranges) => ranges.flatMap(({ from, to }) => [from, to]));
    const paths = new Set(["asc", "desc"].map((order) => pathOf(one, live, { order, limit: 1 })));
    const answers = await Promise.all([...paths].map(get<Answer>));
    return answers.flatMap(({ points }) => points.map(({ ts }) => ts));
  }
  const times = (await Promise.all(series.map(timesOf))).flat().map(toSeconds);
  return times.length > 0 ? [Math.min(...times), Math.max(...times)] : null;
}

/** When each series of a source gave no value, as last published. */
export async function loadFailures(get: Get, source: string): Promise<[id: string, Ranges][]> {
  const { series } = await get<FailuresFile>(`data/failures.${source}.json`);
  return series.map(({ id, ranges }) => [id, ranges]);
}

export function withFailures(line: Line, failures: Ranges = []): Line {
  const { points, period, agg } = line;
  const holdsFailure = (start: number) =>
    failures.some(([from, until]) => from < period.startOf(start, 1) && start < until);
  const broken =
    agg === "last" ? [...points].filter(([start, { value }]) => value !== null && holdsFailure(start)) : [];
  return { ...line, broken: new Set(broken.map(([start]) => start)) };
}

export async function loadLine(get: Get, series: Series, window: Window, view: View, live: boolean): Promise<Line> {
  const interval = intervalOf(series);
  const asked = live ? view.agg : undefined;
  const maxPoints = (asked ?? series.agg) === "sum" ? MAX_BARS : MAX_POINTS;
  const period = live
    ? periodFor(window[1] - window[0], interval, maxPoints, view.interval)
    : every(Math.max(DAY, interval));
  const [from, to] = [Math.max(0, period.startOf(window[0])), Math.ceil(window[1])];
  const agg = period.seconds === interval ? null : (asked ?? series.agg);
  const query = { from, to, ...(agg && { interval: period.parameter, agg: asked }) };

  const points = new Map<number, SeriesPoint>();
  let cursor: string | null | undefined;
  do {
    const answer = await get<Answer>(pathOf(series, live, { ...query, cursor }));
    for (const point of answer.points) {
      const start = period.startOf(toSeconds(point.ts));
      if (from <= start && start <= to) points.set(start, point);
    }
    cursor = answer.next;
  } while (cursor);
  return { series, period, agg, points, broken: new Set() };
}

/** A line's values, with a null where a call gave none and another after each point that lacks its successor. */
function valuesWithGaps({ points, period }: Line): Map<number, number | null> {
  const values = new Map<number, number | null>();
  let expected: number | undefined;
  for (const [start, { value }] of points) {
    if (expected !== undefined && start > expected) values.set(expected, null);
    values.set(start, value === null ? null : Number(value));
    expected = period.startOf(start, 1);
  }
  return values;
}

/** Puts lines of any grids on one time axis. */
export function align(lines: readonly Line[]): { x: number[]; columns: Trace["values"][] } {
  const values = lines.map(valuesWithGaps);
  const x = [...new Set(values.flatMap((line) => [...line.keys()]))].sort((a, b) => a - b);
  return { x, columns: values.map((line) => x.map((time) => line.get(time))) };
}

/** The largest size among the values, of which each can be shown as a share. */
export const peakOf = (values: Trace["values"]): number =>
  values.reduce<number>((peak, value) => Math.max(peak, Math.abs(value ?? 0)), 0) || 1;
