// Declares the routes that serve data, for /openapi.json. `freshness.ts` does what these declarations promise.
import { createRoute, type RouteConfig } from "@hono/zod-openapi";
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import type { Freshness } from "../core/freshness.ts";
import { FRESHNESS_HEADERS, freshnessQuery, SIMULATED_HEADER } from "./freshness.ts";
import { errors, json, time } from "./schemas.ts";

export const freshnessSchema = z
  .object({
    through: time.nullable().meta({ description: "The tidemark: nothing is missing up to here" }),
    lagSeconds: z.int().nullable().meta({ description: "How long the oldest undone work has been due" }),
    ageSeconds: z.int().nullable().meta({ description: "How long ago `through` is" }),
    stale: z.boolean(),
    complete: z.boolean().meta({ description: "False when the range asked for has a hole" }),
    rebuilding: z.literal(true).optional().meta({ description: "A rebuild is about to replace these tables" }),
  })
  .meta({ id: "Freshness" });

export const simulatedField = {
  simulated: z.boolean().optional().meta({ description: "True if the data is made up by the simulated networks" }),
};

const archivedSchema = z
  .array(z.object({ table: z.string(), through: time, manifest: z.string() }))
  .meta({ id: "Archived", description: "The answer may lack rows up to `through`, which are only in the archive" });

/** A body as its reader gets it. */
export type WithFreshness<Body> = Body & {
  freshness: Freshness;
  archived?: z.infer<typeof archivedSchema>;
  simulated?: boolean;
};

/** Describes a body with the fields that the middleware adds. It keeps its type, which is what the handler gives. */
export function withFreshness<Schema extends z.ZodObject>(schema: Schema): Schema {
  return z.object({
    ...simulatedField,
    ...schema.shape,
    archived: archivedSchema.optional(),
    freshness: freshnessSchema,
  }) as z.ZodObject as Schema;
}

export const dataJson = <Schema extends z.ZodObject>(description: string, schema: Schema) =>
  json(description, withFreshness(schema));

const headers = Object.fromEntries(
  [...Object.values(FRESHNESS_HEADERS), SIMULATED_HEADER].map((name) => [name, { schema: { type: "string" } }]),
);

/** A cached answer states a freshness that is this much out of date at most. */
const MAX_AGE_SECONDS = 30;

export const allowCaching: MiddlewareHandler = async (c, next) => {
  c.header("Cache-Control", `public, max-age=${MAX_AGE_SECONDS}`);
  await next();
  if (!c.res.ok) c.header("Cache-Control", "no-store");
};

/** A GET route that takes `maxLag`, has the freshness headers, and may be cached briefly unless it says otherwise. */
export function dataRoute<const Path extends string, Route extends Omit<RouteConfig, "method"> & { path: Path }>(
  route: Route,
): Route & { method: "get" } {
  const { request, responses } = route;
  const query = freshnessQuery.extend((request?.query as z.ZodObject | undefined)?.shape ?? {});
  const config = {
    ...route,
    method: "get",
    middleware: allowCaching,
    request: { ...request, query },
    responses: { ...errors(400, 503), ...responses, 200: { ...responses[200], headers } },
  };
  return createRoute(config as RouteConfig) as never;
}
