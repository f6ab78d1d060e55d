import { createRoute } from "@hono/zod-openapi";
import { omit } from "es-toolkit";
import { z } from "zod";
import { STATUSES } from "../../sync/grid/reading.ts";
import { describeSeries, type GridSource } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { answerCsv, csvContent } from "../csv.ts";
import { dataRoute, simulatedField, withFreshness } from "../data-route.ts";
import { readSeries, seriesQuery } from "../read-series.ts";
import { decimal, errors, formatParameter, json, time } from "../schemas.ts";

const seriesSchema = z
  .object({
    id: z.string(),
    source: z.string(),
    contract: z.string(),
    call: z.string(),
    args: z.array(z.string()),
    output: z.string().meta({ description: "Indexes into the call's outputs, such as `1` or `0.2`." }),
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
});

const listRoute = createRoute({
  method: "get",
  path: "/v1/series",
  summary: "Every series in the config",
  responses: { 200: json("The catalogue", z.object({ series: z.array(seriesSchema), ...simulatedField })) },
});

const pointsRoute = dataRoute({
  path: "/v1/series/{id}",
  summary: "One series' points, oldest first",
  request: {
    params: z.object({ id: z.string() }),
    query: seriesQuery.extend({ format: formatParameter }),
  },
  responses: {
    200: {
      description: "A page of points",
      content: { ...json("", withFreshness(pageSchema)).content, ...csvContent },
    },
    ...errors(404),
  },
});

export function seriesRoutes(api: Api, sources: readonly GridSource[]): void {
  api.openapi(listRoute, (c) => {
    c.header("Cache-Control", "public, max-age=60");
    return c.json({ series: sources.flatMap(({ series }) => series.map(describeSeries)) }, 200);
  });

  api.openapi(pointsRoute, async (c) => {
    const { id } = c.req.valid("param");
    const query = c.req.query();
    const page = await readSeries(c, id, omit(query, ["format", "maxLag"]));
    if (page.next) c.header("Link", `<?${new URLSearchParams({ ...query, cursor: page.next })}>; rel="next"`);
    if (query.format === "csv") return answerCsv(c, id, ["ts", "block", "status", "raw", "value"], page.points);
    return c.json(page, 200);
  });
}
