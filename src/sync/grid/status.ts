import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { ceilTo, floorTo, NEVER } from "../../core/time.ts";
import type { Moment, SyncStatus } from "../../runtime/source.ts";
import { auditFault, describeAudit } from "./audit.ts";
import { countPoints, pointsWithin } from "./grid.ts";
import type { GridSource, Series } from "./series.ts";
import { type Cohort, type GridState, reconcile } from "./state.ts";

/** What some series of one cohort want and lack, future points included. */
interface Need {
  cohort: Cohort;
  wanted: Ranges;
  lacking: Ranges;
  /** Wanted, and given up on. It is not part of `lacking`. */
  lost: Ranges;
  /** The history's length is not known yet. */
  unsure: boolean;
}

export function needsOf(state: GridState, only?: readonly Series[]): Need[] {
  return state.cohorts.flatMap((cohort) => {
    const members = only?.map(({ track }) => cohort.spans[track]) ?? Object.values(cohort.spans);
    const spans = members.filter((span) => span !== undefined);
    if (spans.length === 0) return [];
    const times = spans.flatMap((span): Range[] => (span ? [[span.from, span.until ?? NEVER]] : []));
    const wanted = pointsWithin(times, state.interval);
    const unsure = spans.some((span) => !span || span.doubt === "unknown");
    return [
      {
        cohort,
        wanted,
        lacking: subtract(wanted, union(cohort.held, cohort.lost)),
        lost: intersect(wanted, cohort.lost),
        unsure,
      },
    ];
  });
}

/** The end of the points that are due at `time`. */
export function dueUntil(time: number, interval: number, finalitySeconds: number): number {
  return floorTo(time - finalitySeconds, interval) + interval;
}

/** The work to do: what is wanted, minus what is stored. First sync, repair and a new series are all this. */
export function missingPoints(state: GridState, until: number): Ranges {
  return intersect(union(...needsOf(state).map(({ lacking }) => lacking)), between(0, until));
}

/** The stored state as it will be once the source has seen today's config. */
export function currentState(source: GridSource, stored: GridState | null, moment: Moment) {
  const { now, settings, updatedAt, uploadedAt } = moment;
  // It should have seen it by the time that its next point fell due. So neither a dead cron nor an object that
  // goes on committing with old code can keep new series young.
  const nextRun =
    dueUntil(Math.min(updatedAt, uploadedAt), source.interval, settings.FINALITY_SECONDS) + settings.FINALITY_SECONDS;
  return reconcile(stored, source, Math.min(now, nextRun));
}

export interface Scope {
  /** By default the source as a whole, whose tidemark the history of a late series does not move. */
  series?: readonly Series[];
  /** The times that `complete` speaks of; by default all. */
  times?: Range;
}

/** Takes a state from `currentState`. */
export function gridStatus(state: GridState, { now, settings }: Moment, scope: Scope = {}): SyncStatus {
  const { interval } = state;
  const finality = settings.FINALITY_SECONDS;
  const needs = needsOf(state, scope.series);
  const due = between(0, dueUntil(now, interval, finality));
  const wanted = intersect(union(...needs.map((need) => need.wanted)), due);
  const missing = intersect(union(...needs.map((need) => need.lacking)), due);
  const lost = subtract(union(...needs.map((need) => need.lost)), missing);
  const absent = union(missing, lost);
  const unsure = needs.some((need) => need.unsure);

  const dueTimes = needs.map(({ cohort, lacking, unsure }) =>
    unsure ? cohort.addedAt : Math.max((lacking[0]?.[0] ?? NEVER) + finality, cohort.addedAt),
  );
  const dueAt = Math.min(NEVER, ...dueTimes);

  const firstGaps = needs.map(({ cohort, lacking, unsure }) => {
    const excusedUntil = scope.series || cohort.addedAt === 0 ? 0 : dueUntil(cohort.addedAt, interval, finality);
    return unsure ? excusedUntil : (subtract(lacking, between(0, excusedUntil))[0]?.[0] ?? NEVER);
  });
  const behindTheMark = intersect(subtract(wanted, lost), between(0, ceilTo(Math.min(...firstGaps), interval))).at(-1);

  return {
    through: behindTheMark ? behindTheMark[1] - interval : null,
    dueAt: dueAt === 0 ? null : dueAt,
    missing: unsure ? null : countPoints(missing, interval),
    complete: !unsure && intersect(absent, pointsWithin([scope.times ?? [0, NEVER]], interval)).length === 0,
    coverage: { stored: subtract(wanted, absent), missing, lost },
    fault: state.audit ? auditFault(state.audit, interval) : undefined,
    audit: state.audit && describeAudit(state.audit, interval),
  };
}
