import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { ceilTo, floorTo, isoTime, NEVER } from "../../core/time.ts";
import type { Moment, SyncStatus } from "../../runtime/source.ts";
import { auditFault, describeAudit } from "./audit.ts";
import { leftOut, reconcile } from "./config-change.ts";
import { countPoints, pointsWithin } from "./grid.ts";
import type { GridSource, Series } from "./series.ts";
import { type GridState, isUnplaced, type SeriesGroup } from "./state.ts";

/** What some series of one group want and lack, future points included. */
interface Need {
  group: SeriesGroup;
  wanted: Ranges;
  lacking: Ranges;
  /** Wanted, and given up on. It is not part of `lacking`. */
  lost: Ranges;
  /** The history's length is not known yet. */
  unplaced: boolean;
  impossible: boolean;
}

export function listNeeds(state: GridState, only?: readonly Series[]): Need[] {
  return state.groups.flatMap((group) => {
    const members = only?.map(({ coverageKey }) => group.spans[coverageKey]) ?? Object.values(group.spans);
    const spans = members.filter((span) => span !== undefined);
    if (spans.length === 0) return [];
    const times = spans.flatMap((span): Range[] => (span ? [[span.from, span.until ?? NEVER]] : []));
    const wanted = pointsWithin(times, state.interval);
    const unplaced = spans.some(isUnplaced);
    return [
      {
        group,
        wanted,
        lacking: subtract(wanted, union(group.stored, group.lost)),
        lost: intersect(wanted, group.lost),
        unplaced,
        impossible: spans.some((span) => span?.provisional === "impossible"),
      },
    ];
  });
}

/** The end of the points that are due at `time`. */
export function dueUntil(
  time: number,
  { interval, finalitySeconds }: Pick<GridState, "interval" | "finalitySeconds">,
): number {
  return floorTo(time - finalitySeconds, interval) + interval;
}

/** The work to do: what is wanted, minus what is stored. First sync, repair and a new series are all this. */
export function missingPoints(state: GridState, until: number): Ranges {
  return intersect(union(...listNeeds(state).map(({ lacking }) => lacking)), between(0, until));
}

/** The stored state as it will be once the source has seen today's config. */
export function currentState(source: GridSource, stored: GridState | null, moment: Moment) {
  const { now, settings, updatedAt, uploadedAt } = moment;
  const finalitySeconds = source.finalitySeconds ?? settings.FINALITY_SECONDS;
  // A new series is dated no later than the first point that fell due after the upload or the last commit. If it were
  // dated by `now`, it would never become overdue under a dead cron, or an object that still runs the old code.
  const timing = { interval: source.interval, finalitySeconds };
  const nextRun = dueUntil(Math.min(updatedAt, uploadedAt), timing) + finalitySeconds;
  const state = reconcile(stored, source, Math.min(now, nextRun));
  return state.finalitySeconds === finalitySeconds ? state : { ...state, finalitySeconds };
}

export interface Scope {
  /** By default the source as a whole, whose tidemark the history of a late series does not move. */
  series?: readonly Series[];
  /** The times that `complete` speaks of; by default all. */
  times?: Range;
}

/** Takes a state from `currentState`. */
export function gridStatus(state: GridState, { now }: Moment, scope: Scope = {}): SyncStatus {
  const { interval, finalitySeconds } = state;
  const needs = listNeeds(state, scope.series);
  const due = between(0, dueUntil(now, state));
  const wanted = intersect(union(...needs.map((need) => need.wanted)), due);
  const missing = intersect(union(...needs.map((need) => need.lacking)), due);
  const keys = scope.series && state.abandoned.length > 0 ? new Set(scope.series.map(({ key }) => key)) : undefined;
  const abandoned = state.abandoned.map((some) => leftOut(state, some, keys));
  const lost = subtract(union(...needs.map((need) => need.lost), ...abandoned), missing);
  const absent = union(missing, lost);
  const unplaced = needs.some((need) => need.unplaced);

  const dueTimes = needs.map(({ group, lacking, unplaced }) =>
    unplaced ? group.addedAt : Math.max((lacking[0]?.[0] ?? NEVER) + finalitySeconds, group.addedAt),
  );
  const dueAt = Math.min(NEVER, ...dueTimes);

  const firstGaps = needs.map(({ group, lacking, unplaced }) => {
    const excusedUntil = scope.series || group.addedAt === 0 ? 0 : dueUntil(group.addedAt, state);
    return unplaced ? excusedUntil : (subtract(lacking, between(0, excusedUntil))[0]?.[0] ?? NEVER);
  });
  const upToTidemark = intersect(subtract(wanted, lost), between(0, ceilTo(Math.min(...firstGaps), interval))).at(-1);

  return {
    through: upToTidemark ? upToTidemark[1] - interval : null,
    dueAt: dueAt === 0 ? null : dueAt,
    missing: unplaced ? null : countPoints(missing, interval),
    complete: !unplaced && intersect(absent, pointsWithin([scope.times ?? [0, NEVER]], interval)).length === 0,
    coverage: { stored: subtract(wanted, absent), missing, lost },
    horizon: state.head?.horizon,
    fault: findFault(state, needs, scope),
    audit: state.audit && describeAudit(state.audit, interval),
  };
}

/** What fails health whatever the lag. */
function findFault(state: GridState, needs: readonly Need[], scope: Scope): string | undefined {
  const { clockFault, spanFault, reorged, audit, interval } = state;
  if (clockFault) return clockFault;
  if (spanFault && needs.some(({ impossible }) => impossible)) return spanFault;
  if (!scope.series && needs.every(({ wanted, unplaced }) => wanted.length === 0 && !unplaced)) {
    return "No point lies between the first and last block of any series.";
  }
  if (reorged[0])
    return `A reorg replaced blocks under the points from ${isoTime(reorged[0][0])} on, which are being read again.`;
  return audit ? auditFault(audit, interval) : undefined;
}
