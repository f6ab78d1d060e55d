import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { suggest } from "../../core/nearest.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { archivedObjects } from "../../store/archive/ownership.ts";
import {
  countRows,
  dropSomeRows,
  finishDrop,
  MAX_COUNTED,
  type StoredSource,
  storedSources,
} from "../../store/drop.ts";
import { isFenced } from "../../store/errors.ts";
import { deleteObjects, listObjects } from "../../store/objects.ts";
import { SEGMENT_PREFIX } from "../../sync/grid/segments/build.ts";
import { pendingPrefix } from "../../sync/stream/segment-log.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { notFound } from "../errors.ts";
import { NO_BODY, postRoute } from "../post-route.ts";
import { errors, json } from "../schemas.ts";

const params = z.object({ source: z.string() });

const summarySchema = z.object({
  id: z.string(),
  identity: z.string().meta({ description: "The network that its rows came from" }),
  configured: z.boolean().meta({ description: "Whether the config names it" }),
  dropping: z.boolean().meta({ description: "Its deletion has begun" }),
});

const holdingsSchema = summarySchema.extend({
  tables: z.array(z.object({ name: z.string(), rows: z.int(), orMore: z.boolean() })),
  kept: z.array(z.string()).meta({ description: "Tables that another source has written too, which are not emptied" }),
  objects: z.int().meta({ description: "Its segments and archived files in R2" }),
});

export type StoredSummary = z.infer<typeof summarySchema>;
export type Holdings = z.infer<typeof holdingsSchema>;

const listRoute = createRoute({
  method: "get",
  path: "/admin/stored",
  summary: "Every source that the database holds, in the config or not",
  security: BEARER,
  responses: { 200: json("The sources", z.object({ sources: z.array(summarySchema) })), ...errors(401, 503) },
});

const holdingsRoute = createRoute({
  method: "get",
  path: "/admin/stored/{source}",
  summary: "What dropping a source would delete",
  security: BEARER,
  request: { params },
  responses: { 200: json("Its rows and objects", holdingsSchema), ...errors(401, 404, 503) },
});

const dropRoute = createRoute({
  method: "post",
  path: "/admin/stored/{source}/drop",
  summary: "Delete a source's rows, progress and objects for good. Repeat until it is done",
  security: BEARER,
  request: { params },
  responses: { 200: json("Whether all is deleted", z.object({ done: z.boolean() })), ...errors(401, 404, 503) },
});

async function allStored(runtime: Runtime): Promise<StoredSource[]> {
  try {
    return await runtime.withSchema(storedSources);
  } catch (error) {
    // If the stored rows do not fit the config, dropping their source is the remedy, so that has to work even then.
    if (error instanceof ConfigError) return storedSources(runtime.db);
    throw error;
  }
}

async function findStored(runtime: Runtime, id: string): Promise<StoredSource> {
  const all = await allStored(runtime);
  const found = all.find(({ progress }) => progress.source === id);
  const ids = all.map(({ progress }) => progress.source);
  if (!found) throw notFound(`Nothing is stored under ${id}. ${ids.length > 0 ? suggest(id, ids) : ""}`.trim());
  return found;
}

function summarize({ sources }: Runtime, { progress: { source, identity, dropping } }: StoredSource): StoredSummary {
  return { id: source, identity, configured: sources.some(({ id }) => id === source), dropping };
}

async function ownObjects({ env }: Runtime, { progress: { source, number } }: StoredSource): Promise<string[]> {
  const lists = [`${SEGMENT_PREFIX}${source}/`, pendingPrefix(number)].map(async (prefix) =>
    [...(await listObjects(env.FILES, prefix)).keys()].map((name) => prefix + name),
  );
  return (await Promise.all([...lists, archivedObjects(env.FILES, source)])).flat();
}

async function dropSome(runtime: Runtime, id: string): Promise<boolean> {
  const stored = await findStored(runtime, id);
  if (!(await dropSomeRows(runtime.store, stored, nowSeconds()))) return false;
  await deleteObjects(runtime.env.FILES, "", await ownObjects(runtime, stored));
  await runtime.objectOf({ id }).forget();
  // Last, so that a drop which is cut short can be found and taken up again.
  await finishDrop(runtime.store, stored);
  runtime.log.info("Source dropped", { source: id });
  return true;
}

export function storedRoutes(api: Api): void {
  api.openapi(listRoute, async (c) => {
    const { runtime } = c.var;
    return c.json({ sources: (await allStored(runtime)).map((stored) => summarize(runtime, stored)) }, 200);
  });

  api.openapi(holdingsRoute, async (c) => {
    const { runtime } = c.var;
    const { source } = c.req.valid("param");
    const stored = await findStored(runtime, source);
    const tables = (await countRows(runtime.db, stored)).map((table) => ({
      ...table,
      orMore: table.rows >= MAX_COUNTED,
    }));
    const objects = await ownObjects(runtime, stored);
    return c.json({ ...summarize(runtime, stored), tables, kept: stored.kept, objects: objects.length }, 200);
  });

  postRoute(api, dropRoute, NO_BODY, async (c) => {
    const done = await dropSome(c.var.runtime, c.req.param("source") as string).catch((error: unknown) => {
      // The source committed just then. The next call finds its new revision.
      if (isFenced(error)) return false;
      throw error;
    });
    return c.json({ done }, 200);
  });
}
