import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import type { Range } from "../../core/ranges.ts";
import { wholeNumber } from "../../core/settings.ts";
import { ceilTo, DAY, duration, floorTo, formatDuration, NEVER } from "../../core/time.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { History } from "../../sync/grid/history.ts";
import { describePoint, STATUSES } from "../../sync/grid/reading.ts";
import { describeSeries, type GridSource } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { answerCsv, csvContent } from "../csv.ts";
import { badParameter, notFound } from "../errors.ts";
import { freshnessQuery, freshnessSchema, stateFreshness } from "../freshness.ts";
import { decimal, errors, formatParameter, json, time, timeParameter } from "../schemas.ts";

const PAGE_SIZE = 10_000;

const seriesSchema = z
  .object({
    id: z.string(),
    source: z.string(),
    contract: z.string(),
    call: z.string(),
    args: z.array(z.string()),
    decimals: z.int(),
    unit: z.string().nullable(),
    description: z.string().nullable(),
  })
  .meta({ id: "Series" });

const pointSchema = z
  .object({ ts: time, block: z.int(), status: z.enum(STATUSES), raw: decimal.nullable(), value: decimal.nullable() })
  .meta({ id: "Point" });

const pageSchema = z.object({
  series: seriesSchema,
  points: z.array(pointSchema),
  next: z.string().nullable().meta({ description: "The `cursor` of the next page" }),
  freshness: freshnessSchema,
});

const listRoute = createRoute({
  method: "get",
  path: "/v1/series",
  summary: "Every series in the config",
  responses: { 200: json("The catalogue", z.object({ series: z.array(seriesSchema) })) },
});

const pointsRoute = createRoute({
  method: "get",
  path: "/v1/series/{id}",
  summary: "One series' points, oldest first",
  request: {
    params: z.object({ id: z.string() }),
    query: z.object({
      from: timeParameter("The first instant."),
      to: timeParameter("The last instant; with `interval`, its whole period."),
      interval: duration.optional().meta({ description: "Keep each period's last point: `1d` is each UTC day's." }),
      format: formatParameter,
      limit: wholeNumber(1, PAGE_SIZE).default(PAGE_SIZE),
      cursor: z
        .string()
        .regex(/^\d{1,10}$/, "expected the `next` of the page before")
        .transform(Number)
        .optional(),
      ...freshnessQuery,
    }),
  },
  responses: {
    200: { description: "A page of points", content: { ...json("", pageSchema).content, ...csvContent } },
    ...errors(400, 404, 503),
  },
});

export function seriesRoutes(api: Api, sources: readonly GridSource[]): void {
  const catalogue = new Map(
    sources.flatMap((source) => source.series.map((series) => [series.id, { source, series }])),
  );

  api.openapi(listRoute, (c) => {
    c.header("Cache-Control", "public, max-age=60");
    return c.json({ series: [...catalogue.values()].map(({ series }) => describeSeries(series)) }, 200);
  });

  api.openapi(pointsRoute, async (c) => {
    const { id } = c.req.valid("param");
    const { source, series } = catalogue.get(id) ?? {};
    if (!source || !series) throw notFound(`There is no series ${id}. /v1/series lists them.`);
    const {
      from = 0,
      to = NEVER,
      interval = source.interval,
      format,
      limit,
      cursor = 0,
      maxLag,
    } = c.req.valid("query");
    if (to < from) throw badParameter("to", "expected a time at or after `from`");
    if (interval % source.interval !== 0 && interval % DAY !== 0) {
      throw badParameter(
        "interval",
        `expected whole days or a multiple of ${formatDuration(source.interval)}, the source's own`,
      );
    }

    const { runtime } = c.var;
    const grid = new GridView(runtime.db, await runtime.view(source));
    const thinned = interval !== source.interval;
    const until = thinned ? floorTo(to, interval) + interval : to + 1;
    const freshness = stateFreshness(c, grid.mark({ series: [series], times: [from, until] }), maxLag);

    const rest: Range = [ceilTo(Math.max(from, cursor), source.interval), until];
    const page = await new History(c.env.FILES, grid, series).page(rest, interval, limit);
    const points = page.samples.map(({ ts, block, reading }) =>
      describePoint({ ts, block, readings: { [series.key]: reading } }, series),
    );
    const next = page.next === undefined ? null : String(page.next);
    if (next) {
      const query = new URLSearchParams({ ...c.req.query(), cursor: next });
      c.header("Link", `<?${query}>; rel="next"`);
    }
    if (format === "csv") return answerCsv(c, series.id, ["ts", "block", "status", "raw", "value"], points);
    return c.json({ series: describeSeries(series), points, next, freshness }, 200);
  });
}
