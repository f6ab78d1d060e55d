// Chooses how many blocks to read at once, and reads the next ranges side by side while the last one commits.
import { clamp, sumBy } from "es-toolkit";
import { BudgetSpentError, HaltError } from "../../../core/errors.ts";
import type { Budget } from "../../../core/meter.ts";
import { readLimit } from "../../../sync/stream/event-log.ts";
import type { RpcClient } from "../rpc/client.ts";
import { BYTES_PER_LOG, bytesOf, TooMuchError } from "./log-call.ts";
import { CALLS_PER_RANGE, CLEARLY_SHORTER } from "./log-fetcher.ts";
import { type LogNotes, logNotes } from "./log-notes.ts";
import { type RangeRequest, type RangeResult, readRange } from "./range-reader.ts";

/** The blocks from `from` to `to` are wanted, and the first of them are to be given now. */
export type Reading = Omit<
  RangeRequest,
  "maxBytes" | "logsPerBlock" | "callsForChildren" | "earlierChildren" | "onChildrenKnown"
>;

interface PendingRange {
  from: number;
  to: number;
  result: Promise<RangeResult>;
  childrenKnown: Promise<unknown>;
  isRead: boolean;
  /** It holds what is left of a range whose first page has been given. */
  isRest?: true;
}

const FIRST_SPAN = 100;
const MAX_GROWTH = 8;

/** Logs that wait take memory, so only a node that cannot keep up otherwise is asked for many ranges at once. */
const RANGES_AHEAD = { min: 2, max: 5 };

/** A range that is read ahead is given out in so many pages, which share its calls. */
const PAGES_PER_RANGE = 2;

/** So many logs tell how dense they are, and the span may then grow faster. */
const SAMPLE = { logs: 50, maxGrowth: 128 };

/**
 * A list that is not clearly shorter than the endpoint's longest may have been cut, and takes two more calls to test.
 * So one range is made this much longer than the rest.
 */
const STRETCH = 1.4;

