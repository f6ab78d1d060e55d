import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { describeConfig } from "../../exports/files/catalogue.ts";
import type { ExportConfig } from "../../exports/plugin.ts";
import type { Api } from "../context.ts";
import { simulatedField } from "../data-route.ts";
import { json } from "../schemas.ts";

const catalogueSchema = z.object({
  pages: z.array(z.string()).meta({ description: "The protocols that the dashboard has a page for" }),
  hasTables: z.boolean().meta({ description: "Whether `/v1/tables` has any, private ones included" }),
  sources: z.array(
    z.object({
      id: z.string(),
      kind: z.enum(["grid", "stream"]),
      network: z.string(),
      interval: z.string().nullable(),
    }),
  ),
  series: z.array(z.looseObject({ id: z.string(), file: z.string() })),
  ...simulatedField,
});

const route = createRoute({
  method: "get",
  path: "/v1/catalogue",
  summary: "What `catalogue.json` holds, from the config alone, so it answers before the first sync too",
  responses: { 200: json("The catalogue", catalogueSchema) },
});

export function catalogueRoutes(api: Api, config: ExportConfig): void {
  const catalogue = describeConfig(config);
  api.openapi(route, (c) => c.json(catalogue, 200, { "Cache-Control": "public, max-age=60" }));
}
