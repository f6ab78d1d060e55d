import type { Value } from "./value.ts";

export interface SorobanEvent {
  /** As `getEvents` gives it. Its text order is the chain's order. */
  id: string;
  ledger: number;
  closedAt: number;
  txHash: string;
  contract: string;
  topics: Value[];
  value: Value;
}

const LAST_INDEX = 2 ** 32 - 1;

/** Transactions count from 1; operations, and the events of all contracts within one, from 0. */
export function eventId(ledger: number, transaction: number, operation: number, index: number): string {
  const toid = (BigInt(ledger) << 32n) | (BigInt(transaction) << 12n) | BigInt(operation);
  return `${String(toid).padStart(19, "0")}-${String(index).padStart(10, "0")}`;
}

export const ledgerOf = (id: string): number => Number(BigInt(id.slice(0, 19)) >> 32n);

/** The cursor that follows every event of the ledger. */
export const endOf = (ledger: number): string => eventId(ledger, 2 ** 20 - 1, 2 ** 12 - 1, LAST_INDEX);

export const isLedgerEnd = (cursor: string): boolean => cursor.endsWith(`-${LAST_INDEX}`);
