// The conditions on a row `p` of `points` that every store's `GridQueries` has.
import { type SQL, sql } from "drizzle-orm";
import { type GridKeys, pointParts } from "./grid.ts";

export function onGrid({ base, interval }: GridKeys, low: SQL, high: SQL): SQL {
  return sql`p.key >= ${low} AND p.key < ${high} AND (p.key - ${base}) % ${interval} = 0`;
}

/**
 * Call keys are distinct hashes, in quotes and before a colon. A quote inside a revert's reason is escaped.
 * @param find The database's function that gives the position of one text in another.
 */
export function holdsAny(keys: readonly string[] | undefined, find: "instr" | "strpos"): SQL {
  if (!keys) return sql`true`;
  const holds = (row: string) =>
    sql.raw(keys.map((key) => `${find}(CAST(${row}.readings AS text), '"${key}":') > 0`).join(" OR "));
  const inParts = sql`SELECT 1 FROM ${pointParts} o WHERE o.key = p.key AND o.part <= p.parts AND (${holds("o")})`;
  return sql`(${holds("p")} OR (p.parts IS NOT NULL AND EXISTS (${inParts})))`;
}
