import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Ranges } from "../../core/ranges.ts";
import type { Host } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Write } from "../../store/write.ts";
import type { SorobanEvent } from "./event.ts";
import type { SorobanState } from "./state.ts";
import type { Answer, View } from "./views.ts";

/** What a protocol makes of a source's events. Its rows commit together with the events that they come from. */
export interface Projection<Fact = unknown, Snapshot = unknown, BootstrapCarry = unknown, AuditCarry = unknown> {
  /** Its own alone: a rebuild empties them. */
  readonly tables: readonly SQLiteTable[];
  /** Null for an event that it does not know. Throws a `ShapeError` for one that it knows and cannot read. */
  read(event: SorobanEvent): Fact | null;
  /** The facts of whole ledgers, in order. The tables hold everything before them. `gaps` are ledgers never read. */
  project(db: Database, facts: readonly Fact[], gaps: Ranges): Promise<Write[]>;
  /** Overwrites rows with what the views showed to hold at the end of the ledger. */
  restore(db: Database, snapshot: Snapshot, ledger: number): Promise<Write[]>;
  /** One slice of reading the contracts' state. It is called again with `carry` until that is null. */
  bootstrap(visit: Visit, carry: BootstrapCarry | null): Promise<{ snapshot: Snapshot; carry: BootstrapCarry | null }>;
  /** One slice of comparing the tables with the views, carried on in the same way. */
  audit(
    visit: Visit,
    order: AuditOrder,
    carry: AuditCarry | null,
  ): Promise<{ findings: Finding[]; writes?: Write[]; carry: AuditCarry | null }>;
  /** Keeps up with what changes without an event. Made once in the life of the source's object. */
  watcher(host: Host, maxLagSeconds: number): Watcher<Snapshot>;
}

export interface Watcher<Snapshot> {
  /** Runs after every poll that reaches the head. `retry` marks the start of a cycle. */
  look(visit: Visit, retry: boolean): Promise<{ writes: Write[]; snapshot?: Snapshot; problem: string | null }>;
}

/** A projection's access to the chain. */
export interface Visit {
  readonly db: Database;
  readonly state: SorobanState;
  /** How many views it may still call. */
  readonly calls: number;
  /** New ledgers are stored while an answer is awaited, so the state and the tables may have moved on afterwards. */
  view<Output>(view: View<Output>): Promise<Answer<Output>>;
  /** Tries to bring the tables up to every answer so far. `state.cursor` then says how far they came. */
  catchUp(): Promise<void>;
  closeTime(ledger: number): number | undefined;
}

export interface AuditOrder {
  /** How many things to sample, if an operator said. */
  sample: number | null;
  /** Goes up by one from cycle to cycle, for checks that take turns. Null unless the audit is a cycle's. */
  turn: number | null;
  /** The subjects of the last audit's mismatches, which must be looked at again. */
  suspects: readonly string[];
}

export type Finding = { subject: string } & (
  | { outcome: "match" }
  | { outcome: "mismatch" | "unchecked"; detail: string }
);
