import { and, desc, gte, lt, type SQL, sql } from "drizzle-orm";
import { chunk } from "es-toolkit";
import type { Range, Ranges } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Database } from "../../store/database.ts";
import { type GridKeys, points, segments, series } from "../../store/grid.ts";
import { KEYS_PER_SOURCE } from "../../store/schema.ts";
import { upsert, type Write } from "../../store/write.ts";
import { rangesOf } from "./grid.ts";
import { isValue, type Reading, type Readings } from "./reading.ts";
import { SegmentTable } from "./segments/segment-table.ts";

/** What every grid source declares. */
export const GRID_TABLES = [points, series, segments];

export interface Point {
  ts: number;
  block: number;
  blockTime: number;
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
    const rows = await this.#db.values<[number, number, number, string | null]>(
      sql`SELECT p.key, p.block, p.block_time, p.failures ${this.#db.grid.fromRanges(this.#grid, times, { condition, limit })}`,
    );
    return rows.map(([key, block, blockTime, failures]) =>
      this.#point(key, block, blockTime, JSON.parse(failures ?? "{}")),
    );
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
    const stored = rows.map(({ ts, block, blockTime, readings }) => {
      return { key: this.#base + ts, block, blockTime, failures: failedReadings(readings), readings, writtenAt };
    });
    const times = rows.map(({ ts }) => ts);
    return [upsert(points, stored), this.segments.outdate(rangesOf(times, 1))];
  }

  #point(key: number, block: number, blockTime: number, readings: Readings): Point {
    return { ts: key - this.#base, block, blockTime, readings };
  }

  /** Takes only the readings of `keys` out of each row, in SQL, since a row can be a hundred times that size. */
  async #select(wanted: readonly string[] | null, rest: SQL): Promise<Point[]> {
    const keys = wanted && wanted.length <= MAX_KEYS_TO_EXTRACT ? wanted : null;
    const groups = chunk(keys ?? [], KEYS_PER_EXTRACT);
    const columns = keys ? groups.map((group) => this.#db.grid.pick(sql`p.readings`, group)) : [sql`p.readings`];
    const rows = await this.#db.values<[number, number, number, ...string[]]>(
      sql`SELECT ${sql.join([sql`p.key, p.block, p.block_time`, ...columns], sql`, `)} ${rest}`,
    );
    return rows.map(([key, block, blockTime, ...cells]) =>
      this.#point(key, block, blockTime, keys ? unpack(groups, cells) : JSON.parse(cells[0] ?? "{}")),
    );
  }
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
