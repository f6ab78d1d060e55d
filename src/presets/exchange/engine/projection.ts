import { sql } from "drizzle-orm";
import type { WalProjection } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import { type Database, inList } from "../../../store/database.ts";
import { upsert } from "../../../store/write.ts";
import { apply } from "./apply.ts";
import { checkBalance } from "./balance.ts";
import { Books, positionKey } from "./books.ts";
import { isProjected, type RecordType } from "./records.ts";
import { EngineReplay } from "./replay.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers } from "./schema.ts";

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

/** Every key that the records may look up. They are not checked yet: a malformed one just finds nothing. */
function keysOf(records: readonly WalRecord[]) {
  const keys = { orders: new Set(), triggers: new Set(), fills: new Set(), positions: new Set() };
  for (const { type, payload } of records) {
    const topic = topicOf(type);
    if (topic === "orders") keys.orders.add(payload.order_id);
    if (topic === "triggers") keys.triggers.add(payload.trigger_id);
    if (topic === "funding") keys.positions.add(positionKey(payload.account, payload.market));
    if (topic === "fills") {
      keys.fills.add(payload.fill_id);
      keys.orders.add(payload.maker_order_id).add(payload.taker_order_id);
      keys.positions.add(positionKey(payload.maker_account, payload.market));
      keys.positions.add(positionKey(payload.taker_account, payload.market));
    }
  }
  return keys as Record<keyof typeof keys, Set<string>>;
}

/** Read for each page and never kept, so that there is no cache for a restored database to disagree with. */
async function loadBooks(db: Database, records: readonly WalRecord[]): Promise<Books> {
  const keys = keysOf(records);
  const pairs = sql`SELECT value ->> 0, value ->> 1 FROM json_each(${`[${[...keys.positions]}]`})`;
  const [orders, triggers, fills, positions] = await db.batch([
    db.select().from(engineOrders).where(inList(engineOrders.orderId, keys.orders)),
    db.select().from(engineTriggers).where(inList(engineTriggers.triggerId, keys.triggers)),
    db.select({ id: engineFills.fillId }).from(engineFills).where(inList(engineFills.fillId, keys.fills)),
    db.select().from(enginePositions).where(sql`(${enginePositions.account}, ${enginePositions.market}) IN (${pairs})`),
  ]);
  const books = new Books();
  for (const order of orders) books.orders.set(order.orderId, order);
  for (const trigger of triggers) books.triggers.set(trigger.triggerId, trigger);
  for (const { id } of fills) books.fillIds.add(id);
  for (const position of positions) books.loadPosition(position);
  return books;
}

export const engineProjection: WalProjection = {
  tables: [engineOrders, engineFills, engineTriggers, enginePositions],
  topics: [...new Set(Object.values(TOPICS)), "other"],
  topicOf,
  async project(db, records) {
    const books = await loadBooks(db, records);
    const subjects = records.map((record) => apply(books, record));
    const writes = [
      upsert(engineOrders, books.orders.values()),
      upsert(engineFills, books.fills),
      upsert(engineTriggers, books.triggers.values()),
      upsert(enginePositions, books.positionRows()),
    ];
    return { writes, subjects };
  },
  spotCheck: checkBalance,
  replay: () => new EngineReplay(),
};
