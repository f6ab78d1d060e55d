import { isEqual } from "es-toolkit";
import { MINUTE, nowSeconds } from "../../../../core/time.ts";
import { atNextBlock, fetchHeader, nullIfFailed } from "../../chain.ts";
import type { RpcClient } from "../../rpc/client.ts";
import type { EventsState } from "../state.ts";
import type { SumsCoverage } from "./coverage.ts";

/** Finds the times of the blocks at which series begin and end. Without one, the tables are still indexed. */
export class BlockTimes {
  readonly #rpc: RpcClient;
  readonly #coverage: SumsCoverage;
  #failure: { block: number; at: number } | undefined;

  constructor(rpc: RpcClient, coverage: SumsCoverage) {
    this.#rpc = rpc;
    this.#coverage = coverage;
  }

  get problem(): string | undefined {
    return this.#failure && `No node gives the header of block ${this.#failure.block}, whose time the series need.`;
  }

  retry(): void {
    this.#failure = undefined;
  }

  /**
   * The times that the state needs, or undefined if it has just those.
   *
   * @param after Any later block is asked for again, since a reorg may have replaced it.
   */
  async update(state: EventsState, after = state.cursor): Promise<EventsState["blockTimes"] | undefined> {
    if (this.#failure && nowSeconds() >= this.#failure.at + MINUTE) this.retry();
    const timeOf = async (block: number) =>
      (block <= after ? state.blockTimes[block] : undefined) ?? (await this.#fetch(block));
    const entries = await Promise.all(this.#coverage.edges(state).map(async (block) => [block, await timeOf(block)]));
    const times = Object.fromEntries(entries.filter(([, time]) => time !== undefined));
    return isEqual(times, state.blockTimes) ? undefined : times;
  }

  async #fetch(height: number): Promise<number | undefined> {
    if (this.#failure) return undefined;
    const rpc = this.#rpc;
    const header = await atNextBlock(rpc, height, (block) => fetchHeader(rpc, { block })).catch(nullIfFailed);
    if (!header) this.#failure = { block: height, at: nowSeconds() };
    return header?.time;
  }
}
