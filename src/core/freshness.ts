import { isoTimeOrNull, NEVER } from "./time.ts";

/** All that is needed to say, at any later time, how fresh some data is. */
export interface Mark {
  through: number | null;
  /** When the oldest undone work falls due, or null if that is unknown. */
  dueAt: number | null;
  /** The data is stale after this. */
  staleAt: number;
  complete: boolean;
}

export interface Freshness {
  through: string | null;
  lagSeconds: number | null;
  stale: boolean;
  complete: boolean;
}

export function freshnessAt(mark: Mark, now: number): Freshness {
  return {
    through: isoTimeOrNull(mark.through),
    lagSeconds: mark.dueAt === null ? null : Math.max(0, now - mark.dueAt),
    stale: now > mark.staleAt,
    complete: mark.complete,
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
  };
}
