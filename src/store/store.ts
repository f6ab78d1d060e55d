import type { SQLiteAsyncDialect } from "drizzle-orm/sqlite-core";
import type { Write } from "./write.ts";

/** A query as the store's own `dialect` has compiled it. */
export interface Query {
  sql: string;
  params: unknown[];
}

/** The rows of one query, each with its cells in the order selected. */
export type Cells = unknown[][];

/** A source's progress row as a writer last saw it. */
export interface Fence {
  number: number;
  source: string;
  revision: string;
}

/** What one round trip cost, as the database counts it. */
export interface Usage {
  rowsRead: number;
  rowsWritten: number;
}

export interface StoreOptions {
  /** Hears of every round trip that succeeds. */
  onUsage?(usage: Usage): void;
}

/** A database. Every method throws only `FencedError`, `PlatformLimitError` or `StoreError`. `test/worker/store` has the whole contract. */
export interface Store {
  /** Compiles Drizzle's queries, and the lists of `inList`, for this database. */
  readonly dialect: SQLiteAsyncDialect;
  /** Runs the queries on one snapshot, in one round trip. They cannot write. */
  read(queries: readonly Query[]): Promise<Cells[]>;
  /** Applies all of the writes or none. With a fence: none, unless the source's stored revision is the fence's. */
  write(writes: readonly Write[], fence?: Fence): Promise<Usage>;
  /** The migrations that the database lacks, its size in bytes, and where it runs. */
  inspect(): Promise<{ pending: string[]; bytes: number; region?: string }>;
  /** Applies them, and gives their names. */
  migrate(): Promise<string[]>;
}
