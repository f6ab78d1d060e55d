import { z } from "zod";
import { freshnessAt } from "../../core/freshness.ts";
import { describeCoverage } from "../../sync/coverage.ts";
import { isPublic } from "../../sync/series/model.ts";
import { SeriesReader } from "../../sync/series/reader.ts";
import type { Api } from "../context.ts";
import { dataJson, dataRoute, freshnessSchema, type WithFreshness } from "../data-route.ts";
import { time } from "../schemas.ts";

const position = z.union([time, z.int()]);

const ranges = z
  .array(z.object({ from: position, to: position, count: z.int() }))
  .meta({ id: "Ranges", description: "Both ends are included: times for a grid, positions for a stream" });

export const coverageFields = {
  stored: ranges,
  missing: ranges,
  lost: ranges,
  archived: ranges
    .optional()
    .meta({ description: "Of a stream: the stored positions whose raw events are in the archive" }),
  pruned: ranges.optional().meta({ description: "Those of them whose raw events have left the database" }),
};

const coverage = { ...coverageFields, freshness: freshnessSchema };

const coverageSchema = z.object({
  sources: z.array(z.object({ id: z.string(), kind: z.enum(["grid", "stream"]), ...coverage })),
  series: z.array(z.object({ id: z.string(), source: z.string().nullable(), ...coverage })),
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
    const reader = new SeriesReader(runtime, views);
    // A sampled series' coverage tells no more than its source's, which is public. Other private series are left out.
    const listed = [...c.var.series.values()].filter((one) => one.kind === "sampled" || isPublic(one));
    const series = listed.map((one) => ({
      id: one.id,
      source: one.source,
      ...describeCoverage(one, reader.coverage(one)),
      freshness: freshnessAt(reader.mark(one), views[0]?.moment.now ?? 0),
    }));
    return c.json({ sources, series }, 200);
  });
}
