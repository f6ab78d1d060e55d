import { memoize } from "es-toolkit";
import { z } from "zod";
import type { Range } from "../core/ranges.ts";
import { wholeNumber } from "../core/settings.ts";
import { ceilTo, DAY, duration, floorTo, formatDuration, NEVER } from "../core/time.ts";
import type { Source } from "../runtime/source.ts";
import { GridView } from "../sync/grid/grid-view.ts";
import { History } from "../sync/grid/history.ts";
import { describePoint } from "../sync/grid/reading.ts";
import { describeSeries, isGrid } from "../sync/grid/series.ts";
import type { ApiContext } from "./context.ts";
import { badParameter, notFound, parseInput } from "./errors.ts";
import { timeParameter } from "./schemas.ts";

const PAGE_SIZE = 10_000;

export const seriesQuery = z.strictObject({
  from: timeParameter("The first instant."),
  to: timeParameter("The last instant; with `interval`, its whole period."),
  interval: duration.optional().meta({ description: "Keep each period's last point: `1d` is each UTC day's." }),
  limit: wholeNumber(1, PAGE_SIZE).default(PAGE_SIZE),
  cursor: z
    .string()
    .regex(/^\d{1,10}$/, "expected the `next` of the page before")
    .transform(Number)
    .optional(),
});

/** The parameters of `/v1/series/{id}`, as they are written in a URL. */
export interface SeriesOptions {
  from?: string;
  to?: string;
  interval?: string;
  limit?: string | number;
  cursor?: string;
}

const seriesById = memoize(
  (sources: readonly Source[]) =>
    new Map(sources.filter(isGrid).flatMap((source) => source.series.map((series) => [series.id, { source, series }]))),
);

/**
 * A page of a series' points, oldest first. The answer gets the freshness of that series over that range.
 *
 * @example
 * const { points } = await readSeries(c, "usdc.supply", { from: c.req.query("from"), interval: "1d" });
 */
export async function readSeries(c: ApiContext, id: string, options: SeriesOptions = {}) {
  const { runtime, reads, hasToken } = c.var;
  const { source, series } = seriesById(runtime.sources).get(id) ?? {};
  if (!source || !series || (source.private && !hasToken)) {
    throw notFound(`There is no series ${id}. /v1/series lists them.`);
  }
  const { from = 0, to = NEVER, interval = source.interval, limit, cursor = 0 } = parseInput(seriesQuery, options);
  if (to < from) throw badParameter("to", "expected a time at or after `from`");
  if (interval % source.interval !== 0 && interval % DAY !== 0) {
    const own = formatDuration(source.interval);
    throw badParameter("interval", `expected whole days or a multiple of ${own}, the source's own`);
  }

  const view = await reads.view(source);
  const grid = new GridView(runtime.db, view);
  const until = interval === source.interval ? to + 1 : floorTo(to, interval) + interval;
  reads.setMark(view, grid.mark({ series: [series], times: [from, until] }));

  const rest: Range = [ceilTo(Math.max(from, cursor), source.interval), until];
  const page = await new History(c.env.FILES, grid, series).page(rest, interval, limit);
  const points = page.samples.map(({ ts, block, reading }) =>
    describePoint({ ts, block, readings: { [series.key]: reading } }, series),
  );
  return { series: describeSeries(series), points, next: page.next === undefined ? null : String(page.next) };
}
