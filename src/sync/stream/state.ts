import { between, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import type { Audit, SyncStatus } from "../../runtime/source.ts";

/** A range that an operator gave up on. */
export interface Loss {
  range: Range;
  reason: string;
  at: number;
}

/** What every stream's state holds. Positions are ledgers, offsets or sequence numbers. */
export interface StreamState {
  /** The first position wanted. */
  start: number;
  /** Everything from `start` up to and including this is stored, or listed in `lost`. */
  cursor: number;
  /** Upstream's time at the cursor. */
  through: number | null;
  head: number | null;
  /** When the source was last known to hold everything up to a live head. */
  confirmedAt: number | null;
  /** A head that the cursor has yet to reach, and when it was live. */
  chasing: { head: number; liveAt: number } | null;
  lost: Loss[];
  audit: Audit | null;
}

/** What one reply from upstream proves. */
export interface Reach {
  /** Nothing up to and including this position is left to read. */
  cursor: number;
  /** Upstream's time at the cursor, if the reply tells. */
  through: number | null;
  head: number;
  /** The latest time at which `head` is known to have been the true head; null for an upstream that may be stalled. */
  liveAt: number | null;
  /** Why what the reply held after `cursor` may not be stored. */
  halt?: string;
}

export function emptyStream(start: number): StreamState {
  const nothingSeen = { through: null, head: null, confirmedAt: null, chasing: null };
  return { start, cursor: start - 1, lost: [], audit: null, ...nothingSeen };
}

/** A busy stream is never quite at the head, so passing a head that was seen earlier confirms that earlier time. */
export function advanced<State extends StreamState>(state: State, { cursor, through, head, liveAt }: Reach): State {
  const sightings = [state.chasing, liveAt === null ? null : { head, liveAt }].filter((seen) => seen !== null);
  const passed = sightings.filter((seen) => seen.head <= cursor).map((seen) => seen.liveAt);
  return {
    ...state,
    cursor,
    head,
    through: through ?? state.through,
    confirmedAt: passed.length > 0 ? Math.max(state.confirmedAt ?? 0, ...passed) : state.confirmedAt,
    chasing: sightings.find((seen) => seen.head > cursor) ?? null,
  };
}

export const lostRanges = ({ lost }: StreamState): Ranges => union(lost.map(({ range }) => range));

export function streamStatus(stored: StreamState | null): SyncStatus {
  const state = stored ?? emptyStream(0);
  const { start, cursor, head, through, confirmedAt, audit } = state;
  const lost = lostRanges(state);
  return {
    through,
    dueAt: confirmedAt,
    missing: head === null ? null : Math.max(0, head - cursor),
    complete: confirmedAt !== null && lost.length === 0 && cursor >= (head ?? cursor),
    fault: audit?.mismatches[0] && `The audit found ${audit.mismatches.length} mismatches: ${audit.mismatches[0]}`,
    position: { cursor: cursor < start ? null : cursor, head },
    coverage: {
      stored: subtract(between(start, cursor + 1), lost),
      missing: between(cursor + 1, (head ?? cursor) + 1),
      lost,
    },
    audit,
  };
}
