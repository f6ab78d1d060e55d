import { pickBy, uniqBy } from "es-toolkit";
import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import { pointsWithin } from "./grid.ts";
import type { GridSource } from "./series.ts";
import { type Abandoned, emptyState, type GridState, type SeriesGroup, type Span } from "./state.ts";

const callKey = (coverageKey: string): string => coverageKey.slice(0, coverageKey.indexOf(":"));

const spanPoints = ({ from, until }: Span, interval: number): Ranges =>
  pointsWithin([[from, until ?? NEVER]], interval);

/** A coarser grid keeps what it shares with the old one. Any other finds the rows that it can reuse as it goes. */
function withInterval(state: GridState, interval: number): GridState {
  if (state.interval === interval) return state;
  const convert = (points: Ranges) => pointsWithin(points, interval);
  return {
    ...state,
    interval,
    groups: state.groups.map((group) => ({
      ...group,
      stored: interval % state.interval === 0 ? convert(group.stored) : [],
      lost: convert(group.lost),
    })),
    abandoned: state.abandoned.map(({ keys, points }) => ({ keys, points: convert(points) })),
    // Disputed rows are read again, since the findings speak of the old grid.
    rereads: convert(union(state.rereads, state.audit?.wrong ?? [])),
    reorged: convert(state.reorged),
    audit: null,
    failed: [],
  };
}

/** Those of the abandoned points that the series' present blocks leave out. `only` narrows it to some calls. */
export function leftOut(state: GridState, { keys, points }: Abandoned, only?: ReadonlySet<string>): Ranges {
  const own = new Set(only ? keys.filter((key) => only.has(key)) : keys);
  const spans = state.groups.flatMap((group) =>
    Object.entries(group.spans).flatMap(([coverageKey, span]) => (span && own.has(callKey(coverageKey)) ? [span] : [])),
  );
  const distinct = uniqBy(spans, ({ from, until }) => `${from} ${until}`);
  return union(...distinct.map((span) => subtract(points, spanPoints(span, state.interval))));
}

/** What the group's departing series lacked, kept once for all that had the same span. */
function abandon(group: SeriesGroup, staying: ReadonlySet<string>, interval: number, due: Ranges): Abandoned[] {
  const departing = Object.entries(group.spans).flatMap(([coverageKey, span]) =>
    span && !span.provisional && !staying.has(coverageKey) ? [{ key: callKey(coverageKey), span }] : [],
  );
  return [...Map.groupBy(departing, ({ span }) => `${span.from} ${span.until}`).values()].map((alike) => ({
    keys: alike.map(({ key }) => key),
    points: subtract(intersect(spanPoints(alike[0]?.span as Span, interval), due), group.stored),
  }));
}

/** Brings stored state in line with today's config: drops the series that left it, and adds those that joined. */
export function reconcile(stored: GridState | null, source: GridSource, addedAt: number): GridState {
  const before = stored ?? emptyState(source.interval);
  const configured = new Set(source.series.map(({ coverageKey }) => coverageKey));
  const known = new Set(before.groups.flatMap(({ spans }) => Object.keys(spans)));
  const joined = [...configured.difference(known)];
  if (joined.length === 0 && known.size === configured.size) return withInterval(before, source.interval);

  const due = pointsWithin(between(0, addedAt - before.finalitySeconds), before.interval);
  const knownKeys = new Set([...known].map(callKey));
  const abandoned = [
    // Points that are wanted again are the groups' to account for.
    ...before.abandoned.map((old) =>
      old.keys.every((key) => knownKeys.has(key)) ? { ...old, points: leftOut(before, old) } : old,
    ),
    ...before.groups.flatMap((group) => abandon(group, configured, before.interval, due)),
  ];
  const groups: SeriesGroup[] = [
    ...before.groups.map((group) => ({
      ...group,
      spans: pickBy(group.spans, (_, coverageKey) => configured.has(coverageKey)) as SeriesGroup["spans"],
    })),
    {
      addedAt: before.synced ? addedAt : 0,
      spans: Object.fromEntries(joined.map((coverageKey) => [coverageKey, null])),
      stored: [],
      lost: [],
    },
  ];
  const state = {
    ...before,
    groups: groups.filter(({ spans }) => Object.keys(spans).length > 0),
    abandoned: abandoned.filter(({ points }) => points.length > 0),
    failed: [],
    retryAt: 0,
  };
  return withInterval(state, source.interval);
}