/** A range has room for this many pages. */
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
  #pending: PendingRange[] = [];
  /** The filters that the pending ranges were started for. */
  #key = "";
  #span = FIRST_SPAN;
  #logsPerBlock = 1;
  #rangesAhead = RANGES_AHEAD.min;
  /** How many ranges in a row had been read by the time that they were wanted. */
  #readyInARow = 0;
  /** A range has been too much, so the next keep all their headroom. */
  #hasOverrun = false;
  /** The span has stopped growing fast, so ranges that are started ahead will be of a useful size. */
  #isSettled = false;
  /** Those of the endpoint that the longer range is for, and whether that range is still to begin. */
  #stretch: { notes?: LogNotes; isDue: boolean } = { isDue: false };
  /** A range has had more logs that were not wanted than logs that were. */
  #fetchesUnwanted = false;
  /** A block that had no room among others. */
  #largeBlock = -1;

  /** The range that `next` gave last. */
  #given: Pick<PendingRange, "from" | "to"> | undefined;

  /** Whether a range that begins at the block is being read. */
  has(from: number): boolean {
    return this.#pending[0]?.from === from;
  }

  clear(): void {
    this.#pending = [];
  }

  /**
   * Awaits a check of the range just given. If that has left it no budget, the range is read again in shorter parts.
   */
  async afford<Result>(check: Promise<Result>): Promise<Result> {
    try {
      return await check;
    } catch (error) {
      if (!(error instanceof BudgetSpentError && this.#given)) throw error;
      this.clear();
      throw this.#afterBudgetSpent(this.#given, error);
    }
  }

  /** Reads the first blocks. Only with `ahead` are the next begun too, which must be final. */
  async next(rpc: RpcClient, reading: Reading, budget: Budget, ahead: boolean): Promise<RangeResult> {
    const key = reading.filters.map(({ filter }) => filter.id).join();
    if (key !== this.#key || !this.has(reading.from) || !ahead) this.clear();
    this.#key = key;

    const affordable = Math.floor(Math.min(budget.connections, budget.requests / REQUESTS_PER_RANGE - 1));
    for (;;) {
      const wasStarted = this.#pending.length > 0;
      this.#adaptToPace();
      this.#fill(rpc, reading, budget, ahead && this.#isSettled ? 1 + Math.min(this.#rangesAhead, affordable) : 1);
      const range = this.#pending.shift() as PendingRange;
      try {
        const result = await range.result;
        if (result.wasRetried) this.clear();
        this.#given = { from: range.from, to: range.to };
        const pages = ahead && affordable >= RANGES_AHEAD.max && !this.#hasOverrun ? PAGES_PER_RANGE : 1;
        if (!range.isRest) this.#learn(range, result, pages * pageBytes(budget));
        return ahead ? this.#firstPage(result, budget) : result;
      } catch (error) {
        this.clear();
        this.#hasOverrun ||= error instanceof TooMuchError || (error instanceof BudgetSpentError && !wasStarted);
        if (error instanceof TooMuchError) this.#narrow(range, error);
        else if (!(error instanceof BudgetSpentError)) throw error;
        // One that was begun ahead may have failed for the budget of an earlier step.
        else if (!wasStarted) throw this.#afterBudgetSpent(range, error);
      }
    }
  }

  /**
   * Ranges that were begun together also arrive together, so only a longer run without a wait shows that fewer will do.
   */
  #adaptToPace(): void {
    const [next] = this.#pending;
    if (!next || next.isRest) return;
    if (next.isRead && ++this.#readyInARow <= RANGES_AHEAD.max + 1) return;
    this.#readyInARow = 0;
    this.#rangesAhead = clamp(this.#rangesAhead + (next.isRead ? -1 : 1), RANGES_AHEAD.min, RANGES_AHEAD.max);
  }

  /** The rest of the range is the next to be given. */
  #firstPage(range: RangeResult, budget: Budget): RangeResult {
    const { logs } = range;
    const pages = Math.round(sumBy(logs, bytesOf) / pageBytes(budget));
    const edge = pages > 1 ? logs[Math.floor(logs.length / pages)] : undefined;
    const count = edge ? logs.findIndex(({ block }) => block > edge.block) : -1;
    if (!edge || count < 0) return range;

    const result = Promise.resolve({ ...range, logs: logs.slice(count), overlap: [], wasRetried: false });
    const { block, blockHash: hash, timestamp: time } = edge;
    const rest = { from: block + 1, to: range.last.block, result, childrenKnown: Promise.resolve() };
    this.#pending.unshift({ ...rest, isRead: true, isRest: true });
    return { ...range, logs: logs.slice(0, count), last: { block, hash, time } };
  }

  #fill(rpc: RpcClient, reading: Reading, budget: Budget, count: number): void {
    while (this.#pending.length < count) {
      const previous = this.#pending.at(-1);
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
        maxBytes: isLarge ? MAX_BLOCK_BYTES : HEADROOM * pageBytes(budget),
        logsPerBlock: isLarge ? Number.POSITIVE_INFINITY : this.#logsPerBlock,
        callsForChildren: count > 1 && !this.#fetchesUnwanted ? 1 : CALLS_FOR_CHILDREN,
        overlapFrom: isLarge || previous ? undefined : reading.overlapFrom,
        known: reading.known?.block.block === to ? reading.known : undefined,
        earlierChildren: previous?.childrenKnown,
        onChildrenKnown: own.resolve,
      });
      const childrenKnown = Promise.all([previous?.childrenKnown, Promise.race([own.promise, result])]);
      const range = { from, to, result, childrenKnown, isRead: false };
      // When a range fails, those after it are dropped, and nothing else would handle their rejections.
      childrenKnown.catch(() => {});
      result.then(() => Object.assign(range, { isRead: true })).catch(() => {});
      this.#pending.push(range);
    }
  }

  #learn({ from, to }: PendingRange, { logs, bytes, endpoint }: RangeResult, targetBytes: number): void {
    this.#fetchesUnwanted ||= 2 * sumBy(logs, bytesOf) < bytes;
    const blocks = to - from + 1;
    this.#logsPerBlock = bytes / BYTES_PER_LOG / blocks;
    const fitting = Math.min((blocks * targetBytes) / bytes, CALLS_PER_RANGE * endpoint.logLimits.blocks.value);
    // A range that was cut short by the head, or by a large block, says little about longer ones.
    const growth = bytes >= SAMPLE.logs * BYTES_PER_LOG ? SAMPLE.maxGrowth : MAX_GROWTH;
    const most = Math.max(this.#span, growth * blocks);
    this.#isSettled = fitting <= most;
    const notes = logNotes(endpoint);
    this.#span = Math.floor(withoutTests(clamp(fitting, 1, most), logs.length / blocks, notes));
    if (notes !== this.#stretch.notes) this.#stretch = { notes, isDue: true };
  }

  #narrow({ from, to }: PendingRange, error: TooMuchError): void {
    const { block } = error;
    if (from === this.#largeBlock) throw new HaltError(error.message);
    if (block !== null) this.#largeBlock = Math.max(from, block);
    this.#span = Math.max(1, Math.floor(((block ?? to) - from + 1) / HEADROOM));
  }

  #afterBudgetSpent({ from, to }: Pick<PendingRange, "from" | "to">, error: BudgetSpentError): BudgetSpentError {
    this.#span = Math.ceil((to - from + 1) / 2);
    this.#isSettled = false;
    return error;
  }
}

/**
 * Where a cap has kept the longer range from being longer, a little fewer blocks cost less than a test of each list.
 */
function withoutTests(span: number, logsPerBlock: number, { longest }: LogNotes): number {
  const untested = (0.97 * CLEARLY_SHORTER * longest) / logsPerBlock;
  return untested >= Math.max(1, 0.7 * span) ? Math.min(span, untested) : span;
}

/**
 * Nearly as many logs as the engine takes at once. Exactly as many would be a round number, which looks like a cut
 * list.
 */
function pageBytes(budget: Budget): number {
  return readLimit(budget).events * (BYTES_PER_LOG + 60);
}
