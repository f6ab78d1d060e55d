import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { duneTableName } from "../../exports/dune/config-layout.ts";
import type { ExportConfig } from "../../exports/plugin.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { errors, json } from "../schemas.ts";

const route = createRoute({
  method: "get",
  path: "/admin/dune",
  summary: "The table on Dune that the observations go to",
  security: BEARER,
  responses: { 200: json("As SQL names it", z.object({ table: z.string() })), ...errors(401, 503) },
});

export function duneRoutes(api: Api, config: ExportConfig): void {
  api.openapi(route, (c) => c.json({ table: duneTableName(config, c.env) }, 200));
}
