// Keyset paging through a table's indexes, in standard SQL. A cursor holds the sort values of the last row sent, so a
// page costs the same however deep it lies.
import { aliasedTableColumn, and, asc, desc, eq, inArray, is, isNotNull, isNull, SQL, sql } from "drizzle-orm";
import { type SQLiteColumn as Column, getTableConfig, type SelectedFieldsFlat } from "drizzle-orm/sqlite-core";
import { dropRightWhile, identity, memoize, sortBy } from "es-toolkit";
import { type Database, inList } from "./database.ts";
import { compareValues, type SortValue } from "./page-merge.ts";
import type { Table } from "./table.ts";

export type Value = string | number | boolean;

export interface Comparison {
  column: Column;
  operator: ">" | ">=" | "<" | "<=";
  value: string | number;
}

/** Two filters that rarely hold together must not let one request read a whole table. */
export const MAX_SCANNED = 2_000;

/** A longer list is sent as one parameter, since a query may have only 100. */
const MAX_LISTED_VALUES = { each: 16, together: 48 };

/** One page of a table. */
export interface PageRequest {
  table: Table;
  /** The columns that order the rows. No two rows have the same values in them all. */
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
  /** Further bounds. Only those on the first sort column narrow the search. */
  comparisons?: readonly Comparison[];
  /** The filtered columns to seek by. By default `chooseIndex` finds them. */
  index?: readonly Column[];
  /** The sort values of the last row of the page before. */
  after?: readonly SortValue[];
  /** A row with just those values belongs to the page, as the page before ended with a row of another table. */
  includeAfter?: boolean;
  /** Added to `range` and `after`, where the first sort column counts from a base that is stored in the database. */
  base?: SQL;
  limit: number;
  /** How many rows may be looked at for the filters that the index does not cover. */
  maxScanned: number;
  /** What to select in place of the columns. It is given a function that names a column within the query. */
  fields?(inQuery: (column: Column) => Column): SelectedFieldsFlat;
}

export const tableIndexes = memoize((table: Table): Column[][] =>
  getTableConfig(table).indexes.map(({ config }) => config.columns as Column[]),
);

/** One index seek for each value: https://wiki.postgresql.org/wiki/Loose_indexscan */
function distinctValues(table: Table, column: Column): SQL {
  return sql`(WITH RECURSIVE found(value) AS (
    SELECT min(${column}) FROM ${table}
    UNION ALL SELECT (SELECT min(${column}) FROM ${table} WHERE ${column} > value) FROM found WHERE value IS NOT NULL
  ) SELECT value FROM found)`;
}

