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

export const LAST_TRANSACTION = 2 ** 20 - 1;
export const LAST_OPERATION = 2 ** 12 - 1;
const LAST_INDEX = 2 ** 32 - 1;

/** Transactions count from 1; operations, and the events of all contracts within one, from 0. */
export function eventId(ledger: number, transaction: number, operation: number, index: number): string {
  const toid = (BigInt(ledger) << 32n) | (BigInt(transaction) << 12n) | BigInt(operation);
  return `${String(toid).padStart(19, "0")}-${String(index).padStart(10, "0")}`;
}

export const cursorLedger = (id: string): number => Number(BigInt(id.slice(0, 19)) >> 32n);

/** Whether the event is a fee or a refund. Those belong to no operation, and stand even if the transaction fails. */
export function isFeeEvent(id: string): boolean {
  const toid = BigInt(id.slice(0, 19));
  const transaction = Number((toid >> 12n) & BigInt(LAST_TRANSACTION));
  const operation = Number(toid & BigInt(LAST_OPERATION));
  return transaction === 0 || transaction === LAST_TRANSACTION || operation === LAST_OPERATION;
}

/** The cursor that follows every event of the ledger. */
export const ledgerEnd = (ledger: number): string => eventId(ledger, LAST_TRANSACTION, LAST_OPERATION, LAST_INDEX);

export const isLedgerEnd = (cursor: string): boolean => cursor.endsWith(`-${LAST_INDEX}`);
