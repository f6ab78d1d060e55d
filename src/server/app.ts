import { OpenAPIHono } from "@hono/zod-openapi";
import { once } from "es-toolkit";
import { bodyLimit } from "hono/body-limit";
import { except } from "hono/combine";
import { cors } from "hono/cors";
import { etag, RETAINED_304_HEADERS } from "hono/etag";
import { type Config, pluginsOf, publicGrids } from "../config.ts";
import { Runtime } from "../runtime/runtime.ts";
import { guardAnonymous } from "./anonymous/guard.ts";
import { requireToken } from "./auth.ts";
import type { Api, ApiEnv } from "./context.ts";
import { ApiError, answerError, invalidRequest, notFound } from "./errors.ts";
import { FRESHNESS_HEADERS } from "./freshness.ts";
import { adminRoutes } from "./routes/admin.ts";
import { catalogueRoutes } from "./routes/catalogue.ts";
import { coverageRoutes } from "./routes/coverage.ts";
import { duneRoutes } from "./routes/dune.ts";
import { fileRoutes } from "./routes/files.ts";
import { healthRoutes } from "./routes/health.ts";
import { metricsRoutes } from "./routes/metrics.ts";
import { seriesRoutes } from "./routes/series.ts";
import { snapshotRoutes } from "./routes/snapshots.ts";
import { statusRoutes } from "./routes/status.ts";
import { STREAM_PATH, streamRoutes } from "./routes/stream.ts";
import { verifyRoutes } from "./routes/verify.ts";

const EXPOSED_HEADERS = [...Object.values(FRESHNESS_HEADERS), "ETag", "Link", "Content-Disposition", "Retry-After"];

/** The longest that any route takes is a command with its reason. */
const MAX_BODY_BYTES = 65_536;
const TOO_LARGE = new ApiError(413, "too_large", `A request's body may hold ${MAX_BODY_BYTES} bytes.`);

function useMiddleware(api: Api, config: Config): void {
  api.use(async (c, next) => {
    c.set("runtime", new Runtime(config.sources, c.env));
    // Cloudflare's cache keeps an answer without this header for two hours, so routes have to opt in.
    c.header("Cache-Control", "no-store");
    c.header("X-Content-Type-Options", "nosniff");
    // Hono hands `onError` only what is an Error. Anything else would reach the runtime's own error page.
    await next().catch((thrown: unknown) => {
      c.res = answerError(thrown, c);
    });
  });
  api.use(cors({ exposeHeaders: EXPOSED_HEADERS, maxAge: 86_400 }));
  api.use(guardAnonymous(config.sources));

  // Not on /health: to a monitor, 304 is neither up nor down.
  const retainedHeaders = [
    ...RETAINED_304_HEADERS,
    ...EXPOSED_HEADERS,
    "access-control-allow-origin",
    "access-control-expose-headers",
  ];
  const tagged = etag({ retainedHeaders: retainedHeaders.map((name) => name.toLowerCase()) });
  for (const path of ["/v1/*", "/data/*", "/api/*", "/openapi.json"]) api.get(path, except(STREAM_PATH, tagged));

  api.use("/admin/*", requireToken("ADMIN_TOKEN"));
  api.use(bodyLimit({ maxSize: MAX_BODY_BYTES, onError: (c) => answerError(TOO_LARGE, c) }));
}

function describeApi(api: Api): void {
  api.openAPIRegistry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  const document = once(() =>
    api.getOpenAPI31Document({ openapi: "3.1.0", info: { title: "Tidemark", version: "1" } }),
  );
  api.get("/openapi.json", (c) => c.json(document(), 200, { "Cache-Control": "public, max-age=300" }));
}

export function createApi(config: Config): Api {
  const api = new OpenAPIHono<ApiEnv>({
    defaultHook(result) {
      if (!result.success) throw invalidRequest(result.error);
    },
  });
  useMiddleware(api, config);

  const grids = publicGrids(config);
  healthRoutes(api, config.sources);
  seriesRoutes(api, grids);
  snapshotRoutes(api, grids);
  catalogueRoutes(api, config);
  coverageRoutes(api);
  statusRoutes(api);
  streamRoutes(api);
  fileRoutes(api);
  adminRoutes(api);
  verifyRoutes(api, config);
  duneRoutes(api, config);
  metricsRoutes(api);
  for (const plugin of pluginsOf(config)) plugin.routes?.(api);
  describeApi(api);

  api.notFound((c) => answerError(notFound(`There is no route ${c.req.method} ${c.req.path}. See /openapi.json.`), c));
  api.onError(answerError);
  return api;
}
