// Chooses how many blocks to read at once, and reads the next ranges side by side while the last one commits.
import { clamp, sumBy } from "es-toolkit";
import { BudgetSpentError, HaltError } from "../../../core/errors.ts";
import type { Budget } from "../../../core/meter.ts";
import { readLimit } from "../../../sync/stream/event-log.ts";
import type { RpcClient } from "../rpc/client.ts";
import { BYTES_PER_LOG, bytesOf, TooMuchError } from "./log-call.ts";
import { CALLS_PER_RANGE } from "./log-fetcher.ts";
import { type LogNotes, logNotes } from "./log-notes.ts";
import { type RangeRequest, type RangeResult, readRange } from "./range-reader.ts";

/** The blocks from `from` to `to` are wanted, and the first of them are to be given now. */
export type Reading = Omit<
  RangeRequest,
  "maxBytes" | "logsPerBlock" | "callsForChildren" | "earlierChildren" | "onChildrenKnown"
>;

interface Slot {
  from: number;
  to: number;
  result: Promise<RangeResult>;
  childrenKnown: Promise<unknown>;
}

const FIRST_SPAN = 100;
const MAX_GROWTH = 8;
const MAX_RANGES_AHEAD = 5;

/** So many logs tell how dense they are, and the span may then grow faster. */
const SAMPLE = { logs: 50, maxGrowth: 64 };

/**
 * A list that is not clearly shorter than the endpoint's longest may have been cut, and takes two more calls to test.
 * So one range is made this much longer than the rest.
 */
const STRETCH = 1.4;

/** A range gets this many times the room that it is expected to need. */
const HEADROOM = 4;

/** A block cannot be read in parts, so by itself it gets this much: some 100,000 logs. */
const MAX_BLOCK_BYTES = 60_000_000;

/** What a range may cost, where its logs lack their time. */
const REQUESTS_PER_RANGE = 24;

/** Naming a factory's children is worth this many calls, where other contracts may have many logs of their topics. */
const CALLS_FOR_CHILDREN = 5;

/** Each block's receipts take a request. */
const BLOCKS_BY_RECEIPTS = 8;

export class ReadAhead {
  #slots: Slot[] = [];
  /** What the slots were started for. */
  #key = "";
  #span = FIRST_SPAN;
  #logsPerBlock = 1;
  /** The span has stopped growing fast, so ranges that are started ahead will be of a useful size. */
  #isSettled = false;
  /** Those of the endpoint that the longer range is for, and whether that range is still to begin. */
  #stretch: { notes?: LogNotes; isDue: boolean } = { isDue: false };
  /** A range has had more logs that were not wanted than logs that were. */
  #hasWasted = false;
  /** A block that had no room among others. */
  #largeBlock = -1;

  /** Whether a range that begins at the block is being read. */
  has(from: number): boolean {
    return this.#slots[0]?.from === from;
  }

  clear(): void {
    this.#slots = [];
  }

  /** Reads the first blocks. Only with `ahead` are the next begun too, which must be final. */
  async next(rpc: RpcClient, reading: Reading, budget: Budget, ahead: boolean): Promise<RangeResult> {
    const key = reading.filters.map(({ filter }) => filter.id).join();
    if (key !== this.#key || !this.has(reading.from) || !ahead) this.clear();
    this.#key = key;

    for (;;) {
      const wasStarted = this.#slots.length > 0;
      const affordable = Math.min(MAX_RANGES_AHEAD, budget.connections, budget.requests / REQUESTS_PER_RANGE - 1);
      this.#fill(rpc, reading, budget, ahead && this.#isSettled ? 1 + Math.floor(affordable) : 1);
      const slot = this.#slots.shift() as Slot;
      try {
        const result = await slot.result;
        if (result.wasRetried) this.clear();
        this.#learn(slot, result, budget);
        return result;
      } catch (error) {
        this.clear();
        if (error instanceof TooMuchError) this.#narrow(slot, error);
        else if (!(error instanceof BudgetSpentError)) throw error;
        // One that was begun ahead may have failed for the budget of an earlier step.
        else if (!wasStarted) throw this.#afterBudgetSpent(slot, error);
      }
    }
  }

  #fill(rpc: RpcClient, reading: Reading, budget: Budget, count: number): void {
    while (this.#slots.length < count) {
      const previous = this.#slots.at(-1);
      const from = previous ? previous.to + 1 : reading.from;
      if (from > reading.to) return;
      const usual = Math.floor(this.#span * (this.#stretch.isDue && count > 1 ? STRETCH : 1));
      this.#stretch.isDue &&= count === 1;
      const span = reading.receipts ? Math.min(usual, BLOCKS_BY_RECEIPTS) : usual;
      const large = this.#largeBlock;
      const to = Math.min(reading.to, from + span - 1, large >= from ? Math.max(from, large - 1) : reading.to);
      const isLarge = from === large;
      if (previous && (isLarge || previous.from === large)) return;

      const own = Promise.withResolvers<void>();
      const result = readRange(rpc, {
        ...reading,
        from,
        to,
        maxBytes: isLarge ? MAX_BLOCK_BYTES : HEADROOM * targetBytes(budget),
        logsPerBlock: isLarge ? Number.POSITIVE_INFINITY : this.#logsPerBlock,
        callsForChildren: count > 1 && !this.#hasWasted ? 1 : CALLS_FOR_CHILDREN,
        overlapFrom: isLarge || previous ? undefined : reading.overlapFrom,
        known: reading.known?.block.block === to ? reading.known : undefined,
        earlierChildren: previous?.childrenKnown,
        onChildrenKnown: own.resolve,
      });
      const childrenKnown = Promise.all([previous?.childrenKnown, Promise.race([own.promise, result])]);
      // Nobody waits for the ranges that follow one that fails.
      childrenKnown.catch(() => {});
      this.#slots.push({ from, to, result, childrenKnown });
    }
  }

  #learn({ from, to }: Slot, { logs, bytes, endpoint }: RangeResult, budget: Budget): void {
    this.#hasWasted ||= 2 * sumBy(logs, bytesOf) < bytes;
    const blocks = to - from + 1;
    this.#logsPerBlock = bytes / BYTES_PER_LOG / blocks;
    const fitting = Math.min((blocks * targetBytes(budget)) / bytes, CALLS_PER_RANGE * endpoint.logLimits.blocks.value);
    // A range that was cut short by the head, or by a large block, says little about longer ones.
    const growth = bytes >= SAMPLE.logs * BYTES_PER_LOG ? SAMPLE.maxGrowth : MAX_GROWTH;
    const most = Math.max(this.#span, growth * blocks);
    this.#isSettled = fitting <= most;
    this.#span = Math.floor(clamp(fitting, 1, most));
    const notes = logNotes(endpoint);
    if (notes !== this.#stretch.notes) this.#stretch = { notes, isDue: true };
  }

  #narrow({ from, to }: Slot, error: TooMuchError): void {
    const { block } = error;
    if (from === this.#largeBlock) throw new HaltError(error.message);
    if (block !== null) this.#largeBlock = Math.max(from, block);
    this.#span = Math.max(1, Math.floor(((block ?? to) - from + 1) / HEADROOM));
  }

  #afterBudgetSpent({ from, to }: Slot, error: BudgetSpentError): BudgetSpentError {
    this.#span = Math.ceil((to - from + 1) / 2);
    this.#isSettled = false;
    return error;
  }
}

/** A page has nearly as many logs as the engine takes at once: a round number of them would look like a cut. */
function targetBytes(budget: Budget): number {
  return readLimit(budget).events * (BYTES_PER_LOG + 60);
}
