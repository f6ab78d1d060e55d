import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** What every table of contracts has, beside the fields that are mapped into it. */
export const contractColumns = () => ({
  /** Of its creation in `ledger_events`. */
  number: integer().primaryKey(),
  contractId: text("contract_id").notNull(),
  templateId: text("template_id").notNull(),
  status: text({ enum: ["active", "archived"] }).notNull(),
  createdOffset: integer("created_offset").notNull(),
  createdAt: text("created_at").notNull(),
  /** For an archive in history that is gone: the offset by which it had happened, and no time. */
  archivedOffset: integer("archived_offset"),
  archivedAt: text("archived_at"),
  payload: text({ mode: "json" }).notNull().$type<Record<string, unknown>>(),
});

const bareTable = () => sqliteTable("", contractColumns());

/** Any table of contracts, seen through the columns that all share. */
export type ContractTable = ReturnType<typeof bareTable>;

export type ContractRow = ContractTable["$inferSelect"];
