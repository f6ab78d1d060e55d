import { uniq } from "es-toolkit";
import { defineConfig } from "../../../src/index.ts";
import { createApi } from "../../../src/server/app.ts";

/** Every preset that ships, as one config. */
const shipped = Object.values(
  import.meta.glob(["../../../tidemark.config.ts", "../../../examples/{lending,exchange}.config.ts"], {
    eager: true,
    import: "default",
  }),
);
export const everything = defineConfig({
  sources: shipped.flatMap(({ sources }) => sources),
  plugins: shipped.flatMap(({ plugins = [] }) => plugins),
});

/** All that anyone may read. A route that is not here has to ask for a token. */
export const PUBLIC = [
  "/api/markets",
  "/api/markets/:id",
  "/archive/:source/:table/:partition/:file",
  "/archive/manifest.json",
  "/data/:file",
  "/health",
  "/health/:source",
  "/metrics",
  "/openapi.json",
  "/v1/alerts",
  "/v1/catalogue",
  "/v1/coverage",
  "/v1/lending/accounts",
  "/v1/lending/accounts/:id",
  "/v1/lending/activity",
  "/v1/lending/candidates",
  "/v1/lending/liquidations",
  "/v1/lending/markets",
  "/v1/lending/markets/:id/history",
  "/v1/query",
  "/v1/series",
  "/v1/series/:id",
  "/v1/snapshots/:source",
  "/v1/soroban/stellar/events",
  "/v1/status",
  "/v1/stream",
  "/v1/tables",
  "/v1/tables/:name",
].map((path) => `GET ${path}`);

/** From the router itself, so that a route that the API's description leaves out is found too. */
export function routesOf(config) {
  const isMiddleware = ({ method, path, handler }) => (method === "ALL" || path.endsWith("*")) && handler.length > 1;
  const handlers = createApi(config).routes.filter((route) => !isMiddleware(route));
  return uniq(handlers.map(({ method, path }) => `${method} ${path}`));
}

export function call(worker, route, headers = {}) {
  const [method, path] = route.split(" ");
  return worker.fetch(path.replace(/:\w+|\*/g, "1"), { method: method === "ALL" ? "GET" : method, headers });
}

export async function openRoutes(worker, headers) {
  const open = [];
  for (const route of routesOf(worker.config))
    if ((await call(worker, route, headers)).status !== 401) open.push(route);
  return open.toSorted();
}
