// What a stream wants, minus what it holds, for each filter. First sync, an added contract, an earlier start and a
// loss that is taken back all come to this one computation.
import { between, contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import type { Coverage } from "../../runtime/source.ts";
import type { Loss, StreamState } from "./state.ts";

/** What today's config asks for. */
export interface Wanted {
  /** The first position. */
  start: number;
  /** Parts of upstream that can be read apart, such as contracts. */
  filters: readonly string[];
  /** The positions wanted of each filter, where they are not all from `start` on. */
  bounds?: Record<string, Range>;
}

/** The one filter of a stream that cannot be read in parts. */
export const EVERYTHING = "*";

function lostRanges({ lost }: StreamState, filter: string): Ranges {
  return union(lost.filter(({ filters }) => filters?.includes(filter) ?? true).map(({ range }) => range));
}

/**
 * One filter's coverage up to the cursor, within its bounds. Moving `start` later hides no hole in what had been read
 * before it.
 */
export function filterCoverage(state: StreamState, start: number | Range, filter: string): Coverage {
  const stored = state.coverage[filter] ?? [];
  const [from, to] = typeof start === "number" ? [Math.min(start, stored[0]?.[0] ?? start), Infinity] : start;
  const wanted = between(from, Math.min(to, state.cursor + 1));
  const lost = intersect(subtract(lostRanges(state, filter), stored), wanted);
  return { stored, lost, missing: subtract(wanted, union(stored, lost)) };
}

export const boundsOf = ({ start, bounds }: Wanted, filter: string): number | Range => bounds?.[filter] ?? start;

/** Coverage up to the cursor. A position counts as stored only if no wanted filter lacks it. */
export function coverageBehindCursor(state: StreamState, wanted: Wanted): Coverage {
  const each = wanted.filters.map((filter) => filterCoverage(state, boundsOf(wanted, filter), filter));
  const missing = union(...each.map((coverage) => coverage.missing));
  const lost = subtract(union(...each.map((coverage) => coverage.lost)), missing);
  const stored = subtract(union(...each.map((coverage) => coverage.stored)), union(missing, lost));
  return { stored, missing, lost };
}

/** The positions that have been read for any wanted filter, and so can be audited or read again. */
export function storedPositions({ coverage }: StreamState, { filters }: Wanted): Ranges {
  return union(...filters.map((filter) => coverage[filter] ?? []));
}

/** The filters that the range's first position was read for, and as much of the range as was read for just those. */
export function storedForSameFilters({ coverage }: StreamState, wanted: Wanted, [from, to]: Range) {
  const filters = wanted.filters.filter((filter) => contains(coverage[filter] ?? [], from));
  const edges = wanted.filters.flatMap((filter) => coverage[filter]?.flat() ?? []).filter((edge) => edge > from);
  const range: Range = [from, Math.min(to, ...edges)];
  return { range, filters };
}

/** The positions behind the cursor whose events are not all in the log. */
export function gapsBehindCursor(state: StreamState, wanted: Wanted): Ranges {
  const { missing, lost } = coverageBehindCursor(state, wanted);
  return union(missing, lost);
}

export interface Backfill {
  range: Range;
  filters: readonly string[];
  /** The range is stored already, and is to be read again. */
  reread: boolean;
}

function nextReread(state: StreamState, wanted: Wanted): Backfill | null {
  const [range] = pendingRereads(state, wanted);
  return range ? { ...storedForSameFilters(state, wanted, range), reread: true } : null;
}

/** What is to be read again, but for the positions of filters that have since left the config. */
export function pendingRereads(state: StreamState, wanted: Wanted): Ranges {
  return state.rereads.length > 0 ? intersect(state.rereads, storedPositions(state, wanted)) : [];
}

/** The oldest range behind the cursor that is still to read. What is missing comes before any reread. */
export function nextBackfill(state: StreamState, wanted: Wanted): Backfill | null {
  const gaps = wanted.filters.flatMap((filter) => {
    const [range] = subtract(filterCoverage(state, boundsOf(wanted, filter), filter).missing, state.postponed);
    return range ? [{ filter, range }] : [];
  });
  if (gaps.length === 0) return nextReread(state, wanted);
  // Oldest first, since upstream drops its history from that end.
  const from = Math.min(...gaps.map(({ range }) => range[0]));
  const oldest = gaps.filter(({ range }) => range[0] === from);
  const to = Math.min(...gaps.map(({ range }) => (range[0] === from ? range[1] : range[0])));
  return { range: [from, to], filters: oldest.map(({ filter }) => filter), reread: false };
}

/** The coverage once the range has been read for the filters. */
export function withCoverage(
  state: StreamState,
  { bounds }: Wanted,
  filters: readonly string[],
  range: Range,
): StreamState["coverage"] {
  const added = filters.map((filter) => {
    const read = intersect([range], [bounds?.[filter] ?? range]);
    return [filter, union(state.coverage[filter] ?? [], read)];
  });
  return { ...state.coverage, ...Object.fromEntries(added) };
}

/** The state with a loss recorded. Its filters no longer count as holding the range. */
export function withLoss<State extends StreamState>(state: State, loss: Required<Loss>): State {
  const held = loss.filters.map((filter) => [filter, subtract(state.coverage[filter] ?? [], [loss.range])]);
  return { ...state, lost: [...state.lost, loss], coverage: { ...state.coverage, ...Object.fromEntries(held) } };
}

/** Moves the cursor over positions that were not read. Only an operator's command may lead here. */
export function skipTo<State extends StreamState>(
  state: State,
  next: number,
  loss: Omit<Required<Loss>, "range">,
): State {
  return { ...withLoss(state, { ...loss, range: [state.cursor + 1, next] }), cursor: next - 1, hash: null };
}

/** The losses, cut to the positions that are kept. */
export function lossesWithin(lost: readonly Loss[], kept: Ranges): Loss[] {
  return lost.flatMap((loss) => intersect([loss.range], kept).map((range) => ({ ...loss, range })));
}
