import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import type { Api } from "../context.ts";
import { collectMetrics } from "../metrics/collect.ts";

const route = createRoute({
  method: "get",
  path: "/metrics",
  summary: "Lag, missing work, audits, counters and step durations, for Prometheus",
  responses: { 200: { description: "The metrics", content: { "text/plain": { schema: z.string() } } } },
});

export function metricsRoutes(api: Api): void {
  api.openapi(route, async (c) =>
    c.text(await collectMetrics(c.var.runtime), 200, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" }),
  );
}
