import { mapValues } from "es-toolkit";
import { z } from "zod";
import { ImpossibleRecord } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import { isoMicros } from "../../../core/time.ts";
import { firstIssue } from "../../../net/upstream.ts";
import { entryPrice, money, quantity, trade } from "./position.ts";
import { isProjected, PAYLOADS, type Payload, type RecordType } from "./records.ts";
import type { Fill, Order, Trigger } from "./schema.ts";
import { type EngineTables, isLive } from "./tables.ts";

class Impossible extends Error {}

function must(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new Impossible(otherwise);
}

/** The record being applied. */
interface Stamp {
  updatedSeq: number;
  updatedAt: string;
}

type Subject = Pick<WalRecord, "account" | "market">;

function liveOrder(tables: EngineTables, orderId: string): Order {
  const order = tables.orders.get({ orderId });
  must(order, "it names an unknown order");
  must(isLive(order), `its order is already ${order.status}`);
  return order;
}

function armedTrigger(tables: EngineTables, triggerId: string): Trigger {
  const trigger = tables.triggers.get({ triggerId });
  must(trigger, "it names an unknown trigger");
  must(trigger.status === "armed", `its trigger is already ${trigger.status}`);
  return trigger;
}

const FLAT = {
  status: "flat",
  size: "0",
  cost: "0",
  entryPrice: null,
  realizedPnl: "0",
  fees: "0",
  funding: "0",
} as const;

/** Opens a flat position, under this number, if there is none. */
function positionFor({ positions }: EngineTables, account: string, market: string, number: number, stamp: Stamp) {
  return positions.get({ account, market }) ?? positions.put({ number, account, market, ...FLAT, ...stamp });
}

const addMoney = (total: string, amount: bigint): string => money.format(money.parse(total) + amount);

function addOrder(
  tables: EngineTables,
  given: Payload<"order_accepted">,
  stamp: Stamp,
  rejection: string | null,
): Subject {
  must(!tables.orders.get({ orderId: given.order_id }), "its order id was used before");
  must(given.kind === "market" || given.price, "a limit order needs a price");
  tables.orders.put({
    seq: stamp.updatedSeq,
    orderId: given.order_id,
    clientOrderId: given.client_order_id ?? null,
    account: given.account,
    market: given.market,
    side: given.side,
    kind: given.kind,
    tif: given.tif,
    price: given.price ?? null,
    size: given.size,
    filledSize: "0",
    status: rejection === null ? "open" : "rejected",
    reason: rejection,
    reduceOnly: given.reduce_only,
    postOnly: given.post_only,
    tpTriggerPrice: given.tp_trigger_price ?? null,
    tpLimitPrice: given.tp_limit_price ?? null,
    tpSize: given.tp_size ?? null,
    slTriggerPrice: given.sl_trigger_price ?? null,
    slLimitPrice: given.sl_limit_price ?? null,
    slSize: given.sl_size ?? null,
    createdAt: stamp.updatedAt,
    ...stamp,
  });
  return given;
}

function fillSide(tables: EngineTables, fill: Payload<"fill">, role: Fill["role"], stamp: Stamp): void {
  const { market, kind, price, size } = fill;
  const taker = role === "taker";
  const account = taker ? fill.taker_account : fill.maker_account;
  const orderId = (taker ? fill.taker_order_id : fill.maker_order_id) ?? null;
  const fee = taker ? fill.taker_fee : fill.maker_fee;
  const side = (fill.taker_side === "buy") === taker ? "buy" : "sell";
  const units = quantity.parse(size);

  must(orderId !== null || kind !== "trade", "a trade needs both order ids");
  if (orderId !== null) {
    const order = liveOrder(tables, orderId);
    const alike = order.account === account && order.market === market && order.side === side;
    must(alike, `the ${role}'s order has another account, market or side`);
    const filled = quantity.parse(order.filledSize) + units;
    const rest = quantity.parse(order.size) - filled;
    must(rest >= 0n, `it overfills the ${role}'s order`);
    const status = rest === 0n ? "filled" : "partially_filled";
    tables.orders.update(order, { filledSize: quantity.format(filled), status, ...stamp });
  }

  const { updatedSeq: seq, updatedAt: createdAt } = stamp;
  const number = 2 * seq + Number(taker);
  const position = positionFor(tables, account, market, number, stamp);
  const holding = { size: quantity.parse(position.size), cost: money.parse(position.cost) };
  const after = trade(holding, side === "buy" ? units : -units, quantity.parse(price));
  const entry = entryPrice(after);
  tables.positions.update(position, {
    status: entry === null ? "flat" : "open",
    size: quantity.format(after.size),
    cost: money.format(after.cost),
    entryPrice: entry === null ? null : quantity.format(entry),
    realizedPnl: addMoney(position.realizedPnl, after.realized),
    fees: addMoney(position.fees, money.parse(fee)),
    ...stamp,
  });

  const realizedPnl = money.format(after.realized);
  const fillId = fill.fill_id;
  tables.fills.put({
    number,
    fillId,
    role,
    account,
    market,
    orderId,
    side,
    kind,
    price,
    size,
    fee,
    realizedPnl,
    seq,
    createdAt,
  });
}

