// Where the chain is: its newest block, the newest that may be read, and the newest that is final.

import { nowSeconds } from "../../../core/time.ts";
import { Fault, RpcError } from "../../../net/fault.ts";
import { atNextBlock, fetchFinalized, fetchHeader, type Header, MAX_FINALITY_SECONDS, parseHeader } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { type Block, parseBlock } from "./blocks.ts";
import type { EventsConfig } from "./config.ts";

export interface HeadStatus {
  latest: { block: Block; endpoint: Endpoint };
  /** The newest block that `finality` lets the source read. */
  readable: number;
  /** Blocks up to this one are committed with nothing kept to undo them. */
  finalized: number;
  /** When `readable` was the newest such block. */
  liveAt: number;
}

/** If one endpoint's newest block is older than this, the others are asked for theirs. */
const STALE_SECONDS = 30;

/** How far the final block is taken to be behind the head: at least, where the node does not say, and at most. */
const FINAL_DEPTH = { min: 16, unknown: 256, max: 10_000 };
const FINALIZED_KEPT_MS = 60_000;

export class ChainHead {
  readonly #rpc: RpcClient;
  readonly #finality: EventsConfig["finality"];
  #finalized: { block: number | null; untilMs: number } | undefined;
  /** For a `finality` in seconds: the newest block that was old enough at the last `fetch`. */
  #aged: Header | undefined;

  constructor(rpc: RpcClient, finality: EventsConfig["finality"]) {
    this.#rpc = rpc;
    this.#finality = finality;
  }

  async fetch(cursor: number): Promise<HeadStatus> {
    const [latest, tagged] = await Promise.all([this.#latest(cursor), this.#finalizedTag()]);
    const { block, time } = latest.block;
    const depth = tagged === null ? FINAL_DEPTH.unknown : Math.min(FINAL_DEPTH.max, block - tagged);
    const finalized = Math.max(-1, block - Math.max(FINAL_DEPTH.min, depth));
    const finality = this.#finality;
    if (finality === null) return { latest, readable: block, finalized, liveAt: time };
    if (typeof finality === "object") {
      const readable =
        "blocks" in finality ? block - finality.blocks : await this.#olderThan(latest.block, finality.seconds);
      return { latest, readable, finalized, liveAt: time };
    }

    const purpose = `The request for the ${finality} block`;
    const call = { method: "eth_getBlockByNumber", params: [finality, false], purpose, accept: parseHeader };
    const settled = await this.#rpc.call(call);
    // A wait for finality that is longer than usual counts as lag.
    return { latest, readable: settled.block, finalized, liveAt: Math.min(time, settled.time + MAX_FINALITY_SECONDS) };
  }

  /** From the first endpoint that is up to date, or else from the one that is furthest. */
  async #latest(cursor: number): Promise<HeadStatus["latest"]> {
    let best: HeadStatus["latest"] | undefined;
    const hasOthers = this.#rpc.endpoints.length > 1;
    try {
      return await this.#rpc.call({
        method: "eth_getBlockByNumber",
        params: ["latest", false],
        accept(result, endpoint) {
          const block = parseBlock(result);
          const isCurrent = block.block >= cursor && block.time >= nowSeconds() - STALE_SECONDS;
          if (isCurrent || !hasOthers) return { block, endpoint };
          if (!best || block.block > best.block.block) best = { block, endpoint };
          throw new Fault("behind", "its head is not of the present");
        },
      });
    } catch (error) {
      if (best && error instanceof RpcError) return best;
      throw error;
    }
  }

  async #finalizedTag(): Promise<number | null> {
    if (!this.#finalized || Date.now() > this.#finalized.untilMs) {
      const untilMs = Date.now() + FINALIZED_KEPT_MS;
      const header = await fetchFinalized(this.#rpc, false);
      this.#finalized = { block: header?.block ?? null, untilMs };
    }
    return this.#finalized.block;
  }

  /** The newest block that is so many seconds old. Guesses by the pace of blocks take turns with bisection. */
  async #olderThan(head: Header, seconds: number): Promise<number> {
    const time = nowSeconds() - seconds;
    if (head.time <= time) return head.block;
    const header = (height: number) => atNextBlock(this.#rpc, height, (block) => fetchHeader(this.#rpc, { block }));
    let [low, high] = [this.#aged ?? (await header(0)), head];
    if (low.time > time) return -1;
    for (let turn = 0; high.block - low.block > 1; turn++) {
      const share = turn % 3 === 2 ? 0.5 : (time + 0.5 - low.time) / (high.time - low.time);
      const height = low.block + Math.max(1, Math.floor(share * (high.block - low.block)));
      const probe = await header(height);
      if (probe.time <= time) low = probe;
      else high = { ...probe, block: height };
      this.#aged = low;
      // The blocks of one second need not be told apart.
      if (low.time === time && turn > 0) break;
    }
    return Math.min(low.block, head.block);
  }
}
