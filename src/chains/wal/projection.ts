import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Database } from "../../store/database.ts";
import type { Write } from "../../store/write.ts";
import type { Findings } from "../../sync/stream/audits.ts";
import type { Verified, WalRecord } from "./verify.ts";

/** Whom and what a record is about, which is stored beside it. */
export interface Subject {
  account: string | null;
  market: string | null;
}

/** What a protocol makes of the records. */
export interface WalProjection {
  readonly tables: readonly SQLiteTable[];
  readonly topics: readonly string[];
  topicOf(type: string): string;
  /** The rows that these records change, found in one query, and the subject of each. Throws `ImpossibleRecord`. */
  project(db: Database, records: readonly WalRecord[]): Promise<{ writes: Write[]; subjects: Subject[] }>;
  /** For an audit of a few records: what can be checked of the rows that they touch, in one query. */
  spotCheck(db: Database, records: readonly WalRecord[]): Promise<Partial<Findings>>;
  /** For an audit, which gives it every record from the first. */
  replay(): Replay;
}

export interface Replay {
  /** Applies the records in memory and, in one query, compares the rows that can no longer change; `last`, all rows. */
  compare(db: Database, records: readonly WalRecord[], last: boolean): Promise<Partial<Findings>>;
}

/** The engine signed it, but it is malformed or cannot follow from the records before it. */
export class ImpossibleRecord extends Error {
  override name = "ImpossibleRecord";
  readonly seq: number;

  /** The reason is public: it names no account, id or amount. */
  constructor({ seq, type }: WalRecord, reason: string) {
    super(`Record ${seq} (${type}) is signed, but cannot be applied: ${reason}.`);
    this.seq = seq;
  }
}

/** Projects the batches before the first that holds an impossible record. */
export async function projectBatches(
  db: Database,
  projection: WalProjection,
  { records, halt }: Verified,
): Promise<{ records: (WalRecord & Subject)[]; writes: Write[]; halt?: string }> {
  if (records.length === 0) return { records: [], writes: [], halt };
  try {
    const { writes, subjects } = await projection.project(db, records);
    return { records: records.map((record, index) => Object.assign(record, subjects[index])), writes, halt };
  } catch (error) {
    if (!(error instanceof ImpossibleRecord)) throw error;
    const sound = records.findLastIndex(({ seq, sig }) => seq < error.seq && sig !== null) + 1;
    return projectBatches(db, projection, { records: records.slice(0, sound), halt: error.message });
  }
}
