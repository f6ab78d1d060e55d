import type { Command, RunScope } from "../core/commands.ts";
import type { Logger } from "../core/log.ts";
import type { Budget, Meter } from "../core/meter.ts";
import type { Ranges } from "../core/ranges.ts";
import type { Redact } from "../core/secrets.ts";
import type { Settings, Variables } from "../core/settings.ts";
import type { Database } from "../store/database.ts";
import type { TableOwner } from "../store/declared.ts";
import type { Commit } from "../store/progress.ts";
import type { Table } from "../store/table.ts";

/**
 * Something to index. The engine gives it a Durable Object, a progress row and fenced commits, and derives health
 * from its `syncStatus`. `State` is the JSON in that row: all that the source knows of what it holds.
 */
export interface Source<State = unknown> extends TableOwner {
  /** A grid samples state at fixed instants; a stream follows a log. */
  readonly kind: "grid" | "stream";
  /** Names the network. Rows that were read under another identity halt the source. */
  readonly identity: string;
  readonly maxLagSeconds: number;
  /** The variables that say where to read. Their values are kept out of every log and reply. */
  readonly endpointVariables: readonly string[];
  /** Its data needs a bearer token, and reaches neither the public files nor Dune. */
  readonly private?: boolean;
  /** It is the sample that `tidemark init` wrote, which a config with another source leaves out. */
  readonly isSample?: boolean;
  /** The names of its tables in the archive. */
  readonly archived?: readonly string[];
  /** What `/v1/stream` sends of it. */
  readonly feed?: Feed<State>;

  /** Raise it when the shape of `State` changes, and give `upgradeState`. Default 1. */
  readonly stateVersion?: number;

  /** Pure: today's state from one that was stored under the earlier version `from`. */
  upgradeState?(old: unknown, from: number): State;

  /** Throws a `ConfigError` unless the variables are enough to start. */
  checkVariables(env: Variables): void;

  /** What `deploy` and `dev` should say before a first sync on these variables, if it will need the operator. */
  preflight?(env: Variables): Promise<string | undefined>;

  /** Pure: how the stored state measures up to the clock. `state` is null before the first commit. */
  syncStatus(state: State | null, moment: Moment): SyncStatus;

  /**
   * Pure: the state after an operator's command, or a `RefusedError`. The command only notes what is to be done;
   * the steps that follow do it, and answer "more" until it is done.
   */
  applyCommand(state: State | null, command: Command, moment: Moment): State;

  /** The stored logs that were passed over because they do not decode, for `/v1/status` and `/metrics`. */
  undecoded?(db: Database): Promise<UndecodedCount[]>;

  /** For a grid: gives a function that reads every series at upstream's head. It runs beside the steps. */
  openHead?(host: HeadHost): () => Promise<HeadPoint>;

  /** Called once in the life of the source's object. */
  open(host: Host): Indexer<State>;
}

export type HeadHost = Pick<Host, "env" | "settings" | "log" | "redact">;

export interface HeadPoint {
  block: number;
  blockTime: number;
  /** After this the block is too old to pass for the present. */
  staleAt: number;
  /** By the series' keys, as a grid stores them. */
  readings: Record<string, string>;
}

export interface UndecodedCount {
  event: string;
  count: number;
  /** Where the latest is, and what is wrong with it. */
  latest: string;
}

export interface Moment {
  now: number;
  settings: Settings;
  /** When the source last committed. */
  updatedAt: number;
  /** When today's config was uploaded. The source may have gone on committing under an older one since. */
  uploadedAt: number;
}

export interface SyncStatus {
  /** The time of the tidemark: the newest position with nothing missing behind it. */
  through: number | null;
  /** When the oldest undone work fell, or will fall, due. Null if the source cannot tell yet. */
  dueAt: number | null;
  /** How many positions are due and not stored. */
  missing: number | null;
  /** False while anything due is absent, accepted as lost or not. */
  complete: boolean;
  /** Stored data is known to be wrong, which fails health whatever the lag. */
  fault?: string;
  /** Says why `dueAt` is null, if it is not the first sync: "Rebuilding: ledger 120 of 900." */
  underway?: string;
  /** Says why the derived tables are half made, as during a bootstrap. Routes that read them answer 503 meanwhile. */
  partial?: string;
  /** Says how far a rebuild has come. The old tables go on answering, and their freshness says `rebuilding`. */
  rebuilding?: string;
  /** Stored positions that are queued to be read again. An answer that depends on them is not complete. */
  rereading?: Ranges;
  /** What a stream has read up to, and where its upstream is. */
  position?: { cursor: number | null; head: number | null };
  /** The newest position that upstream will not take back, if it ever takes any back. */
  finalized?: number | null;
  /** With `finalized`: a time up to which everything is final, or null if none is known. */
  finalThrough?: number | null;
  /** Of a grid: the time up to which points were final when it last asked. Later ones may be due, but cannot be read. */
  horizon?: number;
  /** Of a stream: a time up to which it has archived its events and tables, or null while some are to be replaced. */
  archivedThrough?: number | null;
  /** The tables whose old rows `retain` has taken out of the store. */
  prunedTables?: readonly PrunedTable[];
  /** The latest rollbacks, newest first. */
  reorgs?: readonly Rollback[];
  /** The position that a rebuild under way has come to. */
  rebuiltTo?: number;
  /** Times for a grid; ledgers, offsets or sequence numbers for a stream. */
  coverage: Coverage;
  /** The latest comparison of stored data with its upstream. */
  audit?: Audit | null;
  /** The latest comparison of a source's tables with the chain's own values, and the block that it was made at. */
  reconciliation?: Audit & { block: number };
}

