import { index, integer, type SQLiteColumn, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import { contractColumns } from "../../../chains/canton/columns.ts";

// One row to a contract; the current state is the rows that are `active`. Mapped columns can all be null, since a
// ledger's template may lack them. Decimals, and Ints that may be large, are exact text. The ledger does not enforce
// business keys, so their indexes are not unique.

type Indexed = Record<"contractId" | "status", SQLiteColumn> & { owner?: SQLiteColumn };

/** From the most selective to the least, which is the order in which `store/page.ts` tries them. */
function indexes(name: string, { contractId, owner, status }: Indexed, businessKey?: SQLiteColumn) {
  return [
    uniqueIndex(`${name}_contract`).on(contractId),
    ...(businessKey ? [index(`${name}_key`).on(businessKey)] : []),
    ...(owner ? [index(`${name}_owner`).on(owner, status)] : []),
    index(`${name}_status`).on(status),
  ];
}

export const vaults = sqliteTable(
  "vaults",
  { owner: text(), asset: text(), balance: text(), ...contractColumns() },
  (table) => indexes("vaults", table),
);

export const depositReceipts = sqliteTable(
  "deposit_receipts",
  {
    owner: text(),
    depositId: text("deposit_id"),
    asset: text(),
    amount: text(),
    depositedAt: text("deposited_at"),
    ...contractColumns(),
  },
  (table) => indexes("deposit_receipts", table, table.depositId),
);

export const withdrawalRequests = sqliteTable(
  "withdrawal_requests",
  {
    owner: text(),
    nonce: text(),
    asset: text(),
    amount: text(),
    destination: text(),
    requestedAt: text("requested_at"),
    ...contractColumns(),
  },
  (table) => indexes("withdrawal_requests", table),
);

export const withdrawalCounters = sqliteTable(
  "withdrawal_counters",
  { owner: text(), nextNonce: text("next_nonce"), ...contractColumns() },
  (table) => indexes("withdrawal_counters", table),
);

export const batchManifests = sqliteTable(
  "batch_manifests",
  {
    batchId: text("batch_id"),
    fromSeq: integer("from_seq"),
    toSeq: integer("to_seq"),
    walHash: text("wal_hash"),
    userCount: integer("user_count"),
    /** Whether `walHash` is the hash of our record `toSeq`; `unchecked` if either is mapped to null. */
    walCheck: text("wal_check", { enum: ["pending", "match", "mismatch", "accepted", "unchecked"] })
      .notNull()
      .default("pending"),
    ...contractColumns(),
  },
  (table) => [
    index("batch_manifests_check").on(table.walCheck, table.toSeq),
    ...indexes("batch_manifests", table, table.batchId),
  ],
);

export const userBatches = sqliteTable(
  "user_batches",
  {
    batchId: text("batch_id"),
    owner: text(),
    asset: text(),
    realizedPnl: text("realized_pnl"),
    fees: text(),
    funding: text(),
    netAmount: text("net_amount"),
    ...contractColumns(),
  },
  (table) => indexes("user_batches", table, table.batchId),
);
