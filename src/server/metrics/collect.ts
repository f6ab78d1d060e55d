import { uniqBy, withTimeout } from "es-toolkit";
import { readFlag } from "../../core/settings.ts";
import type { AlertReport } from "../../exports/alerts/api.ts";
import type { Alert } from "../../exports/alerts/config.ts";
import { checkFiles } from "../../exports/files/health.ts";
import type { Activity } from "../../runtime/activity.ts";
import { checkSource } from "../../runtime/health.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SchedulerState } from "../../runtime/scheduler-state.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { describeRanges } from "../../sync/coverage.ts";
import { reportAlerts } from "../read-alerts.ts";
import { Exposition } from "./format.ts";

/** For each part of the answer. Prometheus gives up after 10 s, and would then lose the parts that did answer. */
const TIMEOUT_MS = 4_000;

const OK_HELP = "Whether the source passes /health";

async function addSyncStatus(out: Exposition, runtime: Runtime, view: SourceView): Promise<void> {
  const { source, syncStatus } = view;
  const labels = { source: source.id };
  const health = await checkSource(runtime, view);
  const lost = describeRanges(source, syncStatus.coverage.lost).reduce((sum, { count }) => sum + count, 0);
  out.gauge("ok", OK_HELP, health.ok, labels);
  out.gauge("state", "The source's state, as in /health", 1, { ...labels, state: health.state });
  out.gauge("lag_seconds", "How long the oldest undone work has been due", health.lagSeconds, labels);
  out.gauge("age_seconds", "How long ago the tidemark is", health.ageSeconds, labels);
  out.gauge("max_lag_seconds", "The lag beyond which the source is stale", health.maxLagSeconds, labels);
  out.gauge("through_timestamp_seconds", "The time of the tidemark", syncStatus.through, labels);
  out.gauge("missing", "Points, ledgers or records that are due and not stored", syncStatus.missing, labels);
  out.gauge("lost", "Those that an operator accepted as lost", lost, labels);
  out.gauge("cursor", "The position that a stream has read up to", syncStatus.position?.cursor, labels);
  out.gauge("head", "The newest position seen upstream", syncStatus.position?.head, labels);
}

async function addUndecoded(out: Exposition, runtime: Runtime, { source }: SourceView): Promise<void> {
  for (const { event, count } of (await source.undecoded?.(runtime.db)) ?? []) {
    out.gauge("undecoded_logs", "Logs passed over because they do not fit the ABI", count, {
      source: source.id,
      event,
    });
  }
}

function addAudit(out: Exposition, { source, syncStatus: { audit } }: SourceView): void {
  const labels = { source: source.id };
  out.gauge("audit_mismatches", "Findings of audits that await repair", audit?.mismatches.length ?? 0, labels);
  if (!audit) return;
  out.gauge("audit_timestamp_seconds", "When the latest audit began", audit.at, labels);
  out.gauge("audit_checked", "What the latest audit compared", audit.checked, labels);
  out.gauge("audit_unchecked", "What it could not compare", audit.unchecked.length, labels);
  // Findings quote values, which for a private source are not everybody's to see.
  for (const finding of new Set(source.private ? [] : audit.mismatches.slice(0, 20))) {
    out.gauge("audit_mismatch", "One finding, with the endpoints' hosts", 1, { ...labels, finding });
  }
}

function addActivity(
  out: Exposition,
  source: string,
  activity: Pick<Activity, "lastStepAt" | "counters"> | null,
): void {
  out.gauge("object_up", "Whether the source's Durable Object answers", activity !== null, { source });
  out.gauge("last_step_timestamp_seconds", "When it last worked", activity?.lastStepAt, { source });
  for (const { name, value, labels } of Object.values(activity?.counters ?? {})) {
    out.counter(name, `The source's ${name.replaceAll("_", " ")} so far`, value, { ...labels, source });
  }
}

/** The coordinator's copy of the run log, which can be read while the database cannot. */
function addCycles(out: Exposition, scheduler: SchedulerState | null): void {
  out.gauge("coordinator_up", "Whether the coordinator answers", scheduler !== null);
  if (!scheduler) return;
  const [last] = scheduler.recent;
  out.counter("cycles", "Cycles that have ended", scheduler.finished, {});
  out.gauge("cycle_ok", "Whether every step of the latest cycle succeeded", last?.ok);
  out.gauge("cycle_timestamp_seconds", "When it ended", last?.endedAt);
  const steps = scheduler.recent.flatMap((run) => run.steps);
  for (const { name: step, ok, seconds, report } of uniqBy(steps, ({ name }) => name)) {
    out.gauge("cycle_step_ok", "Whether the step succeeded when it last ran", ok, { step });
    out.gauge("cycle_step_duration_seconds", "How long it took", seconds, { step });
    for (const [count, value] of Object.entries(report)) {
      out.gauge("cycle_step_report", "What it counted", value, { step, count });
    }
  }
}

function addAlerts(out: Exposition, reports: readonly AlertReport[] | null): void {
  out.gauge("alerts_up", "Whether the object that watches the alerts answers", reports !== null);
  for (const { id: alert, series, state, firing, undelivered, deliveryError } of reports ?? []) {
    const labels = { alert, series };
    out.gauge("alert_state", "The alert's state, as in /v1/alerts", 1, { ...labels, state });
    out.gauge("alert_firing", "Whether it has fired and not cleared", firing, labels);
    out.gauge("alert_undelivered", "The messages that wait for its webhook", undelivered, labels);
    out.gauge("alert_webhook_ok", "Whether its webhook is set, and took the last message", !deliveryError, labels);
  }
}

/** Gives null for what fails, or takes too long. */
export function askOrNull<Answer>(runtime: Runtime, question: () => Promise<Answer>): Promise<Answer | null> {
  return withTimeout(question, TIMEOUT_MS).catch((error: unknown) => {
    runtime.log.debug("A metric could not be read", { error: runtime.describe(error) });
    return null;
  });
}

/** Asks the database and each object apart, so that whichever of them is down, the others are still heard. */
export async function collectMetrics(runtime: Runtime, alerts: readonly Alert[]): Promise<string> {
  const ask = <Answer>(question: () => Promise<Answer>) => askOrNull(runtime, question);
  await runtime.locateDatabase();
  const [views, scheduler, activities, filesProblem, reports] = await Promise.all([
    ask(() => runtime.views()),
    ask<SchedulerState>(async () => runtime.coordinator.schedulerState()),
    Promise.all(runtime.sources.map((source) => ask(async () => runtime.objectOf(source).activity()))),
    checkFiles(runtime),
    ask(() => reportAlerts(runtime, alerts)),
  ]);

  const out = new Exposition();
  out.gauge("simulated", "Whether the data is made up by the simulated networks", readFlag(runtime.env.SIMULATED));
  out.gauge("database_up", "Whether the sources' progress can be read from the database", views !== null);
  out.gauge("database_size_bytes", "The size of the database", views && runtime.databaseBytes);
  if (!views) for (const { id } of runtime.sources) out.gauge("ok", OK_HELP, false, { source: id });
  await Promise.all((views ?? []).map((view) => addSyncStatus(out, runtime, view)));
  await Promise.all((views ?? []).map((view) => ask(() => addUndecoded(out, runtime, view))));
  for (const view of views ?? []) addAudit(out, view);
  for (const [index, { id }] of runtime.sources.entries()) addActivity(out, id, activities[index] ?? null);
  out.gauge("files_ok", "Whether the published files pass /health", filesProblem === null);
  addCycles(out, scheduler);
  if (alerts.length > 0) addAlerts(out, reports);
  return String(out);
}
