import type { Feed } from "../../runtime/source.ts";
import type { FeedDefinition } from "./definition.ts";
import type { EventLog } from "./event-log.ts";
import type { StreamState } from "./state.ts";

/** An event's key, and then its fingerprint if it has one. */
const CURSOR = /^(-?\d{1,16})(?:\.(.+))?$/;

const MAX_PAGE_BYTES = 2_000_000;

/** Sends the events of a log. A cursor whose event has been rolled back or replaced is refused. */
export function logFeed<Event, State extends StreamState>(
  { topics, present, fingerprint }: FeedDefinition<Event>,
  open: (stored: State | null, sourceNumber: number) => { state: State; log: EventLog<Event> },
): Feed<State> {
  const cursorAt = (log: EventLog<Event>, event: Event) =>
    fingerprint ? `${log.key(event)}.${fingerprint(event)}` : String(log.key(event));

  return {
    topics,

    async end({ db, state: stored, number }) {
      const { state, log } = open(stored, number);
      const last = await log.lastUpTo(db, log.endKey(state));
      return last ? cursorAt(log, last) : String(log.endKey(state));
    },

    async after({ db, state: stored, number }, cursor, limit) {
      const { state, log } = open(stored, number);
      const [, digits, mark] = CURSOR.exec(cursor) ?? [];
      const key = Number(digits);
      // The state was read before the rows, and another reader may have sent this cursor from a later commit.
      const through = Math.max(key, log.endKey(state));
      const marked = mark !== undefined && key > 0;
      if (digits === undefined || (!marked && key > log.endKey(state))) return null;

      const page = { events: marked ? limit + 1 : limit, bytes: MAX_PAGE_BYTES };
      const events = await log.read(db, marked ? key - 1 : key, through, page);
      const known = marked ? events.shift() : undefined;
      if (marked && (!known || cursorAt(log, known) !== cursor)) return null;
      return events.map((event) => ({ cursor: cursorAt(log, event), ...present(event) }));
    },
  };
}
