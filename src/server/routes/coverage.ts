import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { freshnessAt, worstMark } from "../../core/freshness.ts";
import { describeCoverage } from "../../sync/coverage.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { isGrid } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { freshnessQuery, freshnessSchema, stateFreshness } from "../freshness.ts";
import { errors, json, time } from "../schemas.ts";

const position = z.union([time, z.int()]);

const ranges = z
  .array(z.object({ from: position, to: position, count: z.int() }))
  .meta({ id: "Ranges", description: "Both ends are included: times for a grid, positions for a stream" });

export const coverageFields = { stored: ranges, missing: ranges, lost: ranges };

const coverage = { ...coverageFields, freshness: freshnessSchema };

const coverageSchema = z.object({
  sources: z.array(z.object({ id: z.string(), kind: z.enum(["grid", "stream"]), ...coverage })),
  series: z.array(z.object({ id: z.string(), source: z.string(), ...coverage })),
  freshness: freshnessSchema,
});

export type CoverageReport = z.infer<typeof coverageSchema>;

const route = createRoute({
  method: "get",
  path: "/v1/coverage",
  summary: "What is stored and what is missing, by source and by series",
  request: { query: z.object(freshnessQuery) },
  responses: { 200: json("The ranges", coverageSchema), ...errors(400, 503) },
});

export function coverageRoutes(api: Api): void {
  api.openapi(route, async (c) => {
    const { runtime } = c.var;
    const views = await runtime.views();
    const freshness = stateFreshness(c, worstMark(views.map((view) => view.mark())), c.req.valid("query").maxLag);

    const sources = views.map((view) => ({
      id: view.source.id,
      kind: view.source.kind,
      ...describeCoverage(view.source, view.syncStatus.coverage),
      freshness: freshnessAt(view.mark(), view.moment.now),
    }));
    const series = views
      .filter(({ source }) => isGrid(source))
      .flatMap((view) => {
        const grid = new GridView(runtime.db, view);
        return grid.source.series.map((one) => {
          const syncStatus = grid.syncStatus({ series: [one] });
          return {
            id: one.id,
            source: one.source,
            ...describeCoverage(view.source, syncStatus.coverage),
            freshness: freshnessAt(view.mark(syncStatus), view.moment.now),
          };
        });
      });
    return c.json({ sources, series, freshness }, 200);
  });
}
