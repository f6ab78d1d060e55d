import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** Every create and archive, in the order learnt. The contract tables are rebuilt from it, and `/v1/stream` sends it. */
export const ledgerEvents = sqliteTable("ledger_events", {
  number: integer().primaryKey(),
  offset: integer().notNull(),
  /** Null for what a bootstrap found. */
  updateId: text("update_id"),
  at: text(),
  table: text("table_name").notNull(),
  contractId: text("contract_id").notNull(),
  templateId: text("template_id").notNull(),
  /** Null for an archive. */
  payload: text({ mode: "json" }).$type<Record<string, unknown>>(),
});

export type LedgerEvent = typeof ledgerEvents.$inferSelect;

/** The contracts that a bootstrap has seen so far. Empty at any other time. */
export const ledgerSnapshot = sqliteTable("ledger_snapshot", { contractId: text("contract_id").primaryKey() });
