import { and, asc, desc, gt, inArray, lt, type SQL, sql } from "drizzle-orm";
import { getTableConfig, type SQLiteColumn, type SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Database } from "../../store/database.ts";

export interface Selection {
  /** For each column filtered on, the values that it may have. */
  filters: ReadonlyMap<SQLiteColumn, readonly string[]>;
  order: "asc" | "desc";
  after: number | undefined;
  limit: number;
}

/** Every table here has a rising integer as its primary key. */
export const keyOf = (table: SQLiteTable): SQLiteColumn =>
  getTableConfig(table).columns.find(({ primary }) => primary) as SQLiteColumn;

/** Matches every row, but lets SQLite step through an index whose column was not asked about. */
export function anyValueOf(table: SQLiteTable, column: SQLiteColumn): SQL {
  if (column.enumValues) return inArray(column, column.enumValues);
  // One seek for each distinct value, which suits markets: they are few, and lead an index.
  return sql`${column} IN (WITH RECURSIVE found(value) AS (
    SELECT min(${column}) FROM ${table}
    UNION ALL SELECT (SELECT min(${column}) FROM ${table} WHERE ${column} > value) FROM found WHERE value IS NOT NULL
  ) SELECT value FROM found)`;
}

/** The first index that a filter leads, or else the last. The schemas list theirs from the most selective down. */
function planFor(table: SQLiteTable, filters: Selection["filters"]): { through: SQL; more: SQL[] } {
  const indexes = getTableConfig(table).indexes.map(({ config }) => ({
    ...config,
    columns: config.columns as SQLiteColumn[],
  }));
  const index = indexes.find(({ columns }) => filters.has(columns[0] as SQLiteColumn)) ?? indexes.at(-1);
  if (!index || filters.size === 0) return { through: sql`NOT INDEXED`, more: [] };
  const open = index.unique ? [] : index.columns.filter((column) => !filters.has(column));
  return {
    through: sql`INDEXED BY ${sql.identifier(index.name)}`,
    more: open.map((column) => anyValueOf(table, column)),
  };
}

/**
 * The keys of one page, and one more. Each combination of an index's values is in key order, and SQLite leaves each as soon as
 * its rows cannot make the page, so the rows read do not grow with history, whichever filters are given.
 */
export function pageKeys(
  table: SQLiteTable,
  { filters, order, after, limit }: Selection,
  plan = planFor(table, filters),
): SQL {
  const key = keyOf(table);
  const [direction, beyond] = order === "asc" ? [asc, gt] : [desc, lt];
  const { through, more } = plan;
  const conditions = [...filters].map(([column, values]) => inArray(column, [...values]));
  const where = and(...conditions, ...more, after === undefined ? undefined : beyond(key, after)) ?? sql`true`;
  return sql`(SELECT ${key} FROM ${table} ${through} WHERE ${where} ORDER BY ${direction(key)} LIMIT ${limit + 1})`;
}

export function selectPage(db: Database, table: SQLiteTable, selection: Selection, keysOf = pageKeys) {
  const key = keyOf(table);
  return db
    .select()
    .from(table)
    .where(inArray(key, keysOf(table, selection)))
    .orderBy(selection.order === "asc" ? asc(key) : desc(key))
    .limit(selection.limit + 1);
}
