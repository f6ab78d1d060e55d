import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { nowSeconds } from "../../core/time.ts";
import type { Api } from "../context.ts";
import { collectMetrics } from "../metrics/collect.ts";

const route = createRoute({
  method: "get",
  path: "/metrics",
  summary: "Lag, missing work, audits, counters and step durations, for Prometheus",
  responses: { 200: { description: "The metrics", content: { "text/plain": { schema: z.string() } } } },
});

/** Collecting calls every object. Where calls have a daily quota, scrapers without a token share one collection. */
const SHARED_SECONDS = 30;

export function metricsRoutes(api: Api): void {
  let shared = { text: "", at: 0 };
  api.openapi(route, async (c) => {
    const now = nowSeconds();
    const headers = { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" };
    if (!c.var.underQuota) return c.text(await collectMetrics(c.var.runtime), 200, headers);

    if (now - shared.at >= SHARED_SECONDS) shared = { text: await collectMetrics(c.var.runtime), at: now };
    return c.text(shared.text, 200, { ...headers, Age: String(now - shared.at) });
  });
}
