import { memoize } from "es-toolkit";
import { digestSync } from "../../core/digest.ts";
import type { Range, Ranges } from "../../core/ranges.ts";
import type { Rollback } from "../../runtime/source.ts";
import { describeTable } from "../../store/shape.ts";
import type { Table } from "../../store/table.ts";
import type { AppendOnlyState } from "../append-only/model.ts";
import { type Subjects, type Tally, withoutSubjects } from "./findings.ts";
import { ALL_IN_STORE, type Placement } from "./placement.ts";

/** Where a stream has got to. Positions are ledgers, offsets, sequence numbers or blocks. */
export interface Checkpoint {
  /** The newest position that has been read, or given up on. */
  cursor: number;
  /** Upstream's hash at the cursor, if it has hashes. */
  hash: string | null;
  /** Upstream's time at the cursor. */
  through: number | null;
  /** The key of the newest event in the log. */
  lastKey: number;
}

/** A range that an operator gave up on. */
export interface Loss {
  range: Range;
  reason: string;
  at: number;
  /** The filters that lack it; by default all. */
  filters?: readonly string[];
}

/** What the projected tables were made with. A part that is absent was not recorded, and matches anything. */
export interface TablesVersion {
  projection?: string;
  schema?: string;
  filters?: readonly string[];
  outputs?: Record<string, string>;
}

export const NO_PROJECTION: TablesVersion = { projection: "none" };

const shapeOf = memoize((tables: readonly Table[]) => digestSync(tables.map(describeTable)));

/** The `schema` of a `TablesVersion`. */
export const tablesSchema = (projection: { tables: readonly Table[] } | undefined): string | undefined =>
  projection && shapeOf(projection.tables);

/** Staged tables are being filled, while the live ones go on answering. */
export interface Rebuild {
  /** What the staged tables are made with. Null until they have been created. */
  version: TablesVersion | null;
  /** How far the staged tables have come. */
  checkpoint: Checkpoint;
  /** Of a chained log: the log is staged too, and from this position on it is read from upstream. */
  rereadFrom: number | null;
  /** The keys whose events that reread has staged anew. */
  replaced?: Ranges;
}

export interface AuditJob {
  /** The positions still to compare. */
  todo: Ranges;
  /** It was asked to cover everything, so the driver should also run its slower checks. */
  whole: boolean;
  /** The driver's own note of how far it has come. */
  checkpoint?: unknown;
  /** Null until its first piece is done. */
  found: Tally | null;
  /** The earlier mismatches that it has compared again. */
  revisited: Subjects;
}

/** What every stream's state holds. A driver may add fields of its own. */
export interface StreamState extends Checkpoint {
  head: number | null;
  /** The newest position that upstream will not take back. Null for one that takes none back. */
  finalized: number | null;
  /** The latest rollbacks, newest first. */
  reorgs?: Rollback[];
  /** A time up to which everything is final, and a later checkpoint whose time takes over once that is final too. */
  finalTime?: { through: number | null; next: Pick<Checkpoint, "cursor" | "through"> };
  /** When the source was last known to hold everything up to a live head. */
  confirmedAt: number | null;
  /** A head that the cursor has yet to reach, and when it was live. */
  chasing: { head: number; liveAt: number } | null;

  /** The positions whose events the log holds, by filter. A filter that leaves the config stays here. */
  coverage: Record<string, Ranges>;
  lost: Loss[];
  /** Stored positions that an operator wants read again. */
  rereads: Ranges;
  /** Filters whose events an operator wants deleted. */
  dropping: string[];
  /** The key up to which those are gone from the archive too. */
  droppedThrough?: number;
  placement: Placement;
  /** Missing positions behind the cursor that could not be read. They wait for the next cycle or command. */
  postponed: Ranges;

  tablesVersion: TablesVersion | null;
  /** `outdated` tables lack some change to the log, but may be served. `partial` ones are half made, and may not. */
  tables: "current" | "outdated" | "partial";
  /** While the tables are outdated: the cursor when they last were current. It may have moved on since. */
  outdatedAt?: number;
  rebuild: Rebuild | null;
  /** Changes whenever projected rows do for any reason but a new event. */
  epoch: string;
  /** The number of the newest entry that `recordChange` has written, if it numbers them. */
  lastChange?: number;

  appendOnly?: AppendOnlyState;

  /** Done in order, beside the reading. */
  audits: AuditJob[];
  /** The latest audit, with every earlier mismatch that it did not clear. */
  audit: (Tally & { at: number }) | null;
  /** What the driver's own check last found wrong. */
  fault: string | null;
  /** What could not be done. It is reported until the next cycle or command. */
  notice: string | null;
}

export const checkpointBefore = (start: number): Checkpoint => ({
  cursor: start - 1,
  hash: null,
  through: null,
  lastKey: 0,
});

export function newRebuild(rereadFrom: number | null = null): Rebuild {
  return { version: null, checkpoint: { ...checkpointBefore(0), lastKey: -1 }, rereadFrom };
}

export function emptyState(start: number): StreamState {
  return {
    ...checkpointBefore(start),
    head: null,
    finalized: null,
    confirmedAt: null,
    chasing: null,
    coverage: {},
    lost: [],
    rereads: [],
    dropping: [],
    placement: ALL_IN_STORE,
    postponed: [],
    tablesVersion: null,
    tables: "current",
    rebuild: null,
    epoch: "",
    audits: [],
    audit: null,
    fault: null,
    notice: null,
  };
}

/** The tables no longer agree with the log. They stay as they are until a rebuild replaces them. */
export function outdated({ tables, cursor }: StreamState): Pick<StreamState, "tables" | "outdatedAt" | "rebuild"> {
  return { rebuild: newRebuild(), ...(tables === "current" ? { tables: "outdated", outdatedAt: cursor } : { tables }) };
}

/** The stored events of these positions have been replaced or given up on, so no audit's finding about them holds. */
export function withoutMismatches(
  { audit, audits }: StreamState,
  unit: string,
  positions: Ranges,
): Pick<StreamState, "audit" | "audits"> {
  const settled = { [unit]: positions };
  return {
    audit: audit && withoutSubjects(audit, settled),
    audits: audits.map((job) => ({ ...job, found: job.found && withoutSubjects(job.found, settled) })),
  };
}

/** Whether anything has been read or given up on. Until then the cursor only stands for the start. */
export function hasBegun({ lastKey, lost, coverage }: StreamState): boolean {
  return lastKey > 0 || lost.length > 0 || Object.values(coverage).flat().length > 0;
}
