import type { WalProjection } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import type { AppendOnlyTable } from "../../../sync/append-only/model.ts";
import { apply } from "./apply.ts";
import { checkBalance } from "./balance.ts";
import { isProjected, type RecordType } from "./records.ts";
import { EngineReplay } from "./replay.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers, prunedFills } from "./schema.ts";
import { type EngineTables, openTables } from "./tables.ts";

const TOPICS: Record<RecordType, string> = {
  order_accepted: "orders",
  order_rejected: "orders",
  order_amended: "orders",
  order_closed: "orders",
  fill: "fills",
  trigger_placed: "triggers",
  trigger_fired: "triggers",
  trigger_cancelled: "triggers",
  funding: "funding",
};

const topicOf = (type: string): string => (isProjected(type) ? TOPICS[type] : "other");

/** Asks for every row that the record may look up. The record is not validated yet: a malformed id finds nothing. */
function wantRows(
  { orders, triggers, fills, prunedFills, positions }: EngineTables,
  { type, payload }: WalRecord,
): void {
  const text = (field: string) => (typeof payload[field] === "string" ? payload[field] : "");
  const topic = topicOf(type);
  if (topic === "orders") orders.want({ orderId: text("order_id") });
  if (topic === "triggers") triggers.want({ triggerId: text("trigger_id") });
  if (topic === "funding") positions.want({ account: text("account"), market: text("market") });
  if (topic === "fills") {
    fills.want({ fillId: text("fill_id"), role: "taker" });
    prunedFills?.want({ fillId: text("fill_id") });
    for (const role of ["maker", "taker"]) {
      orders.want({ orderId: text(`${role}_order_id`) });
      positions.want({ account: text(`${role}_account`), market: text("market") });
    }
  }
}

export const FILLS: AppendOnlyTable = {
  name: "engine_fills",
  table: engineFills,
  order: {
    key: "number",
    keysPerPosition: 2,
    time: ({ createdAt }) => Math.floor(Date.parse(createdAt as string) / 1000),
  },
  onPrune(fills, rows) {
    for (const { fillId } of fills) rows.table(prunedFills).put({ fillId: fillId as string });
  },
};

export const engineProjection: WalProjection = {
  version: 1,
  tables: [engineOrders, engineFills, engineTriggers, enginePositions, prunedFills],
  topics: [...new Set(Object.values(TOPICS)), "other"],
  topicOf,
  async project(records, rows, { appendOnly }) {
    const tables: EngineTables = openTables((table, keyFields) => rows.table(table, keyFields));
    if (appendOnly.pruned.has(FILLS.name)) tables.prunedFills = rows.table(prunedFills);
    for (const record of records) wantRows(tables, record);
    await rows.load();
    for (const record of records) Object.assign(record, apply(tables, record));
  },
  spotCheck: checkBalance,
  replay: () => new EngineReplay(),
};
