import { withTimeout } from "es-toolkit";
import { ConfigError, SchemaBehindError } from "../core/errors.ts";
import { freshnessAt } from "../core/freshness.ts";
import { describeDuration, isoTime, MINUTE } from "../core/time.ts";
import { fullnessProblem } from "./quotas.ts";
import type { Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";
import { maxLagSeconds, type SourceView } from "./source-view.ts";

export const STATES = [
  "live",
  "syncing",
  "failing",
  "stopped",
  "halted",
  "mismatch",
  "full",
  "unconfigured",
  "unavailable",
] as const;

export interface SourceHealth {
  id: string;
  ok: boolean;
  state: (typeof STATES)[number];
  through: string | null;
  lagSeconds: number | null;
  ageSeconds: number | null;
  maxLagSeconds: number;
  missing: number | null;
  reason: string | null;
  cursor?: number | null;
  head?: number | null;
}

type Diagnosis = [state: SourceHealth["state"], cause: string | null];

/** Cron wakes every object each minute, and may be a little late. */
const MAX_SILENCE = 5 * MINUTE;

/** A monitor should hear 503 from us before it gives up by itself. */
const TIMEOUT_MS = 8_000;

/** A source that is behind and not committing may be unable to write, or not be running. Only its object knows. */
async function askObject(runtime: Runtime, { source, moment }: SourceView): Promise<Diagnosis | null> {
  try {
    const activity = async () => runtime.objectOf(source).activity();
    const { lastStepAt, problem, heldUntil } = await withTimeout(activity, TIMEOUT_MS);
    if (heldUntil > moment.now) return ["syncing", "It waits while a backup copies its rows."];
    if (lastStepAt === null || moment.now - lastStepAt > MAX_SILENCE) {
      const when = lastStepAt === null ? "yet" : `since ${isoTime(lastStepAt)}`;
      return ["stopped", `Nothing has run ${when}: check that the cron trigger fires.`];
    }
    return problem ? ["failing", problem] : null;
  } catch (error) {
    return ["failing", `Its Durable Object does not answer: ${runtime.describe(error)}`];
  }
}

/** An object whose disk is full cannot store that it is. Empty if it is not, or if that is not known. */
function askDisk({ env }: Runtime): Promise<string> {
  async function ask() {
    const response = await env.DISK_CHECK?.fetch("http://disk/");
    return response?.ok ? response.text() : "";
  }
  return withTimeout(ask, 1_000).catch(() => "");
}

async function diagnose(runtime: Runtime, view: SourceView, stale: boolean): Promise<Diagnosis> {
  const { syncStatus, moment, progress } = view;
  if (view.unconfigured) return ["unconfigured", view.unconfigured];
  if (view.halt) return ["halted", view.halt];
  if (syncStatus.fault) return ["mismatch", syncStatus.fault];
  const disk = stale && (await askDisk(runtime));
  if (disk) return ["full", disk];
  const fromObject = stale && runtime.mayCallObjects && (await askObject(runtime, view));
  if (fromObject) return fromObject;
  if (progress?.problem) return ["failing", progress.problem];
  const behind = stale || (syncStatus.missing !== 0 && !syncStatus.complete && (syncStatus.dueAt ?? 0) <= moment.now);
  return [behind ? "syncing" : "live", null];
}

function describeLag({ syncStatus, moment, maxLagSeconds }: SourceView): string | null {
  if (syncStatus.dueAt === null) return syncStatus.underway ?? "The first sync has not finished.";
  const lag = moment.now - syncStatus.dueAt;
  if (lag <= maxLagSeconds) return null;
  const missing = syncStatus.missing ? `, with ${syncStatus.missing} missing` : "";
  return `${describeDuration(lag)} behind${missing}; the limit is ${describeDuration(maxLagSeconds)}.`;
}

export async function checkSource(runtime: Runtime, view: SourceView): Promise<SourceHealth> {
  const { through, lagSeconds, ageSeconds, stale } = freshnessAt(view.mark(), view.moment.now);
  const hasLimit = Number.isFinite(runtime.storeLimits.bytes);
  const full = hasLimit ? fullnessProblem(runtime.settings.CLOUDFLARE_PLAN, runtime.env, runtime.databaseBytes) : null;
  const [state, cause]: Diagnosis = full ? ["full", full] : await diagnose(runtime, view, stale);
  const lag = state === "unconfigured" ? null : describeLag(view);
  return {
    id: view.source.id,
    ok: !stale && !full,
    state,
    through,
    lagSeconds,
    ageSeconds,
    maxLagSeconds: view.maxLagSeconds,
    missing: view.syncStatus.missing,
    reason: [lag, cause, view.syncStatus.rebuilding].filter(Boolean).join(" ") || null,
    ...view.syncStatus.position,
  };
}

function unavailable(runtime: Runtime, source: Source, error: unknown): SourceHealth {
  const explained = error instanceof ConfigError || error instanceof SchemaBehindError;
  return {
    id: source.id,
    ok: false,
    state: "unavailable",
    through: null,
    lagSeconds: null,
    ageSeconds: null,
    maxLagSeconds: error instanceof ConfigError ? source.maxLagSeconds : maxLagSeconds(source, runtime.settings),
    missing: null,
    reason: `${explained ? "" : "The database cannot be read: "}${runtime.describe(error)}`,
    ...(source.kind === "stream" && { cursor: null, head: null }),
  };
}

/** Computed from stored progress and the clock each time, so no stored flag can go out of date. */
export async function checkHealth(runtime: Runtime, sources: readonly Source[]): Promise<SourceHealth[]> {
  try {
    void runtime.settings;
    const views = await withTimeout(() => runtime.views(), TIMEOUT_MS);
    const asked = views.filter((view) => sources.includes(view.source));
    return await Promise.all(asked.map((view) => checkSource(runtime, view)));
  } catch (error) {
    return sources.map((source) => unavailable(runtime, source, error));
  }
}
