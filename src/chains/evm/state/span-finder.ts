import { memoize } from "es-toolkit";
import { DAY, describeDuration, isoDay, nowSeconds } from "../../../core/time.ts";
import type { Head, Span } from "../../../sync/grid/state.ts";
import { type Header, nullIfFailed } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import { Caller } from "./caller.ts";
import type { EvmSource } from "./evm-source.ts";
import { Reader } from "./reader.ts";
import type { EvmSeries } from "./series.ts";
import { Timeline } from "./timeline.ts";

/** A series' blocks cannot be squared with the chain. The message says why. */
export class ImpossibleSpanError extends Error {}

/** A start that the chain will not reach within this time is taken for a mistake. */
const MAX_WAIT_FOR_START = DAY;

/** The chain's speed is measured over this many blocks. */
const BLOCKS_TO_TIME = 1_000;

/** No blockchain is older. */
const EARLIEST_TIME = Date.UTC(2009, 0) / 1000;

/** Finds where the blocks of series lie in time, below one head. */
export class SpanFinder {
  readonly #timeline: Timeline;
  readonly #caller: Caller;
  readonly #reader: Reader;
  readonly #head: Head;

  /** An empty read is far lighter than a header, which is left for a node without the block's state. */
  readonly #blockAt = memoize(async (height: number): Promise<Header> => {
    if (!this.#timeline.get(height)) await this.#reader.open(height, []).catch(nullIfFailed);
    return this.#caller.blocks.header(height);
  });

  constructor(rpc: RpcClient, source: EvmSource, head: Head) {
    this.#timeline = new Timeline(source.spacing);
    this.#timeline.add({ block: head.block, time: head.time });
    this.#caller = new Caller(rpc, source, this.#timeline, head);
    this.#reader = new Reader(this.#caller);
    this.#head = head;
  }

  /** `newestPoint` stands in for the start of a contract that is not there yet. */
  async find(series: EvmSeries, known: Span | null, newestPoint: number): Promise<Span> {
    const { id, contract, request, startBlock, endBlock } = series;
    const until = endBlock === null ? null : ((await this.#finalBlockAt(endBlock + 1))?.time ?? null);
    if (known && !known.provisional && (known.firstBlock !== null || until === null || until > known.from)) {
      return { ...known, until };
    }

    const start = startBlock ?? (await this.#caller.firstBlock(request, endBlock));
    if (start === null && until !== null) {
      const lack = request.reads === "balance" ? "was never used" : "has no code";
      throw new ImpossibleSpanError(`${contract} ${lack} up to the endBlock of ${id}, ${endBlock}.`);
    }
    if (start === null) return { firstBlock: null, from: newestPoint, until };

    // Ethereum's block 0 claims to be from 1970.
    const height = Math.max(1, start);
    const first = await this.#finalBlockAt(height);
    if (!first) {
      await this.#refuseFarStart(id, height);
      return { firstBlock: height, from: this.#head.horizon + 1, until, provisional: "ahead" };
    }
    if (first.time < EARLIEST_TIME) {
      throw new ImpossibleSpanError(
        `The first block of ${id}, ${first.block}, is dated ${isoDay(first.time)}: set a startBlock with a true time.`,
      );
    }
    if (startBlock === null && (await this.#reader.read(first.block, [series]))[series.key] === "no-code") {
      throw new Error(`The nodes disagree about when ${contract} was deployed.`);
    }
    return { firstBlock: first.block, from: first.time, until };
  }

  async #refuseFarStart(id: string, startBlock: number): Promise<void> {
    const head = this.#head;
    if (startBlock <= head.block) return;
    const earlier = head.block > 1 ? await this.#blockAt(Math.max(1, head.block - BLOCKS_TO_TIME)) : head;
    const secondsPerBlock = (head.time - earlier.time) / Math.max(1, head.block - earlier.block);
    const wait = head.time + (startBlock - head.block) * secondsPerBlock - nowSeconds();
    // On a young chain even a start with a digit too many is less than a day away.
    if (wait <= MAX_WAIT_FOR_START && startBlock <= 2 * head.block + 100) return;
    const when = wait > 0 ? `, and would be reached in about ${describeDuration(wait)}` : "";
    throw new ImpossibleSpanError(
      `The startBlock of ${id}, ${startBlock}, lies far beyond the head, ${head.block}${when}. Look for a typo.`,
    );
  }

  /** Null while the block lies ahead, or could yet be replaced. */
  async #finalBlockAt(height: number): Promise<Header | null> {
    const header = height <= this.#head.block ? await this.#blockAt(height) : null;
    return header && header.time <= this.#head.horizon ? header : null;
  }
}
