import { withTimeout } from "es-toolkit";
import { ConfigError } from "../../core/errors.ts";
import { describeDuration, HOUR, isoTimeOrNull, nowSeconds } from "../../core/time.ts";
import { isOnDemand } from "../../runtime/on-demand.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SchedulerState } from "../../runtime/scheduler-state.ts";
import { readPublishedAt } from "./bucket.ts";

export interface FilesProblem {
  ok: false;
  publishedAt: string | null;
  reason: string;
}

/** A publication that fails is tried again each minute, and one or two failures may pass by themselves. */
const MAX_FAILURES = 3;

/** How late files may be: a cycle waits ten minutes for the sources, and may queue behind another's export. */
const GRACE = HOUR;

/** For the bucket and for the coordinator, each, so that a monitor gets a 503 before its own timeout. */
const TIMEOUT_MS = 4_000;

/** Null while the files are only as late as a first sync or a long cycle makes them. */
function explainDelay(runtime: Runtime, publishedAt: number | null, scheduler: SchedulerState | null): string | null {
  const failures = scheduler?.publishFailures;
  if (failures && failures.count >= MAX_FAILURES) {
    return `Publishing the files has failed ${failures.count} times in a row: ${failures.error}`;
  }
  // A Worker that was started for one command has no schedule to be late by.
  const since = isOnDemand(runtime.env) ? null : (publishedAt ?? scheduler?.firstScheduledAt);
  const waited = since ? nowSeconds() - since : 0;
  if (waited <= runtime.settings.CYCLE_EVERY + GRACE) return null;

  const delay = publishedAt
    ? `The files were last published ${describeDuration(waited)} ago.`
    : `No files have been published in the ${describeDuration(waited)} since the first cycle.`;
  if (failures) return `${delay} The last attempt failed: ${failures.error}`;
  if (!scheduler) return delay;
  const step = (scheduler.publishRun ?? scheduler.cycle)?.current?.name;
  return `${delay} ${step ? `The cycle is at the step ${step}.` : "Check that the cron trigger fires."}`;
}

/**
 * Null unless publication keeps failing or does not happen. Files that are on time cost one look at the bucket, and
 * only late ones a call to the coordinator.
 */
export async function checkFiles(runtime: Runtime): Promise<FilesProblem | null> {
  let publishedAt: number | null = null;
  let reason: string | null;
  try {
    const bucket = runtime.env.FILES;
    if (!bucket) throw new ConfigError("The Worker has no R2 binding named FILES.");
    publishedAt = await withTimeout(() => readPublishedAt(bucket), TIMEOUT_MS);
    if (publishedAt !== null && nowSeconds() - publishedAt < runtime.settings.CYCLE_EVERY) return null;

    await runtime.locateDatabase();
    const ask = async (): Promise<SchedulerState> => runtime.coordinator.schedulerState();
    reason = explainDelay(runtime, publishedAt, runtime.mayCallObjects ? await withTimeout(ask, TIMEOUT_MS) : null);
  } catch (error) {
    reason = `The files cannot be checked: ${runtime.describe(error)}`;
  }
  return reason ? { ok: false, publishedAt: isoTimeOrNull(publishedAt), reason } : null;
}
