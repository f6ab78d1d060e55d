// The size of a row, worked out by the database so that the row need not be fetched.
import { type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { chunk } from "es-toolkit";

/** In characters. Postgres gives JSON a length only as text. */
export const textLength = (cell: SQLWrapper): SQL => sql`length(CAST(${cell} AS text))`;

const sum = (terms: SQL[]): SQL => sql`(${sql.join(terms, sql` + `)})`;

/** Null counts as nothing. It adds in groups, since D1 limits the depth of an expression. */
export function totalLength(lengths: readonly SQL[]): SQL {
  const terms = lengths.map((length) => sql`coalesce(${length}, 0)`);
  return sum([sql`0`, ...chunk(terms, 10).map(sum)]);
}
