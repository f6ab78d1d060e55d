import { mapValues, sortBy, uniqBy } from "es-toolkit";
import { between, intersect, subtract, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import { pointsWithin } from "./grid.ts";
import { type Anchor, type GridState, storedPoints } from "./state.ts";
import { listNeeds } from "./status.ts";

/** Keeps the newest anchor, and the oldest of each doubling of age: few, and yet one not far below any reorg. */
export function withAnchors(state: GridState, added: readonly Anchor[]): GridState {
  const all = sortBy([...added, ...state.anchors], ["ts"]);
  const newest = all.at(-1)?.ts ?? 0;
  return { ...state, anchors: uniqBy(all, ({ ts }) => Math.ceil(Math.log2(1 + (newest - ts) / state.interval))) };
}

/** Forgets all that was learned of the chain from that time on, and has the points since then read again. */
export function withReorg(state: GridState, from: number): GridState {
  const points = intersect(storedPoints(state), pointsWithin(between(from, NEVER), state.interval));
  return {
    ...state,
    groups: state.groups.map((group) => ({
      ...group,
      spans: mapValues(group.spans, (span) => (span && Math.max(span.from, span.until ?? 0) < from ? span : null)),
    })),
    head: null,
    anchors: state.anchors.filter(({ ts }) => ts < from),
    rereads: union(state.rereads, points),
    reorged: union(state.reorged, points),
    failed: subtract(state.failed, points),
  };
}

/** On the new branch a series may start later. Points that none wants any more no longer count as stored. */
export function withoutUnwanted(state: GridState): GridState {
  const needs = state.reorged.length > 0 ? listNeeds(state) : [];
  if (needs.length === 0 || needs.some(({ unplaced }) => unplaced)) return state;
  const unwanted = subtract(state.reorged, union(...needs.map(({ wanted }) => wanted)));
  return {
    ...state,
    groups: state.groups.map((group) => ({ ...group, stored: subtract(group.stored, unwanted) })),
    rereads: subtract(state.rereads, unwanted),
    reorged: subtract(state.reorged, unwanted),
  };
}
