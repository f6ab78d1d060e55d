// What the author of a protocol on Soroban writes, and what the driver hands to it.
import type { Ranges } from "../../core/ranges.ts";
import type { Host } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { RowCache } from "../../store/row-cache.ts";
import type { Table } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import type { Projection } from "../../sync/stream/definition.ts";
import type { Subjects } from "../../sync/stream/findings.ts";
import type { SorobanEvent } from "./event.ts";
import type { SorobanState } from "./state.ts";
import type { Answer, View } from "./views.ts";

/** What a protocol makes of a source's events and of its contracts' views. */
export interface Protocol<Fact = unknown, Snapshot = unknown, BootstrapNote = unknown, AuditNote = unknown> {
  /** Raise it when stored events would now be projected differently. The tables are then rebuilt. */
  readonly version: number;
  /** Made from the events and snapshots. */
  readonly tables: readonly Table[];
  /** Those of them that only gain rows. */
  readonly appendOnly?: Projection<never>["appendOnly"];
  /** Written by the watcher. A rebuild leaves them alone. */
  readonly watcherTables: readonly Table[];
  /** Null for an event that it does not know. Throws a `ShapeError` for one that it knows and cannot read. */
  decode(event: SorobanEvent): Fact | null;
  /** Takes the facts of whole ledgers, in order. `gaps` are the ledgers that were never read. */
  project(rows: RowCache, facts: readonly Fact[], gaps: Ranges): Promise<void>;
  /** Overwrites rows with what the views showed to hold at the end of the ledger. */
  restore(rows: RowCache, snapshot: Snapshot, ledger: number): Promise<void>;
  /** One slice of reading the contracts' state. It is called again with `checkpoint` until that is null. */
  bootstrap(
    chain: ChainContext,
    checkpoint: BootstrapNote | null,
  ): Promise<{ snapshot?: Snapshot; checkpoint: BootstrapNote | null }>;
  /** One slice of comparing the tables with the views, continued in the same way. */
  audit(
    chain: ChainContext,
    request: AuditRequest,
    checkpoint: AuditNote | null,
  ): Promise<{ comparisons: Comparison[]; writes?: Write[]; checkpoint: AuditNote | null }>;
  /** Keeps up with what changes without an event. Made once in the life of the source's object. */
  watcher(host: Host): Watcher<Snapshot>;
}

export interface Watcher<Snapshot> {
  /** Runs after every poll that reaches the head. */
  refresh(
    chain: ChainContext,
    newCycle: boolean,
  ): Promise<{ writes: Write[]; snapshot?: Snapshot; problem: string | null }>;
}

/** A protocol's access to the chain, for one step. */
export interface ChainContext {
  readonly db: Database;
  readonly state: SorobanState;
  /** The newest ledger whose events are not known, or the one before the start. */
  readonly lastUnreadLedger: number;
  /** How many views it may still call. */
  readonly viewsLeft: number;
  /** So many `batched` views cost about as much as one other. */
  readonly viewsPerRequest: number;
  /** New ledgers are stored while an answer is awaited, so the state and the tables may have moved on afterwards. */
  view<Output>(view: View<Output>): Promise<Answer<Output>>;
  /** Tries to bring the tables up to every answer so far. `state.cursor` then says how far they came. */
  catchUp(): Promise<void>;
  closeTime(ledger: number): number | undefined;
}

export interface AuditRequest {
  /** How many things to sample, if an operator said. */
  sample?: number;
  /** Goes up by one from cycle to cycle, for checks that take turns. Only a cycle's audit has one. */
  turn?: number;
  /** What earlier audits found wrong. Each mismatch stands until its subject is compared again. */
  suspects: Subjects;
}

/** One thing that an audit compares. `kind` and `number` identify it, and `name` is for messages. */
export interface Subject {
  kind: string;
  number: number;
  name: string;
}

export type Comparison = { subject: Subject } & (
  | { outcome: "match" }
  | { outcome: "mismatch" | "unchecked"; detail: string }
);
