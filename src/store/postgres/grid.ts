import { type SQL, sql } from "drizzle-orm";
import type { Ranges } from "../../core/ranges.ts";
import { type GridQueries, points, segments } from "../grid.ts";
import { holdsAny, onGrid } from "../grid-conditions.ts";
import { KEYS_PER_SOURCE } from "../schema.ts";
import { quote } from "../statements.ts";

const array = (numbers: readonly number[]): SQL => sql`${`{${numbers}}`}::bigint[]`;

/** The rows `r`, with `low`, `high` and their `place` in the list. */
function rangeRows(times: Ranges, base = 0): SQL {
  const ends = (end: 0 | 1) => array(times.map((range) => base + range[end]));
  return sql`unnest(${ends(0)}, ${ends(1)}) WITH ORDINALITY AS r (low, high, place)`;
}

export const gridQueries: GridQueries = {
  fromTimes({ base }, times) {
    const keys = array(times.map((ts) => base + ts));
    return sql`FROM unnest(${keys}) WITH ORDINALITY AS t (key, place)
      CROSS JOIN LATERAL (SELECT * FROM ${points} p WHERE p.key = t.key LIMIT 1) p ORDER BY t.place`;
  },

  fromRanges(grid, times, first) {
    const limit = first && sql`LIMIT ${first.limit}`;
    const inRange = sql`SELECT * FROM ${points} p
      WHERE ${onGrid(grid, sql`r.low`, sql`r.high`)} AND (${first?.condition ?? sql`true`}) ORDER BY p.key ${limit}`;
    return sql`FROM ${rangeRows(times, grid.base)} CROSS JOIN LATERAL (${inRange}) p ORDER BY r.place, p.key ${limit}`;
  },

  fromBuckets(grid, starts, bucket, until, anyOf) {
    const inBucket = onGrid(grid, sql`b.value`, sql`least(b.value + ${bucket}, ${grid.base + until})`);
    const last = sql`SELECT * FROM ${points} p
      WHERE ${inBucket} AND ${holdsAny(anyOf, "strpos")} ORDER BY p.key DESC LIMIT 1`;
    return sql`FROM unnest(${array(starts.map((ts) => grid.base + ts))}) WITH ORDINALITY AS b (value, place)
      CROSS JOIN LATERAL (${last}) p ORDER BY b.place`;
  },

  pick(column, keys) {
    if (keys.length === 1) return sql`(${column} ->> ${keys[0]})`;
    // This parses the JSON once, where an operator would for each key.
    const fields = sql.raw(keys.map((key) => `${quote(key)} json`).join());
    const picked = sql.raw(keys.map((key) => `picked.${quote(key)}`).join());
    return sql`(SELECT json_build_array(${picked}) FROM json_to_record(${column}) AS picked (${fields}))`;
  },

  segmentOverlaps: (times) =>
    sql`EXISTS (SELECT 1 FROM ${rangeRows(times)} WHERE r.low < ${segments.until} AND r.high > ${segments.from})`,
};

const OBSERVATIONS = `SELECT s.id AS series_id, s.source, p.key % ${KEYS_PER_SOURCE} AS ts, p.block,
    CASE WHEN r.reading < 'a' THEN 'ok' WHEN r.reading LIKE 'reverted%' THEN 'reverted' ELSE r.reading END AS status,
    CAST(CASE WHEN r.reading < 'a' THEN r.reading END AS numeric(78,0)) AS raw,
    CAST(CASE WHEN r.reading < 'a' THEN r.reading || 'e-' || s.decimals END AS double precision) AS value,
    p.key % ${KEYS_PER_SOURCE} AS seq
  FROM tidemark_series s
  JOIN tidemark_progress g ON g.source = s.source
  JOIN tidemark_points p ON p.key >= g.number * ${KEYS_PER_SOURCE} AND p.key < (g.number + 1) * ${KEYS_PER_SOURCE}
  CROSS JOIN LATERAL (
    SELECT coalesce(p.readings ->> s.call_key, CASE WHEN p.parts IS NOT NULL THEN (
      SELECT max(o.readings ->> s.call_key) FROM tidemark_point_parts o WHERE o.key = p.key AND o.part <= p.parts
    ) END) COLLATE "C" AS reading
    OFFSET 0
  ) r
  WHERE p.block >= coalesce(s.start_block, 0) AND p.block <= coalesce(s.end_block, p.block) AND r.reading IS NOT NULL`;

/** With the index, the newest rows of the view, or those of some times, are found without reading the others. */
export const GRID_VIEW_AND_INDEX = [
  `CREATE OR REPLACE VIEW observations AS ${OBSERVATIONS}`,
  `CREATE INDEX IF NOT EXISTS tidemark_points_by_ts ON tidemark_points ((key % ${KEYS_PER_SOURCE}))`,
];
