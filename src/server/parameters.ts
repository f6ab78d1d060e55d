import { once } from "es-toolkit";
import type { MiddlewareHandler } from "hono";
import { TrieRouter } from "hono/router/trie-router";
import { z } from "zod";
import { suggest } from "../core/nearest.ts";
import type { Api, ApiContext, ApiEnv } from "./context.ts";
import { badParameter, noSuchParameter } from "./errors.ts";

/** From OpenAPI's `/a/{id}` to Hono's `/a/:id`. */
export const honoPath = (path: string): string => path.replace(/\{(.+?)\}/g, ":$1");

/** Finds the query parameters of a route that is described in /openapi.json. */
function declaredParameters(api: Api): TrieRouter<string[]> {
  const router = new TrieRouter<string[]>();
  for (const definition of api.openAPIRegistry.definitions) {
    if (definition.type !== "route") continue;
    const { method, path, request } = definition.route;
    const query = request?.query instanceof z.ZodPipe ? request.query.in : request?.query;
    router.add(method.toUpperCase(), honoPath(path), Object.keys((query as z.ZodObject | undefined)?.shape ?? {}));
  }
  return router;
}

function refuseOthers(given: URLSearchParams, known: readonly string[], repeatable: readonly string[] = []): void {
  for (const name of new Set(given.keys())) {
    if (!known.includes(name)) throw badParameter(name.slice(0, 100), noSuchParameter(suggest(name, known)));
    if (given.getAll(name).length > 1 && !repeatable.includes(name)) throw badParameter(name, "expected it only once");
  }
}

/** Notes which parameters a handler asks for. One that takes them all, as a validator does, answers for them itself. */
function trackAsked({ req }: ApiContext, given: URLSearchParams) {
  const asked = { query: ["maxLag"], queries: [] as string[] };
  for (const method of ["query", "queries"] as const) {
    const read = req[method].bind(req) as (name?: string) => never;
    req[method] = (name?: string) => {
      asked[method].push(...(name === undefined ? given.keys() : [name]));
      return read(name);
    };
  }
  return asked;
}

/**
 * Answers 400 to a query parameter that the route would ignore: an unknown one, or one that is given twice. A route
 * that is described in /openapi.json knows those that it declares. A plain GET route knows those that it asks for.
 */
export function refuseUnknownParameters(api: Api): MiddlewareHandler<ApiEnv> {
  // Routes are still being added when the middleware is made.
  const declared = once(() => declaredParameters(api));
  return async (c, next) => {
    const given = new URL(c.req.url).searchParams;
    if (given.size === 0) return next();
    const method = c.req.method === "HEAD" ? "GET" : c.req.method;
    const [matches] = declared().match(method, c.req.path);
    const known = matches[0]?.[0];
    if (known) {
      // A client may add `maxLag` to every request, though an answer from the config alone has no lag.
      refuseOthers(given, c.req.path.startsWith("/v1/") ? [...new Set([...known, "maxLag"])] : known);
      return next();
    }

    const { query, queries } = trackAsked(c, given);
    await next();
    // By now a POST would have had its effect, and a route that failed may not have asked for all that it knows.
    if (!c.res.ok || method !== "GET") return;
    refuseOthers(given, [...new Set([...query, ...queries])], queries);
  };
}
