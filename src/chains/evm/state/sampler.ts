import { BudgetSpentError } from "../../../core/errors.ts";
import type { Point } from "../../../sync/grid/point-table.ts";
import { type BlockTime, type GridState, isActive, type Span, spanOf } from "../../../sync/grid/state.ts";
import type { RpcClient } from "../rpc/client.ts";
import { RpcError } from "../rpc/faults.ts";
import { findBlock } from "./block-search.ts";
import { Caller } from "./caller.ts";
import { type OpenRead, Reader } from "./reader.ts";
import type { EvmSeries } from "./series.ts";
import type { EvmSource } from "./source.ts";
import { Timeline } from "./timeline.ts";

/** Reads grid points and places series in time, below one head. It lives for a step, and what it learns with it. */
export class Sampler {
  readonly timeline: Timeline;
  readonly #caller: Caller;
  readonly #reader: Reader;
  readonly #head: NonNullable<GridState["head"]>;
  readonly #members: { series: EvmSeries; span: Span | null }[];
  readonly #times = new Map<number, Promise<number>>();

  constructor(rpc: RpcClient, source: EvmSource, state: GridState, head: NonNullable<GridState["head"]>) {
    this.timeline = new Timeline(source.spacing);
    this.#caller = new Caller(rpc, source, this.timeline, head);
    this.#reader = new Reader(this.#caller);
    this.#head = head;
    this.#members = source.series.map((series) => ({ series, span: spanOf(state, series) }));

    const starts = this.#members.flatMap(({ span }) =>
      span?.firstBlock != null && !span.doubt ? [{ block: span.firstBlock, time: span.from }] : [],
    );
    this.know([head, ...starts]);
  }

  know(blocks: readonly BlockTime[]): void {
    for (const { block, time } of blocks) this.timeline.add({ block, time });
  }

  /** Finds the instant's block and reads every series there. */
  async sample(ts: number): Promise<Point> {
    const opened = new Map<number, OpenRead>();
    let failure: RpcError | undefined;
    const header = (block: number) => this.#caller.header(block);
    const read = async (block: number) => {
      if (failure || !this.#caller.tellsTime(block)) return header(block);
      try {
        return opened.set(block, await this.#reader.open(block, this.#activeAt(block)));
      } catch (error) {
        if (!(error instanceof RpcError)) throw error;
        // The guess may be a block that the node cannot read, next to the right one, which it can.
        failure = error;
        opened.set(block, () => Promise.reject(error));
        return header(block);
      }
    };

    const { block, time } = await findBlock(this.timeline, ts, { header, read }).catch((error: unknown) => {
      // A read that hung until the step was over would otherwise be first in line for ever.
      throw error instanceof BudgetSpentError ? (failure ?? error) : error;
    });
    const finish = opened.get(block) ?? (await this.#reader.open(block, this.#activeAt(block)));
    return { ts, block, blockTime: time, readings: await finish() };
  }

  /** Reads, at a stored point's own block, only the series that it lacks. Null if it lacks none. */
  async complete(point: Point): Promise<{ point: Point; added: string[] } | null> {
    const lacking = this.#activeAt(point.block).filter(({ key }) => !(key in point.readings));
    if (lacking.length === 0) return null;
    const added = await this.#reader.read(point.block, lacking);
    return { point: { ...point, readings: { ...point.readings, ...added } }, added: Object.keys(added) };
  }

  /** Where the series' blocks lie in time. `newestPoint` stands in for the start of a contract that is not there. */
  async locate(series: EvmSeries, known: Span | null, newestPoint: number): Promise<Span> {
    const { startBlock, endBlock } = series;
    const until = endBlock === null ? null : await this.#finalTimeOf(endBlock + 1);
    if (known && !known.doubt) return { ...known, until };

    const start = startBlock ?? (await this.#caller.deployment(series.contract, endBlock));
    if (start === null) return { firstBlock: null, from: newestPoint, until };

    // Ethereum's block 0 claims to be from 1970.
    const firstBlock = Math.max(1, start);
    if (startBlock === null && (await this.#reader.read(firstBlock, [series]))[series.key] === "no-code") {
      throw new Error(`The nodes disagree about when ${series.contract} was deployed.`);
    }
    const from = await this.#finalTimeOf(firstBlock);
    return from === null
      ? { firstBlock, from: this.#head.horizon + 1, until, doubt: "ahead" }
      : { firstBlock, from, until };
  }

  /** Null while the block lies ahead, or could yet be replaced. */
  async #finalTimeOf(block: number): Promise<number | null> {
    if (block > this.#head.block) return null;
    const asked = this.#times.get(block) ?? this.#timeOf(block);
    this.#times.set(block, asked);
    return (await asked) <= this.#head.horizon ? asked : null;
  }

  /** An empty read is far lighter than a header, which is left for a node without the block's state. */
  async #timeOf(block: number): Promise<number> {
    if (!this.timeline.get(block)) {
      await this.#reader.open(block, []).catch((error: unknown) => {
        if (!(error instanceof RpcError)) throw error;
      });
    }
    return (await this.#caller.header(block)).time;
  }

  #activeAt(block: number): EvmSeries[] {
    return this.#members.filter(({ series, span }) => isActive(series, span, block)).map(({ series }) => series);
  }
}
