import { isoTimeOrNull, NEVER } from "./time.ts";

/** All that is needed to say, at any later time, how fresh some data is. */
export interface Mark {
  through: number | null;
  /** When the oldest undone work falls due, or null if that is unknown. */
  dueAt: number | null;
  /** The data is stale after this. Zero if it is not to be trusted at any time: see `isTrusted`. */
  staleAt: number;
  complete: boolean;
  /** The data comes from tables that a rebuild is about to replace. */
  rebuilding?: true;
}

export interface Freshness {
  through: string | null;
  /** How long the oldest undone work has been due. Zero does not mean that the data is new. */
  lagSeconds: number | null;
  /** How long ago `through` is. */
  ageSeconds: number | null;
  stale: boolean;
  complete: boolean;
  rebuilding?: true;
}

/** False if the source is halted, disputed by an audit or without an endpoint, or if its lag is unknown. */
export const isTrusted = (mark: Mark): boolean => mark.staleAt > 0;

export function freshnessAt(mark: Mark, now: number): Freshness {
  return {
    through: isoTimeOrNull(mark.through),
    lagSeconds: mark.dueAt === null ? null : Math.max(0, now - mark.dueAt),
    ageSeconds: mark.through === null ? null : Math.max(0, now - mark.through),
    stale: now > mark.staleAt,
    complete: mark.complete,
    ...(mark.rebuilding && { rebuilding: true }),
  };
}

function earliest(times: readonly (number | null)[]): number | null {
  return times.length > 0 && times.every((time) => time !== null) ? Math.min(...times) : null;
}

/** Data drawn from several places is as fresh as the worst of them. */
export function worstMark(marks: readonly Mark[]): Mark {
  return {
    through: earliest(marks.map((mark) => mark.through)),
    dueAt: earliest(marks.map((mark) => mark.dueAt)),
    staleAt: Math.min(NEVER, ...marks.map((mark) => mark.staleAt)),
    complete: marks.every((mark) => mark.complete),
    ...(marks.some((mark) => mark.rebuilding) && { rebuilding: true }),
  };
}
