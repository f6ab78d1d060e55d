import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { shared } from "../../store/table.ts";
import type { Value } from "./value.ts";

export const KEYS_PER_LEDGER = 100_000;
export const KEYS_PER_SOURCE = 1_000_000_000 * KEYS_PER_LEDGER;

/** Every event of the contracts that are or were followed, understood or not. Only whole ledgers are stored. */
export const sorobanEvents = sqliteTable(
  "soroban_events",
  {
    /** `progress.number`, the ledger in nine digits, and the event's place among the ledger's rows in five. */
    key: integer().primaryKey(),
    id: text().notNull(),
    ledger: integer().notNull(),
    closedAt: integer("closed_at").notNull(),
    txHash: text("tx_hash").notNull(),
    contract: text().notNull(),
    /** The first two topics as text, for searching. */
    topic0: text(),
    topic1: text(),
    topics: text({ mode: "json" }).notNull().$type<Value[]>(),
    value: text({ mode: "json" }).notNull().$type<Value>(),
  },
  (table) => [
    index("soroban_events_contract").on(table.contract),
    index("soroban_events_topic0").on(table.topic0),
    index("soroban_events_topic1").on(table.topic1),
  ],
);

/** What a projection took from the contracts' views, kept so that a rebuild needs no network. */
export const sorobanSnapshots = sqliteTable("soroban_snapshots", {
  /** Made like an event's key. It sorts after every event of the ledger at whose end the snapshot held. */
  key: integer().primaryKey(),
  data: text({ mode: "json" }).notNull(),
});

for (const table of [sorobanEvents, sorobanSnapshots]) {
  shared(table, { column: "key", holds: "key", keysPerSource: KEYS_PER_SOURCE });
}
