// Every log of a query from one endpoint, whatever its caps, and whether or not it admits to them.
import { chunk, range, sumBy } from "es-toolkit";
import { zeroAddress, zeroHash } from "viem";
import { Fault, RpcError } from "../../../net/fault.ts";
import { nullIfFailed } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { fetchReceiptLogs } from "./blocks.ts";
import { bytesOf, callForLogs, type List, type Refused, TooMuchError } from "./log-call.ts";
import { type LogNotes, logNotes } from "./log-notes.ts";
import type { RawLog } from "./model.ts";
import { identify } from "./order.ts";
import { type Query, queryTest } from "./queries.ts";
import { statedCap } from "./refusal.ts";

/** The endpoint has just refused a query without an address, so the queries have to be planned anew. */
export class AddressNeededError extends Error {}

/** A range is planned to take up to this many calls for each query, and is given up at four times as many. */
export const CALLS_PER_RANGE = 16;

/** A query that is expected to give more logs than this has a request to itself. */
const MAX_BATCHED_LOGS = 200;

/** Some nodes give an empty list at random, so one is asked for again where this many logs were expected. */
const EXPECTED_LOGS = 5;

/**
 * A list of fewer logs, for fewer blocks, is trusted unless the node is known to cut: a test would double a poll's
 * calls.
 */
const TRUSTED_BELOW = { logs: 10, blocks: 20 };

/** A list of several blocks is clearly shorter than the endpoint's longest below this share of it. */
export const CLEARLY_SHORTER = 0.8;

/** After a refusal that may be of a fixed cap, the range is widened this slowly. */
const CAUTIOUS_GROWTH = 1.05;

const blocksIn = ({ from, to }: Query) => to - from + 1;
const widthOf = ({ lists }: Query) => Math.max(...lists.map((list) => list?.length ?? 0));
const isRound = (length: number) => length % 50 === 0 || (length >= 64 && Number.isInteger(Math.log2(length)));

export class LogFetcher {
  readonly node: RpcClient;
  readonly notes: LogNotes;
  /** Of all the logs that it has fetched, wanted or not. */
  bytes = 0;
  readonly #limits: Endpoint["logLimits"];
  readonly #maxBytes: number;
  readonly #logsPerBlock: number;

  /** One for each range that is read. `logsPerBlock` is a guess. */
  constructor(rpc: RpcClient, endpoint: Endpoint, maxBytes: number, logsPerBlock: number) {
    this.node = rpc.via(endpoint);
    this.notes = logNotes(endpoint);
    this.#limits = endpoint.logLimits;
    this.#maxBytes = maxBytes;
    this.#logsPerBlock = logsPerBlock;
  }

  /** How many of a factory's children are asked for by their addresses, if that may take so many calls. */
  maxChildren(calls: number): number {
    return this.notes.needsAddress ? Number.POSITIVE_INFINITY : Math.max(100, calls * this.#limits.values.value);
  }

  /** The answers to as many queries as it takes. Each is in the node's order, and no log belongs to two. */
  async fetch(query: Query, splits = 0): Promise<RawLog[][]> {
    const { blocks, values } = this.#limits;
    if (widthOf(query) > values.value) {
      const place = query.lists.findIndex((list) => list?.length === widthOf(query));
      const parts = chunk(query.lists[place] ?? [], values.value);
      return this.#fetchAll(
        parts.map((part) => ({ ...query, lists: query.lists.with(place, part) })),
        splits,
      );
    }
    // The halves of a dense range are tried as they are, since the logs may all be in one of them.
    const most = splits > 0 ? (blocks.cap ?? Number.POSITIVE_INFINITY) : blocks.value;
    if (blocksIn(query) > most) {
      if (blocksIn(query) > 4 * CALLS_PER_RANGE * most) throw new TooMuchError(null);
      return this.#fetchCut(query, range(query.from + most, query.to + 1, most), splits);
    }

    let answer = await this.#ask(query);
    const isOddlyEmpty =
      "logs" in answer && answer.length === 0 && blocksIn(query) * this.#logsPerBlock >= EXPECTED_LOGS;
    if (isOddlyEmpty) answer = await this.#ask(query);
    if ("of" in answer) return this.#afterRefusal(query, answer, splits);
    return this.#confirmed(query, answer, splits);
  }

