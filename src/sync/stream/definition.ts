// What the author of a stream writes, and what the engine hands back. `defineStream` makes a source of it.

import type { Command } from "../../core/commands.ts";
import type { Budget } from "../../core/meter.ts";
import type { Range, Ranges } from "../../core/ranges.ts";
import type { Variables } from "../../core/settings.ts";
import type { Host, PrunedRows, StepResult, SyncStatus } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Change } from "../../store/progress.ts";
import type { RowCache } from "../../store/row-cache.ts";
import type { Table } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import type { AppendOnlyTable } from "../append-only/model.ts";
import type { Wanted } from "./coverage.ts";
import type { EventLog, LogDefinition } from "./event-log.ts";
import type { Findings } from "./findings.ts";
import type { AuditJob, Checkpoint, StreamState } from "./state.ts";

export interface StreamDefinition<Event, State extends StreamState = StreamState> {
  id: string;
  /** The id that it had before, whose rows and progress it takes over. */
  formerId?: string;
  /** Names the network. Rows that were read under another identity halt the source. */
  identity: string;
  /** The lag at which `/health` fails. Default 60. */
  maxLagSeconds?: number;
  /** The variables that say where to read. Their values are kept out of every log and reply. */
  endpointVariables: readonly string[];
  /** Throws a `ConfigError` unless the variables are enough to start. By default each of the above must list a URL. */
  checkVariables?(env: Variables): void;
  /** Its data needs a bearer token, and reaches neither the public files nor Dune. */
  private?: boolean;

  /** What a position is called in messages, such as `"ledger"`. Default `"position"`. */
  unit?: string;
  /** The first position wanted. Default 1. */
  start?: number;
  /** Parts of upstream that can be read apart, such as contracts. One that is added has only its own history read. */
  filters?: readonly string[];
  /** Pure: the positions wanted of each filter, where they are not all from `start` on. */
  bounds?(state: State): Record<string, Range>;
  log: LogDefinition<Event>;
  projection?: Projection<Event>;
  /** Further tables that the driver writes. A rebuild leaves them alone. */
  tables?: readonly Table[];
  /** Upstream can take positions back, so what is needed to undo them is kept until they are final. */
  reorgs?: boolean;
  /** Published files are made from the projected tables, so each commit logs the times that it changed. */
  exported?: boolean;
  /** Pure: for a source with series, the times that a commit changes. Files, Dune and alerts follow those. */
  changedTimes?(before: State, after: State): Ranges;
  /** What `/v1/stream` sends of each event. By default its row, under the topic `events`. */
  feed?: FeedDefinition<Event>;

  /** Further writes for a commit that changes the live tables, such as an entry in a log of changes. */
  recordChange?(change: TablesChange, step: StreamStep<Event, State>): Write[];

  /** The fields that the driver adds to the state, as they are at first. */
  initialState?: Omit<State, keyof StreamState>;
  /** Pure: amends the status that the engine has worked out. */
  syncStatus?(status: SyncStatus, state: State): SyncStatus;
  /** Pure: the state after a command. `standard` gives what the engine would make of it. */
  applyCommand?(state: State, command: Command, standard: () => State, now: number): State;
  /** Pure: amends the audit that the engine would run, or gives null for none. */
  planAudit?(standard: AuditJob | null, trigger: AuditTrigger, state: State): AuditJob | null;

  /** Called once in the life of the source's object. */
  open(host: Host): Driver<Event, State>;
}

export const unitOf = ({ unit = "position" }: { unit?: string }): string => unit;

export interface TablesChange {
  cause: "page" | "rollback" | "rebuild";
  /** The cursor before the commit, and after it. */
  from: number;
  to: number;
  head: number | null;
  /** The changes to rows, or null if the tables are, or will be, replaced whole. */
  rows: RowCache | null;
}

export type AuditTrigger = { cause: "cycle" | "rebuild" } | { cause: "command"; range?: Range; sample?: number };

export interface FeedDefinition<Event> {
  topics: readonly string[];
  present(event: Event): { topic: string; data: unknown };
  /** Ties a cursor to one history, so that it is not honoured after a reorg or by another mirror. */
  fingerprint?(event: Event): string;
}

/** What follows from stored events that upstream turns out not to have. */
export interface Retraction {
  /** To the driver's own tables. */
  writes: Write[];
  /** By filter, the position from which it must be read again, even where it has just been read. */
  invalid: Record<string, number>;
}

/** Reads upstream. Only `read` is required. */
export interface Driver<Event, State extends StreamState = StreamState> {
  /** The events that follow a position. At the head it runs while the page before it commits. */
  read(request: ReadRequest<Event, State>, step: StreamStep<Event, State>): Promise<Page<Event, State> | Reorg>;
  /** Those of a page's events that are news, for an upstream that can show one thing twice. */
  admit?(events: Event[], rows: RowCache): Promise<Event[]>;
  /** The stored events that a rebuild projects next, if they need checking or adding to. None means that it is done. */
  readStored?(after: Checkpoint, throughKey: number, step: StreamStep<Event, State>): Promise<Event[]>;
  /**
   * The hash of the position before the event's, on the event's own branch. A halt at the event can then stop there.
   */
  hashBefore?(event: Event): Promise<string | null>;
  /** The writes that take the driver's own tables back to the checkpoint, after a reorg. */
  rollBack?(to: Checkpoint, step: StreamStep<Event, State>): Write[];
  /** The writes to the driver's own tables that go with these events, at the head or behind the cursor. */
  writesFor?(events: readonly Event[], step: StreamStep<Event, State>): Write[];
  /** By filter, the position from which it must be read again once these events are stored behind the cursor. */
  invalidates?(events: readonly Event[]): Record<string, number>;
  /** What else has to go when `events` replace `stored` behind the cursor, if anything does. */
  retracts?(stored: readonly Event[], events: readonly Event[], step: StreamStep<Event, State>): Retraction | undefined;
  /** Whether the filters' events may have been merged with the stored ones in the wrong order. All are then reread. */
  mayBeMisordered?(merged: readonly Event[], filters: readonly string[]): boolean;
  /** Wraps `step.follow`, to poll in another way or to do work of its own before or after. */
  follow?(step: StreamStep<Event, State>): Promise<StepResult>;
  /** Does one piece of an audit. By default, `step.compareLog` over the job's positions. */
  audit?(job: AuditJob, step: StreamStep<Event, State>): Promise<AuditPiece>;
}

