// What a user's own route needs to read a table that several sources share.
import { getTableColumns, getTableName, type Table } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import type { Source } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Query } from "../../store/store.ts";
import { isUserTable, tableDefinition } from "../../store/user-tables/table.ts";
import { partsByView } from "../../store/views.ts";

/** Its `source` column, if it is a declared table that several sources list. */
function sourceColumn(table: unknown, sources: readonly Source[]): SQLiteColumn | undefined {
  const isShared = isUserTable(table) && partsByView(sources).get(getTableName(table))?.[1];
  return isShared ? Reflect.get(table, "source") : undefined;
}

/** Makes `select().from(table)` give `source` too where sources share the table, since a row is ambiguous without it. */
export function selectingSource(db: Database, sources: readonly Source[]): Database {
  const select = db.select.bind(db);
  function selectAll() {
    const builder = select();
    const from = builder.from.bind(builder);
    const fromWithSource = (table: Table) => {
      const source = sourceColumn(table, sources);
      const columns = source && { [Symbol.for("drizzle:Columns")]: { value: { ...getTableColumns(table), source } } };
      return from(columns ? Object.create(table, columns) : table);
    };
    return Object.assign(builder, { from: fromWithSource });
  }
  return Object.assign(db, { select: (fields?: never) => (fields ? select(fields) : selectAll()) });
}

/**
 * The store runs each query as a subquery. SQLite would merge the two, and then sort all the rows of a view of several
 * sources where it could read their indexes in order. A further limit prevents that.
 */
export function keepingOrder(queries: readonly Query[], named: ReadonlySet<string>, sources: readonly Source[]) {
  const isShared = [...partsByView(sources)].some(([view, parts]) => named.has(view) && parts.length > 1);
  const limited = (query: Query) => ({
    ...query,
    sql: `SELECT * FROM (${query.sql}) AS q LIMIT ${Number.MAX_SAFE_INTEGER}`,
  });
  return isShared ? queries.map(limited) : queries;
}

/** The column, and then whatever else tells the rows of its table apart, if that is a declared one. */
export function uniqueOrder(column: SQLiteColumn, sources: readonly Source[]): SQLiteColumn[] {
  const { table } = column;
  if (!isUserTable(table)) return [column];
  if (!column.notNull) throw new Error(`${column.name} can be null, so a query cannot be paged by it.`);
  const key = tableDefinition(table).key.map((field) => getTableColumns(table)[field]);
  return [...new Set([column, ...key, sourceColumn(table, sources)])].filter((one) => one !== undefined);
}
