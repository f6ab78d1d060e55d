import { z } from "zod";
import { freshnessAt } from "../../core/freshness.ts";
import { describeCoverage } from "../../sync/coverage.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { isGrid } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { dataJson, dataRoute, freshnessSchema, type WithFreshness } from "../data-route.ts";
import { time } from "../schemas.ts";

const position = z.union([time, z.int()]);

const ranges = z
  .array(z.object({ from: position, to: position, count: z.int() }))
  .meta({ id: "Ranges", description: "Both ends are included: times for a grid, positions for a stream" });

export const coverageFields = { stored: ranges, missing: ranges, lost: ranges };

const coverage = { ...coverageFields, freshness: freshnessSchema };

const coverageSchema = z.object({
  sources: z.array(z.object({ id: z.string(), kind: z.enum(["grid", "stream"]), ...coverage })),
  series: z.array(z.object({ id: z.string(), source: z.string(), ...coverage })),
});

export type CoverageReport = WithFreshness<z.infer<typeof coverageSchema>>;

const route = dataRoute({
  path: "/v1/coverage",
  summary: "What is stored and what is missing, by source and by series",
  responses: { 200: dataJson("The ranges", coverageSchema) },
});

export function coverageRoutes(api: Api): void {
  api.openapi(route, async (c) => {
    const { runtime, reads } = c.var;
    const views = await reads.views();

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
    return c.json({ sources, series }, 200);
  });
}
