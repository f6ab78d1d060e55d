import { sql } from "drizzle-orm";
import { type GridQueries, points, segments } from "../grid.ts";
import { holdsAny, onGrid } from "../grid-conditions.ts";
import { KEYS_PER_SOURCE } from "../schema.ts";

/** SQLite walks the left side of these joins in its order, which spares sorting rows that may be large. */
export const gridQueries: GridQueries = {
  fromTimes({ base }, times) {
    const keys = JSON.stringify(times.map((ts) => base + ts));
    return sql`FROM json_each(${keys}) t JOIN ${points} p ON p.key = t.value`;
  },

  fromRanges(grid, times, first) {
    const keys = JSON.stringify(times.map((range) => range.map((ts) => grid.base + ts)));
    const inRange = onGrid(grid, sql`r.value ->> 0`, sql`r.value ->> 1`);
    const narrowed = first && sql`WHERE ${first.condition} LIMIT ${first.limit}`;
    return sql`FROM json_each(${keys}) r CROSS JOIN ${points} p ON ${inRange} ${narrowed}`;
  },

  fromBuckets(grid, starts, bucket, until, anyOf) {
    const firstKeys = JSON.stringify(starts.map((ts) => grid.base + ts));
    const inBucket = onGrid(grid, sql`b.value`, sql`min(b.value + ${bucket}, ${grid.base + until})`);
    const last = sql`SELECT p.key FROM ${points} p
      WHERE ${inBucket} AND ${holdsAny(anyOf, "instr")} ORDER BY p.key DESC LIMIT 1`;
    return sql`FROM json_each(${firstKeys}) b JOIN ${points} p ON p.key = (${last})`;
  },

  // Call keys are letters and digits, so they can stand in the SQL and leave the parameters to others.
  pick: (column, keys) => sql`json_extract(${column}, ${sql.raw(keys.map((key) => `'$."${key}"'`).join(", "))})`,

  segmentOverlaps: (times) => sql`EXISTS (SELECT 1 FROM json_each(${JSON.stringify(times)})
    WHERE value ->> 0 < ${segments.until} AND value ->> 1 > ${segments.from})`,
};

/**
 * SQLite cannot see that `ts` rises with the key, and an index would double the rows billed. So users order by `seq`,
 * the key.
 */
const OBSERVATIONS = `CREATE VIEW observations AS
  SELECT series_id, source, ts, block,
    CASE WHEN reading < 'a' THEN 'ok' WHEN reading LIKE 'reverted%' THEN 'reverted' ELSE reading END AS status,
    CASE WHEN reading < 'a' THEN reading END AS raw,
    CASE WHEN reading < 'a' THEN CAST(reading || 'e-' || decimals AS REAL) END AS value,
    seq
  FROM (
    SELECT s.id AS series_id, s.source, s.decimals, p.key % ${KEYS_PER_SOURCE} AS ts, p.key AS seq, p.block,
      coalesce(json_extract(p.readings, '$."' || s.call_key || '"'), CASE WHEN p.parts IS NOT NULL THEN (
        SELECT max(json_extract(o.readings, '$."' || s.call_key || '"'))
        FROM tidemark_point_parts o WHERE o.key = p.key AND o.part <= p.parts
      ) END) AS reading
    FROM tidemark_series s
    JOIN tidemark_progress g ON g.source = s.source
    JOIN tidemark_points p ON p.key >= g.number * ${KEYS_PER_SOURCE} AND p.key < (g.number + 1) * ${KEYS_PER_SOURCE}
    WHERE p.block >= coalesce(s.start_block, 0) AND p.block <= coalesce(s.end_block, p.block)
  )
  WHERE reading IS NOT NULL`;

/** Outdates the copies of a point that is edited by hand. The engine does that once for a whole commit. */
function unlistSegments(event: string, row: string, byHand: string): string[] {
  const name = `tidemark_points_${event.toLowerCase()}`;
  const ts = `${row}.key % ${KEYS_PER_SOURCE}`;
  return [
    `DROP TRIGGER IF EXISTS ${name}`,
    `CREATE TRIGGER ${name} AFTER ${event} ON tidemark_points WHEN ${byHand} BEGIN
      DELETE FROM tidemark_segments WHERE source = ${row}.key / ${KEYS_PER_SOURCE} AND until_ts > ${ts} AND from_ts <= ${ts};
      UPDATE tidemark_progress SET edited = 1 WHERE number = ${row}.key / ${KEYS_PER_SOURCE} AND edited IS NULL;
    END`,
  ];
}

export const DROP_GRID_VIEW = "DROP VIEW IF EXISTS observations";

export const GRID_VIEW_AND_TRIGGERS = [
  DROP_GRID_VIEW,
  OBSERVATIONS,
  ...unlistSegments("INSERT", "NEW", "NEW.written_at IS NULL"),
  ...unlistSegments("UPDATE", "OLD", "NEW.written_at IS OLD.written_at"),
  ...unlistSegments("DELETE", "OLD", "true"),
];
