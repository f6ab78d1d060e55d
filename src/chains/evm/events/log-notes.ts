import type { Endpoint } from "../rpc/endpoint.ts";

/** What reading logs has shown of an endpoint. Another node may be behind its URL later, so it lasts for one cycle. */
export class LogNotes {
  /** The most blocks, and the longest list of addresses or topics, in a query that it has answered. */
  answered = { blocks: 0, values: 0 };
  /** The most logs in one answer. */
  longest = 0;
  /** The length at which it has cut a list short without an error. */
  cutAt = Number.POSITIVE_INFINITY;
  /** It refuses a query that names no address. */
  needsAddress = false;
  /** Its log index has shown that it reaches back to one block, and up to another. */
  indexed = { from: Number.POSITIVE_INFINITY, through: -1 };
  /** Its log index has been seen to trail its head. */
  trails = false;
  /**
   * Until when its index is taken to reach back as far as it did, and to keep up with the head: where a bloom hints at
   * a missing log, and where not.
   */
  trustedUntilMs = { history: 0, hinted: 0, otherwise: 0 };

  /** Its index has to show again that it reaches past the block. */
  doubtIndexAfter(block: number): void {
    this.indexed.through = Math.min(this.indexed.through, block);
  }
}

const notes = new WeakMap<Endpoint, LogNotes>();

export function logNotes(endpoint: Endpoint): LogNotes {
  if (!notes.has(endpoint)) notes.set(endpoint, new LogNotes());
  return notes.get(endpoint) as LogNotes;
}

/** The length at which it cuts lists is kept, since short lists are trusted without it. */
export function clearLogNotes(endpoints: readonly Endpoint[]): void {
  for (const endpoint of endpoints) {
    notes.set(endpoint, Object.assign(new LogNotes(), { cutAt: logNotes(endpoint).cutAt }));
  }
}
