import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { readFlag } from "../../core/settings.ts";
import { checkFiles, type FilesProblem } from "../../exports/files/health.ts";
import { checkHealth, STATES } from "../../runtime/health.ts";
import { planWarning } from "../../runtime/quotas.ts";
import type { Source } from "../../runtime/source.ts";
import type { Api, ApiContext } from "../context.ts";
import { sourceNamed } from "../lookup.ts";
import { errors, json, time } from "../schemas.ts";

export const sourceHealthSchema = z
  .object({
    id: z.string(),
    ok: z.boolean(),
    state: z.enum(STATES),
    through: time.nullable(),
    lagSeconds: z.int().nullable(),
    ageSeconds: z.int().nullable(),
    maxLagSeconds: z.int(),
    missing: z.int().nullable(),
    reason: z.string().nullable(),
    cursor: z.int().nullable().optional(),
    head: z.int().nullable().optional(),
  })
  .meta({ id: "SourceHealth" });

const healthSchema = z
  .object({
    ok: z.boolean(),
    simulated: z.literal(true).optional(),
    sources: z.array(sourceHealthSchema),
    files: z
      .object({ ok: z.literal(false), publishedAt: time.nullable(), reason: z.string() })
      .optional()
      .meta({ description: "Only while the files keep failing to be published, or are overdue" }),
    warnings: z.array(z.string()).optional().meta({ description: "Worth attention, without failing health" }),
  })
  .meta({ id: "Health" });

export type Health = z.infer<typeof healthSchema>;

const responses = {
  200: json("Nothing has been due for longer than its source allows", healthSchema),
  503: json(
    "A source is stale, halted or without an endpoint, or files are not published; `reason` says which",
    healthSchema,
  ),
};

async function answer(c: ApiContext, asked: readonly Source[], filesCheck?: Promise<FilesProblem | null>) {
  const [sources, files] = await Promise.all([checkHealth(c.var.runtime, asked), filesCheck]);
  const warning = planWarning(c.env);
  const ok = sources.every((source) => source.ok) && !files;
  const health: Health = { ok, ...(readFlag(c.env.SIMULATED) && { simulated: true }), sources };
  if (files) health.files = files;
  if (warning) health.warnings = [warning];
  return c.json(health, ok ? 200 : 503);
}

export function healthRoutes(api: Api, sources: readonly Source[]): void {
  api.openapi(
    createRoute({ method: "get", path: "/health", summary: "Whether every source is up to date", responses }),
    (c) => answer(c, sources, checkFiles(c.var.runtime)),
  );
  api.openapi(
    createRoute({
      method: "get",
      path: "/health/{source}",
      summary: "Whether one source is up to date",
      request: { params: z.object({ source: z.string() }) },
      responses: { ...responses, ...errors(404) },
    }),
    (c) => answer(c, [sourceNamed(sources, c.req.valid("param").source)]),
  );
}