  /** One call, with nothing checked. Null if the node refuses it. */
  async peek(query: Query): Promise<RawLog[] | null> {
    const answer = await this.#ask(query, false).catch(nullIfFailed);
    return answer && "logs" in answer ? answer.logs : null;
  }

  /** The logs of one block that `wanted` accepts, from its receipts. */
  fromReceipts(block: number, wanted: (log: RawLog) => boolean): Promise<RawLog[]> {
    return fetchReceiptLogs(this.node, block, wanted).then((logs) => this.#countBytes(logs));
  }

  #countBytes(logs: RawLog[]): RawLog[] {
    for (const log of logs) {
      this.bytes += bytesOf(log);
      if (this.bytes > this.#maxBytes) throw new TooMuchError(log.block);
    }
    return logs;
  }

  async #fetchAll(queries: readonly Query[], splits: number): Promise<RawLog[][]> {
    return (await Promise.all(queries.map((query) => this.fetch(query, splits)))).flat();
  }

  /** Fetches the range in parts, a new one beginning at each of the blocks. */
  #fetchCut(query: Query, starts: readonly number[], splits: number): Promise<RawLog[][]> {
    const edges = [query.from, ...starts.filter((block) => block > query.from && block <= query.to), query.to + 1];
    const parts = edges.slice(1).map((end, index) => ({ ...query, from: edges[index] as number, to: end - 1 }));
    return this.#fetchAll(parts, splits);
  }

  #ask(query: Query, counts = true): Promise<List | Refused> {
    const { answered } = this.notes;
    // A refusal of one call can fail its whole batch, so a size that is new to the endpoint goes alone too.
    const isKnown = blocksIn(query) <= answered.blocks && widthOf(query) <= answered.values;
    const alone = !isKnown || blocksIn(query) * this.#logsPerBlock > MAX_BATCHED_LOGS;
    return callForLogs(this.node, query, { isKnown, alone, room: () => this.#maxBytes - (counts ? this.bytes : 0) });
  }

  async #afterRefusal(query: Query, refusal: Refused, splits: number): Promise<RawLog[][]> {
    const { blocks, values } = this.#limits;
    const { answered } = this.notes;
    const [size, width] = [blocksIn(query), widthOf(query)];
    if (refusal.of === "history") throw new Fault("pruned", refusal.fault.message);
    if (refusal.of === "no-address") {
      if (this.notes.needsAddress || query.lists[0]) throw refusal.fault;
      this.notes.needsAddress = true;
      throw new AddressNeededError();
    }

    if (refusal.of === "values" && width > 1) {
      values.refused(width, statedCap(refusal, width));
    } else if (refusal.of === "blocks" && size > 1 && (size > answered.blocks || statedCap(refusal, size))) {
      // Other parts of the range were refused at the same time, and must not each halve the cap again.
      blocks.refused(size, statedCap(refusal, size) ?? answered.blocks);
    } else if (refusal.of === "size" && size > 1) {
      const { suggestedTo: to } = refusal;
      const half = to !== null && to >= query.from && to < query.to ? to - query.from + 1 : Math.ceil(size / 2);
      if (splits < 2) blocks.shrink(half);
      const step = Math.max(half, Math.ceil(size / CALLS_PER_RANGE));
      return this.#fetchCut(query, range(query.from + step, query.to + 1, step), splits + 1);
    } else if (refusal.of !== "size" && width > answered.values && !(await this.#takesLists(query))) {
      if (answered.blocks === 0 && !(await this.#takesLists({ ...query, lists: [[zeroAddress]] }))) throw refusal.fault;
      if (width === 1) throw refusal.fault;
      values.shrink(Math.max(answered.values, width / 2));
    } else if (size > 1) {
      blocks.shrink(size > answered.blocks ? Math.max(answered.blocks, size / 2) : size / 2);
    } else {
      return [await this.fromReceipts(query.from, queryTest(query))];
    }
    return this.fetch(query);
  }

  /**
   * Tells a refusal of the lists from one of the range or the answer, by asking for one block and a topic of no log.
   */
  async #takesLists({ from, lists }: Query): Promise<boolean> {
    const [addresses = null, events, ...others] = lists;
    const probe = { from, to: from, lists: [addresses, (events ?? [0]).map(() => zeroHash), ...others] };
    if (!(await this.peek(probe))) return false;
    const { answered } = this.notes;
    Object.assign(answered, {
      blocks: Math.max(1, answered.blocks),
      values: Math.max(widthOf(probe), answered.values),
    });
    return true;
  }

  /**
   * A node that cuts lists short does so at some length, so one that is clearly shorter than its longest is whole.
   * Any other is put to the test.
   */
  async #confirmed(query: Query, { logs, length }: List, splits: number): Promise<RawLog[][]> {
    const { notes } = this;
    const size = blocksIn(query);
    const first = logs.reduce((least, { block }) => Math.min(least, block), query.to);
    const last = logs.reduce((most, { block }) => Math.max(most, block), first);
    const isLong = length >= (first < last ? CLEARLY_SHORTER : 1) * notes.longest;
    const isSmall = length < 2 || (length < TRUSTED_BELOW.logs && size < TRUSTED_BELOW.blocks);
    const isSuspect = length >= notes.cutAt || (!isSmall && (isLong || isRound(length)));
    notes.longest = Math.max(notes.longest, length);
    // Its cap has been raised, or what looked like a cut was a log that came late.
    if (length > 2 * notes.cutAt) notes.cutAt = Number.POSITIVE_INFINITY;
    this.#learnFromAnswer(query, length);
    if (!isSuspect) return [this.#countBytes(logs)];

    if (size === 1) return [await this.#wholeBlock(query, logs, length)];
    // Asked again, a list that is all of one block would be cut at the same place.
    if (first === last) return this.#fetchCut(query, [first, first + 1], splits + 1);
    this.#countBytes(logs);
    if (length !== notes.cutAt && !(await this.#lacksAnEnd(query, logs, first, last))) return [logs];

    this.bytes -= sumBy(logs, bytesOf);
    notes.cutAt = length;
    const covered = last - first + 1;
    if (splits < 2) this.#limits.blocks.shrink(0.7 * covered);
    return this.#fetchCut(query, [query.from + Math.ceil(size / 2)], splits + 1);
  }

  /** A node may keep either end of a list, so both ends of the range are asked for again. */
  async #lacksAnEnd(query: Query, logs: readonly RawLog[], first: number, last: number): Promise<boolean> {
    const lacks = async (block: number, end: Query) => {
      const again = await this.peek(end);
      const listed = logs.filter((log) => log.block === block);
      const known = new Set(listed.map(identify));
      return !again || again.length > listed.length || again.some((log) => !known.has(identify(log)));
    };
    const ends = [lacks(first, { ...query, to: first }), lacks(last, { ...query, from: last })];
    return (await Promise.all(ends)).includes(true);
  }

  /** The logs that the node has listed for one block, or those of its receipts if these have more. */
  async #wholeBlock(query: Query, logs: RawLog[], length: number): Promise<RawLog[]> {
    const isWanted = queryTest(query);
    const listed = new Set(logs.length < length || length < 1_000 ? logs.map(identify) : []).size || logs.length;
    let count = 0;
    this.#countBytes(logs);
    try {
      // They are only counted at first, since a huge block does not fit into memory twice.
      await fetchReceiptLogs(this.node, query.from, (log) => isWanted(log) && ++count < 0);
    } catch (error) {
      if (!(error instanceof RpcError) || length === this.notes.cutAt) throw error;
    }
    if (count <= listed) return logs;

    this.notes.cutAt = length;
    this.bytes -= sumBy(logs.splice(0), bytesOf);
    return this.fromReceipts(query.from, isWanted);
  }

  #learnFromAnswer(query: Query, length: number): void {
    const { blocks, values } = this.#limits;
    const { answered, longest, cutAt } = this.notes;
    const size = blocksIn(query);
    // A range that was narrowed for its dense logs widens quickly where they thin out.
    const isSparse = 3 * length <= longest && 2 * size <= answered.blocks;
    if (size >= blocks.value && length < 0.7 * cutAt) blocks.grow(isSparse ? 2 : CAUTIOUS_GROWTH);
    if (widthOf(query) >= values.value) values.grow(1.01);
    answered.blocks = Math.max(answered.blocks, size);
    answered.values = Math.max(answered.values, widthOf(query));
  }
}
