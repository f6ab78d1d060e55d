// What the last reconciliation found, as it is stored and as it is told.
import { HOUR, isoTime } from "../../../../core/time.ts";
import type { SyncStatus } from "../../../../runtime/source.ts";

/** A row's key, with each bigint as text. */
export type StoredKey = Record<string, string | number | boolean>;

/** The first row of one check that differs from the chain. */
export interface Difference {
  /** The table's name, with a number if it has several checks. */
  check: string;
  key: StoredKey;
  block: number;
  /** Such as `balance is 5, and the chain has 7`. */
  values: string;
  /** Null until it has been searched for. */
  cause: Cause | null;
}

export type Cause =
  /** The block's logs were wrong, and are being read again. */
  | { kind: "logs"; from: number }
  /** They are right. `unconfirmed` where neither receipts nor a second endpoint could say so. */
  | { kind: "handler" | "unconfirmed"; from: number }
  | { kind: "unknown"; from?: number; reason: string };

/** A check that had rows to compare, and could compare none. */
export interface FailingCheck {
  check: string;
  since: number;
  reason: string;
  /** Its own function threw, which no later cycle will cure. */
  isBroken: boolean;
}

export interface Reconciliation {
  at: number;
  block: number;
  checked: number;
  unchecked: string[];
  differences: Difference[];
  failing?: FailingCheck[];
}

/** For this long, health excuses a check whose calls fail or revert. */
const MAX_FAILING_SECONDS = 3 * HOUR;

const MAX_VALUE_LENGTH = 100;

export function describeValue(value: unknown): string {
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text;
}

export function describeKey(key: StoredKey): string {
  return Object.entries(key)
    .map(([field, value]) => `${field} = ${describeValue(value)}`)
    .join(", ");
}

/** The rows of a private source are named only in its log. */
export function describeDifference({ check, key, block, values, cause }: Difference, isPrivate: boolean): string {
  const row = isPrivate ? `a row of ${check}, which the log names` : `the row of ${check} with ${describeKey(key)}`;
  const detail = isPrivate ? "" : ` At block ${block}, ${values}.`;
  const differs = `The chain differs from ${row}.${detail}`;
  if (!cause) return `${differs} Searching for the block at which that began.`;
  if (cause.kind === "logs") return `${differs} The logs of block ${cause.from} were wrong, and are being read again.`;
  if (cause.kind === "unknown") {
    const began = cause.from === undefined ? "Its first block was not found" : `That began at block ${cause.from}`;
    return `${differs} ${began}: ${cause.reason}`;
  }
  const logs =
    cause.kind === "handler"
      ? "That block's logs were read again, and are right."
      : "The node gives the same logs for that block again, but no receipts or second endpoint could confirm them.";
  return `The handler and the chain disagree from block ${cause.from}, for ${row}.${detail} ${logs}`;
}

/** Adds the last reconciliation to a source's status. A difference of a check that has been removed does not count. */
export function withReconciliation(
  status: SyncStatus,
  last: Reconciliation | null,
  checks: ReadonlyMap<string, unknown>,
  isPrivate: boolean,
): SyncStatus {
  if (!last || checks.size === 0) return status;
  const { differences, failing = [], ...rest } = last;
  const mismatches = differences
    .filter(({ check }) => checks.has(check))
    .map((one) => describeDifference(one, isPrivate));
  const [failure] = failing
    .filter(({ check, since, isBroken }) => checks.has(check) && (isBroken || last.at - since >= MAX_FAILING_SECONDS))
    .map(({ check, since, reason }) => `The check of ${check} has compared no row since ${isoTime(since)}: ${reason}`);
  return {
    ...status,
    fault: mismatches[0] ?? status.fault ?? failure,
    reconciliation: { ...rest, mismatches },
    audit: status.audit && { ...status.audit, mismatches: [...mismatches, ...status.audit.mismatches] },
  };
}
