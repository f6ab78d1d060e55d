import { onchainTable, primaryKey } from "ponder";

export const observation = onchainTable(
  "observation",
  (column) => ({
    series: column.text().notNull(),
    block: column.integer().notNull(),
    ts: column.integer().notNull(),
    raw: column.bigint(),
  }),
  (table) => ({ key: primaryKey({ columns: [table.series, table.block] }) }),
);
