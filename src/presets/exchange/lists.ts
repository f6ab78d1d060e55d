import type { SQL } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import { presentEvent } from "../../chains/wal/feed.ts";
import { engineEvents } from "../../chains/wal/schema.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers } from "./engine/schema.ts";
import { eventKeys } from "./event-listing.ts";
import {
  batchManifests,
  depositReceipts,
  userBatches,
  vaults,
  withdrawalCounters,
  withdrawalRequests,
} from "./ledger/schema.ts";
import type { Selection } from "./listing.ts";

export interface List {
  /** Under `/v1/exchange/`. */
  name: string;
  summary: string;
  source: "engine" | "canton";
  table: SQLiteTable;
  /** By query parameter. */
  filters: Record<string, SQLiteColumn>;
  /** For a table whose indexes do not say by themselves how to find a page. */
  keysOf?: (table: SQLiteTable, selection: Selection) => SQL;
  /** Fields that an item has beside, or in place of, its row's. */
  extra?: { shape: Record<string, z.ZodType>; of(row: never): object };
}

/** The table's columns of these names, and of the common filters those that it has. */
function list(source: List["source"], name: string, table: SQLiteTable, summary: string, ...own: string[]): List {
  const columns = table as unknown as Record<string, SQLiteColumn | undefined>;
  const named = ["market", "status", "contractId", ...own].map((field) => [field, columns[field]]);
  const filters = [["account", columns.account ?? columns.owner], ...named].filter(([, column]) => column);
  return { name, summary, source, table, filters: Object.fromEntries(filters) };
}

export const LISTS: readonly List[] = [
  list("engine", "orders", engineOrders, "Orders", "orderId"),
  list("engine", "fills", engineFills, "Fills, one item for each side", "fillId"),
  list("engine", "triggers", engineTriggers, "Take-profit and stop-loss triggers", "triggerId"),
  list("engine", "positions", enginePositions, "Positions, flat ones included"),
  {
    ...list("engine", "events", engineEvents, "The engine's signed records", "type"),
    keysOf: eventKeys,
    extra: { shape: { ts: z.string(), tsMicros: z.int(), payload: z.looseObject({}) }, of: presentEvent },
  },
  list("canton", "vaults", vaults, "Vaults; the active ones are the current balances"),
  list("canton", "deposit_receipts", depositReceipts, "Deposit receipts", "depositId"),
  list("canton", "withdrawal_requests", withdrawalRequests, "Withdrawal requests; the active ones are pending"),
  list("canton", "withdrawal_counters", withdrawalCounters, "Withdrawal counters"),
  list("canton", "batch_manifests", batchManifests, "Settlement batches, checked against the engine's log", "batchId"),
  list("canton", "user_batches", userBatches, "Each account's part in a settlement batch", "batchId"),
];
