import type { SQL } from "drizzle-orm";
import { customType, index, integer, primaryKey, real, sqliteView, text } from "drizzle-orm/sqlite-core";
import type { Ranges } from "../core/ranges.ts";
import { BY_KEY } from "./schema.ts";
import { engineTable, shared } from "./table.ts";

// The tables of grid sources, and the queries on them that each store writes in its own dialect, for speed.

/** One row per source and grid point, because rows are billed and bytes are not. */
export const points = shared(
  engineTable("points", {
    /** The source, and the point's time in Unix seconds. */
    key: integer().primaryKey(),
    block: integer().notNull(),
    blockTime: integer("block_time").notNull(),
    /** Where the point was read by it, so that a series added later is read from the same block. */
    blockHash: text("block_hash"),
    /** The readings that are not values, again, so that finding them needs no scan of the rest. */
    failures: text({ mode: "json" }).$type<Record<string, string>>(),
    /** Call key to a decimal integer, `reverted[:reason]`, `no-code` or `undecodable`. */
    readings: text({ mode: "json" }).notNull().$type<Record<string, string>>(),
    /** In ms. The engine sets it with every write, by which the triggers on this table know an edit made by hand. */
    writtenAt: integer("written_at"),
    /** How many rows of `pointParts` hold the rest of the readings. Null if they all fit here, as they nearly always do. */
    parts: integer(),
  }),
  BY_KEY,
);

/** The readings that would make a point's row larger than a database allows. Only the first `points.parts` count. */
export const pointParts = shared(
  engineTable(
    "point_parts",
    {
      key: integer().notNull(),
      /** From 1. */
      part: integer().notNull(),
      readings: text({ mode: "json" }).notNull().$type<Record<string, string>>(),
    },
    ({ key, part }) => [primaryKey({ columns: [key, part] })],
  ),
  BY_KEY,
);

/** The configured series, kept for the view `observations`. The Worker itself reads its config. */
export const series = shared(
  engineTable("series", {
    id: text().primaryKey(),
    source: text().notNull(),
    callKey: text("call_key").notNull(),
    contract: text().notNull(),
    call: text().notNull(),
    decimals: integer().notNull(),
    unit: text(),
    startBlock: integer("start_block"),
    endBlock: integer("end_block"),
  }),
  { column: "source", holds: "id" },
);

/** A store that has 256-bit integers gives them as it does those of users' tables, behind white space. */
const decimal = customType<{ data: string }>({
  dataType: () => "text",
  fromDriver: (cell) => String(cell).trimStart(),
});

/** The points in long form, for SQL users. `raw` is exact; `value` is a float, for convenience. */
export const observations = sqliteView("observations", {
  seriesId: text("series_id").notNull(),
  source: text().notNull(),
  /** Unix seconds. */
  ts: integer().notNull(),
  block: integer().notNull(),
  status: text().notNull(),
  raw: decimal(),
  value: real(),
  /** Rises with `ts` within a series. Ordering by it reads only the rows that are asked for. */
  seq: integer().notNull(),
}).existing();

/** Where one call's readings lie in a segment's object, in bytes. */
export type Extent = [offset: number, length: number];

/**
 * Names the objects in R2 that hold a copy of settled points. A commit that writes points deletes the rows that cover
 * them, and a restore takes both back together, so a segment that is listed here is never out of date.
 */
export const segments = shared(
  engineTable(
    "segments",
    {
      /** The source's `progress.number`. */
      source: integer().notNull(),
      resolution: text().notNull(),
      from: integer("from_ts").notNull(),
      until: integer("until_ts").notNull(),
      object: text().notNull(),
      /** By call key. */
      columns: text({ mode: "json" }).notNull().$type<Record<string, Extent>>(),
    },
    ({ source, resolution, from, until }) => [
      primaryKey({ columns: [source, resolution, from] }),
      index("segments_by_end").on(source, until),
    ],
  ),
  { column: "source", holds: "number" },
);

/** The keys of one source's points on its current grid: `base` plus a multiple of `interval`. */
export interface GridKeys {
  base: number;
  interval: number;
}

/** Each `from…` gives the end of a query, from `FROM` on, that finds rows of `points` as `p` in the order asked for. */
export interface GridQueries {
  fromTimes(grid: GridKeys, times: readonly number[]): SQL;
  /** With a `limit`, the first so many of the points that meet the `condition`. */
  fromRanges(grid: GridKeys, times: Ranges, first?: { condition: SQL; limit: number }): SQL;
  /** The last point of each bucket that is before `until`, and has a reading of one of the calls `anyOf`, if given. */
  fromBuckets(grid: GridKeys, starts: readonly number[], bucket: number, until: number, anyOf?: readonly string[]): SQL;
  /** Text: the JSON array of the column's values under 2 to 100 call keys, or the bare value under one. */
  pick(column: SQL, keys: readonly string[]): SQL;
  /** True for a row of `segments` that covers any of the times. */
  segmentOverlaps(times: Ranges): SQL;
}
