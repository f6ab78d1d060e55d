import { and, desc, gte, lt, type SQL, sql } from "drizzle-orm";
import { chunk } from "es-toolkit";
import type { Range, Ranges } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import { type Database, inList } from "../../store/database.ts";
import { type GridKeys, pointParts, points, segments, series } from "../../store/grid.ts";
import { KEYS_PER_SOURCE } from "../../store/schema.ts";
import { upsert, type Write } from "../../store/write.ts";
import { rangesOf } from "./grid.ts";
import { isValue, type Reading, type Readings } from "./reading.ts";
import { SegmentTable } from "./segments/segment-table.ts";

/** What every grid source declares. */
export const GRID_TABLES = [pointParts, points, series, segments];

export interface Point {
  ts: number;
  block: number;
  blockTime: number;
  /** Only on a whole row, and only if the point was read by it. */
  blockHash?: `0x${string}`;
  readings: Readings;
}

export interface PointFilter {
  /** Call keys, of which the point must hold one. */
  anyOf: readonly string[];
  until: number;
}

/** The most that `GridQueries.pick` takes. */
const KEYS_PER_EXTRACT = 100;

/** The database searches a row from its start for each key, so for more keys than this the whole row is quicker to take. */
export const MAX_KEYS_TO_EXTRACT = 256;

/** A row may have 2 MB. That is room for 20,000 values, but not for as many reverts with their reasons. */
const MAX_ROW_BYTES = 1_900_000;

/** A revert's reason has up to 120 characters, each of up to six bytes in JSON, and is stored twice. */
const READINGS_THAT_ALWAYS_FIT = 1_000;

const encoder = new TextEncoder();

/** One source's rows of the `points` table, on its current grid. */
export class PointTable {
  /** The source's `progress.number`. */
  readonly sourceNumber: number;
  readonly segments: SegmentTable;
  readonly #db: Database;
  readonly #base: number;
  readonly #grid: GridKeys;

  constructor(db: Database, sourceNumber: number, interval: number) {
    this.sourceNumber = sourceNumber;
    this.segments = new SegmentTable(db, sourceNumber);
    this.#db = db;
    this.#base = sourceNumber * KEYS_PER_SOURCE;
    this.#grid = { base: this.#base, interval };
  }

  /** The rows at these instants, in their order: whole, or with only the readings of `keys`. */
  at(times: readonly number[], keys: readonly string[] | null = null): Promise<Point[]> {
    return this.#select(keys, this.#db.grid.fromTimes(this.#grid, times));
  }

  /** The whole row of the newest point before `until`. */
  async newest(until: number): Promise<Point | undefined> {
    const [point] = await this.lastOfEach([0], until, null);
    return point;
  }

  /** Every point in the ranges, oldest first: whole, or with only the readings of `keys`. */
  within(times: Ranges, keys: readonly string[] | null): Promise<Point[]> {
    return this.#select(keys, this.#db.grid.fromRanges(this.#grid, times));
  }

  /** The last point of each bucket, or its last that passes the filter, with only the readings of `keys`. */
  lastOfEach(
    starts: readonly number[],
    bucket: number,
    keys: readonly string[] | null,
    filter?: PointFilter,
  ): Promise<Point[]> {
    const { until = NEVER, anyOf } = filter ?? {};
    return this.#select(keys, this.#db.grid.fromBuckets(this.#grid, starts, bucket, until, anyOf));
  }

  /**
   * The oldest points in the ranges that hold a failed call, or whose block is more than `lag` seconds before them,
   * with only the readings that are not values.
   */
  async failedOrLate(times: Ranges, lag: number, limit: number): Promise<Point[]> {
    const condition = sql`p.failures IS NOT NULL OR p.key - p.block_time > ${this.#base + lag}`;
    const from = this.#db.grid.fromRanges(this.#grid, times, { condition, limit });
    const found = await this.#select(null, from, sql`p.failures`);
    return found.map((point) => ({ ...point, readings: failedReadings(point.readings) ?? {} }));
  }

