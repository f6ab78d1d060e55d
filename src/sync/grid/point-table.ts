import { and, desc, gte, lt, type SQL, sql } from "drizzle-orm";
import { chunk } from "es-toolkit";
import type { Range, Ranges } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Database } from "../../store/database.ts";
import { KEYS_PER_SOURCE, points, series } from "../../store/schema.ts";
import { upsert, type Write } from "../../store/write.ts";
import { rangesOf } from "./grid.ts";
import { isValue, type Reading, type Readings } from "./reading.ts";
import { segments } from "./segments/schema.ts";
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

/** SQLite takes 127 arguments to a function. */
const KEYS_PER_EXTRACT = 100;

/** SQLite searches a row from its start for each key, so for more keys than this the whole row is quicker to take. */
export const MAX_KEYS_TO_EXTRACT = 256;

// Call keys are letters and digits, so they can stand in the SQL and leave the parameters to others.
const pathsOf = (keys: readonly string[]): string => keys.map((key) => `'$."${key}"'`).join(", ");

/** One source's rows of the `points` table, on its current grid. */
export class PointTable {
  readonly segments: SegmentTable;
  readonly #db: Database;
  readonly #base: number;
  readonly #interval: number;

  constructor(db: Database, sourceNumber: number, interval: number) {
    this.segments = new SegmentTable(db, sourceNumber);
    this.#db = db;
    this.#base = sourceNumber * KEYS_PER_SOURCE;
    this.#interval = interval;
  }

  /** The rows at these instants, in their order: whole, or with only the readings of `keys`. */
  at(times: readonly number[], keys: readonly string[] | null = null): Promise<Point[]> {
    const rowKeys = JSON.stringify(times.map((ts) => this.#base + ts));
    return this.#select(keys, sql`FROM json_each(${rowKeys}) t JOIN points p ON p.key = t.value`);
  }

  /** The whole row of the newest point before `until`. */
  async newest(until: number): Promise<Point | undefined> {
    const where = this.#onGrid(this.#base, this.#base + until);
    const [point] = await this.#select(null, sql`FROM points p WHERE ${where} ORDER BY p.key DESC LIMIT 1`);
    return point;
  }

  /** Every point in the ranges, oldest first: whole, or with only the readings of `keys`. */
  within(times: Ranges, keys: readonly string[] | null): Promise<Point[]> {
    return this.#select(keys, this.#fromRanges(times));
  }

  /** The last point of each bucket, or its last that passes the filter, with only the readings of `keys`. */
  lastOfEach(
    starts: readonly number[],
    bucket: number,
    keys: readonly string[] | null,
    filter?: PointFilter,
  ): Promise<Point[]> {
    const firstKeys = JSON.stringify(starts.map((ts) => this.#base + ts));
    const end = sql`min(b.value + ${bucket}, ${this.#base + (filter?.until ?? NEVER)})`;
    const last = sql`SELECT p.key FROM points p
      WHERE ${this.#onGrid(sql`b.value`, end)} AND ${filter ? holdsAny(filter.anyOf) : sql`1`}
      ORDER BY p.key DESC LIMIT 1`;
    return this.#select(keys, sql`FROM json_each(${firstKeys}) b JOIN points p ON p.key = (${last})`);
  }

  /**
   * The oldest points in the ranges that hold a failed call, or whose block is more than `lag` seconds before them,
   * with only the readings that are not values.
   */
  async failedOrLate(times: Ranges, lag: number, limit: number): Promise<Point[]> {
    const rows = await this.#db.values<[number, number, number, string | null]>(
      sql`SELECT p.key, p.block, p.block_time, p.failures ${this.#fromRanges(times)}
        WHERE p.failures IS NOT NULL OR p.key - p.block_time > ${this.#base + lag} LIMIT ${limit}`,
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
    const stored = rows.map(({ ts, block, blockTime, readings }) => {
      return { key: this.#base + ts, block, blockTime, failures: failuresOf(readings), readings };
    });
    const times = rows.map(({ ts }) => ts);
    return [upsert(points, stored), this.segments.outdate(rangesOf(times, 1))];
  }

  #fromRanges(times: Ranges): SQL {
    const rowKeys = JSON.stringify(times.map((range) => range.map((ts) => this.#base + ts)));
    const inRange = this.#onGrid(sql`r.value ->> 0`, sql`r.value ->> 1`);
    return sql`FROM json_each(${rowKeys}) r CROSS JOIN points p ON ${inRange}`;
  }

  #onGrid(low: SQL | number, high: SQL | number): SQL {
    return sql`p.key >= ${low} AND p.key < ${high} AND (p.key - ${this.#base}) % ${this.#interval} = 0`;
  }

  #point(key: number, block: number, blockTime: number, readings: Readings): Point {
    return { ts: key - this.#base, block, blockTime, readings };
  }

  /** Takes only the readings of `keys` out of each row, in SQL, since a row can be a hundred times that size. */
  async #select(wanted: readonly string[] | null, rest: SQL): Promise<Point[]> {
    const keys = wanted && wanted.length <= MAX_KEYS_TO_EXTRACT ? wanted : null;
    const groups = chunk(keys ?? [], KEYS_PER_EXTRACT);
    const columns = keys ? groups.map((group) => `json_extract(p.readings, ${pathsOf(group)})`) : ["p.readings"];
    const rows = await this.#db.values<[number, number, number, ...string[]]>(
      sql`SELECT ${sql.raw(["p.key", "p.block", "p.block_time", ...columns].join(", "))} ${rest}`,
    );
    return rows.map(([key, block, blockTime, ...cells]) =>
      this.#point(key, block, blockTime, keys ? unpack(groups, cells) : JSON.parse(cells[0] ?? "{}")),
    );
  }
}

function holdsAny(keys: readonly string[]): SQL {
  // Keys are distinct hashes, in quotes and before a colon; a quote inside a revert's reason is escaped.
  return sql.raw(`(${keys.map((key) => `instr(p.readings, '"${key}":') > 0`).join(" OR ")})`);
}

function unpack(groups: readonly string[][], cells: readonly (string | null)[]): Readings {
  const readings: Readings = {};
  groups.forEach((group, column) => {
    // `json_extract` gives the bare value for one path, and a JSON array for several.
    const values: (Reading | null)[] = group.length === 1 ? [cells[column]] : JSON.parse(cells[column] ?? "[]");
    group.forEach((key, index) => {
      const value = values[index];
      if (value) readings[key] = value;
    });
  });
  return readings;
}

function failuresOf(readings: Readings): Readings | null {
  let failures: Readings | undefined;
  for (const key in readings) {
    const reading = readings[key] as Reading;
    if (isValue(reading)) continue;
    failures ??= {};
    failures[key] = reading;
  }
  return failures ?? null;
}
