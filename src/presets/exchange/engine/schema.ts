import { index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import { engineTable } from "../../../store/table.ts";

// Quantities are exact decimal text, and times ISO 8601 with microseconds. Every index is billed with each write, so
// there are just enough for `store/page.ts` to serve any mix of account, market and status.

export const SIDES = ["buy", "sell"] as const;

const owner = () => ({ account: text().notNull(), market: text().notNull() });

const lastChange = () => ({
  updatedSeq: integer("updated_seq").notNull(),
  updatedAt: text("updated_at").notNull(),
});

export const engineOrders = sqliteTable(
  "engine_orders",
  {
    /** Of the record that made it. */
    seq: integer().primaryKey(),
    orderId: text("order_id").notNull(),
    clientOrderId: text("client_order_id"),
    ...owner(),
    side: text({ enum: SIDES }).notNull(),
    kind: text({ enum: ["limit", "market"] }).notNull(),
    tif: text({ enum: ["gtc", "ioc", "fok"] }).notNull(),
    price: text(),
    size: text().notNull(),
    filledSize: text("filled_size").notNull(),
    status: text({ enum: ["open", "partially_filled", "filled", "cancelled", "expired", "rejected"] }).notNull(),
    reason: text(),
    reduceOnly: integer("reduce_only", { mode: "boolean" }).notNull(),
    postOnly: integer("post_only", { mode: "boolean" }).notNull(),
    tpTriggerPrice: text("tp_trigger_price"),
    tpLimitPrice: text("tp_limit_price"),
    tpSize: text("tp_size"),
    slTriggerPrice: text("sl_trigger_price"),
    slLimitPrice: text("sl_limit_price"),
    slSize: text("sl_size"),
    createdAt: text("created_at").notNull(),
    ...lastChange(),
  },
  ({ orderId, account, market, status }) => [
    uniqueIndex("engine_orders_id").on(orderId),
    index("engine_orders_account").on(account, market, status),
    index("engine_orders_market").on(market, status),
  ],
);

/** Two rows to a fill, one for each side. */
export const engineFills = sqliteTable(
  "engine_fills",
  {
    /** Twice `seq`, plus one for the taker. */
    number: integer().primaryKey(),
    fillId: text("fill_id").notNull(),
    role: text({ enum: ["maker", "taker"] }).notNull(),
    ...owner(),
    orderId: text("order_id"),
    side: text({ enum: SIDES }).notNull(),
    kind: text({ enum: ["trade", "liquidation", "adl"] }).notNull(),
    price: text().notNull(),
    size: text().notNull(),
    /** Negative for a rebate. */
    fee: text().notNull(),
    realizedPnl: text("realized_pnl").notNull(),
    seq: integer().notNull(),
    createdAt: text("created_at").notNull(),
  },
  ({ fillId, role, account, market }) => [
    uniqueIndex("engine_fills_id").on(fillId, role),
    index("engine_fills_account").on(account, market),
    index("engine_fills_market").on(market),
  ],
);

/** The ids of the fills that `retain` has taken out of the store, so that none can be used again. */
export const prunedFills = engineTable("pruned_fills", { fillId: text("fill_id").primaryKey() });

export const engineTriggers = sqliteTable(
  "engine_triggers",
  {
    /** Of the record that placed it. */
    seq: integer().primaryKey(),
    triggerId: text("trigger_id").notNull(),
    ...owner(),
    kind: text({ enum: ["tp", "sl"] }).notNull(),
    side: text({ enum: SIDES }).notNull(),
    direction: text({ enum: ["above", "below"] }).notNull(),
    triggerPrice: text("trigger_price").notNull(),
    /** Null for the whole position. */
    size: text(),
    /** Null for a market order. */
    limitPrice: text("limit_price"),
    parentOrderId: text("parent_order_id"),
    status: text({ enum: ["armed", "fired", "cancelled"] }).notNull(),
    reason: text(),
    markPrice: text("mark_price"),
    /** What was really submitted, which may differ from what was asked for. */
    firedSize: text("fired_size"),
    firedLimit: text("fired_limit"),
    firedOrderId: text("fired_order_id"),
    createdAt: text("created_at").notNull(),
    ...lastChange(),
  },
  ({ triggerId, account, market, status }) => [
    uniqueIndex("engine_triggers_id").on(triggerId),
    index("engine_triggers_account").on(account, market, status),
    index("engine_triggers_market").on(market, status),
  ],
);

/** One row to an account and market. A flat one is kept for its totals. */
export const enginePositions = sqliteTable(
  "engine_positions",
  {
    /** That of the fill that opened it, or twice the `seq` of its first funding. */
    number: integer().primaryKey(),
    ...owner(),
    status: text({ enum: ["open", "flat"] }).notNull(),
    /** Negative when short. */
    size: text().notNull(),
    /** What the open size was entered for. */
    cost: text().notNull(),
    /** Rounded down, for display. */
    entryPrice: text("entry_price"),
    /** Before fees and funding. */
    realizedPnl: text("realized_pnl").notNull(),
    fees: text().notNull(),
    funding: text().notNull(),
    ...lastChange(),
  },
  ({ account, market, status }) => [
    uniqueIndex("engine_positions_account").on(account, market),
    index("engine_positions_market").on(market, status),
  ],
);

export type Order = typeof engineOrders.$inferSelect;
export type Fill = typeof engineFills.$inferSelect;
export type Trigger = typeof engineTriggers.$inferSelect;
export type Position = typeof enginePositions.$inferSelect;
