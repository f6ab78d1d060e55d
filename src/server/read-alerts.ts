import type { AlertReport, AlertsObject } from "../exports/alerts/api.ts";
import type { Alert } from "../exports/alerts/config.ts";
import { alertsObject } from "../runtime/alert-waker.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { isPublic } from "../sync/series/model.ts";

export const visibleAlerts = (alerts: readonly Alert[], hasToken: boolean): Alert[] =>
  alerts.filter(({ series }) => hasToken || isPublic(series));

export async function reportAlerts(runtime: Runtime, alerts: readonly Alert[]): Promise<AlertReport[]> {
  if (alerts.length === 0) return [];
  const reports = await alertsObject<AlertsObject>(runtime).alertReports();
  // The object can run an earlier config for a while after a deploy.
  return reports.filter(({ id, series }) => alerts.some(({ rule }) => rule.id === id && rule.series === series));
}
