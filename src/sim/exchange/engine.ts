import type { WalEntry } from "../../chains/wal/writer.ts";
import { Accounts, asMoney } from "./accounts.ts";
import {
  asPayload,
  described,
  type Order,
  type OrderRequest,
  opposite,
  type Side,
  signed,
  smaller,
  type Trigger,
  unfilled,
} from "./orders.ts";

/** In hundred-thousandths of the notional. The maker's is a rebate. */
const FEES = { maker: -10n, taker: 45n };

type Party = Pick<Order, "account"> & Partial<Order>;

/** A price-time order book for each market, with triggers, funding and liquidations. */
export class MatchingEngine {
  readonly accounts = new Accounts();
  readonly resting = new Set<Order>();
  readonly armed = new Set<Trigger>();
  readonly #orders: Order[] = [];
  readonly #triggers: Trigger[] = [];
  readonly #fills: object[] = [];
  #entries: WalEntry[] = [];

  /** What has happened since the last call. */
  drain(): WalEntry[] {
    return this.#entries.splice(0);
  }

  books() {
    const positions = this.accounts.all.map((position) => position.describe());
    return {
      orders: this.#orders.map(described),
      fills: this.#fills,
      triggers: this.#triggers.map(described),
      positions,
    };
  }

  note(type: string, payload: object): void {
    this.#entries.push({ type, payload: asPayload(payload) });
  }

  submit(request: OrderRequest): void {
    const kind = request.price === undefined ? "market" : "limit";
    const accepted = { orderId: this.#nextOrderId(), kind, reduceOnly: false, postOnly: false, ...request } as const;
    const makers = this.#crossing(request);
    const reason = this.#rejection(request, makers);
    const order: Order = { ...accepted, filledSize: 0n, status: reason ? "rejected" : "open", reason };
    this.#orders.push(order);
    this.note(reason ? "order_rejected" : "order_accepted", { ...accepted, reason });
    if (reason) return;

    for (const maker of makers) {
      const size = smaller(unfilled(order), unfilled(maker));
      if (size > 0n) this.#fill("trade", order.market, order.side, maker.price as bigint, size, maker, order);
    }
    if (order.filledSize > 0n) this.#protect(order);
    if (unfilled(order) === 0n) return;
    if (order.tif === "gtc") this.resting.add(order);
    else this.close(order, "cancelled", "unfilled remainder");
  }

  /** Only ever away from the other side, so that it cannot cross. */
  amend(order: Order, more: bigint, retreat?: bigint): void {
    const price = retreat && (order.price as bigint) - signed(order.side, retreat);
    Object.assign(order, { size: order.size + more, price: price ?? order.price });
    this.note("order_amended", { orderId: order.orderId, size: order.size, price });
  }

  close(order: Order, status: "cancelled" | "expired", reason?: string): void {
    this.resting.delete(Object.assign(order, { status, reason }));
    this.note("order_closed", { orderId: order.orderId, status, reason });
  }

  disarm(trigger: Trigger, reason: string): void {
    this.armed.delete(Object.assign(trigger, { status: "cancelled", reason }));
    this.note("trigger_cancelled", { triggerId: trigger.triggerId, reason });
  }

  /** Fires the triggers that the price has reached. */
  mark(market: string, markPrice: bigint): void {
    for (const trigger of this.armed) {
      const reached = (trigger.direction === "above") === markPrice >= trigger.triggerPrice;
      if (trigger.market === market && reached) this.#fire(trigger, markPrice);
    }
  }

  /** Longs pay shorts this much for each 10^-8 of size. */
  fund(market: string, perUnit: bigint): void {
    for (const position of this.accounts.all.filter((one) => one.market === market && one.size !== 0n)) {
      position.funding -= position.size * perUnit;
      this.note("funding", { account: position.account, market, amount: asMoney(-position.size * perUnit) });
    }
  }

  /** Hands an account's position to another, outside the book. */
  liquidate(kind: "liquidation" | "adl", account: string, heir: string, market: string, price: bigint): void {
    const size = this.accounts.sizeOf(account, market);
    const side = size > 0n ? "sell" : "buy";
    if (size !== 0n) this.#fill(kind, market, side, price, -signed(side, size), { account: heir }, { account });
  }

  #nextOrderId(): string {
    return `o-${this.#orders.length + 1}`;
  }

