import type { Database } from "../../store/database.ts";
import type { Build } from "../../sync/append-only/model.ts";
import type { Projection } from "../../sync/stream/definition.ts";
import { EventError } from "../../sync/stream/errors.ts";
import type { Findings } from "../../sync/stream/findings.ts";
import type { WalRecord } from "./verify.ts";

/** What a protocol makes of the records. `project` also sets each one's `account` and `market`. */
export interface WalProjection extends Projection<WalRecord> {
  readonly topics: readonly string[];
  topicOf(type: string): string;
  /** For an audit of a few records: what can be checked of the rows that they touch, in one query. */
  spotCheck(db: Database, records: readonly WalRecord[]): Promise<Findings>;
  /** For a whole audit, which gives it every record from the first. */
  replay(): Replay;
}

export interface Replay {
  /**
   * Applies the records in memory and, in one query, compares the rows that can no longer change; `last`, all rows.
   * `build` tells which rows have left the store.
   */
  compare(db: Database, records: readonly WalRecord[], last: boolean, build?: Build): Promise<Findings>;
}

/** The engine signed it, but it is malformed or cannot follow from the records before it. */
export class ImpossibleRecord extends EventError {
  override name = "ImpossibleRecord";

  /** The reason is public: it names no account, id or amount. */
  constructor(record: WalRecord, reason: string) {
    super(record, `Record ${record.seq} (${record.type}) is signed, but cannot be applied: ${reason}.`);
  }
}
