// Keyset paging through a table's indexes, in standard SQL. A cursor holds the sort values of the last row sent, so a
// page costs the same however deep it lies.
import { aliasedTableColumn, and, asc, desc, eq, inArray, isNull, type SQL, sql } from "drizzle-orm";
import { type SQLiteColumn as Column, getTableConfig } from "drizzle-orm/sqlite-core";
import { dropRightWhile, memoize, sortBy } from "es-toolkit";
import type { Database } from "./database.ts";
import type { Table } from "./table.ts";

export type Value = string | number | boolean;

/** One page of a table. */
export interface PageRequest {
  table: Table;
  /** The columns that order the rows. The last is the primary key. */
  sort: readonly Column[];
  order: "asc" | "desc";
  /** The values that each filtered column may have, or null for NULL. The first filter chooses the index. */
  filters: ReadonlyMap<Column, readonly Value[] | null>;
  /**
   * All the values of a column that has few, with which an index can be used though that column is not filtered.
   * "distinct" looks them up, through an index that the column leads. Those of an enum or a boolean need not be listed.
   */
  allValues?: ReadonlyMap<Column, readonly Value[] | "distinct">;
  /** Bounds on the first sort column, both included. */
  range?: readonly [min: number, max: number];
  /** The sort values of the last row of the page before. */
  after?: readonly (string | number)[];
  /** Added to `range` and `after`, where the first sort column counts from a base that is stored in the database. */
  base?: SQL;
  limit: number;
  /** How many rows may be looked at for the filters that the index does not cover. */
  maxScanned: number;
}

const tableIndexes = memoize((table: Table): Column[][] =>
  getTableConfig(table).indexes.map(({ config }) => config.columns as Column[]),
);

/** One index seek for each value: https://wiki.postgresql.org/wiki/Loose_indexscan */
function distinctValues(table: Table, column: Column): SQL {
  return sql`(WITH RECURSIVE found(value) AS (
    SELECT min(${column}) FROM ${table}
    UNION ALL SELECT (SELECT min(${column}) FROM ${table} WHERE ${column} > value) FROM found WHERE value IS NOT NULL
  ) SELECT value FROM found)`;
}

function matches(column: Column, values: readonly Value[] | null): SQL {
  if (values === null) return isNull(column);
  return values.length === 1 ? eq(column, values[0]) : inArray(column, [...values]);
}

/** A condition that every row meets, and that names each value of the column. Undefined if they are not known. */
function matchesEveryValue({ table, allValues }: PageRequest, column: Column): SQL | undefined {
  const ofType = column.dataType === "boolean" ? [false, true] : column.enumValues;
  const values = allValues?.get(column) ?? (column.notNull ? ofType : undefined);
  if (values === "distinct") return inArray(column, distinctValues(table, column));
  return values && matches(column, values);
}

/**
 * The columns of the index that serves the first filter, and as many others as one can. Undefined if there is none.
 * An index keeps rows in the page's order only if a value is given for each column before the sort columns.
 */
export function chooseIndex(request: PageRequest): Column[] | undefined {
  const { table, sort, filters } = request;
  const [first] = filters.keys();
  if (!first && sort.length === 1) return [];
  const usable = tableIndexes(table)
    .filter((columns) => sort.slice(0, -1).every((column) => columns.includes(column)))
    .map((columns) => dropRightWhile(columns, (column) => sort.includes(column) && !filters.has(column)))
    .filter((columns) => !first || columns.includes(first))
    .filter((columns) => columns.every((column) => filters.has(column) || matchesEveryValue(request, column)));
  const uncovered = (columns: Column[]) => [...filters.keys()].filter((column) => !columns.includes(column)).length;
  return sortBy(usable, [uncovered, (columns) => columns.length])[0];
}

/** A database seeks by only one bound on each side, so the cursor replaces the bound that it has passed. */
function bounds({ sort, order, range, after, base }: PageRequest): (SQL | undefined)[] {
  const stored = (value: string | number) => (base ? sql`${base} + ${value}` : sql`${value}`);
  const [start, end] = (order === "asc" ? range : range?.toReversed()) ?? [];
  const [beyond, before] = (order === "asc" ? [">", "<"] : ["<", ">"]).map((operator) => sql.raw(operator));
  const last = end === undefined ? undefined : sql`${sort[0]} ${before}= ${stored(end)}`;
  const first = start === undefined ? undefined : sql`${sort[0]} ${beyond}= ${stored(start)}`;

  const [leading, ...rest] = after ?? [];
  if (leading === undefined) return [first, last];
  const isBeforeStart = start !== undefined && (order === "asc" ? Number(leading) < start : Number(leading) > start);
  return [isBeforeStart ? first : sql`${[...sort]} ${beyond} ${[stored(leading), ...rest]}`, last];
}

/**
 * The queries of a page, to be run on one snapshot. `rows` gives up to `limit + 1`. If the index does not cover every
 * filter, `lastScanned` gives the row at which the search stopped, or none if it reached the end.
 */
export function pageQueries(db: Database, request: PageRequest) {
  const { table, sort, filters, limit, maxScanned } = request;
  const index = chooseIndex(request);
  if (!index) throw new Error(`No index serves a filter on ${filters.keys().next().value?.name}.`);

  const direction = request.order === "asc" ? asc : desc;
  const seeks = index.map((column) => {
    const values = filters.get(column);
    return values === undefined ? matchesEveryValue(request, column) : matches(column, values);
  });
  const inOrder = () =>
    db
      .select()
      .from(table)
      .where(and(...seeks, ...bounds(request)))
      .orderBy(...sort.map(direction));
  const others = [...filters].filter(([column]) => !index.includes(column));
  if (others.length === 0) return { rows: inOrder().limit(limit + 1) };

  // The other filters stand outside the subquery, where its limit keeps the database from using their indexes instead.
  const scanned = (column: Column) => aliasedTableColumn(column, "scanned");
  const rows = db
    .select()
    .from(inOrder().limit(maxScanned).as("scanned"))
    .where(and(...others.map(([column, values]) => matches(scanned(column), values))))
    .orderBy(...sort.map(scanned).map(direction))
    .limit(limit + 1);
  const lastScanned = inOrder()
    .limit(1)
    .offset(maxScanned - 1);
  return { rows, lastScanned };
}
