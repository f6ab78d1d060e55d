import { between, eq, getTableName } from "drizzle-orm";
import type { Feed } from "../../runtime/source.ts";
import type { ContractTable } from "./columns.ts";
import { type LedgerEvent, ledgerEvents } from "./schema.ts";
import type { CantonState } from "./state.ts";

const START = "0";

/** The offset and the id tie a cursor to one history, so that it is not honoured by the mirror of another. */
const cursorAt = ({ number, offset, contractId }: LedgerEvent) => `${number}.${offset}.${contractId.slice(-12)}`;

function present(event: LedgerEvent) {
  const { number: _, table, ...data } = event;
  return { cursor: cursorAt(event), topic: table, data: { kind: event.payload ? "created" : "archived", ...data } };
}

export function cantonFeed(tables: readonly ContractTable[]): Feed<CantonState> {
  const { number } = ledgerEvents;
  return {
    topics: tables.map(getTableName),
    async end({ db, state }) {
      const [last] = await db
        .select()
        .from(ledgerEvents)
        .where(eq(number, state?.events ?? 0));
      return last ? cursorAt(last) : START;
    },
    async after({ db, state }, cursor, limit) {
      const first = Number(/^\d{1,15}/.exec(cursor)?.[0]);
      if (Number.isNaN(first)) return null;
      // While the tables cannot be served, nothing new is sent. Otherwise they are as far as any stored event.
      const last = state?.rebuilding ? first : first + limit;
      const events = await db
        .select()
        .from(ledgerEvents)
        .where(between(number, first, last))
        .orderBy(number);
      if (cursor === START) return events.map(present);
      const known = events.shift();
      return known && cursorAt(known) === cursor ? events.map(present) : null;
    },
  };
}
