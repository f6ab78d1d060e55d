import { z } from "zod";
import type { Alert } from "../../exports/alerts/config.ts";
import { ALERT_STATES } from "../../exports/alerts/record.ts";
import type { Api } from "../context.ts";
import { dataJson, dataRoute } from "../data-route.ts";
import { reportAlerts, visibleAlerts } from "../read-alerts.ts";
import { ROWS_PER_OBJECT_CALL } from "../request-runtime.ts";
import { time } from "../schemas.ts";

const alertSchema = z
  .object({
    id: z.string(),
    series: z.string(),
    above: z.number().nullable(),
    below: z.number().nullable(),
    change: z.number().nullable().meta({ description: "A share, such as 0.1 for 10%" }),
    within: z.int().nullable().meta({ description: "In seconds" }),
    for: z.int().nullable().meta({ description: "In seconds" }),
    state: z.enum(ALERT_STATES),
    firing: z.boolean().meta({ description: "It has fired and not cleared, though it may be stale since" }),
    since: time.meta({ description: "When it came into this state" }),
    value: z.string().nullable().meta({ description: "Of the last point that could be judged" }),
    ts: time.nullable().meta({ description: "That point's time" }),
    reason: z.string().nullable().meta({ description: "Why it is stale or has no value" }),
    undelivered: z.int().meta({ description: "The messages that wait for its webhook" }),
    deliveryError: z.string().nullable(),
  })
  .meta({ id: "Alert" });

const route = dataRoute({
  path: "/v1/alerts",
  summary: "Each alert's rule and state. Those on private series are listed only with a token",
  responses: { 200: dataJson("The alerts", z.object({ alerts: z.array(alertSchema) })) },
});

export type AlertStatus = z.infer<typeof alertSchema>;

export function alertRoutes(api: Api, all: readonly Alert[]): void {
  api.openapi(route, async (c) => {
    const { runtime, reads, hasToken } = c.var;
    const alerts = visibleAlerts(all, hasToken);
    await (alerts.length > 0 ? reads.series(alerts.map(({ series }) => series)) : reads.views());
    if (alerts.length > 0) runtime.payer?.charge(ROWS_PER_OBJECT_CALL);
    c.header("Cache-Control", "no-store");
    return c.json({ alerts: await reportAlerts(runtime, alerts) }, 200);
  });
}