export interface ReadRequest<Event, State = StreamState> {
  /** The position that the events are to follow. */
  after: number;
  /** The stored hash of that position. Null if there is none, as for a range behind the cursor. */
  hash: string | null;
  /** The last position wanted, when reading behind the cursor. The engine drops any events past it. */
  through?: number;
  filters: readonly string[];
  /** A hint that a short page will do. */
  maxEvents?: number;
  /** The page that ended at `after`, if this step has read it. */
  previous: Page<Event, State> | null;
}

/** What one reply from upstream proves. */
export interface Page<Event, State = StreamState> {
  /** Every event up to the cursor, oldest first. */
  events: Event[];
  /** Nothing up to and including this position is left to read. */
  cursor: number;
  /** Upstream's hash at the cursor. By default that of the last event. */
  hash?: string | null;
  /** Upstream's time at the cursor. By default that of the last event. */
  through?: number | null;
  head: number;
  /** The latest time at which `head` is known to have been the true head; null for an upstream that may be stalled. */
  liveAt: number | null;
  /** With `reorgs`: the newest position that upstream will not take back. */
  finalized?: number;
  /** Why what follows the cursor may not be stored. The page is committed, and the source then halts. */
  halt?: string;
  /** The driver's own fields of the state, committed with the page unless it halts. */
  changes?: Partial<State>;
  /** Committed instead of `changes` where a halt, or the end of the budget, leaves only the page's first events. */
  changesIfCut?: Partial<State>;
}

/** Upstream no longer has the position that was to be followed. */
export interface Reorg {
  /** A position that is still as it was stored: the newest such, or any before it. */
  ancestor: number;
}

/** Turns events into rows, which commit together with the events. */
export interface Projection<Event> {
  /**
   * Any JSON, or a function of the `Host` that gives some when the source's object starts. When it changes, or the
   * shape of a table does, the tables are rebuilt from the stored events.
   */
  version: unknown;
  /** What each of its outputs is made from. The state keeps that, so readers can tell what the live tables hold. */
  outputs?(): Record<string, string>;
  /** Its own alone. */
  tables: readonly Table[];
  /** Those of them that only gain rows, for the archive. */
  appendOnly?: readonly AppendOnlyTable[];
  /**
   * Takes whole batches, in order, and may be given the same events again. Throws `EventError` for a bad one.
   * If the step's budget runs low, it may stop at the end of a batch and return how many events it has applied.
   */
  project(events: readonly Event[], rows: RowCache, context: ProjectionContext): Applied | Promise<Applied>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a projection that always applies every event returns nothing
type Applied = number | void;

export interface ProjectionContext {
  /** The positions whose events were not all read. */
  gaps: Ranges;
  host: Host;
  /** The source's number in the database. */
  number: number;
  /**
   * By name: the append-only tables that have turned out to be updated, and those whose old rows have left the store.
   */
  appendOnly: { updated: readonly string[]; pruned: ReadonlyMap<string, PrunedRows> };
  /** Add to it what is to be committed with the rows but outlasts a rebuild, such as answers from upstream. */
  writes: Write[];
}

export interface AuditPiece {
  findings: Findings;
  writes?: readonly Write[];
  /** What is left of the job, or null after its last piece. */
  rest: Pick<AuditJob, "todo" | "checkpoint"> | null;
}

export interface FollowOptions {
  /** The wait between polls at the head. Default 1,000, and 10,000 on the Free plan. */
  pollMs?: number;
  /** Until then the step reads on at the head too, for an upstream that holds a request until it has news. */
  holdUntilMs?: number;
  maxPages?: number;
}

/** One step of a stream, as its driver and the parts of the engine see it. */
export interface StreamStep<Event, State extends StreamState = StreamState> {
  readonly definition: StreamDefinition<Event, State>;
  readonly driver: Driver<Event, State>;
  readonly host: Host;
  readonly db: Database;
  readonly budget: Budget;
  readonly log: EventLog<Event>;
  readonly wanted: Wanted;
  /** The source's number in the database. */
  readonly number: number;
  /** A cycle has begun: whatever failed is to be tried again now. */
  readonly retry: boolean;
  /** Other work, or an operator, is waiting for the step to end. */
  readonly urgent: boolean;
  /** As last committed. What a driver assigns here is stored with the next commit. */
  state: State;

  commit(changes: Partial<State> | Partial<StreamState>, writes?: readonly Write[], change?: Change): Promise<void>;
  /** Tells how many events a commit has added to the log, by which the archive's turns are timed. */
  noteStored(events: number): void;
  /** Commits page after page until it is at the head, or out of budget. */
  follow(options?: FollowOptions): Promise<StepResult>;
  /** The writes to the live tables for events that did not come from `read`, such as a snapshot's. */
  project(events: readonly Event[], rows?: RowCache): Promise<Write[]>;
  /** Compares the stored events of the range's first positions with upstream's. `until` is the first that it left. */
  compareLog(range: Range, maxEvents?: number): Promise<{ findings: Findings; until: number }>;
}
