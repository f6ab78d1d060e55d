import type { SQL } from "drizzle-orm";
import type { Variables } from "../core/settings.ts";
import type { BaseDialect } from "./dialect.ts";
import type { GridQueries } from "./grid.ts";
import type { ColumnShape, IndexShape } from "./shape.ts";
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

export interface Inspection {
  /** The migration files that the database lacks. */
  pending: string[];
  /** From the table `schemaVersion`. Null if that is empty, or a file is pending. */
  fingerprint: string | null;
  bytes: number;
  /** Where the database runs, if it says. */
  region?: string;
}

/** A table as the database has it. */
export interface StoredTable {
  name: string;
  hasRows: boolean;
  primaryKey: string[];
  columns: { name: string; isOfType(declared: ColumnShape): boolean; notNull: boolean; hasDefault: boolean }[];
  /** An index that is not the store's own was made by hand. */
  indexes: (IndexShape & { isOwn: boolean })[];
}

/** What sources may use of a store. Each figure leaves room for the runtime's own needs. */
export interface StoreLimits {
  bytes: number;
  queriesPerStep: number;
  rowsWrittenPerDay: number;
}

export interface StoreOptions {
  /** Hears of every round trip that succeeds. */
  onUsage?(usage: Usage): void;
}

/** A database. Every method throws only `FencedError`, `PlatformLimitError` or `StoreError`. `test/worker/store` has the whole contract. */
export interface Store {
  /** Compiles Drizzle's queries, and the lists of `inList`, for this database. `now` is its clock, in Unix seconds. */
  readonly dialect: BaseDialect & { readonly grid: GridQueries; readonly now: SQL };
  /**
   * Runs the queries on one snapshot, in one round trip. They cannot write. `onInspection` hears what `inspect` would
   * give, if the same round trip can tell.
   */
  read(queries: readonly Query[], onInspection?: (inspection: Inspection) => void): Promise<Cells[]>;
  /** Applies all of the writes or none. With a fence: none, unless the source's stored revision is the fence's. */
  write(writes: readonly Write[], fence?: Fence): Promise<Usage>;
  /** It goes with every request, so it must be cheap while the database is up to date. */
  inspect(): Promise<Inspection>;
  /** Applies the pending migration files, and gives their names. Afterwards the `CORE_TABLES` exist. */
  migrate(): Promise<string[]>;
  /** Those of the named tables that exist. */
  storedTables(names: readonly string[]): Promise<StoredTable[]>;
  /** Closes the connections that it has open. It can still be used, and then opens another. */
  release?(): void;
}

/** A config's `store`: a database to use in place of D1. */
export interface StoreDefinition {
  /** The variable that holds its URL, or else the binding that leads to it. */
  readonly urlVariable?: string;
  readonly hyperdrive?: string;
  /** Where they differ from D1's. */
  readonly limits: Partial<StoreLimits>;
  /** What must not be shown of how it is reached. */
  secrets(env: Variables): string[];
  /** Connects only when the store is first used. */
  open(env: Variables, options?: StoreOptions): Store;
}
