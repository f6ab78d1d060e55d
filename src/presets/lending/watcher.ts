import { gte } from "drizzle-orm";
import { chunk, pickBy } from "es-toolkit";
import type { ChainContext, Watcher } from "../../chains/soroban/protocol.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Host } from "../../runtime/source.ts";
import { remove, upsert, type Write } from "../../store/write.ts";
import { readMarkets, type Snapshot } from "./bootstrap.ts";
import { Borrowers } from "./borrowers.ts";
import { quotesAt } from "./health.ts";
import { MAX_MARKETS_PER_CALL, pollPrices } from "./prices.ts";
import { allMarkets } from "./queries.ts";
import { rank } from "./rank.ts";
import { ACCOUNTS_PER_PART, type Market, ranking, type Verdict, type Watch, watch } from "./schema.ts";
import type { Views } from "./views.ts";

export interface WatchOptions {
  priceSeconds: number;
  /** How many of the worst accounts to ask the contract about. */
  confirm: number;
}

const MAX_SYMBOL_LENGTH = 32;
const PER_CALL_KEY = "marketsPerCall";

/**
 * Polls prices, ranks the borrowers and has the worst confirmed. API requests only read what the watcher has stored,
 * so they never call a node.
 */
export class LendingWatcher implements Watcher<Snapshot> {
  readonly #host: Host;
  readonly #views: Views;
  readonly #options: WatchOptions;
  readonly #borrowers: Borrowers;
  #polled: Pick<Watch, "polledAt" | "prices"> = { polledAt: 0, prices: {} };
  #symbols: Watch["symbols"] = {};
  #verdicts: Watch["verdicts"] = {};
  /** When prices were last asked for, with or without success. */
  #askedAt = 0;
  #failure: string | null = null;
  /** Undefined until the first refresh. */
  #epoch: string | undefined;

  constructor(host: Host, views: Views, options: WatchOptions) {
    this.#host = host;
    this.#views = views;
    this.#options = options;
    this.#borrowers = new Borrowers(host.memory);
  }

