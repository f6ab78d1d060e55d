import { uniq, uniqBy } from "es-toolkit";
import { z } from "zod";
import { between, intersect, type Ranges, subtract, union } from "../core/ranges.ts";
import { wholeNumber } from "../core/settings.ts";
import { ceilTo, DAY, formatDuration, isoTime, NEVER } from "../core/time.ts";
import { newestFirst, oldestFirst, pointsWithin, takePoints } from "../sync/grid/grid.ts";
import { describeAnySeries } from "../sync/series/catalogue.ts";
import { wantedTimes } from "../sync/series/evaluate.ts";
import { AGGREGATES, type AnySeries, isPublic } from "../sync/series/model.ts";
import { every, type Periods, periodsOf, periodsSchema } from "../sync/series/periods.ts";
import type { SeriesReader } from "../sync/series/reader.ts";
import {
  type Cell,
  cellValue,
  describeCells,
  type SeriesPoint,
  type Summarising,
  summarise,
  timesToRead,
} from "../sync/series/summary.ts";
import { describeSample } from "../sync/series/values.ts";
import type { ApiContext } from "./context.ts";
import { badParameter, notFound, parseInput } from "./errors.ts";
import { refuseEarlyIfLagging } from "./freshness.ts";
import { timeParameter } from "./schemas.ts";

const PAGE_SIZE = 10_000;

/** A page is cut short rather than hold more values than this, or read more points. */
const MAX_VALUES = 100_000;
const MAX_POINTS_READ = 600_000;

/** Without an interval, each instant is a period of its own. */
const INSTANTS = every(1);

export const seriesQuery = z.strictObject({
  from: timeParameter("The first instant."),
  to: timeParameter("The last instant; with `interval`, its whole period."),
  interval: periodsSchema.optional().meta({
    description: "The periods to aggregate by: a multiple of the series' interval, whole days, `week` or `month`.",
  }),
  agg: z.enum(AGGREGATES).optional().meta({ description: "By default `sum` for sums of events, and else `last`." }),
  order: z.enum(["asc", "desc"]).default("asc"),
  limit: wholeNumber(1, PAGE_SIZE).default(PAGE_SIZE),
  cursor: z
    .string()
    .regex(/^\d{1,10}$/, "expected the `next` of the page before")
    .transform(Number)
    .optional(),
});

type SeriesQuery = z.output<typeof seriesQuery>;

/** The parameters of `/v1/series/{id}`, as they are written in a URL. */
export interface SeriesOptions {
  from?: string;
  to?: string;
  interval?: string;
  agg?: string;
  order?: string;
  limit?: string | number;
  cursor?: string;
}

function seriesNamed(c: ApiContext, id: string): AnySeries {
  const series = c.var.series.get(id);
  if (series && (isPublic(series) || c.var.hasToken)) return series;
  throw notFound(`There is no series ${id}. /v1/series lists them.`);
}

function checkQuery(series: readonly AnySeries[], { from = 0, to = NEVER, interval }: SeriesQuery): void {
  if (to < from) throw badParameter("to", "expected a time at or after `from`");
  const seconds = interval?.seconds ?? DAY;
  const misfit = seconds % DAY !== 0 && series.find((one) => seconds % one.interval !== 0);
  if (misfit) {
    const own = formatDuration(misfit.interval);
    throw badParameter("interval", `expected whole days or a multiple of ${own}, the interval of ${misfit.id}`);
  }
}

/** With `withHoles`, also the points that are absent between stored ones. */
function listedPoints(reader: SeriesReader, series: AnySeries, withHoles: boolean): Ranges {
  const coverage = reader.coverage(series);
  const { stored } = coverage;
  return withHoles ? intersect(wantedTimes(coverage), between(stored[0]?.[0] ?? 0, stored.at(-1)?.[1] ?? 0)) : stored;
}

interface Opened {
  reader: SeriesReader;
  /** The times that are left to page through. */
  rest: Ranges;
  /** JSON of all that the page depends on, besides the parameters that are not times. Null if that cannot be told. */
  madeFrom: unknown[] | null;
}

/** The answer gets the freshness of the whole range. */
async function open(
  c: ApiContext,
  series: readonly AnySeries[],
  query: SeriesQuery,
  periods: Periods,
): Promise<Opened> {
  checkQuery(series, query);
  const { from = 0, to = NEVER, cursor, order } = query;
  const [, until] = periods.around(to);
  const rest =
    order === "desc"
      ? between(from, Math.min(until, periods.around(cursor ?? to)[1]))
      : between(Math.max(from, cursor ?? 0), until);
  const reader = await c.var.reads.series(series, [from, until]);
  refuseEarlyIfLagging(c);

  // In whole points, so that a range which moves with the clock is the same until another point enters it.
  const intervals = uniq(series.map(({ interval }) => interval));
  const times = intervals.map((interval) => [ceilTo(from, interval), pointsWithin(rest, interval)]);
  const version = reader.version(series);
  return { reader, rest, madeFrom: version && [version, times] };
}

