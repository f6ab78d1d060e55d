// A chain that grows with the clock, and remembers the branches that it has abandoned.
import { nowSeconds } from "../../../src/core/time.ts";
import { MAX_LAG, OTHER_TOKEN } from "./events-config.ts";

export const BLOCK_SECONDS = 12;

export const stretchOf = (blocks, busy, pools) => ({
  ...{ blocks, transfers: busy, holders: 6, pools, swaps: Math.ceil(busy / 2), constructorLogs: true },
  also: [{ token: OTHER_TOKEN, transfers: Math.ceil(busy / 10), holders: 2 }],
});

export class Branches {
  #chain;
  #abandoned = [];
  logs;
  head;

  constructor(chain) {
    this.#chain = chain;
  }

  async load() {
    this.head = await this.#chain.header();
    this.logs = await this.#chain.logs();
    return this;
  }

  /** Replaces the newest `depth` blocks, and mines those that are due. */
  async grow(depth = 0) {
    const blocks = depth + Math.floor((nowSeconds() - this.head.time) / BLOCK_SECONDS);
    if (blocks === 0) return;
    if (depth > 0) this.#abandoned.push({ logs: this.logs, head: this.head.block, until: nowSeconds() });
    const busy = Math.min(blocks, 15);
    await this.#chain.reorg(depth, stretchOf(blocks, busy, Math.floor(busy / 10)));
    await this.load();
  }

  /** What a source that is at the block, and no more than `lag` seconds behind, may take for the chain's logs, the true ones first. */
  credibleLogs({ block = 0, lag = MAX_LAG }) {
    const recent = this.#abandoned.filter(({ head, until }) => head >= block && until >= nowSeconds() - lag - 1);
    return [this, ...recent].map(({ logs }) => logs);
  }
}