  async refresh(chain: ChainContext, newCycle: boolean) {
    if (this.#epoch === undefined) await this.#resume(chain);
    else if (this.#epoch !== chain.state.epoch) this.#askedAt = 0;
    this.#epoch = chain.state.epoch;
    if (newCycle) {
      await this.#borrowers.recheck(chain.db, Math.floor(nowSeconds() / this.#host.settings.CYCLE_EVERY));
      this.#askedAt = 0;
      this.#host.memory.put(PER_CALL_KEY, MAX_MARKETS_PER_CALL);
      this.#symbols = pickBy(this.#symbols, (symbol) => symbol !== null) as Watch["symbols"];
    }

    const pollSeconds = Math.min(this.#options.priceSeconds, this.#host.maxLagSeconds / 3);
    const due = nowSeconds() >= this.#askedAt + pollSeconds;
    const rankedLedger = chain.state.cursor;
    const changed = await this.#borrowers.refresh(chain);
    if (!due && !changed) return { writes: [], problem: this.#problem };

    const markets = [...(await allMarkets(chain.db)).values()];
    if (due) await this.#poll(chain, markets);
    const writes = await this.#rank(chain, markets, { ...this.#polled, rankedLedger });
    return { writes, snapshot: due ? await this.#fillIn(chain, markets) : undefined, problem: this.#problem };
  }

  get #problem(): string | null {
    const overdue = nowSeconds() - this.#polled.polledAt > this.#host.maxLagSeconds;
    return this.#failure && overdue ? `Prices cannot be polled, so candidates are stale: ${this.#failure}` : null;
  }

  /** Goes on from what was stored. With no stored poll the database is new, so saved borrowers are not of this one. */
  async #resume({ db }: ChainContext): Promise<void> {
    const [stored] = await db.select().from(watch);
    if (!stored) return;
    this.#polled = { polledAt: stored.polledAt, prices: stored.prices };
    this.#askedAt = stored.polledAt;
    this.#symbols = stored.symbols;
    this.#verdicts = stored.verdicts;
    this.#borrowers.load();
  }

  async #poll(chain: ChainContext, markets: readonly Market[]): Promise<void> {
    const { memory } = this.#host;
    const polledAt = nowSeconds();
    const poll = await pollPrices(chain, this.#views, markets, memory.get(PER_CALL_KEY) ?? MAX_MARKETS_PER_CALL);
    if ("perCall" in poll) {
      memory.put(PER_CALL_KEY, poll.perCall);
      return this.#poll(chain, markets);
    }
    this.#askedAt = polledAt;
    this.#failure = "failure" in poll ? poll.failure : null;
    if ("failure" in poll) return;
    this.#polled = { polledAt, prices: poll.prices };
    this.#verdicts = {};
  }

  async #rank(
    chain: ChainContext,
    markets: readonly Market[],
    polled: Pick<Watch, "polledAt" | "prices" | "rankedLedger">,
  ): Promise<Write[]> {
    const quotes = quotesAt(markets, polled.prices, nowSeconds());
    const { liquidatable, unknown, healthy, close } = rank(this.#borrowers.all, quotes);
    await this.#confirm(chain, liquidatable.concat(healthy.slice(0, close)).slice(0, this.#options.confirm));
    if (!this.#failure) await this.#askSymbols(chain, markets);

    const parts = chunk(liquidatable.concat(unknown, healthy), ACCOUNTS_PER_PART);
    const counts = { liquidatable: liquidatable.length, unknown: unknown.length, healthy: healthy.length };
    const found = { counts, verdicts: this.#verdicts, symbols: this.#symbols };
    return [
      upsert(watch, [{ id: 1, ...polled, ...found }]),
      upsert(
        ranking,
        parts.map((accounts, part) => ({ part, accounts })),
      ),
      remove(ranking, gte(ranking.part, parts.length)),
    ];
  }

  /** A verdict lasts until the next prices, or until its account changes. */
  async #confirm(chain: ChainContext, worst: readonly number[]): Promise<void> {
    const isCurrent = (id: number, verdict?: Verdict) =>
      verdict && ("reason" in verdict || verdict.ledger >= (this.#borrowers.all.get(id)?.ledger ?? 0));
    const unasked = worst.filter((id) => !isCurrent(id, this.#verdicts[id])).slice(0, chain.viewsLeft);
    await Promise.all(
      unasked.map(async (id) => {
        const answer = await chain.view(this.#views.isLiquidatable(id));
        this.#verdicts[id] =
          answer.kind === "value" ? { ledger: answer.ledger, liquidatable: answer.value } : { reason: answer.reason };
      }),
    );
  }

  async #askSymbols(chain: ChainContext, markets: readonly Market[]): Promise<void> {
    const unasked = new Set(markets.map(({ asset }) => asset).filter((asset) => !(asset in this.#symbols)));
    await Promise.all(
      [...unasked].slice(0, chain.viewsLeft).map(async (asset) => {
        const answer = await chain.view(this.#views.symbol(asset));
        this.#symbols[asset] = answer.kind === "value" ? answer.value.slice(0, MAX_SYMBOL_LENGTH) : null;
      }),
    );
  }

  /**
   * Reads the params of markets that lack them. No view lists markets, so a bootstrap misses those with no position.
   */
  async #fillIn(chain: ChainContext, markets: readonly Market[]): Promise<Snapshot | undefined> {
    const lacking = markets.filter(({ params }) => !params).slice(0, chain.viewsLeft);
    if (lacking.length === 0) return undefined;
    const { snapshot } = await readMarkets(
      chain,
      this.#views,
      lacking.map(({ id }) => id),
    );
    return snapshot.markets.length > 0 ? snapshot : undefined;
  }
}
