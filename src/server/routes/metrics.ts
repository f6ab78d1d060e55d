import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { splitList } from "../../core/secrets.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Alert } from "../../exports/alerts/config.ts";
import type { Api, ApiContext } from "../context.ts";
import { askOrNull, collectMetrics } from "../metrics/collect.ts";
import { chooseSeries, collectSeries, MAX_METRICS_SERIES } from "../metrics/series.ts";
import { visibleAlerts } from "../read-alerts.ts";

const SERIES_HELP = `Adds the newest values of up to ${MAX_METRICS_SERIES} series, such as \`tvl,pool.*\``;

const route = createRoute({
  method: "get",
  path: "/metrics",
  summary: "Lag, missing work, audits, counters, step durations and alerts, for Prometheus",
  parameters: [{ in: "query", name: "series", description: SERIES_HELP, schema: { type: "string" } }],
  responses: { 200: { description: "The metrics", content: { "text/plain": { schema: z.string() } } } },
});

/** Collecting calls every object. Where calls have a daily quota, scrapers without a token share one collection. */
const SHARED_SECONDS = 30;

export function metricsRoutes(api: Api, all: readonly Alert[]): void {
  let shared = { text: "", at: 0 };

  async function collect(c: ApiContext): Promise<string> {
    const { runtime, hasToken, underQuota } = c.var;
    const alerts = visibleAlerts(all, hasToken);
    if (!underQuota) return collectMetrics(runtime, alerts);

    const now = nowSeconds();
    if (now - shared.at >= SHARED_SECONDS) shared = { text: await collectMetrics(runtime, alerts), at: now };
    c.header("Age", String(now - shared.at));
    return shared.text;
  }

  api.openapi(route, async (c) => {
    const { runtime, series: catalogue, hasToken } = c.var;
    if (runtime.payer?.refusal) throw runtime.payer.refusal;
    const series = chooseSeries(catalogue, c.req.queries("series")?.flatMap(splitList) ?? [], hasToken);
    const parts = await Promise.all([
      collect(c),
      series.length > 0 ? askOrNull(runtime, () => collectSeries(runtime, series)) : null,
    ]);
    return c.text(parts.join(""), 200, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" });
  });
}
