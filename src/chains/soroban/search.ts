import { and, type asc, eq, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import type { Database } from "../../store/database.ts";

/** Two filters that rarely hold together must not let one request read a whole table. */
const MAX_SCANNED = 2_000;

/**
 * The condition for a search by indexed columns, listed rarest first; those without a value are left out. The first
 * leads the search, which is to go through `keys` no further than `stop`.
 */
export async function narrow(
  read: <Rows>(query: (db: Database) => Promise<Rows>) => Promise<Rows>,
  key: SQLiteColumn,
  keys: SQL | undefined,
  filters: readonly (readonly [SQLiteColumn, string | number | undefined])[],
  order: typeof asc,
): Promise<{ where: SQL | undefined; stop?: number }> {
  const [leading, ...others] = filters.flatMap(([column, value]) => (value === undefined ? [] : [eq(column, value)]));
  if (others.length === 0) return { where: leading };

  const [last] = await read((db) =>
    db.select({ key }).from(key.table).where(and(keys, leading)).orderBy(order(key)).limit(1).offset(MAX_SCANNED),
  );
  // A unary plus keeps SQLite from choosing another filter's index.
  return { where: and(leading, ...others.map((other) => sql`+${other}`)), stop: last?.key as number | undefined };
}
