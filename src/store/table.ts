import { getTableColumns } from "drizzle-orm";
import { getTableConfig, type SQLiteTable } from "drizzle-orm/sqlite-core";
import { memoize } from "es-toolkit";

/** Tables are defined with Drizzle's `sqliteTable`, whichever store holds them. */
export type Table = SQLiteTable;

/** By field: the names in the table's definition, not those in SQL. */
export type Row = Record<string, unknown>;

/** The fields of the table's primary key, in its order. */
export const primaryKeyFields: (table: Table) => string[] = memoize((table: Table) => {
  const { columns, primaryKeys } = getTableConfig(table);
  const key = primaryKeys[0]?.columns ?? columns.filter(({ primary }) => primary);
  const fields = Object.entries(getTableColumns(table));
  return key.flatMap(({ name }) => fields.filter(([, column]) => column.name === name).map(([field]) => field));
});
