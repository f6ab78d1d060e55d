// Reads the alerts' series, and says what there is to say of each now.
import { between, intersect, union } from "../../core/ranges.ts";
import { MINUTE, NEVER } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { SeriesReader, withInputs } from "../../sync/series/reader.ts";
import { type Alert, lookBack } from "./config.ts";
import type { AlertRecord } from "./record.ts";
import { judge, LONG_GRACE_SECONDS, type Trouble, type Verdict } from "./verdict.ts";

/** A Worker that has been stopped finds its sources stale, and they get a moment to catch up. */
export const CATCH_UP_SECONDS = 10;

/** Points that arrive together are all judged if they span no more than this. Ethereum finalizes 6.4 minutes at once. */
const RECENT_SECONDS = 10 * MINUTE;

export interface Observation {
  /** Oldest first. None if nothing has changed, or if the newest point is yet to be read. */
  verdicts: Verdict[];
  /** When the series goes stale, unless its sources go on. */
  staleAt: number;
  /** The commits that the verdicts have seen. */
  seen?: string;
}

export interface Watched extends Alert {
  record: AlertRecord;
  last: Observation | undefined;
}

const noValue = (reason: string): Trouble => ({ state: "no-value", reason, graceSeconds: LONG_GRACE_SECONDS });

/** Why the series says nothing about the present. */
function findTrouble({ series, record }: Watched, reader: SeriesReader, views: readonly SourceView[], now: number) {
  const mark = reader.mark(series);
  const stale = (reason: string, graceSeconds: number): Trouble => ({ state: "stale", reason, graceSeconds });
  if (views.some(({ isFaulty }) => isFaulty)) {
    return stale("A source of its series is halted, disputed or unconfigured: see /health.", CATCH_UP_SECONDS);
  }
  if (now > mark.staleAt) {
    const isSyncing = record.point === null || mark.dueAt === null || mark.rebuilding;
    return isSyncing
      ? stale("Its series is still being synced or rebuilt: see /health.", LONG_GRACE_SECONDS)
      : stale("Its series is further behind than maxLag allows: see /health.", CATCH_UP_SECONDS);
  }
  if (withInputs([series]).some((one) => reader.mark(one).dueAt === NEVER)) return noValue("Its series has ended.");
  const { stored, missing, lost } = reader.coverage(series);
  const due = union(stored, missing, lost).at(-1);
  if (!due) return noValue("Its series has no point yet.");
  return lost.at(-1)?.[1] === due[1] ? noValue("Its newest point was accepted as lost.") : undefined;
}

/** An observation for each alert, by its id. */
export async function observe(runtime: Runtime, alerts: readonly Watched[], now: number) {
  const views = await runtime.views();
  const reader = new SeriesReader(runtime, views);
  const observations = new Map<string, Observation>();

  const unread = alerts.flatMap((alert) => {
    const { rule, series, record, last } = alert;
    const own = views.filter(({ source }) => series.sources.includes(source));
    const trouble = findTrouble(alert, reader, own, now);
    const observation: Observation = { verdicts: trouble ? [trouble] : [], staleAt: reader.mark(series).staleAt };
    observations.set(rule.id, observation);

    const { stored, missing } = reader.coverage(series);
    const end = stored.at(-1)?.[1] ?? 0;
    // While later points can be read, the newest that is stored lies in the past. Where finality is slow, some are
    // always due, and waiting for those would leave the alert unjudged for good.
    const horizon = Math.min(...own.map(({ syncStatus }) => syncStatus.horizon ?? NEVER));
    if (trouble || end === 0 || intersect(missing, between(end, horizon + 1)).length > 0) return [];
    observation.seen = String([end, ...own.map(({ progress }) => progress?.lastCommit)]);
    // Nothing is read again, unless a message about a trouble is yet to fall due.
    if (observation.seen === last?.seen && (record.reason === null || record.state === record.told)) return [];

    const newest = end - series.interval;
    const firstNew = record.point && record.reason === null ? record.point.ts + series.interval : newest;
    const from = firstNew < newest - RECENT_SECONDS ? newest : Math.min(firstNew, newest);
    return { alert, observation, from, times: between(from - lookBack(alert), end) };
  });

  // Alerts that look back equally far are read in one query for each source.
  for (const group of Map.groupBy(unread, ({ alert }) => lookBack(alert)).values()) {
    const series = group.map(({ alert }) => alert.series);
    const samples = await reader.read(series, union(...group.map(({ times }) => times)));
    for (const [index, { alert, observation, from }] of group.entries()) {
      observation.verdicts = judge(alert, samples[index] ?? [], from);
    }
  }
  return observations;
}