/** After a reorg, the cursor went back from one position to another. */
export interface Rollback {
  at: number;
  from: number;
  to: number;
}

/** The rows of a table that are only in the archive. */
export interface PrunedRows {
  /** Those of the positions before this. */
  before: number;
  /** The time of the newest. */
  through: number;
  /** Their greatest value in each field of integers, which tells whether a query can be about them. */
  greatest: Record<string, string>;
}

export interface PrunedTable extends PrunedRows {
  name: string;
  /** By which a query can name it. */
  sqlNames: readonly string[];
}

export interface Audit {
  at: number;
  /** How many things were compared. */
  checked: number;
  /** What could not be compared, and why. It never counts as a match. */
  unchecked: string[];
  mismatches: string[];
}

export interface Coverage {
  stored: Ranges;
  missing: Ranges;
  /** Given up on by an operator. */
  lost: Ranges;
  /** Of a stream: the stored positions whose raw events are in the archive, and those of them that are only there. */
  archived?: Ranges;
  pruned?: Ranges;
}

export interface Host {
  env: Variables;
  settings: Settings;
  /** The lag beyond which the source is stale: `MAX_LAG`, or else the source's own. */
  maxLagSeconds: number;
  log: Logger;
  /** Removes secrets from upstream's words, before they go into state. */
  redact: Redact;
  /** For reading during a step. It is fenced as the commit is. */
  db: Database;
  /** The same, reading the staged copies of these tables in their place. */
  stagedDb(tables: readonly Table[]): Database;
  /** Survives eviction but not in step with the database, so it is for hints and counters, never for what is stored. */
  memory: Pick<SyncKvStorage, "get" | "put">;
  count: Count;
  /** What the step under way has left of its budget. */
  meter: Meter;
  /** For what is too large for the database. Name an object by its content, since a put is not part of a commit. */
  bucket: R2Bucket;
}

/** Adds to a counter that `/metrics` shows as `tidemark_<name>_total`, labelled with the source too. */
export type Count = (name: string, amount: number, labels?: Record<string, string>) => void;

export interface Indexer<State> {
  /** Does a bounded piece of work. It runs at least once a minute, so it must be cheap when nothing is due. */
  step(step: Step<State>): Promise<StepResult>;
}

export interface Step<State> {
  /** As stored in the database when the step began. */
  state: State | null;
  /** When the source last committed. */
  updatedAt: number;
  /** The source's number in the database, for use in keys. */
  number: number;
  /** A cycle has begun: whatever failed is to be tried again now, and a sample of what is stored audited. */
  retry: boolean;
  /** Narrows the work until the source next comes to rest. */
  scope: RunScope;
  budget: Budget;
  /** The database's size when the step began, and the most that it may hold. */
  size: { bytes: number; maxBytes: number };
  /** Stores rows and state in one batch. Await each before the next; after one fails, the step must end. */
  commit(work: Pick<Commit, "writes" | "change"> & { state: State }): Promise<void>;
}

export type StepResult = {
  /** Why some work cannot be done, for `/health`. It stands until a step ends without one. */
  problem?: string | null;
  /** The problem is a halt, and the source works on only to look into it. */
  halted?: boolean;
  /** History was stored that the published files should not wait for the next cycle to show. */
  backfilled?: boolean;
} & (
  | { status: "more" }
  /** Nothing to do before `untilMs`: caught up and polling, or waiting to retry. */
  | { status: "waiting"; untilMs: number }
  /** Nothing to do until cron next wakes the object. */
  | { status: "idle" }
);

/** A source's committed changes, in an order that a reader can leave and come back to. */
export interface Feed<State = unknown> {
  readonly topics: readonly string[];
  /** The cursor from which only what is committed later follows. */
  end(stored: Stored<State>): Promise<string>;
  /**
   * What follows the cursor, oldest first: about `limit` events, and none only at the end.
   * Null if the cursor is not one of this database's, as after a restore.
   * `topics` are those that anyone wants: a feed may leave out the others.
   */
  after(stored: Stored<State>, cursor: string, limit: number, topics?: readonly string[]): Promise<FeedEvent[] | null>;
}

export interface Stored<State> {
  db: Database;
  bucket: R2Bucket;
  /** Null before the first commit. Rows beyond it may have been committed since it was read. */
  state: State | null;
  number: number;
}

export interface FeedEvent {
  /** Opaque, of up to 200 ASCII characters. Reading after it gives the next event. */
  cursor: string;
  topic: string;
  data: unknown;
}
