import { getTableColumns } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { mapValues } from "es-toolkit";
import { z } from "zod";
import { engineEvents } from "../../chains/wal/schema.ts";
import { presentEvent } from "../../chains/wal/source.ts";
import type { Table } from "../../store/table.ts";
import { defineList, type Filter, type List } from "../../sync/stream/list.ts";
import { PAYLOADS } from "./engine/records.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers } from "./engine/schema.ts";
import { matchesEvent, selectEvents } from "./event-page.ts";
import {
  batchManifests,
  depositReceipts,
  userBatches,
  vaults,
  withdrawalCounters,
  withdrawalRequests,
} from "./ledger/schema.ts";

/**
 * The indexes cover every mix of account, market and status. Only a search by id leaves other filters to a scan, of the
 * rows with that id, and the most that share one are the accounts of a settlement batch.
 */
const MAX_SCANNED = 100_000;

function filterOn(column: SQLiteColumn): Filter {
  const { enumValues } = column;
  const one = z.string().min(1, "expected a value").max(1_000);
  if (!enumValues) return { column, schema: one.optional() };
  const schema = one
    .transform((values) => [...new Set(values.split(","))])
    .pipe(z.array(z.enum(enumValues)))
    .optional()
    .meta({ description: `One or more of ${enumValues.join(", ")}, with commas between.` });
  return { column, schema };
}

function cellSchema({ enumValues, dataType, notNull }: SQLiteColumn): z.ZodType {
  const others: Record<string, z.ZodType> = { number: z.int(), boolean: z.boolean(), json: z.looseObject({}) };
  const schema = enumValues ? z.enum(enumValues) : (others[dataType] ?? z.string());
  return notNull ? schema : schema.nullable();
}

const rowSchema = (table: Table) => z.object(mapValues(getTableColumns(table), cellSchema));

/** A list that is filtered by the table's own id, if it has one, and by those of the common columns that it has. */
function list(source: "engine" | "canton", name: string, table: Table, summary: string, id?: string): List {
  const columns: Record<string, SQLiteColumn | undefined> = getTableColumns(table);
  const filters: List["filters"] = {};
  for (const parameter of ["contractId", ...(id ? [id] : []), "account", "market", "type", "status"]) {
    const column = parameter === "account" ? (columns.account ?? columns.owner) : columns[parameter];
    if (column) filters[parameter] = filterOn(column);
  }
  return {
    path: `/v1/exchange/${name}`,
    summary,
    source,
    table,
    order: "desc",
    reversible: true,
    filters,
    allValues: columns.market && new Map([[columns.market, "distinct"]]),
    maxScanned: MAX_SCANNED,
    item: rowSchema(table),
  };
}

const events = defineList({
  ...list("engine", "events", engineEvents, "The engine's signed records"),
  table: engineEvents,
  // A record with an account or a market is of a projected type. `selectEvents` sees to the other types.
  allValues: new Map<SQLiteColumn, string[] | "distinct">([
    [engineEvents.market, "distinct"],
    [engineEvents.type, Object.keys(PAYLOADS)],
  ]),
  item: rowSchema(engineEvents).extend({ ts: z.string(), tsMicros: z.int(), payload: z.looseObject({}) }),
  select: selectEvents,
  matches: matchesEvent,
  present: (rows) => rows.map((row) => ({ ...row, ...presentEvent(row) })),
});

export const LISTS: readonly List[] = [
  list("engine", "orders", engineOrders, "Orders", "orderId"),
  list("engine", "fills", engineFills, "Fills, one item for each side", "fillId"),
  list("engine", "triggers", engineTriggers, "Take-profit and stop-loss triggers", "triggerId"),
  list("engine", "positions", enginePositions, "Positions, flat ones included"),
  events,
  list("canton", "vaults", vaults, "Vaults; the active ones are the current balances"),
  list("canton", "deposit_receipts", depositReceipts, "Deposit receipts", "depositId"),
  list("canton", "withdrawal_requests", withdrawalRequests, "Withdrawal requests; the active ones are pending"),
  list("canton", "withdrawal_counters", withdrawalCounters, "Withdrawal counters"),
  list("canton", "batch_manifests", batchManifests, "Settlement batches, checked against the engine's log", "batchId"),
  list("canton", "user_batches", userBatches, "Each account's part in a settlement batch", "batchId"),
];