  /** The blocks of the rows just before and after the range, on this grid or an earlier one. */
  async around([from, to]: Range): Promise<{ block: number; time: number }[]> {
    const side = (low: number, high: number) =>
      this.#db
        .select({ block: points.block, time: points.blockTime })
        .from(points)
        .where(and(gte(points.key, this.#base + low), lt(points.key, this.#base + high)))
        .limit(2);
    const sides = await this.#db.batch([side(0, from).orderBy(desc(points.key)), side(to, NEVER).orderBy(points.key)]);
    return sides.flat();
  }

  /** The only way to change points, since it also takes back the segments that hold copies of them. */
  write(rows: readonly Point[]): Write[] {
    const writtenAt = Date.now();
    const stored: (typeof points.$inferInsert)[] = [];
    const storedParts: (typeof pointParts.$inferInsert)[] = [];
    for (const { ts, block, blockTime, blockHash = null, readings: all } of rows) {
      const key = this.#base + ts;
      const [readings = {}, ...rest] = splitReadings(all);
      // `failedOrLate` finds a point by its `failures`, which must be set even if only its further parts have any.
      const failures = failedReadings(readings) ?? (rest.some(failedReadings) ? {} : null);
      stored.push({ key, block, blockTime, blockHash, failures, readings, writtenAt, parts: rest.length || null });
      storedParts.push(...rest.map((readings, index) => ({ key, part: index + 1, readings })));
    }
    const times = rows.map(({ ts }) => ts);
    return [upsert(points, stored), upsert(pointParts, storedParts), this.segments.outdate(rangesOf(times, 1))];
  }

  /** Takes only the readings of `keys` out of each row, in SQL, since a row can be a hundred times that size. */
  async #select(wanted: readonly string[] | null, from: SQL, column = sql`p.readings`): Promise<Point[]> {
    const keys = wanted && wanted.length <= MAX_KEYS_TO_EXTRACT ? wanted : null;
    const groups = chunk(keys ?? [], KEYS_PER_EXTRACT);
    const take = (json: SQL) => (keys ? groups.map((group) => this.#db.grid.pick(json, group)) : [json]);
    const parse = (cells: string[]): Readings => (keys ? unpack(groups, cells) : JSON.parse(cells[0] ?? "{}"));
    const hash = wanted ? sql`NULL` : sql`p.block_hash`;
    const rows = await this.#db.values<[number, number, number, number | null, Point["blockHash"], ...string[]]>(
      sql`SELECT ${sql.join([sql`p.key, p.block, p.block_time, p.parts`, hash, ...take(column)], sql`, `)} ${from}`,
    );

    const split = new Map<number, { parts: number; readings: Readings }>();
    const found = rows.map(([key, block, blockTime, parts, blockHash, ...cells]) => {
      const readings = parse(cells);
      if (parts) split.set(key, { parts, readings });
      return { ts: key - this.#base, block, blockTime, blockHash: blockHash ?? undefined, readings };
    });
    if (split.size === 0) return found;

    const partRows = await this.#db.values<[number, number, ...string[]]>(
      sql`SELECT ${sql.join([sql`p.key, p.part`, ...take(sql`p.readings`)], sql`, `)} FROM ${pointParts} p
        WHERE ${inList(sql`p.key`, [...split.keys()])} ORDER BY p.key, p.part`,
    );
    for (const [key, part, ...cells] of partRows) {
      const point = split.get(key);
      if (point && part <= point.parts) Object.assign(point.readings, parse(cells));
    }
    return found;
  }
}

/** Divides the readings among as many rows as they need. */
function splitReadings(readings: Readings): Readings[] {
  const keys = Object.keys(readings);
  if (keys.length <= READINGS_THAT_ALWAYS_FIT) return [readings];
  const parts: Readings[] = [];
  let part: Readings = {};
  let room = 0;
  for (const key of keys) {
    const reading = readings[key] as Reading;
    const entry = `"${key}":${JSON.stringify(reading)},`;
    // A failed call is in `failures` too, and its reason may have characters of several bytes.
    const bytes = isValue(reading) ? entry.length : 2 * encoder.encode(entry).length;
    if (bytes > room) {
      part = {};
      parts.push(part);
      room = MAX_ROW_BYTES;
    }
    part[key] = reading;
    room -= bytes;
  }
  return parts;
}

function unpack(groups: readonly string[][], cells: readonly (string | null)[]): Readings {
  const readings: Readings = {};
  groups.forEach((group, column) => {
    // `pick` gives the bare value for one path, and a JSON array for several.
    const values: (Reading | null)[] = group.length === 1 ? [cells[column]] : JSON.parse(cells[column] ?? "[]");
    group.forEach((key, index) => {
      const value = values[index];
      if (value) readings[key] = value;
    });
  });
  return readings;
}

function failedReadings(readings: Readings): Readings | null {
  let failures: Readings | undefined;
  for (const key in readings) {
    const reading = readings[key] as Reading;
    if (isValue(reading)) continue;
    failures ??= {};
    failures[key] = reading;
  }
  return failures ?? null;
}
