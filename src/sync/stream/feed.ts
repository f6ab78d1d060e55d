import { isEqual } from "es-toolkit";
import type { Feed, FeedEvent, Stored } from "../../runtime/source.ts";
import { loadProgress } from "../../store/progress.ts";
import type { FeedDefinition } from "./definition.ts";
import type { EventLog } from "./event-log.ts";
import type { StreamState } from "./state.ts";

/** An event's key, and then its fingerprint if it has one. */
const CURSOR = /^(-?\d{1,16})(?:\.(.+))?$/;

const MAX_PAGE_BYTES = 2_000_000;

/** Sends the events of a log. A cursor whose event has been rolled back or replaced is refused. */
export function logFeed<Event, State extends StreamState>(
  { topics, present, fingerprint }: FeedDefinition<Event>,
  sourceId: string,
  open: (stored: Stored<State>) => { state: State; log: EventLog<Event> },
): Feed<State> {
  const cursorAt = (log: EventLog<Event>, event: Event) =>
    fingerprint ? `${log.key(event)}.${fingerprint(event)}` : String(log.key(event));

  async function after(stored: Stored<State>, cursor: string, limit: number): Promise<FeedEvent[] | null> {
    const { db } = stored;
    const { state, log } = open(stored);
    const [, digits, mark] = CURSOR.exec(cursor) ?? [];
    const key = Number(digits);
    // The state was read before the rows, and another reader may have sent this cursor from a later commit.
    const through = Math.max(key, log.endKey(state));
    const marked = mark !== undefined && key > 0;
    if (digits === undefined || (!marked && key > log.endKey(state))) return null;

    let events = await log.read(db, key - 1, through, { events: limit + 1, bytes: MAX_PAGE_BYTES });
    const known = events[0] && log.key(events[0]) === key ? events.shift() : undefined;
    // Pruning goes oldest first, so while the store has the cursor's own event it has those that follow too.
    if (!known || log.pruned.some(([, end]) => end > key)) {
      if (known && events.length === 0)
        events = await log.read(db, key, through, { events: limit, bytes: MAX_PAGE_BYTES });
      const latest = { ...stored, state: (await loadProgress(db, sourceId))?.state as State | null };
      if (!isEqual(open(latest).log.pruned, log.pruned)) return after(latest, cursor, limit);
    }
    if (marked && (!known || cursorAt(log, known) !== cursor)) return null;
    return events.slice(0, limit).map((event) => ({ cursor: cursorAt(log, event), ...present(event) }));
  }

  return {
    topics,

    async end(stored) {
      const { state, log } = open(stored);
      const last = await log.lastUpTo(stored.db, log.endKey(state));
      return last ? cursorAt(log, last) : String(log.endKey(state));
    },

    after,
  };
}
