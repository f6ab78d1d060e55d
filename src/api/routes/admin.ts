import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { errors, json } from "../schemas.ts";

const runRoute = createRoute({
  method: "post",
  path: "/admin/run",
  summary: "Start a cycle now, or queue one behind the cycle under way",
  security: BEARER,
  responses: { 202: json("The number that the cycle will have", z.object({ cycle: z.int() })), ...errors(401) },
});

export function adminRoutes(api: Api): void {
  api.openapi(runRoute, async (c) => c.json({ cycle: await c.var.runtime.coordinator.requestCycle() }, 202));
}