/** Shortens a page until it reads no more points than a request may. */
function affordableLength(wanted: number, costOf: (length: number) => number): number {
  const cost = costOf(wanted);
  if (cost <= MAX_POINTS_READ) return wanted;
  if (wanted > 1) return affordableLength(Math.max(1, Math.floor((0.9 * wanted * MAX_POINTS_READ) / cost)), costOf);
  throw badParameter(
    "interval",
    `expected a shorter one, or fewer series: one period has ${cost} points, and a request reads ${MAX_POINTS_READ}`,
  );
}

/** One page of periods. It is counted in periods that hold something, so that a hole makes no page short. */
async function readPeriods(
  { reader, rest }: Opened,
  series: readonly AnySeries[],
  query: SeriesQuery,
  withHoles: boolean,
) {
  const { interval: periods = INSTANTS, agg, from } = query;
  const descending = query.order === "desc";
  const most = Math.min(query.limit, Math.floor(MAX_VALUES / series.length));
  const found = [...Map.groupBy(series, ({ interval }) => interval)].flatMap(([interval, alike]) => {
    const listed = union(alike.flatMap((one) => listedPoints(reader, one, withHoles)));
    const points = intersect(listed, pointsWithin(rest, interval));
    return [...periodsOf(points, interval, periods, descending).take(most + 1)];
  });
  const inOrder = uniqBy(found, ([start]) => start).sort(([a], [b]) => (descending ? b - a : a - b));

  const page = (length: number): Summarising => {
    const chosen = inOrder.slice(0, length);
    return { series, periods: descending ? chosen.reverse() : chosen, agg, from };
  };
  const length = affordableLength(Math.min(most, inOrder.length), (length) =>
    reader.cost(series, timesToRead(reader, page(length))),
  );
  const asked = page(length);
  return { asked, columns: await summarise(reader, asked), next: inOrder[length]?.[0] };
}

async function eachPeriod(opened: Opened, series: AnySeries, query: SeriesQuery) {
  const { asked, columns, next } = await readPeriods(opened, [series], query, false);
  return { points: describeCells(columns[0] ?? [], series, asked), next };
}

/** Spares the work on periods, where each would be one point. */
async function eachPoint({ reader, rest }: Opened, series: AnySeries, query: SeriesQuery) {
  const { interval } = series;
  const points = intersect(reader.coverage(series).stored, pointsWithin(rest, interval));
  const descending = query.order === "desc";
  const page = (length: number) => takePoints(points, interval, length, descending);
  const times = page(affordableLength(query.limit, (length) => reader.cost([series], page(length))));
  const [samples = []] = await reader.read([series], times);
  const [next] = (descending ? newestFirst : oldestFirst)(subtract(points, times), interval);
  return { points: samples.map((sample): SeriesPoint => describeSample(sample, series)), next };
}

/** A page of `/v1/series/{id}`, whose points are yet to be read. */
export async function openSeries(c: ApiContext, id: string, query: SeriesQuery) {
  const series = seriesNamed(c, id);
  const periods = query.interval?.seconds === series.interval ? undefined : query.interval;
  const opened = await open(c, [series], query, periods ?? INSTANTS);
  async function read() {
    const { points, next } = await (periods ? eachPeriod : eachPoint)(opened, series, query);
    if (query.order === "desc") points.reverse();
    return { series: describeAnySeries(series), points, next: next?.toString() ?? null };
  }
  return { madeFrom: opened.madeFrom, read };
}

/**
 * A page of a series' points, of any kind. The answer gets the freshness of that series over that range.
 *
 * @example
 * const { points } = await readSeries(c, "usdc.supply", { from: c.req.query("from"), interval: "1d" });
 */
export async function readSeries(c: ApiContext, id: string, options: SeriesOptions = {}) {
  return (await openSeries(c, id, parseInput(seriesQuery, options))).read();
}

export interface QueryRow {
  ts: string;
  values: Record<string, string | null>;
  /** The series whose period has a hole, is cut by `from`, or is still open. */
  partial?: string[];
}

/** A page of `/v1/query`, whose rows are yet to be read. */
export async function openQuery(c: ApiContext, ids: readonly string[], query: SeriesQuery) {
  const series = ids.map((id) => seriesNamed(c, id));
  const opened = await open(c, series, query, query.interval ?? INSTANTS);
  return { madeFrom: opened.madeFrom, read: () => readRows(opened, series, query) };
}

async function readRows(opened: Opened, series: readonly AnySeries[], query: SeriesQuery) {
  const { asked, columns, next } = await readPeriods(opened, series, query, query.interval !== undefined);
  const rows = asked.periods.map(([start], index) => {
    const row: QueryRow = { ts: isoTime(start), values: {} };
    series.forEach((one, column) => {
      const cell = columns[column]?.[index] as Cell;
      row.values[one.id] = cellValue(cell, one, query.agg);
      if (query.interval ? cell.partial : cell.hasHole) row.partial = [...(row.partial ?? []), one.id];
    });
    return row;
  });
  if (query.order === "desc") rows.reverse();
  return { series: series.map(describeAnySeries), rows, next: next?.toString() ?? null };
}
