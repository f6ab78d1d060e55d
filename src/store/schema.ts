import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import type { TableShape } from "./shape.ts";
import { engineTable, type Ownership, shared } from "./table.ts";

// The tables that every database has.

/** One row per source. It commits with the source's data, so it describes exactly what the database holds. */
export const progress = engineTable("progress", {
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
  /** The number of the source's newest entry in `commits`. */
  lastCommit: integer("last_commit").notNull().default(0),
  /** `tidemark drop` has begun to delete the source's rows. */
  dropping: integer({ mode: "boolean" }).notNull().default(false),
  // The source's mark and cursor, for the view `freshness` alone. The Worker works them out from `state`.
  through: integer(),
  dueAt: integer("due_at"),
  /** Null if the source is not to be trusted at any time. */
  staleAt: integer("stale_at"),
  cursor: integer(),
  rebuilding: integer({ mode: "boolean" }),
  /** Set by a trigger when a point is edited by hand: `revision` then no longer names the rows, until the next commit. */
  edited: integer({ mode: "boolean" }),
});

/** A key of `progress.number * KEYS_PER_SOURCE + n` is one integer, so a write is billed for no index. */
export const KEYS_PER_SOURCE = 10_000_000_000;

export const BY_KEY: Ownership = { column: "key", holds: "key", keysPerSource: KEYS_PER_SOURCE };

/** What each commit changed, for exporters and feeds to follow. */
export const commits = shared(
  engineTable("commits", {
    /** The source, and the commit's number among that source's. */
    key: integer().primaryKey(),
    /** A restored database hands out old numbers again; this tells them apart. */
    revision: text().notNull(),
    at: integer().notNull(),
    ranges: text({ mode: "json" }).notNull().$type<readonly (readonly [number, number])[]>(),
    /** The calls whose readings changed, or null for all of them. */
    calls: text({ mode: "json" }).$type<string[]>(),
  }),
  BY_KEY,
);

export interface StepRecord {
  name: string;
  ok: boolean;
  seconds: number;
  error: string | null;
  report: Record<string, number>;
}

/** The most recent cycles. */
export const runs = engineTable("runs", {
  number: integer().primaryKey(),
  trigger: text().notNull().$type<"schedule" | "request">(),
  startedAt: integer("started_at").notNull(),
  endedAt: integer("ended_at").notNull(),
  ok: integer({ mode: "boolean" }).notNull(),
  steps: text({ mode: "json" }).notNull().$type<StepRecord[]>(),
});

/** Every command that an operator gave and a source accepted. */
export const commands = shared(
  engineTable("commands", {
    seq: integer().primaryKey(),
    source: text().notNull(),
    at: integer().notNull(),
    command: text({ mode: "json" }).notNull().$type<{ name: string }>(),
  }),
  { column: "source", holds: "id" },
);

/** How far each set of Dune tables has been filled. It lives beside the data, so that a restore rewinds both. */
export const duneExports = engineTable("dune_exports", {
  /** A hash of the API's address, the namespace and the prefix. Further pages of series add `.<page>`. */
  target: text().primaryKey(),
  state: text({ mode: "json" }).notNull(),
});

/** Which sources have declared which tables. A row outlives the config that made it, so that `drop` can find its table. */
export const declarations = engineTable(
  "tables",
  {
    name: text().notNull(),
    /** Empty for a table that a migration file made, or a dropped source left. */
    source: text().notNull(),
    ownership: text({ mode: "json" }).$type<Ownership>(),
    /** As last declared, if that is known. */
    shape: text({ mode: "json" }).$type<TableShape>(),
  },
  ({ name, source }) => [primaryKey({ columns: [name, source] })],
);

/** One row, which names the config that the tables were last made to fit. A restore takes it back with them. */
export const schemaVersion = engineTable("schema", { fingerprint: text().primaryKey() });

export const CORE_TABLES = [progress, commits, runs, commands, duneExports, declarations, schemaVersion];
