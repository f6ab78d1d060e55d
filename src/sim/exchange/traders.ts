import { derive, randomHex, sequence, wander } from "../random.ts";
import type { MatchingEngine } from "./engine.ts";
import { type Order, type OrderRequest, signed } from "./orders.ts";

/** In units of 10^-8. */
const MARKETS = [
  { id: "BTC-USD", price: 64_000e8, tick: 0.5e8, lot: 0.001e8 },
  { id: "ETH-USD", price: 3_100e8, tick: 0.05e8, lot: 0.01e8 },
  { id: "CC-USD", price: 0.15e8, tick: 0.00001e8, lot: 250e8 },
];

type Market = (typeof MARKETS)[number];

const MAX_RESTING = 90;
const MAX_ARMED = 40;
const MOVES_PER_FUNDING = 600;

export const partyOf = (hint: string): string => `${hint}::1220${randomHex(derive(0, hint), 32)}`;

/** Seeded order flow: the same seed makes the same moves. */
export class Traders {
  readonly accounts: readonly string[];
  readonly #engine: MatchingEngine;
  readonly #seed: number;
  readonly #random: () => number;
  #moves = 0;

  constructor(engine: MatchingEngine, seed: number, accounts: number) {
    this.accounts = Array.from({ length: accounts }, (_, index) => partyOf(`trader-${index + 1}`));
    this.#engine = engine;
    this.#seed = seed;
    this.#random = sequence(derive(seed, "traders"));
  }

  move(): void {
    const engine = this.#engine;
    const market = this.#pick(MARKETS);
    const mark = this.#priceOf(market);
    engine.mark(market.id, mark);
    if (++this.#moves % MOVES_PER_FUNDING === 0) {
      for (const funded of MARKETS) engine.fund(funded.id, this.#priceOf(funded) / 90_001n);
      engine.note("funding_round", { round: this.#moves / MOVES_PER_FUNDING });
    }

    const resting = [...engine.resting];
    const [oldestTrigger] = engine.armed;
    const roll = this.#random();
    if (resting[0] && resting.length > MAX_RESTING) engine.close(resting[0], "expired");
    else if (oldestTrigger && engine.armed.size > MAX_ARMED) engine.disarm(oldestTrigger, "by the trader");
    else if (roll < 0.55 || resting.length < 6) engine.submit(this.#quote(market));
    else if (roll < 0.83) engine.submit(this.#take(market));
    else if (roll < 0.92) engine.close(this.#pick(resting), "cancelled", "by the trader");
    else if (roll < 0.99) this.#amend(this.#pick(resting));
    else
      engine.liquidate(
        roll < 0.997 ? "liquidation" : "adl",
        this.#pick(this.accounts.slice(1)),
        this.accounts[0] as string,
        market.id,
        mark,
      );
  }

  #pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.#random() * items.length)] as Item;
  }

  #perhaps<Value>(chance: number, value: Value): Value | undefined {
    return this.#random() < chance ? value : undefined;
  }

  #priceOf({ id, price, tick }: Market): bigint {
    const seed = derive(this.#seed, id);
    const drift = 0.02 * wander(seed, this.#moves / 1_500) + 0.004 * wander(seed + 1, this.#moves / 60);
    return BigInt(Math.round((price * (1 + drift)) / tick) * tick);
  }

  #order({ id, lot }: Market) {
    const size = BigInt(lot * Math.ceil(this.#random() * 40));
    return { account: this.#pick(this.accounts), market: id, side: this.#pick(["buy", "sell"] as const), size };
  }

  #amend(order: Order): void {
    const { lot, tick } = MARKETS.find(({ id }) => id === order.market) as Market;
    this.#engine.amend(order, BigInt(lot), this.#perhaps(0.6, BigInt(tick)));
  }

  #quote(market: Market): OrderRequest {
    const order = this.#order(market);
    const away = BigInt(market.tick * Math.floor(this.#random() * 40));
    const price = this.#priceOf(market) - signed(order.side, away);
    const clientOrderId = this.#perhaps(0.5, `quote-${this.#moves}`);
    return { ...order, tif: "gtc", price, postOnly: this.#random() < 0.3, clientOrderId };
  }

  #take(market: Market): OrderRequest {
    const order = this.#order(market);
    const ahead = (ticks: number) => this.#priceOf(market) + signed(order.side, BigInt(market.tick * ticks));
    const plain = {
      ...order,
      tif: this.#random() < 0.15 ? "fok" : "ioc",
      price: this.#perhaps(0.5, ahead(80)),
    } as const;
    if (this.#random() < 0.7) return { ...plain, reduceOnly: this.#random() < 0.15 };
    return {
      ...plain,
      tpTriggerPrice: ahead(120),
      tpLimitPrice: this.#perhaps(0.5, ahead(20)),
      tpSize: this.#perhaps(0.5, order.size),
      slTriggerPrice: ahead(-120),
      slLimitPrice: this.#perhaps(0.5, ahead(-300)),
      slSize: this.#perhaps(0.5, order.size),
    };
  }
}
