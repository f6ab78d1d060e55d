import { desc } from "drizzle-orm";
import { z } from "zod";
import { isoTime } from "../../core/time.ts";
import { checkSource } from "../../runtime/health.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { type Run, recentRuns } from "../../store/run-log.ts";
import { commands } from "../../store/schema.ts";
import { describeCoverage } from "../../sync/coverage.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { isGrid } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { dataJson, dataRoute, type WithFreshness } from "../data-route.ts";
import { time } from "../schemas.ts";
import { coverageFields } from "./coverage.ts";
import { sourceHealthSchema } from "./health.ts";

const LISTED = 24;

export const runSchema = z
  .object({
    number: z.int(),
    trigger: z.enum(["schedule", "request"]),
    startedAt: time,
    endedAt: time,
    ok: z.boolean(),
    steps: z.array(
      z.object({
        name: z.string(),
        ok: z.boolean(),
        seconds: z.number(),
        error: z.string().nullable(),
        report: z.record(z.string(), z.number()),
      }),
    ),
  })
  .meta({ id: "Run" });

const auditSchema = z.object({
  at: time,
  checked: z.int(),
  unchecked: z.array(z.string()),
  mismatches: z.array(z.string()),
});

const sourceStatusSchema = sourceHealthSchema.extend({
  kind: z.enum(["grid", "stream"]),
  network: z.string(),
  private: z.boolean(),
  interval: z.int().nullable().meta({ description: "Seconds between a grid's points" }),
  headBlock: z.object({ block: z.int(), time }).nullable().meta({ description: "The newest block that a grid saw" }),
  finalized: z.int().nullable().meta({ description: "Of a stream with reorgs: the newest final position" }),
  reorgs: z
    .array(z.object({ at: time, from: z.int(), to: z.int() }))
    .meta({ description: "Of a stream: the latest times that its cursor went back, newest first" }),
  rebuiltTo: z.int().nullable().meta({ description: "The position that a rebuild under way has come to" }),
  coverage: z.object(coverageFields),
  audit: auditSchema.nullable(),
  reconciliation: auditSchema
    .extend({ block: z.int() })
    .nullable()
    .meta({ description: "The latest comparison of rows with the chain's own values" }),
  undecoded: z
    .array(z.object({ event: z.string(), count: z.int(), latest: z.string().nullable() }))
    .optional()
    .meta({ description: "Of an EVM events source: the logs that were passed over because they do not fit the ABI" }),
});

const statusSchema = z.object({
  ok: z.boolean(),
  sources: z.array(sourceStatusSchema),
  runs: z.array(runSchema).meta({ description: "The latest cycles, newest first" }),
  commands: z
    .array(z.object({ source: z.string(), at: time, command: z.looseObject({ name: z.string() }) }))
    .meta({ description: "The latest commands of operators, newest first" }),
});

export type StatusReport = WithFreshness<z.infer<typeof statusSchema>>;

const route = dataRoute({
  path: "/v1/status",
  summary: "Each source's health, coverage and last audit, with the latest cycles and commands",
  responses: { 200: dataJson("The status, healthy or not", statusSchema) },
});

export function describeRun(run: Run): z.infer<typeof runSchema> {
  return { ...run, startedAt: isoTime(run.startedAt), endedAt: isoTime(run.endedAt) };
}

async function describeSource(runtime: Runtime, view: SourceView): Promise<z.infer<typeof sourceStatusSchema>> {
  const { source, syncStatus } = view;
  const { reconciliation, finalized = null, reorgs = [], rebuiltTo = null } = syncStatus;
  const grid = isGrid(source) ? new GridView(runtime.db, view) : null;
  const head = grid?.state.head;
  const undecoded = await source.undecoded?.(runtime.db);
  return {
    ...(await checkSource(runtime, view)),
    kind: source.kind,
    network: source.identity,
    private: source.private ?? false,
    interval: grid?.source.interval ?? null,
    headBlock: head ? { block: head.block, time: isoTime(head.time) } : null,
    // A stream has -1 here until its upstream has named a final position.
    finalized: finalized === -1 ? null : finalized,
    reorgs: reorgs.map((reorg) => ({ ...reorg, at: isoTime(reorg.at) })),
    rebuiltTo,
    undecoded: undecoded?.map((counted) => (source.private ? { ...counted, latest: null } : counted)),
    coverage: describeCoverage(source, syncStatus.coverage),
    audit: syncStatus.audit ? { ...syncStatus.audit, at: isoTime(syncStatus.audit.at) } : null,
    reconciliation: reconciliation ? { ...reconciliation, at: isoTime(reconciliation.at) } : null,
  };
}

export function statusRoutes(api: Api): void {
  api.openapi(route, async (c) => {
    const { runtime, reads } = c.var;
    const { db } = runtime;
    const views = await reads.views();
    const [sources, runs, logged] = await Promise.all([
      Promise.all(views.map((view) => describeSource(runtime, view))),
      recentRuns(db, LISTED),
      db.select().from(commands).orderBy(desc(commands.seq)).limit(LISTED),
    ]);
    // Not cached, since the dashboard and the CLI poll this route to show progress.
    c.header("Cache-Control", "no-store");
    const status = {
      ok: sources.every(({ ok }) => ok),
      // The middleware adds `simulated` where it is true.
      ...(!runtime.settings.SIMULATED && { simulated: false }),
      sources,
      runs: runs.map(describeRun),
      commands: logged.map(({ source, at, command }) => ({ source, at: isoTime(at), command })),
    };
    return c.json(status, 200);
  });
}