function matches(column: Column, values: readonly Value[] | null, filterCount = 1): SQL {
  if (values === null) return isNull(column);
  if (values.length === 1) return eq(column, values[0]);
  const isLong = values.length > Math.min(MAX_LISTED_VALUES.each, MAX_LISTED_VALUES.together / filterCount);
  return isLong ? inList(column, values as (string | number)[]) : inArray(column, [...values]);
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

/** Compares the columns, as a tuple, with values as they are stored. */
export function compareCells(columns: readonly Column[], operator: string, cells: readonly unknown[]): SQL {
  // The dialect has to know each value's column, as whether a 0 is a boolean, but the value is not to be encoded again.
  const typed = (column: Column, cell: unknown) =>
    is(cell, SQL) ? cell : sql.param(cell, Object.create(column, { mapToDriverValue: { value: identity } }));
  return sql`${[...columns]} ${sql.raw(operator)} ${columns.map((column, place) => typed(column, cells[place]))}`;
}

const compare = (column: Column, operator: string, cell: unknown): SQL => compareCells([column], operator, [cell]);

const beyond = ({ order }: PageRequest, orEqual = false): string =>
  (order === "asc" ? ">" : "<") + (orEqual ? "=" : "");

/** Positive if `a` comes after `b` in the page. */
const distance = ({ order }: PageRequest, a: SortValue, b: SortValue): number =>
  order === "asc" ? compareValues(a, b) : compareValues(b, a);

/**
 * The bounds on the first sort column, and the cursor. A database seeks by only one bound on each side, so the cursor
 * replaces a bound that it has passed, and is replaced by one that it has not.
 */
function startAndEnd(request: PageRequest) {
  const { sort, range, comparisons = [], after } = request;
  const all = [
    ...(range?.map((value, end) => ({ operator: end ? "<=" : ">=", value })) ?? []),
    ...comparisons.filter(({ column }) => column === sort[0]),
  ];
  const leading = after?.[0] ?? null;
  const starts = all.filter(({ operator }) => operator.startsWith(beyond(request)));
  const isPassed = starts.every(({ operator, value }) => {
    const past = distance(request, leading, value);
    return past > 0 || (past === 0 && operator.endsWith("="));
  });
  if (!after || !isPassed || (leading === null && all.length > 0)) return { limits: all };
  return { after, limits: all.filter((bound) => !starts.includes(bound)) };
}

function bounds(request: PageRequest, afterCursor: SQL | undefined): (SQL | undefined)[] {
  const { sort, base, includeAfter } = request;
  const { after, limits } = startAndEnd(request);
  const stored = (value: SortValue = null) => (base ? sql`${base} + ${value}` : value);
  const cursor = after && compareCells(sort, beyond(request, includeAfter), [stored(after[0]), ...after.slice(1)]);
  return [
    afterCursor ?? cursor,
    ...limits.map(({ operator, value }) => compare(sort[0] as Column, operator, stored(value))),
  ];
}

/**
 * The queries of a page, to be run on one snapshot. `rows` gives up to `limit + 1`. If the index does not cover every
 * filter, `lastScanned` gives the row at which the search stopped, or none if it reached the end.
 */
export function pageQueries(db: Database, request: PageRequest, afterCursor?: SQL) {
  const { table, sort, filters, limit, maxScanned } = request;
  const index = request.index ?? chooseIndex(request);
  if (!index) throw new Error(`No index serves a filter on ${filters.keys().next().value?.name}.`);

  const direction = request.order === "asc" ? asc : desc;
  const seeks = index.map((column) => {
    const values = filters.get(column);
    return values === undefined ? matchesEveryValue(request, column) : matches(column, values, filters.size);
  });
  const inOrder = (fields?: SelectedFieldsFlat) =>
    db
      .select(fields as SelectedFieldsFlat)
      .from(table)
      .where(and(...seeks, ...bounds(request, afterCursor)))
      .orderBy(...sort.map(direction));
  const others = [...filters].filter(([column]) => !index.includes(column));
  const otherBounds = request.comparisons?.filter(({ column }) => column !== sort[0]) ?? [];
  if (others.length + otherBounds.length === 0) return { rows: inOrder(request.fields?.(identity)).limit(limit + 1) };

  // The other filters stand outside the subquery, where its limit keeps the database from using their indexes instead.
  const scanned = (column: Column) => aliasedTableColumn(column, "scanned");
  const rows = db
    .select(request.fields?.(scanned) as SelectedFieldsFlat)
    .from(inOrder().limit(maxScanned).as("scanned"))
    .where(
      and(
        ...others.map(([column, values]) => matches(scanned(column), values, filters.size)),
        ...otherBounds.map(({ column, operator, value }) => compare(scanned(column), operator, value)),
      ),
    )
    .orderBy(...sort.map(scanned).map(direction))
    .limit(limit + 1);
  const lastScanned = inOrder()
    .limit(1)
    .offset(maxScanned - 1);
  return { rows, lastScanned };
}

/**
 * As `pageQueries`, for any sort columns. Where one can be null, or the first has a list of values, no one seek finds
 * what follows the cursor. There is then one for each column in which a row can first differ, for `mergePage` to join.
 */
export function pageSearches(db: Database, request: PageRequest) {
  const { sort, filters, comparisons = [] } = request;
  const { after } = startAndEnd(request);
  const [first] = sort as [Column];
  const listed = filters.get(first) as readonly SortValue[] | undefined;
  const isBounded = (column: Column) => column === first && comparisons.some((bound) => bound.column === first);
  // Null comes before every value.
  const endsWithNulls = (column: Column) => request.order === "desc" && !column.notNull && !isBounded(column);
  if (!after || !(listed || after.includes(null) || sort.some(endsWithNulls))) return [pageQueries(db, request)];

  return sort.flatMap((column, place) => {
    const value = after[place] ?? null;
    const orEqual = place === sort.length - 1 && request.includeAfter;
    const ends = [
      value === null ? request.order === "asc" && isNotNull(column) : compare(column, beyond(request, orEqual), value),
      (value === null ? orEqual : endsWithNulls(column)) && isNull(column),
    ];
    const same = after.slice(0, place).map((one, at) => matches(sort[at] as Column, one === null ? null : [one]));
    const possible = listed?.filter((one) => {
      const past = distance(request, one, after[0] ?? null);
      return past === 0 ? place > 0 || orEqual : place === 0 && past > 0;
    });
    const narrowed = possible ? { ...request, filters: new Map(filters).set(first, possible as Value[]) } : request;
    return ends.flatMap((end) => (end ? pageQueries(db, narrowed, and(...same, end)) : []));
  });
}
