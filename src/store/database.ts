import { type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/d1";
import { SQLiteAsyncDialect } from "drizzle-orm/sqlite-core";

export type Database = ReturnType<typeof openDatabase>;

/** A Drizzle query builder or a `sql` template, not yet run. */
export type Statement = SQLWrapper;

const dialect = new SQLiteAsyncDialect();

export function openDatabase(binding: D1Database | undefined) {
  if (!binding) throw new Error("No D1 database is bound as DB.");
  return drizzle(binding);
}

/** Runs the statements as one D1 batch, which is D1's only transaction. */
export function transact(db: Database, statements: readonly Statement[]): Promise<D1Result[]> {
  return db.$client.batch(
    statements.map((statement) => {
      const query = dialect.sqlToQuery(statement.getSQL());
      return db.$client.prepare(query.sql).bind(...query.params);
    }),
  );
}

/** D1 binds every JavaScript number as a float, which is wrong for keys and for `%`. */
export function int(value: number): SQL {
  return sql`CAST(${value} AS INTEGER)`;
}
