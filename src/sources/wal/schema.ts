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
  },
  (table) => [index("engine_events_type").on(table.type)],
);
