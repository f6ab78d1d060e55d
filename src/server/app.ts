import { OpenAPIHono } from "@hono/zod-openapi";
import { bodyLimit } from "hono/body-limit";
import { except } from "hono/combine";
import { cors } from "hono/cors";
import { etag, RETAINED_304_HEADERS } from "hono/etag";
import { ConfigError } from "../core/errors.ts";
import { readFlag } from "../core/settings.ts";
import { alertsOf } from "../exports/alerts/config.ts";
import { allPlugins } from "../exports/plugin.ts";
import type { Source } from "../runtime/source.ts";
import { publicSeries, seriesCatalogue } from "../sync/series/catalogue.ts";
import type { List } from "../sync/stream/list.ts";
import { guardAnonymous } from "./anonymous/guard.ts";
import { answerError } from "./answer-error.ts";
import { bearsToken, READ_TOKENS, requireToken } from "./auth.ts";
import { answerBigintsAsText } from "./bigints.ts";
import type { Api, ApiEnv } from "./context.ts";
import { ApiError, invalidRequest, notFound } from "./errors.ts";
import { FRESHNESS_HEADERS, SIMULATED_HEADER, stateFreshness } from "./freshness.ts";
import { gzipLocally } from "./gzip.ts";
import { listRoute } from "./list-route.ts";
import { openApiRoute } from "./openapi.ts";
import { honoPath, refuseUnknownParameters } from "./parameters.ts";
import type { ApiConfig } from "./plugin.ts";
import { ARCHIVED_HEADER } from "./pruned.ts";
import { RequestRuntime } from "./request-runtime.ts";
import { adminRoutes } from "./routes/admin.ts";
import { alertRoutes } from "./routes/alerts.ts";
import { ARCHIVE_FILES, archiveRoutes } from "./routes/archive.ts";
import { backupRoutes } from "./routes/backup.ts";
import { catalogueRoutes } from "./routes/catalogue.ts";
import { coverageRoutes } from "./routes/coverage.ts";
import { duneRoutes } from "./routes/dune.ts";
import { fileRoutes } from "./routes/files.ts";
import { healthRoutes } from "./routes/health.ts";
import { metricsRoutes } from "./routes/metrics.ts";
import { restoreRoutes } from "./routes/restore.ts";
import { seriesRoutes } from "./routes/series.ts";
import { snapshotRoutes } from "./routes/snapshots.ts";
import { statusRoutes } from "./routes/status.ts";
import { storedRoutes } from "./routes/stored.ts";
import { STREAM_PATH, streamRoutes } from "./routes/stream.ts";
import { TRANSFER_PATHS } from "./routes/transfer.ts";
import { verifyRoutes } from "./routes/verify.ts";
import { hiddenTablePaths, tableRoutes } from "./tables/routes.ts";

const EXPOSED_HEADERS = [
  ...Object.values(FRESHNESS_HEADERS),
  SIMULATED_HEADER,
  ARCHIVED_HEADER,
  "ETag",
  "Link",
  "Content-Disposition",
  "Content-Range",
  "Accept-Ranges",
  "Retry-After",
];

/** These report on the indexer, or steer it. Every other route, a user's own too, states the freshness of what it reads. */
const WITHOUT_FRESHNESS = ["/health/*", "/metrics", "/admin/*", "/openapi.json", STREAM_PATH, ARCHIVE_FILES];

/** Far more than the longest body of a built-in route, which is a command with its reason. */
const MAX_BODY_BYTES = 65_536;
/** A backup's page is about 1 MB, and an object travels whole. Cloudflare lets no larger body through. */
const MAX_TRANSFER_BYTES = 100_000_000;

function limitBody(maxSize: number) {
  const tooLarge = new ApiError(413, "too_large", `A request's body may hold ${maxSize} bytes.`);
  return bodyLimit({ maxSize, onError: (c) => answerError(tooLarge, c) });
}

function listsWithSources(config: ApiConfig): { list: List; source: Source }[] {
  const lists = allPlugins(config).flatMap(({ lists = [] }) => lists);
  return lists.map((list) => {
    const source = config.sources.find(({ id }) => id === list.source);
    if (!source)
      throw new ConfigError(`The list ${list.path} is of the source ${list.source}, which the config lacks.`);
    return { list, source };
  });
}

function useMiddleware(api: Api, config: ApiConfig): void {
  api.use(gzipLocally);
  api.use(async (c, next) => {
    c.set("runtime", new RequestRuntime(config, c.env));
    c.set("series", seriesCatalogue(config));
    c.set("hasToken", await bearsToken(c.req.raw, c.env, READ_TOKENS));
    if (readFlag(c.env.SIMULATED)) c.header(SIMULATED_HEADER, "true");
    // Cloudflare's cache keeps an answer without this header for two hours, so routes have to opt in.
    c.header("Cache-Control", "no-store");
    c.header("X-Content-Type-Options", "nosniff");
    answerBigintsAsText(c);
    // Hono hands `onError` only what is an Error. Anything else would reach the runtime's own error page.
    await next().catch((thrown: unknown) => {
      c.res = answerError(thrown, c);
    });
    c.var.runtime.release();
  });
  api.use(cors({ exposeHeaders: EXPOSED_HEADERS, maxAge: 86_400 }));
  api.use(guardAnonymous());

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
  for (const { list, source } of listsWithSources(config)) {
    if (source.private) api.get(honoPath(list.path), requireToken());
  }
  api.use(except(TRANSFER_PATHS, limitBody(MAX_BODY_BYTES)));
  for (const path of TRANSFER_PATHS) api.use(path, limitBody(MAX_TRANSFER_BYTES));
  // Not on /health, /data or /api, to which monitors add cache busters.
  const checkParameters = refuseUnknownParameters(api);
  for (const path of ["/v1/*", "/admin/*"]) api.use(path, checkParameters);
  api.use(except(WITHOUT_FRESHNESS, stateFreshness));
}

/** `steps` are the names of the cycle's steps. */
export function createApi(config: ApiConfig, steps: readonly string[] = []): Api {
  const api = new OpenAPIHono<ApiEnv>({
    defaultHook(result) {
      if (!result.success) throw invalidRequest(result.error);
    },
  });
  useMiddleware(api, config);

  healthRoutes(api, config.sources);
  seriesRoutes(api, publicSeries(config));
  snapshotRoutes(api, config.sources);
  catalogueRoutes(api, config);
  tableRoutes(api, config.sources);
  coverageRoutes(api);
  statusRoutes(api);
  streamRoutes(api);
  fileRoutes(api);
  archiveRoutes(api, config);
  adminRoutes(api, steps);
  storedRoutes(api);
  backupRoutes(api);
  restoreRoutes(api);
  verifyRoutes(api, config);
  duneRoutes(api, config);
  alertRoutes(api, alertsOf(config));
  metricsRoutes(api, alertsOf(config));
  for (const { list, source } of listsWithSources(config)) listRoute(api, list, source);
  for (const plugin of [...allPlugins(config), config]) plugin.routes?.(api);
  openApiRoute(api, hiddenTablePaths(config.sources));

  api.notFound((c) => answerError(notFound(`There is no route ${c.req.method} ${c.req.path}. See /openapi.json.`), c));
  api.onError(answerError);
  return api;
}
