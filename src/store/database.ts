import { Column, is, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { type PreparedQueryConfig, SQLiteRemoteSession, SqliteRemoteDatabase } from "drizzle-orm/sqlite-proxy";
import type { GridQueries } from "./grid.ts";
import type { Cells, Query, Store } from "./store.ts";
import type { Row, Table } from "./table.ts";

/** A Drizzle handle that can only read. The queries of a `batch` see one snapshot, and cost one round trip. */
export type Database = Pick<
  SqliteRemoteDatabase,
  "select" | "selectDistinct" | "with" | "$with" | "$count" | "values" | "batch"
> & { readonly grid: GridQueries };

/** The reading half of a store, which is all that fencing and staging wrap. */
export type Reader = Pick<Store, "dialect" | "read">;

type NoSchema = Record<string, never>;

type Fields = { path: string[]; field: unknown }[] | undefined;

/** Makes rows of a selection of plain columns. Drizzle's own way looks up the kind of each field anew for every cell. */
function plainRowMapper(fields: Fields) {
  if (!fields?.every(({ path, field }) => path.length === 1 && is(field, Column))) return undefined;
  const names = fields.map(({ path }) => path[0] as string);
  const columns = fields.map(({ field }) => field as Column);
  const blank: Row = Object.fromEntries(names.map((name) => [name, null]));
  const toRow = (cells: unknown[]) => {
    const row = { ...blank };
    cells.forEach((cell, index) => {
      if (cell !== null) row[names[index] as string] = (columns[index] as Column).mapFromDriverValue(cell);
    });
    return row;
  };
  return {
    mapAllResult: (result: unknown, isFromBatch?: boolean) =>
      (isFromBatch ? (result as { rows: Cells }).rows : (result as Cells)).map(toRow),
  };
}

/** Drizzle would wrap the store's typed error in one of its own, whose message holds the query and every parameter. */
class Session extends SQLiteRemoteSession<NoSchema, NoSchema> {
  override prepareQuery<Config extends Omit<PreparedQueryConfig, "run">>(
    ...input: Parameters<SQLiteRemoteSession<NoSchema, NoSchema>["prepareQuery"]>
  ) {
    const queryWithCache = (_sql: string, _params: unknown[], run: () => Promise<unknown>) => run();
    return Object.assign(super.prepareQuery<Config>(...input), { queryWithCache }, plainRowMapper(input[1]));
  }
}

export function openDatabase(reader: Reader): Database {
  async function batch(queries: (Query & { method: string })[]) {
    const results = queries.length > 0 ? await reader.read(queries) : [];
    return results.map((rows, index) => ({ rows: (queries[index]?.method === "get" ? rows[0] : rows) as unknown[] }));
  }
  async function single(sql: string, params: unknown[], method: string) {
    const [result] = await batch([{ sql, params, method }]);
    return result as { rows: unknown[] };
  }
  const session = new Session(single, reader.dialect, undefined, batch);
  const db = new SqliteRemoteDatabase<NoSchema>("async", reader.dialect, session, undefined);
  return Object.assign(db, { grid: reader.dialect.grid });
}

/**
 * A parameter that each store's dialect compiles. With columns it stands for `IN (…)`, and its values are tuples if
 * there are several. With none it stands for a subquery, with a row for each value.
 */
export class ValueList {
  readonly values: readonly unknown[];
  readonly columns: readonly SQLWrapper[];

  constructor(values: readonly unknown[], columns: readonly SQLWrapper[] = []) {
    this.columns = columns;
    this.values = values;
  }
}

/**
 * `column IN (…)` for any number of texts or numbers. Drizzle's `inArray` takes a parameter for each value, and a
 * query may have only 100.
 *
 * @example db.select().from(orders).where(inList(orders.id, ids))
 */
export function inList(column: SQLWrapper, values: Iterable<string | number>): SQL {
  return sql`${column} ${sql.param(new ValueList([...values], [column]))}`;
}

/** A subquery with a row for each of the values, in the column `value`. Give it an alias. */
export function valueRows(values: Iterable<string | number>): SQL {
  return sql`${sql.param(new ValueList([...values]))}`;
}

/**
 * `(a, b) IN (…)`, for any number of tuples of texts or numbers.
 *
 * @example inTuples([positions.account, positions.market], [["alice", "BTC"], ["bob", "ETH"]])
 */
export function inTuples(columns: readonly SQLWrapper[], tuples: Iterable<readonly (string | number)[]>): SQL {
  const values = columns.length > 1 ? [...tuples] : [...tuples].flat();
  return sql`(${sql.join([...columns], sql`, `)}) ${sql.param(new ValueList(values, columns))}`;
}

/** `db.batch` for a list that may be empty, of queries that give the same kind of row. */
export async function readAll<Result>(db: Database, queries: readonly PromiseLike<Result>[]): Promise<Result[]> {
  return (await db.batch(queries as never)) as Result[];
}

/** Those of the tables that hold a row. */
export async function tablesWithRows<T extends Table>(db: Database, tables: readonly T[]): Promise<T[]> {
  const firstRows = await readAll(
    db,
    tables.map((table) => db.values(sql`SELECT 1 FROM ${table} LIMIT 1`)),
  );
  return tables.filter((_, index) => firstRows[index]?.length);
}
