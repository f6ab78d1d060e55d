import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** The log itself, byte for byte, so that the mirror can be verified and rebuilt without the engine. */
export const engineEvents = sqliteTable(
  "engine_events",
  {
    seq: integer().primaryKey(),
    /** Unix microseconds. */
    ts: integer().notNull(),
    type: text().notNull(),
    text: text().notNull(),
    hash: text().notNull(),
    /** On the last record of each batch. */
    keyId: text("key_id"),
    sig: text(),
    /** Whom and what the record is about. Null where the projection does not say. */
    account: text(),
    market: text(),
  },
  ({ account, market, type }) => [
    index("engine_events_account").on(account, market, type).where(sql`account IS NOT NULL`),
    index("engine_events_market").on(market, type),
  ],
);

export type StoredEvent = typeof engineEvents.$inferSelect;