  #crossing({ market, side, price }: OrderRequest): Order[] {
    const gain = (order: Order) => signed(side, (price ?? 0n) - (order.price as bigint));
    return [...this.resting]
      .filter((order) => order.market === market && order.side !== side && (price === undefined || gain(order) >= 0n))
      .sort((a, b) => Number(gain(b) - gain(a)));
  }

  #rejection({ account, market, side, size, tif, postOnly, reduceOnly }: OrderRequest, makers: Order[]) {
    if (postOnly && makers.length > 0) return "post-only order would cross";
    if (reduceOnly && -signed(side, this.accounts.sizeOf(account, market)) < size)
      return "would not reduce the position";
    if (tif === "fok" && makers.reduce((sum, maker) => sum + unfilled(maker), 0n) < size)
      return "cannot be filled whole";
    return undefined;
  }

  #fill(kind: string, market: string, takerSide: Side, price: bigint, size: bigint, maker: Party, taker: Party): void {
    const fill = { fillId: `f-${this.#fills.length / 2 + 1}`, market, kind, price, size };
    const sides: Record<string, unknown> = {};
    for (const [role, party, side] of [
      ["maker", maker, opposite(takerSide)],
      ["taker", taker, takerSide],
    ] as const) {
      const { account, orderId } = party;
      const position = this.accounts.of(account, market);
      const before = position.realized;
      const charged = (price * size * FEES[role]) / 100_000n;
      position.trade(signed(side, size), price);
      position.fees += charged;
      const [fee, realizedPnl] = [asMoney(charged), asMoney(position.realized - before)];
      this.#fills.push({ ...described(fill), role, account, orderId, side, fee, realizedPnl });
      Object.assign(sides, { [`${role}Account`]: account, [`${role}OrderId`]: orderId, [`${role}Fee`]: fee });
      if (orderId) this.#execute(party as Order, size);
    }
    this.note("fill", { ...fill, takerSide, ...sides });
  }

  #execute(order: Order, size: bigint): void {
    order.filledSize += size;
    order.status = unfilled(order) === 0n ? "filled" : "partially_filled";
    if (order.status === "filled") this.resting.delete(order);
  }

  #protect(order: Order): void {
    for (const kind of ["tp", "sl"] as const) {
      const triggerPrice = order[`${kind}TriggerPrice`];
      if (triggerPrice === undefined) continue;
      const placed = {
        triggerId: `t-${this.#triggers.length + 1}`,
        account: order.account,
        market: order.market,
        kind,
        side: opposite(order.side),
        direction: (order.side === "buy") === (kind === "tp") ? "above" : "below",
        triggerPrice,
        size: order[`${kind}Size`],
        limitPrice: order[`${kind}LimitPrice`],
        parentOrderId: order.orderId,
      } as const;
      const trigger = { ...placed, status: "armed" };
      this.#triggers.push(trigger);
      this.armed.add(trigger);
      this.note("trigger_placed", placed);
    }
  }

  #fire(trigger: Trigger, markPrice: bigint): void {
    const { triggerId, account, market, side, limitPrice: firedLimit } = trigger;
    const held = -signed(side, this.accounts.sizeOf(account, market));
    if (held <= 0n) {
      this.disarm(trigger, "position closed");
      return;
    }
    const fired = { markPrice, firedSize: smaller(trigger.size ?? held, held), firedLimit };
    const orderId = this.#nextOrderId();
    this.armed.delete(Object.assign(trigger, fired, { status: "fired", firedOrderId: orderId }));
    this.note("trigger_fired", { triggerId, ...fired, orderId });
    this.submit({ account, market, side, tif: "ioc", size: fired.firedSize, price: firedLimit, reduceOnly: true });
    for (const other of this.armed)
      if (other.parentOrderId === trigger.parentOrderId) this.disarm(other, "other half fired");
  }
}
