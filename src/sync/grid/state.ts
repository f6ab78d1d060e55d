import { mapValues, pickBy } from "es-toolkit";
import { intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { type GridAudit, withRepairs } from "./audit.ts";
import { pointsWithin, rangesOf } from "./grid.ts";
import type { GridSource, Series } from "./series.ts";

/** A block and its timestamp. */
export interface BlockTime {
  block: number;
  time: number;
}

/** Where a series' blocks lie in time. */
export interface Span {
  /** The first block to read: the start block, or the deployment. Null while that could not be found. */
  firstBlock: number | null;
  /** Points from this time on are wanted. */
  from: number;
  /** Points from this time on are not. Null while the end block, if there is one, lies ahead. */
  until: number | null;
  /**
   * Set when `from` is not the time of the first block: that block lies `ahead`, or it is `unknown`, so that
   * current values are being read while the length of the history is still in doubt.
   */
  doubt?: "ahead" | "unknown";
}

/** Series that joined the config together, and so hold the same points. */
export interface Cohort {
  /** History that was already due at this time is due from this time. Zero for the series of the first sync. */
  addedAt: number;
  /** By track. Null until the chain has been asked. */
  spans: Record<string, Span | null>;
  /** Points whose rows hold a reading of every member that is active at their block. */
  held: Ranges;
  /** Points that it lacks, and that an operator has given up on. */
  lost: Ranges;
}

export interface GridState {
  interval: number;
  cohorts: Cohort[];
  /** Whether the first sync has ever ended. */
  synced: boolean;
  /** The newest block seen, and the newest instant that it made final. */
  head: (BlockTime & { horizon: number }) | null;
  /** Points that could not be read. They wait for `retryAt`, so that they hold back no others. */
  failed: Ranges;
  retryAt: number;
  retries: number;
  /** The latest reason for `failed`, or for a span in doubt. */
  failure: string | null;
  /** Held points that an operator wants read again, from scratch. */
  rereads: Ranges;
  audit: GridAudit | null;
  /** A hash of the rows in the `series` table. */
  catalogue: string | null;
}

export function emptyState(interval: number): GridState {
  const nothingFailed = { failed: [], retryAt: 0, retries: 0, failure: null };
  return {
    interval,
    cohorts: [],
    synced: false,
    head: null,
    rereads: [],
    audit: null,
    catalogue: null,
    ...nothingFailed,
  };
}

/** A coarser grid keeps what it shares with the old one. Any other finds the rows that it can reuse as it goes. */
function regrid(state: GridState, interval: number): GridState {
  if (state.interval === interval) return state;
  const convert = (points: Ranges) => pointsWithin(points, interval);
  const cohorts = state.cohorts.map((cohort) => ({
    ...cohort,
    held: interval % state.interval === 0 ? convert(cohort.held) : [],
    lost: convert(cohort.lost),
  }));
  // Disputed rows are read again, since the findings speak of the old grid.
  const rereads = convert(union(state.rereads, state.audit?.wrong ?? []));
  return { ...state, interval, cohorts, rereads, audit: null, failed: [] };
}

/** The points that have a row. */
export const heldPoints = (state: GridState): Ranges => union(...state.cohorts.map(({ held }) => held));

/** Brings stored state in line with today's config: drops the series that left it, and adds those that joined. */
export function reconcile(stored: GridState | null, source: GridSource, addedAt: number): GridState {
  const state = regrid(stored ?? emptyState(source.interval), source.interval);
  const tracks = new Set(source.series.map(({ track }) => track));
  const known = new Set(state.cohorts.flatMap(({ spans }) => Object.keys(spans)));
  const joined = [...tracks.difference(known)];
  if (joined.length === 0 && known.size === tracks.size) return state;

  const cohorts: Cohort[] = [
    ...state.cohorts.map((cohort) => ({
      ...cohort,
      spans: pickBy(cohort.spans, (_, track) => tracks.has(track)) as Cohort["spans"],
    })),
    {
      addedAt: state.synced ? addedAt : 0,
      spans: Object.fromEntries(joined.map((track) => [track, null])),
      held: [],
      lost: [],
    },
  ];
  return { ...state, retryAt: 0, cohorts: cohorts.filter(({ spans }) => Object.keys(spans).length > 0) };
}

export function spanOf(state: GridState | null, series: Series): Span | null {
  return state?.cohorts.find(({ spans }) => series.track in spans)?.spans[series.track] ?? null;
}

export function withSpans(state: GridState, found: ReadonlyMap<string, Span>): GridState {
  const cohorts = state.cohorts.map((cohort) => ({
    ...cohort,
    spans: mapValues(cohort.spans, (span, track) => found.get(track) ?? span),
  }));
  return { ...state, cohorts };
}

/** Sampling a point settles it for every series, whichever of them it was missing from. */
export function withOutcomes(state: GridState, stored: readonly number[], failed: readonly number[]): GridState {
  const done = rangesOf(stored, state.interval);
  return {
    ...state,
    cohorts: state.cohorts.map((cohort) => ({
      ...cohort,
      held: union(cohort.held, done),
      lost: subtract(cohort.lost, done),
    })),
    rereads: subtract(state.rereads, done),
    audit: state.audit && withRepairs(state.audit, intersect(state.rereads, done)),
    failed: union(subtract(state.failed, done), rangesOf(failed, state.interval)),
  };
}

export function isActive(series: Series, span: Span | null, block: number): boolean {
  return block >= (span?.firstBlock ?? series.startBlock ?? 0) && block <= (series.endBlock ?? block);
}