const EFFECTS: { [Type in RecordType]: (tables: EngineTables, payload: Payload<Type>, stamp: Stamp) => Subject } = {
  order_accepted: (tables, order, stamp) => addOrder(tables, order, stamp, null),
  order_rejected: (tables, order, stamp) => addOrder(tables, order, stamp, order.reason),
  order_amended(tables, { order_id, price, size }, stamp) {
    const order = liveOrder(tables, order_id);
    must(quantity.parse(size) > quantity.parse(order.filledSize), "the new size is not above what is filled");
    return tables.orders.update(order, { size, price: price ?? order.price, ...stamp });
  },
  order_closed(tables, { order_id, status, reason }, stamp) {
    return tables.orders.update(liveOrder(tables, order_id), { status, reason: reason ?? null, ...stamp });
  },
  fill(tables, fill, stamp) {
    const fillId = fill.fill_id;
    const earlier = tables.fills.get({ fillId, role: "taker" }) ?? tables.prunedFills?.get({ fillId });
    must(!earlier, "its fill id was used before");
    fillSide(tables, fill, "maker", stamp);
    fillSide(tables, fill, "taker", stamp);
    // A fill has two accounts, so its record is stored under neither. It is found by account through `engine_fills`.
    return { account: null, market: fill.market };
  },
  trigger_placed(tables, given, stamp) {
    must(!tables.triggers.get({ triggerId: given.trigger_id }), "its trigger id was used before");
    tables.triggers.put({
      seq: stamp.updatedSeq,
      triggerId: given.trigger_id,
      account: given.account,
      market: given.market,
      kind: given.kind,
      side: given.side,
      direction: given.direction,
      triggerPrice: given.trigger_price,
      size: given.size ?? null,
      limitPrice: given.limit_price ?? null,
      parentOrderId: given.parent_order_id ?? null,
      status: "armed",
      reason: null,
      markPrice: null,
      firedSize: null,
      firedLimit: null,
      firedOrderId: null,
      createdAt: stamp.updatedAt,
      ...stamp,
    });
    return given;
  },
  trigger_fired(tables, fired, stamp) {
    return tables.triggers.update(armedTrigger(tables, fired.trigger_id), {
      ...stamp,
      status: "fired",
      markPrice: fired.mark_price,
      firedSize: fired.fired_size,
      firedLimit: fired.fired_limit ?? null,
      firedOrderId: fired.order_id,
    });
  },
  trigger_cancelled(tables, { trigger_id, reason }, stamp) {
    return tables.triggers.update(armedTrigger(tables, trigger_id), {
      status: "cancelled",
      reason: reason ?? null,
      ...stamp,
    });
  },
  funding(tables, { account, market, amount }, stamp) {
    const position = positionFor(tables, account, market, 2 * stamp.updatedSeq, stamp);
    return tables.positions.update(position, { funding: addMoney(position.funding, money.parse(amount)), ...stamp });
  },
};

/** A Worker may generate code only while it starts, which is when this runs. */
const COMPILED = mapValues(PAYLOADS, (schema) => z.compile(schema));

/** After `ImpossibleRecord` the tables are half changed, and must be thrown away. */
export function apply(tables: EngineTables, record: WalRecord): Subject {
  const { type, seq, ts } = record;
  if (!isProjected(type)) return { account: null, market: null };
  const { data, error } = COMPILED[type].safeParse(record.payload);
  if (error) throw new ImpossibleRecord(record, firstIssue(error));
  try {
    const { account, market } = EFFECTS[type](tables, data as never, { updatedSeq: seq, updatedAt: isoMicros(ts) });
    return { account, market };
  } catch (thrown) {
    throw thrown instanceof Impossible ? new ImpossibleRecord(record, thrown.message) : thrown;
  }
}
