// SQLite adds up 256-bit integers as floats. Groups of their digits are small enough for either store to add exactly.
import { Column, is, SQL, StringChunk, sql } from "drizzle-orm";
import { isPlainObject, range } from "es-toolkit";
import type { Database } from "../../store/database.ts";

/** Nine groups of nine hold the 78 digits, and the sum of a group overflows only past nine billion rows. */
const GROUPS = 9;
const DIGITS = 9;

/**
 * The total of a `t.bigint()` column, to the last digit. It is null where there is no value. It is for selecting only:
 * the database cannot compare or order by it.
 *
 * @example
 * const [{ supply }] = await c.var.db.select({ supply: exactSum(account.balance) }).from(account);
 */
export function exactSum(column: Column): SQL<bigint | null> {
  const text = sql`CAST(${column} AS text)`;
  const digits = sql`ltrim(${text}, '\t -')`;
  const padded = sql`'${sql.raw("0".repeat(GROUPS * DIGITS))}' || ${digits}`;
  const sign = sql`CASE WHEN ${text} LIKE '%-%' THEN -1 ELSE 1 END`;
  const sums = range(GROUPS).map((group) => {
    const place = sql.raw(`${1 + group * DIGITS}, ${DIGITS}`);
    return sql`sum(${sign} * CAST(substr(${padded}, length(${digits}) + ${place}) AS bigint))`;
  });
  const total = (joined: string) =>
    joined.split(",").reduce((sum, group) => sum * 10n ** BigInt(DIGITS) + BigInt(group), 0n);
  return sql.join(sums, sql` || ',' || `).mapWith(total);
}

function refuseRoundedSum(selected: unknown): void {
  if (isPlainObject(selected)) Object.values(selected).forEach(refuseRoundedSum);
  if (is(selected, SQL.Aliased)) refuseRoundedSum(selected.sql);
  const [opening, column] = is(selected, SQL) ? selected.queryChunks : [];
  const isSum = is(opening, StringChunk) && /^sum\(/i.test(opening.value.join(""));
  if (isSum && is(column, Column) && column.dataType === "bigint") {
    throw new Error(`D1 would round the sum of ${column.name}. Select exactSum(…) of "tidemark" in its place.`);
  }
}

/** For D1: makes `select` throw for a `sum` of a bigint column. */
export function refusingRoundedSums(db: Database): Database {
  const select = db.select.bind(db);
  function checked(fields: never) {
    refuseRoundedSum(fields);
    return select(fields);
  }
  return Object.assign(db, { select: checked });
}
