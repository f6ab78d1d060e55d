import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { commandSchema, cycleRequestSchema, runScopeSchema } from "../../core/commands.ts";
import type { SchedulerState } from "../../runtime/scheduler-state.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { ApiError, notFound } from "../errors.ts";
import { checkNames, sourceNamed } from "../lookup.ts";
import { NO_BODY, postRoute } from "../post-route.ts";
import { errors, json } from "../schemas.ts";
import { describeRun, runSchema } from "./status.ts";

const source = z.object({ source: z.string() });

const cycleSchema = z.object({
  state: z.enum(["queued", "running", "finished"]),
  step: z.string().nullable().meta({ description: "The step under way" }),
  run: runSchema.nullable(),
});

export type CycleReport = z.infer<typeof cycleSchema>;

const activitySchema = z.object({
  runsSettled: z.int().meta({ description: "A command's work is over once this reaches its `run`" }),
  problem: z.string().nullable(),
  counters: z.array(z.object({ name: z.string(), labels: z.record(z.string(), z.string()), value: z.number() })),
});

export type ActivityReport = z.infer<typeof activitySchema>;

const runRoute = createRoute({
  method: "post",
  path: "/admin/run",
  summary: "Start a cycle now, or queue one behind the cycle under way",
  security: BEARER,
  request: { body: { ...json("Narrows the cycle", cycleRequestSchema), required: false } },
  responses: {
    202: json("The number that the cycle will have", z.object({ cycle: z.int() })),
    ...errors(400, 401),
  },
});

const cycleRoute = createRoute({
  method: "get",
  path: "/admin/cycles/{number}",
  summary: "How far a recent cycle has come",
  security: BEARER,
  request: { params: z.object({ number: z.coerce.number().int() }) },
  responses: { 200: json("The cycle", cycleSchema), ...errors(400, 401, 404) },
});

const commandRequestSchema = z.strictObject({ command: commandSchema, scope: runScopeSchema.optional() });

const commandRoute = createRoute({
  method: "post",
  path: "/admin/sources/{source}/commands",
  summary: "Have a source read again, audit, accept a gap, rebuild or bootstrap",
  security: BEARER,
  request: {
    params: source,
    body: { ...json("The command", commandRequestSchema), required: true },
  },
  responses: { 202: json("It is logged, and under way", z.object({ run: z.int() })), ...errors(400, 401, 404, 409) },
});

const activityRoute = createRoute({
  method: "get",
  path: "/admin/sources/{source}",
  summary: "What a source's object is doing",
  security: BEARER,
  request: { params: source },
  responses: { 200: json("Its activity", activitySchema), ...errors(401, 404) },
});

const migrateRoute = createRoute({
  method: "post",
  path: "/admin/migrate",
  summary: "Apply the pending migrations",
  security: BEARER,
  responses: { 200: json("Those applied", z.object({ applied: z.array(z.string()) })), ...errors(401, 503) },
});

const pauseRoute = createRoute({
  method: "post",
  path: "/admin/pause",
  summary: "Let the steps under way end, and begin no others before the next cron tick",
  security: BEARER,
  responses: { 204: { description: "No step is under way" }, ...errors(401) },
});

export function adminRoutes(api: Api, steps: readonly string[]): void {
  // The first call to an object decides where it lives, which should be near the database. Verifying calls no object.
  api.use("/admin/*", async (c, next) => {
    if (c.req.path !== "/admin/verify") await c.var.runtime.locateDatabase();
    await next();
  });

  postRoute(api, runRoute, cycleRequestSchema, async (c, request) => {
    const { runtime } = c.var;
    const sourceIds = runtime.sources.map(({ id }) => id);
    checkNames("steps", request.steps, steps);
    checkNames("sources", request.sources, sourceIds);
    return c.json({ cycle: await runtime.coordinator.requestCycle(request) }, 202);
  });

  api.openapi(cycleRoute, async (c) => {
    const { number } = c.req.valid("param");
    const { cycle, queued, recent }: SchedulerState = await c.var.runtime.coordinator.schedulerState();
    const run = recent.find((one) => one.number === number);
    if (run) return c.json({ state: "finished" as const, step: null, run: describeRun(run) }, 200);
    if (cycle?.number === number) {
      return c.json({ state: "running" as const, step: cycle.current?.name ?? null, run: null }, 200);
    }
    if (!queued.some((waiting) => waiting.number === number)) throw notFound(`Cycle ${number} is not a recent one.`);
    return c.json({ state: "queued" as const, step: null, run: null }, 200);
  });

  postRoute(api, commandRoute, commandRequestSchema, async (c, { command, scope }) => {
    const { runtime } = c.var;
    const named = sourceNamed(runtime.sources, c.req.param("source") as string);
    const result = await runtime.objectOf(named).applyCommand(named.id, command, scope);
    if ("refused" in result) throw new ApiError(409, "refused", runtime.describe(result.refused));
    return c.json({ run: result.run }, 202);
  });

  api.openapi(activityRoute, async (c) => {
    const { runtime } = c.var;
    const named = sourceNamed(runtime.sources, c.req.valid("param").source);
    const { runsSettled, problem, counters } = await runtime.objectOf(named).activity();
    return c.json({ runsSettled, problem, counters: Object.values(counters) }, 200);
  });

  postRoute(api, migrateRoute, NO_BODY, async (c) => c.json({ applied: [...(await c.var.runtime.migrate())] }, 200));

  postRoute(api, pauseRoute, NO_BODY, async (c) => {
    const { runtime } = c.var;
    // The coordinator first, since its index step would wake the sources again.
    await runtime.coordinator.pause();
    await Promise.all(runtime.sources.map((named) => runtime.objectOf(named).pause()));
    return c.body(null, 204);
  });
}
