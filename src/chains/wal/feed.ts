import type { Feed } from "../../runtime/source.ts";
import { isoMicros } from "../../sync/stream/micros.ts";
import { EMPTY_LOG, MAX_PAGE_BYTES, type Tip } from "./format.ts";
import type { WalProjection } from "./projection.ts";
import { EMPTY_STATE, type WalState } from "./state.ts";
import { readEvents, type StoredEvent } from "./stored-log.ts";

/** The hash ties a cursor to one history, so that it is not honoured by the mirror of another. */
const cursorAt = ({ seq, hash }: Tip) => `${seq}.${hash.slice(0, 12)}`;

export function presentEvent({ seq, ts, type, text }: StoredEvent) {
  return { seq, ts: isoMicros(ts), tsMicros: ts, type, payload: JSON.parse(text).payload as unknown };
}

export function walFeed({ topics, topicOf }: WalProjection): Feed<WalState> {
  return {
    topics,
    async end({ state }) {
      const { cursor, hash } = state ?? EMPTY_STATE;
      return cursorAt({ seq: cursor, hash });
    },
    async after({ db, state }, cursor, limit) {
      const seq = Number(/^(\d{1,15})\./.exec(cursor)?.[1]);
      if (Number.isNaN(seq)) return null;
      // At the start, the rows may be those of a mirror that is being deleted.
      const restarting = state?.rebuilding && state.cursor === 0;
      const events = restarting ? [] : await readEvents(db, seq, seq + limit, MAX_PAGE_BYTES);
      const known = seq === 0 ? EMPTY_LOG : events.shift();
      if (!known || cursorAt(known) !== cursor) return null;
      return events.map((event) => ({
        cursor: cursorAt(event),
        topic: topicOf(event.type),
        data: presentEvent(event),
      }));
    },
  };
}
