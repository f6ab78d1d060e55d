import type { RouteConfig } from "@hono/zod-openapi";
import { attempt } from "es-toolkit";
import { z } from "zod";
import type { Api, ApiContext } from "./context.ts";
import { badParameter, parseInput } from "./errors.ts";
import { honoPath } from "./parameters.ts";

export const NO_BODY = z.strictObject({});

/**
 * Adds a POST route whose JSON body is checked by `schema`, and counts as `{}` if it is empty. Hono's validator would
 * pass over a body without a JSON content type, as `curl -d` sends it, and the route would then act on the defaults.
 */
export function postRoute<Schema extends z.ZodType>(
  api: Api,
  route: RouteConfig,
  schema: Schema,
  handler: (c: ApiContext, body: z.output<Schema>) => Promise<Response>,
): void {
  api.openAPIRegistry.registerPath(route);
  api.post(honoPath(route.path), async (c) => {
    const text = (await c.req.text()).trim();
    const [notJson, body] = attempt(() => JSON.parse(text || "{}"));
    if (notJson) throw badParameter("body", "expected JSON");
    return handler(c, parseInput(schema, body));
  });
}
