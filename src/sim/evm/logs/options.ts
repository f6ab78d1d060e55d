import type { ADDRESS_CAPS, RANGE_CAPS, RESULT_CAPS } from "./caps.ts";

/** How one node's logs depart from the chain's. */
export interface LogOptions {
  logRangeCap?: { blocks: number; style: keyof typeof RANGE_CAPS };
  logResultCap?: { logs: number; style: keyof typeof RESULT_CAPS };
  logAddressCap?: { addresses: number; style: keyof typeof ADDRESS_CAPS };
  /** A range that reaches past the head is refused. By default it is answered as far as the head, without a word. */
  refusesLogsPastHead?: boolean;

  /** A longer list ends here, without an error. */
  logsCutAt?: number;
  /** The newest blocks have headers and receipts, but `eth_getLogs` finds nothing in them yet. */
  logLagBlocks?: number;
  /** `eth_getLogs` finds nothing in earlier blocks. Their receipts are null, unless they are kept. */
  logsPrunedBelow?: { block: number; keepsReceipts?: boolean };
  /**
   * `eth_getLogs` leaves these out; without `logIndex`, the whole block's. Receipts have them, unless told otherwise.
   * With `beyondBlocks`, only a wider range lacks them.
   */
  missingLogs?: { block: number; logIndex?: number; fromReceipts?: boolean; beyondBlocks?: number }[];
  /** A range gives `[]`, and only `blockHash` works. */
  logsOnlyByHash?: boolean;
  /** Every log comes twice. */
  repeatedLogs?: boolean;
  /** Before every log comes one of an abandoned block, marked `removed`. */
  removedLogs?: boolean;
  /** The newest log comes first. */
  reversedLogs?: boolean;
  /** Counted within each transaction, always zero, or from 0xfffffffc up. */
  logIndexes?: "per-transaction" | "zero" | "huge";
  /** Hex by default. */
  blockTimestamps?: "absent" | "zero" | "number";
  zeroTransactionHashes?: boolean;
  blooms?: "zero" | "ones";
  /** A header's bloom describes the block so many before it. */
  bloomLagBlocks?: number;
}
