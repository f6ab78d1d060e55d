import { createRoute } from "@hono/zod-openapi";
import { omit, uniq } from "es-toolkit";
import { z } from "zod";
import { describeAnySeries } from "../../sync/series/catalogue.ts";
import { AGGREGATES, type AnySeries } from "../../sync/series/model.ts";
import { POINT_STATUSES } from "../../sync/series/values.ts";
import { type Answer, answerCached, MIN_PAGE_BYTES } from "../answer-cache.ts";
import type { Api, ApiContext } from "../context.ts";
import { csvContent } from "../csv.ts";
import { csvLines, csvText } from "../csv-text.ts";
import { dataRoute, simulatedField, withFreshness } from "../data-route.ts";
import { openQuery, openSeries, seriesQuery } from "../read-series.ts";
import { decimal, errors, formatParameter, json, time } from "../schemas.ts";

const MAX_SERIES_PER_QUERY = 50;

const seriesSchema = z
  .object({
    id: z.string(),
    source: z.string().nullable().meta({ description: "Null for a derived series" }),
    contract: z.string().nullable(),
    call: z.string().nullable(),
    args: z.array(z.string()),
    output: z.string().nullable().meta({ description: "Indexes into the call's outputs, such as `1` or `0.2`." }),
    decimals: z.int().nullable(),
    unit: z.string().nullable(),
    description: z.string().nullable(),
    kind: z.enum(["sampled", "events", "derived"]),
    interval: z.string().meta({ description: "The time between its points, such as `1h`" }),
    agg: z.enum(AGGREGATES).meta({ description: "What stands for a longer period by default" }),
    event: z.string().optional(),
    inputs: z.array(z.object({ name: z.string(), series: z.string(), ago: z.string().nullable() })).optional(),
    sources: z.array(z.string()).optional().meta({ description: "All that a derived series is made from" }),
  })
  .meta({ id: "Series" });

const PARTIAL = "has a hole, is cut by `from`, or is still open";

const pointSchema = z
  .object({
    ts: time,
    block: z.int().nullable().meta({ description: "Null unless the point was sampled" }),
    status: z.enum(POINT_STATUSES),
    raw: decimal.nullable(),
    value: decimal.nullable(),
    partial: z
      .literal(true)
      .optional()
      .meta({ description: `The period ${PARTIAL}` }),
  })
  .meta({ id: "Point" });

const rowSchema = z
  .object({
    ts: time,
    values: z.record(z.string(), decimal.nullable()).meta({ description: "In whole units, by series id" }),
    partial: z
      .array(z.string())
      .optional()
      .meta({ description: `The series whose period ${PARTIAL}` }),
  })
  .meta({ id: "QueryRow" });

const nextSchema = z.string().nullable().meta({ description: "The `cursor` of the next page" });

const IDS_HINT = `expected 1 to ${MAX_SERIES_PER_QUERY} ids with commas between them`;

const idsParameter = z
  .string(IDS_HINT)
  .transform((text) => uniq(text.split(",").map((id) => id.trim())).filter(Boolean))
  .refine(({ length }) => length > 0 && length <= MAX_SERIES_PER_QUERY, IDS_HINT)
  .meta({ description: `Up to ${MAX_SERIES_PER_QUERY} ids, with commas between them.` });

const jsonOrCsv = <Schema extends z.ZodObject>(description: string, schema: Schema) => ({
  200: { description, content: { ...json("", withFreshness(schema)).content, ...csvContent } },
  ...errors(404),
});

const listRoute = createRoute({
  method: "get",
  path: "/v1/series",
  summary: "Every series in the config",
  responses: { 200: json("The catalogue", z.object({ series: z.array(seriesSchema), ...simulatedField })) },
});

const pointsRoute = dataRoute({
  path: "/v1/series/{id}",
  summary: "One series' points",
  request: {
    params: z.object({ id: z.string() }),
    query: seriesQuery.extend({ format: formatParameter }),
  },
  responses: jsonOrCsv(
    "A page of points",
    z.object({ series: seriesSchema, points: z.array(pointSchema), next: nextSchema }),
  ),
});

const queryRoute = dataRoute({
  path: "/v1/query",
  summary: "Several series side by side, by instant or by period",
  request: { query: z.object({ series: idsParameter, ...seriesQuery.shape, format: formatParameter }) },
  responses: jsonOrCsv(
    "A page of rows",
    z.object({ series: z.array(seriesSchema), rows: z.array(rowSchema), next: nextSchema }),
  ),
});

function answerPage(c: ApiContext, madeFrom: unknown[] | null, make: () => Promise<Answer>) {
  // `madeFrom` has the times already, in whole points.
  const parameters = omit(c.req.query(), ["from", "to", "cursor", "maxLag"]);
  return answerCached(c, madeFrom && [madeFrom, parameters], make, MIN_PAGE_BYTES);
}

/** `listed` are the public series. */
export function seriesRoutes(api: Api, listed: readonly AnySeries[]): void {
  api.openapi(listRoute, (c) => {
    c.header("Cache-Control", "public, max-age=60");
    return c.json({ series: listed.map(describeAnySeries) }, 200);
  });

  api.openapi(pointsRoute, async (c) => {
    const { id } = c.req.valid("param");
    const { format, ...query } = c.req.valid("query");
    const { madeFrom, read } = await openSeries(c, id, query);
    return answerPage(c, madeFrom, async () => {
      const page = await read();
      if (format === "json") return { json: page, next: page.next };
      const marks = query.interval && (query.agg || page.series.agg !== "last") ? (["partial"] as const) : [];
      const csv = csvText(["ts", "block", "status", "raw", "value", ...marks], page.points);
      return { csv, name: id, next: page.next };
    });
  });

  api.openapi(queryRoute, async (c) => {
    const { series: ids, format, ...query } = c.req.valid("query");
    const { madeFrom, read } = await openQuery(c, ids, query);
    return answerPage(c, madeFrom, async () => {
      const page = await read();
      if (format === "json") return { json: page, next: page.next };
      const lines = page.rows.map(({ ts, values, partial }) => [
        ts,
        ...ids.map((id) => values[id]),
        ...(query.interval ? [partial?.join(" ")] : []),
      ]);
      const csv = csvLines([["ts", ...ids, ...(query.interval ? ["partial"] : [])], ...lines]);
      return { csv, name: "query", next: page.next };
    });
  });
}
