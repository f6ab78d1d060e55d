import { sqliteTable, text } from "drizzle-orm/sqlite-core";

/** How far each set of Dune tables has been filled. It lives beside the data, so that a restore rewinds both. */
export const duneExports = sqliteTable("dune_ledgers", {
  /** A hash of the API's address, the namespace and the prefix. Further pages of series add `.<page>`. */
  target: text().primaryKey(),
  state: text("ledger", { mode: "json" }).notNull(),
});
