import type { Feed } from "../../runtime/source.ts";
import { EventTable, positionAfter } from "./event-table.ts";
import { describeEvent } from "./lists.ts";
import { currentState, type SorobanState, type Wanted } from "./state.ts";

/** A feed's cursor as a position, unless it is none or lies past the last one stored. */
export function positionOf(cursor: string, end: number): number | null {
  return /^\d{1,16}$/.test(cursor) && Number(cursor) <= end ? Number(cursor) : null;
}

export function eventFeed(wanted: Wanted): Feed<SorobanState> {
  const endOf = (state: SorobanState | null) => positionAfter(currentState(state, wanted).cursor);
  return {
    topics: ["events"],
    end: async ({ state }) => String(endOf(state)),
    async after({ db, number, state }, cursor, limit) {
      const position = positionOf(cursor, endOf(state));
      if (position === null) return null;
      const after = Math.max(position, positionAfter(currentState(state, wanted).start - 1));
      const events = await new EventTable(db, number).read(after, endOf(state), limit);
      return events.map((event) => ({ cursor: String(event.position), topic: "events", data: describeEvent(event) }));
    },
  };
}
