// The statements that every store words alike.
import { getTableColumns, getTableName } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { stagedName } from "./table.ts";
import type { RowWrite, WriteOfRows } from "./write.ts";

export const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export const quoteText = (text: string): string => `'${text.replaceAll("'", "''")}'`;

export const dropTable = (name: string): string => `DROP TABLE IF EXISTS ${quote(name)}`;

/** An index's name is unique in the whole database, so a table and its staged copy cannot both use the declared one. */
export const uniqueName = (name: string): string => `${name}_tm${crypto.randomUUID().slice(0, 6)}`;

/** What `uniqueName` adds, and so marks each index that a store has made. */
export const INDEX_SUFFIX = /_tm[0-9a-f]{6}$/;

export const targetName = ({ table, staged }: RowWrite): string => (staged ? stagedName(table) : getTableName(table));

/** The table to change, under the name by which conditions know it. */
export function target(write: RowWrite): string {
  const name = quote(getTableName(write.table));
  return write.staged ? `${quote(targetName(write))} AS ${name}` : name;
}

export interface StatementOptions {
  /** A column that `source` gives after the others, for new rows only. */
  numbered?: SQLiteColumn;
  /** How the unique index has a column of the key. */
  inIndex?(name: string): string;
}

/**
 * The statement that writes the rows of the query `source`, which gives these columns as `column1`, `column2` and so
 * on. Null if there is nothing to set.
 */
export function writeFrom(
  write: WriteOfRows,
  columns: SQLiteColumn[],
  source: string,
  { numbered, inIndex = quote }: StatementOptions = {},
): string | null {
  const names = (numbered ? [...columns, numbered] : columns).map(({ name }) => quote(name));
  const insert = `INSERT INTO ${target(write)} (${names}) SELECT * FROM (${source}) AS given`;
  if (write.type === "insert") return insert;

  const byField = getTableColumns(write.table);
  const key = write.key.map((field) => byField[field] as SQLiteColumn);
  if (write.type === "upsert") {
    // A primary key that the rows leave to the database stays as it is.
    const replaced = Object.values(byField).filter(
      (column) => !key.includes(column) && !column.generated && (!column.primary || columns.includes(column)),
    );
    const changes = replaced.map(({ name }) => `${quote(name)} = excluded.${quote(name)}`);
    const action = changes.length > 0 ? `UPDATE SET ${changes}` : "NOTHING";
    // Without a WHERE, SQLite takes ON for the start of a join condition: https://sqlite.org/lang_upsert.html
    return `${insert} WHERE true ON CONFLICT (${key.map(({ name }) => inIndex(name))}) DO ${action}`;
  }

  const pair = (column: SQLiteColumn) => `${quote(column.name)} = given.column${columns.indexOf(column) + 1}`;
  const changes = columns.filter((column) => !key.includes(column)).map(pair);
  const matches = key.map((column) => `${quote(getTableName(write.table))}.${pair(column)}`).join(" AND ");
  return changes.length > 0
    ? `UPDATE ${target(write)} SET ${changes} FROM (${source}) AS given WHERE ${matches}`
    : null;
}
