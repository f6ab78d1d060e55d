import { sql } from "drizzle-orm";
import { integer, real, sqliteTable, sqliteView, text } from "drizzle-orm/sqlite-core";

/** One row per source. It commits with the source's data, so it describes exactly what the database holds. */
export const progress = sqliteTable("progress", {
  number: integer().primaryKey(),
  source: text().notNull().unique(),
  /** The network that the rows came from, such as `evm:1`. */
  identity: text().notNull(),
  /** Random, and new with every commit: the fence. */
  revision: text().notNull(),
  updatedAt: integer("updated_at").notNull(),
  problem: text(),
  halted: integer({ mode: "boolean" }).notNull().default(false),
  state: text({ mode: "json" }),
  /** The `Source.stateVersion` that wrote `state`. */
  stateVersion: integer("state_version").notNull().default(1),
});

/** What each commit changed, in commit order, for exporters to follow. */
export const commits = sqliteTable("commits", {
  seq: integer().primaryKey(),
  source: text().notNull(),
  /** A restored database hands out old sequence numbers again; this tells them apart. */
  revision: text().notNull(),
  at: integer().notNull(),
  ranges: text({ mode: "json" }).notNull().$type<readonly (readonly [number, number])[]>(),
  /** The calls whose readings changed, or null for all of them. */
  calls: text({ mode: "json" }).$type<string[]>(),
});

export interface StepRecord {
  name: string;
  ok: boolean;
  seconds: number;
  error: string | null;
  report: Record<string, number>;
}

/** The most recent cycles. */
export const runs = sqliteTable("runs", {
  number: integer().primaryKey(),
  trigger: text().notNull().$type<"schedule" | "request">(),
  startedAt: integer("started_at").notNull(),
  endedAt: integer("ended_at").notNull(),
  ok: integer({ mode: "boolean" }).notNull(),
  steps: text({ mode: "json" }).notNull().$type<StepRecord[]>(),
});

/** Every command that an operator gave and a source obeyed. */
export const commands = sqliteTable("commands", {
  seq: integer().primaryKey(),
  source: text().notNull(),
  at: integer().notNull(),
  command: text({ mode: "json" }).notNull().$type<{ name: string }>(),
});

/** A point's key is `progress.number * KEYS_PER_SOURCE + ts`: one integer, so a write touches no index. */
export const KEYS_PER_SOURCE = 10_000_000_000;

/** One row per source and grid point, because D1 bills rows and not bytes. */
export const points = sqliteTable("points", {
  key: integer().primaryKey(),
  block: integer().notNull(),
  blockTime: integer("block_time").notNull(),
  /** The readings that are not values, again, so that finding them needs no scan of the rest. */
  failures: text({ mode: "json" }).$type<Record<string, string>>(),
  /** Call key to a decimal integer, `reverted[:reason]`, `no-code` or `undecodable`. */
  readings: text({ mode: "json" }).notNull().$type<Record<string, string>>(),
});

/** The configured series, kept for SQL users. The Worker itself reads its config. */
export const series = sqliteTable("series", {
  id: text().primaryKey(),
  source: text().notNull(),
  callKey: text("call_key").notNull(),
  contract: text().notNull(),
  call: text().notNull(),
  decimals: integer().notNull(),
  unit: text(),
  startBlock: integer("start_block"),
  endBlock: integer("end_block"),
});

const keysPerSource = sql.raw(String(KEYS_PER_SOURCE));

/** The points in long form. `raw` is exact; `value` is a float, for convenience. */
export const observations = sqliteView("observations", {
  seriesId: text("series_id").notNull(),
  source: text().notNull(),
  ts: integer().notNull(),
  block: integer().notNull(),
  status: text().notNull(),
  raw: text(),
  value: real(),
}).as(sql`
  SELECT series_id, source, ts, block,
    CASE WHEN reading < 'a' THEN 'ok' WHEN reading LIKE 'reverted%' THEN 'reverted' ELSE reading END AS status,
    CASE WHEN reading < 'a' THEN reading END AS raw,
    CASE WHEN reading < 'a' THEN CAST(reading || 'e-' || decimals AS REAL) END AS value
  FROM (
    SELECT s.id AS series_id, s.source, s.decimals, p.key % ${keysPerSource} AS ts, p.block,
      json_extract(p.readings, '$."' || s.call_key || '"') AS reading
    FROM series s
    JOIN progress g ON g.source = s.source
    JOIN points p ON p.key >= g.number * ${keysPerSource} AND p.key < (g.number + 1) * ${keysPerSource}
    WHERE p.block >= coalesce(s.start_block, 0) AND p.block <= coalesce(s.end_block, p.block)
  )
  WHERE reading IS NOT NULL`);
