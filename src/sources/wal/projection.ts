import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Findings } from "../../engine/stream/audits.ts";
import type { Database, Statement } from "../../store/database.ts";
import type { Verified, WalRecord } from "./verify.ts";

/** What a protocol makes of the records. */
export interface WalProjection {
  readonly tables: readonly SQLiteTable[];
  readonly topics: readonly string[];
  topicOf(type: string): string;
  /** The rows that these records change, found in one query. Throws `ImpossibleRecord`. */
  project(db: Database, records: readonly WalRecord[]): Promise<Statement[]>;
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
): Promise<Verified & { statements: Statement[] }> {
  try {
    return { records, halt, statements: records.length > 0 ? await projection.project(db, records) : [] };
  } catch (error) {
    if (!(error instanceof ImpossibleRecord)) throw error;
    const sound = records.findLastIndex(({ seq, sig }) => seq < error.seq && sig !== null) + 1;
    return projectBatches(db, projection, { records: records.slice(0, sound), halt: error.message });
  }
}
