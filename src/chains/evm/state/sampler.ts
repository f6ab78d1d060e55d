import { BudgetSpentError } from "../../../core/errors.ts";
import { RpcError } from "../../../net/fault.ts";
import type { Point } from "../../../sync/grid/point-table.ts";
import {
  type Anchor,
  type BlockTime,
  type GridState,
  type Head,
  isActive,
  type Span,
  spanOf,
} from "../../../sync/grid/state.ts";
import type { Header } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import { findBlock } from "./block-search.ts";
import { Caller } from "./caller.ts";
import type { EvmSource } from "./evm-source.ts";
import { type OpenRead, Reader } from "./reader.ts";
import type { EvmSeries } from "./series.ts";
import { Timeline } from "./timeline.ts";

/** Nodes serve abandoned blocks mostly near the head, so this close to it a point is worth one more header. */
const RECENT_BLOCKS = 16_000;

/** This close to the head of a chain without a spacing, every point's successor is checked, whatever its gap. */
const NEWEST_BLOCKS = 6_000;

/** In usual block times. */
const LONG_GAP = 1.5;

/** Reads grid points below one head. A sampler, and all that it learns of the chain, lasts for one step. */
export class Sampler {
  readonly #timeline: Timeline;
  readonly #caller: Caller;
  readonly #reader: Reader;
  readonly #head: Head;
  readonly #members: { series: EvmSeries; span: Span | null }[];

  constructor(rpc: RpcClient, source: EvmSource, state: GridState, head: Head) {
    this.#timeline = new Timeline(source.spacing);
    this.#caller = new Caller(rpc, source, this.#timeline, head);
    this.#reader = new Reader(this.#caller);
    this.#head = head;
    this.#members = source.series.map((series) => ({ series, span: spanOf(state, series) }));

    const starts = this.#members.flatMap(({ span }) =>
      span?.firstBlock != null && !span.provisional ? [{ block: span.firstBlock, time: span.from }] : [],
    );
    this.know([head, ...starts]);
  }

  know(blocks: readonly BlockTime[]): void {
    for (const { block, time } of blocks) this.#timeline.add({ block, time });
  }

  /** Finds the instant's block and reads every series there. `storedBlock` is tried first. For `onClose` see `Probes`. */
  async sample(ts: number, storedBlock?: number, onClose?: () => void): Promise<Point> {
    const { blocks } = this.#caller;
    // A read that was made by number does not count once the block's hash is known.
    const opened = new Map<string | number, OpenRead>();
    const identify = (block: number) => this.#timeline.knownHash(block) ?? block;
    const open = async (block: number): Promise<OpenRead> => {
      const id = identify(block);
      const read = opened.get(id) ?? (await this.#reader.open(block, this.#activeAt(block)));
      opened.set(id, read);
      return read;
    };

    let failure: RpcError | undefined;
    const header = (block: number) => blocks.header(block);
    const read = async (block: number) => {
      if (this.#needsSuccessor(block) && !this.#timeline.successor(block)) return blocks.successor(block);
      if (failure || !this.#caller.tellsTime(block) || opened.has(identify(block))) return header(block);
      return open(block).catch((error: unknown) => {
        if (!(error instanceof RpcError)) throw error;
        // The guess may be a block that the node cannot read, next to the right one, which it can.
        failure = error;
        opened.set(identify(block), () => Promise.reject(error));
        return header(block);
      });
    };

    try {
      if (storedBlock !== undefined) await blocks.successor(storedBlock).then(() => read(storedBlock));
      // Each check may show that a block of the search was of another branch. The search then goes on without it.
      for (;;) {
        const { block, time } = await findBlock(this.#timeline, ts, { header, read, onClose });
        const stillHolds = () =>
          this.#timeline.around(ts)[0]?.block === block && this.#timeline.get(block)?.time === time;
        if (this.#needsSuccessor(block) || !this.#timeline.rulesOutSuccessor({ block, time }, ts)) {
          const successor = await blocks.successor(block);
          // The check nearly always passes, so the read goes with it.
          if (this.#mayBeStray(successor, time, block === storedBlock))
            await Promise.all([blocks.successor(successor.block), stillHolds() && read(block)]);
          if (!stillHolds() || !this.#timeline.successor(block)) continue;
        }
        const finish = await open(block);
        const blockHash = this.#timeline.knownHash(block);
        if (stillHolds()) return { ts, block, blockTime: time, blockHash, readings: await finish() };
      }
    } catch (error) {
      // A read that hung until the step was over has failed. If it were only postponed, it would block every step.
      throw error instanceof BudgetSpentError ? (failure ?? error) : error;
    }
  }

  /** Reads, at a stored point's own block, only the series that it lacks. Null if it lacks none. */
  async complete(point: Point): Promise<{ point: Point; added: string[] } | null> {
    const lacking = this.#activeAt(point.block).filter(({ key }) => !(key in point.readings));
    if (lacking.length === 0) return null;
    this.#timeline.addStoredHash(point.block, point.blockHash);
    const added = await this.#reader.read(point.block, lacking);
    return { point: { ...point, readings: { ...point.readings, ...added } }, added: Object.keys(added) };
  }

  /** The first block after an instant that has been sampled, if its header was fetched. */
  anchor(ts: number): Anchor | undefined {
    const [own] = this.#timeline.around(ts);
    const successor = own && this.#timeline.successor(own.block);
    return successor?.hash && { ts, block: successor.block, hash: successor.hash };
  }

  /** A block is read by the hash that its successor gives it. Only old blocks of a chain with a spacing go without. */
  #needsSuccessor(block: number): boolean {
    return this.#timeline.spacing === null || block > this.#head.block - RECENT_BLOCKS;
  }

  /**
   * Whether to check a point's successor against the next block too. An abandoned block can be later than the chain's
   * own, and so end the search one block early. It then follows its parent by an unusually long gap.
   */
  #mayBeStray(successor: Header, parentTime: number, isStored: boolean): boolean {
    const depth = this.#head.block - successor.block;
    if (depth <= 0) return false;
    const isLate = successor.time - parentTime > Math.max(1, LONG_GAP * this.#timeline.secondsPerBlock(successor));
    return isLate || (!isStored && this.#timeline.spacing === null && depth < NEWEST_BLOCKS);
  }

  #activeAt(block: number): EvmSeries[] {
    return this.#members.filter(({ series, span }) => isActive(series, span, block)).map(({ series }) => series);
  }
}
