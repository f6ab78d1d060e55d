import { ImpossibleRecord, type Subject } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import { firstIssue } from "../../../net/upstream.ts";
import { isoMicros } from "../../../sync/stream/micros.ts";
import { type Books, isLive, type Stamp } from "./books.ts";
import { money, quantity, trade } from "./position.ts";
import { isProjected, PAYLOADS, type Payload, type RecordType } from "./records.ts";
import type { Fill, Order, Trigger } from "./schema.ts";

class Impossible extends Error {}

function must(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new Impossible(otherwise);
}

function liveOrder(books: Books, id: string, stamp: Stamp): Order {
  const order = books.orders.get(id);
  must(order, "it names an unknown order");
  must(isLive(order), `its order is already ${order.status}`);
  return Object.assign(order, stamp);
}

function armedTrigger(books: Books, id: string, stamp: Stamp): Trigger {
  const trigger = books.triggers.get(id);
  must(trigger, "it names an unknown trigger");
  must(trigger.status === "armed", `its trigger is already ${trigger.status}`);
  return Object.assign(trigger, stamp);
}

function addOrder(books: Books, given: Payload<"order_accepted">, stamp: Stamp, rejection: string | null): Subject {
  must(!books.orders.has(given.order_id), "its order id was used before");
  must(given.kind === "market" || given.price, "a limit order needs a price");
  books.orders.set(given.order_id, {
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

function fillSide(books: Books, fill: Payload<"fill">, role: Fill["role"], stamp: Stamp): void {
  const { market, kind, price, size } = fill;
  const taker = role === "taker";
  const account = taker ? fill.taker_account : fill.maker_account;
  const orderId = (taker ? fill.taker_order_id : fill.maker_order_id) ?? null;
  const fee = taker ? fill.taker_fee : fill.maker_fee;
  const side = (fill.taker_side === "buy") === taker ? "buy" : "sell";
  const units = quantity.parse(size);

  must(orderId !== null || kind !== "trade", "a trade needs both order ids");
  if (orderId !== null) {
    const order = liveOrder(books, orderId, stamp);
    const alike = order.account === account && order.market === market && order.side === side;
    must(alike, `the ${role}'s order has another account, market or side`);
    const filled = quantity.parse(order.filledSize) + units;
    const rest = quantity.parse(order.size) - filled;
    must(rest >= 0n, `it overfills the ${role}'s order`);
    order.filledSize = quantity.format(filled);
    order.status = rest === 0n ? "filled" : "partially_filled";
  }

  const { updatedSeq: seq, updatedAt: createdAt } = stamp;
  const number = 2 * seq + Number(taker);
  const position = books.position(account, market, number, stamp);
  const after = trade(position, side === "buy" ? units : -units, quantity.parse(price));
  position.size = after.size;
  position.cost = after.cost;
  position.realizedPnl += after.realized;
  position.fees += money.parse(fee);

  const realizedPnl = money.format(after.realized);
  const fillId = fill.fill_id;
  books.fills.push({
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

const EFFECTS: { [Type in RecordType]: (books: Books, payload: Payload<Type>, stamp: Stamp) => Subject } = {
  order_accepted: (books, order, stamp) => addOrder(books, order, stamp, null),
  order_rejected: (books, order, stamp) => addOrder(books, order, stamp, order.reason),
  order_amended(books, { order_id, price, size }, stamp) {
    const order = liveOrder(books, order_id, stamp);
    must(quantity.parse(size) > quantity.parse(order.filledSize), "the new size is not above what is filled");
    return Object.assign(order, { size, price: price ?? order.price });
  },
  order_closed(books, { order_id, status, reason }, stamp) {
    return Object.assign(liveOrder(books, order_id, stamp), { status, reason: reason ?? null });
  },
  fill(books, fill, stamp) {
    must(!books.fillIds.has(fill.fill_id), "its fill id was used before");
    books.fillIds.add(fill.fill_id);
    fillSide(books, fill, "maker", stamp);
    fillSide(books, fill, "taker", stamp);
    // It has two accounts, by which `engine_fills` is indexed already.
    return { account: null, market: fill.market };
  },
  trigger_placed(books, given, stamp) {
    must(!books.triggers.has(given.trigger_id), "its trigger id was used before");
    books.triggers.set(given.trigger_id, {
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
  trigger_fired(books, fired, stamp) {
    return Object.assign(armedTrigger(books, fired.trigger_id, stamp), {
      status: "fired",
      markPrice: fired.mark_price,
      firedSize: fired.fired_size,
      firedLimit: fired.fired_limit ?? null,
      firedOrderId: fired.order_id,
    });
  },
  trigger_cancelled(books, { trigger_id, reason }, stamp) {
    return Object.assign(armedTrigger(books, trigger_id, stamp), { status: "cancelled", reason: reason ?? null });
  },
  funding(books, { account, market, amount }, stamp) {
    books.position(account, market, 2 * stamp.updatedSeq, stamp).funding += money.parse(amount);
    return { account, market };
  },
};

/** After `ImpossibleRecord` the books are half changed, and must be thrown away. */
export function apply(books: Books, record: WalRecord): Subject {
  const { type, seq, ts } = record;
  if (!isProjected(type)) return { account: null, market: null };
  const { data, error } = PAYLOADS[type].safeParse(record.payload);
  if (error) throw new ImpossibleRecord(record, firstIssue(error));
  try {
    const { account, market } = EFFECTS[type](books, data as never, { updatedSeq: seq, updatedAt: isoMicros(ts) });
    return { account, market };
  } catch (thrown) {
    throw thrown instanceof Impossible ? new ImpossibleRecord(record, thrown.message) : thrown;
  }
}
