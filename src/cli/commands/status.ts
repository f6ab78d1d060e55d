import { describeDuration } from "../../core/time.ts";
import { describeRule } from "../../exports/alerts/describe.ts";
import type { AlertStatus } from "../../server/routes/alerts.ts";
import type { StatusReport } from "../../server/routes/status.ts";
import type { SourceStatus } from "../client.ts";
import { fetchAlerts } from "../follow-up.ts";
import { columns, count, print, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";
import { describeAudit } from "./audit.ts";
import { describeRange } from "./gaps.ts";

const LISTED = 5;

function rangeRows(label: string, ranges: SourceStatus["coverage"]["missing"]): string[][] {
  const more = ranges.length > LISTED ? [`and ${ranges.length - LISTED} more: see \`tidemark gaps list\``] : [];
  return [...ranges.slice(0, LISTED).map(describeRange), ...more].map((text, row) => [row === 0 ? label : "", text]);
}

function sourceRows(source: SourceStatus): string[][] {
  const { through, lagSeconds, maxLagSeconds, coverage, cursor, head, headBlock, audit, reason } = source;
  const lag = lagSeconds === null ? "unknown" : describeDuration(lagSeconds);
  return [
    ["tidemark", `${through ?? "none yet"}${cursor == null ? "" : `, at ${cursor}`}`],
    ...(head == null ? [] : [["head", `${head}, ${count(source.missing ?? 0)} ahead`]]),
    ...(headBlock ? [["head", `block ${headBlock.block}, ${headBlock.time}`]] : []),
    ["lag", `${lag} (limit ${describeDuration(maxLagSeconds)})`],
    ...(coverage.missing.length > 0 ? rangeRows("gaps", coverage.missing) : [["gaps", through ? "none" : "unknown"]]),
    ...rangeRows("lost", coverage.lost),
    ...(audit ? [["audit", `${audit.at}: ${describeAudit(audit)}`]] : []),
    ...(reason ? [["problem", reason]] : []),
  ];
}

function runRow({ startedAt, trigger, ok, steps }: StatusReport["runs"][number]): string[] {
  const seconds = steps.reduce((sum, step) => sum + step.seconds, 0);
  const names = steps.map(({ name, ok }) => (ok ? name : `${name} (failed)`));
  return [startedAt, ok ? "ok" : "FAILED", trigger, `${seconds.toFixed(1)}s`, names.join(", ")];
}

function alertRow(alert: AlertStatus): string[] {
  const { id, series, state, firing, value, ts, reason, undelivered, deliveryError } = alert;
  const notes = [
    value !== null && `${value} at ${ts}.`,
    firing && state !== "firing" && "It has not cleared.",
    reason,
    undelivered > 0 && `Undelivered messages: ${undelivered}.`,
    deliveryError,
  ];
  const rule = `${series} ${describeRule(alert)}`;
  return [id, state === "ok" ? state : state.toUpperCase(), rule, notes.filter(Boolean).join(" ")];
}

function section(title: string, rows: readonly string[][]): string[] {
  return rows.length > 0 ? [`${title}\n${columns(rows.map((row) => ["", ...row]))}`] : [];
}

function describeStatus({ simulated, sources, runs, commands }: StatusReport, alerts: readonly AlertStatus[]): string {
  const failed = runs.find(({ ok }) => !ok);
  const errors = failed?.steps.flatMap(({ name, error }) => (error ? [[name, error]] : [])) ?? [];
  const logged = commands
    .slice(0, LISTED)
    .map(({ at, source, command: { name, reason } }) => [at, source, name, `${reason ?? ""}`]);
  return [
    ...(simulated ? ["SIMULATED networks: every value is made up."] : []),
    ...sources.flatMap((one) =>
      section(`${one.id} (${one.network}): ${one.state}, ${one.ok ? "ok" : "STALE"}`, sourceRows(one)),
    ),
    ...section("Alerts", alerts.map(alertRow)),
    ...section("Recent runs", runs.slice(0, LISTED).map(runRow)),
    ...section(`Last error, in the run of ${failed?.startedAt}`, errors),
    ...section("Recent commands", logged),
  ].join("\n\n");
}

export function status(flags: TargetFlags): Promise<void> {
  return withWorker(flags, "reads", async ({ client }) => {
    const answer = await client.status();
    const alerts = await fetchAlerts(client);
    report(flags, { ...answer, alerts }, () => print(describeStatus(answer, alerts ?? [])));
    // `status` succeeds whatever it shows. Only `health` exits 1 for a stale source.
    process.exitCode = 0;
  });
}
