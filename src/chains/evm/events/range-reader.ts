// Reads a range of blocks. All of one attempt is on one endpoint, so that what it shows of itself bears on its answers.
import { range } from "es-toolkit";
import { Fault, RpcError } from "../../../net/fault.ts";
import { fetchAroundEmptyHeight } from "../chain.ts";
import { asOneAttempt, type RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { type Block, blockRequest, fetchBlock, parseBlock } from "./blocks.ts";
import { announcements, type Child, type KnownChildren } from "./children.ts";
import { addDetails, otherBranch } from "./details.ts";
import type { Bounded } from "./filters.ts";
import { IndexCheck } from "./index-check.ts";
import { AddressNeededError, LogFetcher } from "./log-fetcher.ts";
import type { RawLog } from "./model.ts";
import { compareLogs, identify } from "./order.ts";
import { filterMatcher, planQueries, type Query, queryTest } from "./queries.ts";

export interface RangeRequest {
  from: number;
  /** Included. */
  to: number;
  filters: readonly Bounded[];
  children: KnownChildren;
  isFinal: boolean;
  /** The memory that its logs may take. */
  maxBytes: number;
  /** A guess. */
  logsPerBlock: number;
  /** Children that take more calls than this to name are asked for by topic alone. */
  callsForChildren: number;
  /** Takes the logs from receipts. */
  receipts?: boolean;
  /** At the head: an earlier block from which to fetch as well, to see whether what was read before still holds. */
  overlapFrom?: number;
  /** Blocks come too fast to look at each one's header. */
  isFastChain?: boolean;
  /** The header of `to`, if an endpoint has just given it. */
  known?: { block: Block; endpoint: Endpoint };
  /** Settles once the children of all earlier blocks are known. */
  earlierChildren?: Promise<unknown>;
  /** Called once those of this range are known too. */
  onChildrenKnown?(): void;
  /** Called as soon as children are added to `children`, since they stay there even if the attempt then fails. */
  onNewChildren?(added: Child[]): void;
  beforeAttempt?(): void;
}

export interface RangeResult {
  logs: RawLog[];
  /** Those from `overlapFrom` up to the range. */
  overlap: RawLog[];
  /** The last block that was read. It is before `to` where the node's log index ends, and then may be before `from`. */
  last: Pick<Block, "block" | "hash"> & { time: number | null };
  endpoint: Endpoint;
  /** Of all that was fetched, wanted or not. */
  bytes: number;
  /** It took more than one attempt, so an earlier one may have told of too few children. */
  wasRetried: boolean;
}

/** The node's log index ends within the range. */
class TrailingFault extends Fault {
  readonly result: RangeResult;

  constructor(result: RangeResult) {
    super("behind", "its log index trails its head");
    this.result = result;
  }
}

const describeContent = ({ address, topics, data }: RawLog): string => `${address} ${topics} ${data}`;

class Attempt {
  readonly #request: RangeRequest;
  readonly #fetcher: LogFetcher;
  readonly #endpoint: Endpoint;
  readonly #last: Block;
  readonly #queries: Query[] = [];
  readonly #receiptsOf = new Map<number, Promise<RawLog[]>>();

  constructor(rpc: RpcClient, request: RangeRequest, endpoint: Endpoint, last: Block) {
    this.#request = request;
    this.#fetcher = new LogFetcher(rpc, endpoint, request.maxBytes, request.logsPerBlock);
    this.#endpoint = endpoint;
    this.#last = last;
  }

  async run(wasRetried: boolean): Promise<RangeResult> {
    const { from, filters, children, isFinal, isFastChain = false, receipts } = this.#request;
    const fetcher = this.#fetcher;
    const answers = await this.#fetchByDepth();
    const fetched = await this.#settle(answers);
    await this.#checkBranch(fetched.at(-1));

    let last: RangeResult["last"] = this.#last;
    if (!receipts && this.#queries.length > 0) {
      const check = new IndexCheck(fetcher, this.#queries, this.#last);
      await check.checkStart(fetched, isFinal);
      if (!(await check.reachesEnd(fetched, from, isFinal, isFastChain))) last = this.#lastIndexed(answers);
    }

    const match = filterMatcher(filters, children);
    for (const log of fetched) log.filters = match(log);
    const wanted = fetched.filter((log) => log.filters.length > 0);
    const logs = wanted.filter(({ block }) => block >= from && block <= last.block);
    const plain = filters.map(({ filter }) => filter);
    await addDetails(fetcher.node, logs, plain, this.#last);

    const overlap = wanted.filter(({ block }) => block < from);
    const result = { logs, overlap, last, endpoint: this.#endpoint, bytes: fetcher.bytes, wasRetried };
    if (last !== this.#last) throw new TrailingFault(result);
    return result;
  }

  /** The index has reached the newest log of an answer, but may have moved on between one answer and the next. */
  #lastIndexed(answers: readonly RawLog[][]): RangeResult["last"] {
    const newest = answers.flatMap((logs) => logs.at(-1) ?? []).sort(compareLogs)[0];
    if (!newest || newest.block < this.#request.from) return { block: this.#request.from - 1, time: null };
    return { block: newest.block, hash: newest.blockHash, time: null };
  }

  /** Factories first, since a range's children must be known before their logs are asked for. No log comes twice. */
  async #fetchByDepth(): Promise<RawLog[][]> {
    const {
      from,
      overlapFrom = from,
      filters,
      children,
      earlierChildren,
      onNewChildren,
      onChildrenKnown,
    } = this.#request;
    const blocks = { from: overlapFrom, to: this.#last.block };
    const answers: RawLog[][] = [];

    const deepestFactory = Math.max(0, ...filters.map(({ filter }) => (filter.announced ? filter.depth : 0)));

    for (const [depth, level] of Map.groupBy(filters, ({ filter }) => filter.depth)) {
      if (depth > 0) await earlierChildren;
      const queries = planQueries(level, blocks, children, this.#fetcher.maxChildren(this.#request.callsForChildren));
      const fetches = queries.map(async (query) => {
        const earlier = this.#queries.map(queryTest);
        this.#queries.push(query);
        const lists = await this.#fetch(query);
        return earlier.length > 0 ? lists.map((logs) => logs.filter((log) => !earlier.some((has) => has(log)))) : lists;
      });
      answers.push(...(await Promise.all(fetches)).flat());

      const factories = level.filter(({ filter }) => filter.announced);
      if (factories.length > 0) {
        const plain = factories.map(({ filter }) => filter);
        // Before the range, only what is stored counts: this node may be on another branch.
        const logs = answers.flat().filter(({ block }) => block >= from);
        const added = children.add(announcements(plain, logs, filterMatcher(factories, children)));
        onNewChildren?.(added);
      }
      if (depth === deepestFactory) onChildrenKnown?.();
    }
    return answers;
  }

  async #fetch(query: Query): Promise<RawLog[][]> {
    if (!this.#request.receipts) return this.#fetcher.fetch(query);
    const isWanted = queryTest(query);
    const each = range(query.from, query.to + 1).map(async (block) => (await this.#receipts(block)).filter(isWanted));
    return Promise.all(each);
  }

  #receipts(block: number): Promise<RawLog[]> {
    const logs = this.#receiptsOf.get(block) ?? this.#fetcher.fromReceipts(block, () => true);
    this.#receiptsOf.set(block, logs);
    return logs;
  }

  /**
   * The answers as one list in chain order, without repeats. Where `logIndex` does not tell two logs apart, or a block
   * has logs of two branches, the block's receipts decide.
   */
  async #settle(answers: readonly RawLog[][]): Promise<RawLog[]> {
    const sorted = answers.flat().sort(compareLogs);
    const repeating = new Set<number>();
    const doubtful = new Set<number>();
    const logs = sorted.filter((log, index) => {
      const before = sorted[index - 1];
      if (before?.block !== log.block) return true;
      if (before.blockHash !== log.blockHash) doubtful.add(log.block);
      if (compareLogs(before, log) !== 0) return true;
      const isRepeat = identify(before) === identify(log);
      (isRepeat ? repeating : doubtful).add(log.block);
      return !isRepeat;
    });
    if (repeating.size + doubtful.size === 0) return logs;

    const tests = this.#queries.map(queryTest);
    const isWanted = (log: RawLog) => tests.some((has) => has(log));
    const byBlock = Map.groupBy(logs, ({ block }) => block);
    const replace = async (block: number) => {
      const listed = byBlock.get(block) ?? [];
      const isOneBranch = listed.every((log) => log.blockHash === listed[0]?.blockHash);
      const whole = await this.#fetcher.fromReceipts(block, isWanted).catch((error: unknown) => {
        // Without receipts, the node's own order is the best that there is.
        if (error instanceof RpcError && error.fault.kind === "unsupported" && isOneBranch) return listed;
        throw error;
      });
      // Receipts can lack logs too, as they do a chain's own. Only a log that is listed under two indexes is dropped.
      const contents = new Set(whole.map(describeContent));
      if (isOneBranch && !listed.every((log) => contents.has(describeContent(log)))) return false;
      byBlock.set(block, whole.sort(compareLogs));
      return whole.length > listed.length;
    };
    // Two logs that are alike in everything are a repeat, unless the node gives different logs the same index.
    const [sample] = repeating;
    const areDistinct = doubtful.size > 0 || (sample !== undefined && (await replace(sample)));
    await Promise.all([...(areDistinct ? doubtful.union(repeating) : [])].map(replace));
    return [...byBlock.values()].flat();
  }

  /**
   * The chain may have changed between the header and the logs, and nodes behind one URL may be on different branches.
   */
  async #checkBranch(log: RawLog | undefined): Promise<void> {
    const { from, isFinal, isFastChain } = this.#request;
    if (!log || log.block < from || (log.block < this.#last.block && (isFinal || isFastChain))) return;
    const { hash } = log.block === this.#last.block ? this.#last : await fetchBlock(this.#fetcher.node, log.block);
    if (hash && hash !== log.blockHash) throw otherBranch(log.block);
  }
}

/** Throws a `TooMuchError` if the range has to be shorter, and otherwise as `RpcClient.call` does. */
export async function readRange(rpc: RpcClient, request: RangeRequest): Promise<RangeResult> {
  const { to, known } = request;
  let attempts = 0;
  let furthest: RangeResult | undefined;

  async function attempt(endpoint: Endpoint, last: Block): Promise<RangeResult> {
    request.beforeAttempt?.();
    try {
      return await asOneAttempt(new Attempt(rpc, request, endpoint, last).run(attempts++ > 0));
    } catch (error) {
      if (error instanceof AddressNeededError) return attempt(endpoint, last);
      if (error instanceof TrailingFault && error.result.last.block >= (furthest?.last.block ?? -1)) {
        furthest = error.result;
      }
      throw error;
    }
  }

  if (known) {
    try {
      return await attempt(known.endpoint, known.block);
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      if (furthest && rpc.endpoints.length === 1) return furthest;
    }
  }
  try {
    // The header comes first, to show that the endpoint has the block.
    return await rpc.call({
      ...blockRequest(to),
      purpose: `Reading blocks ${request.from} to ${to}`,
      accept: (result, endpoint) => attempt(endpoint, parseBlock(result, to)),
    });
  } catch (error) {
    if (furthest && error instanceof RpcError) return furthest;
    if (attempts > 0) throw error;
    const [, next] = await fetchAroundEmptyHeight(rpc, to, error);
    return readRange(rpc, { ...request, to: next.block });
  }
}
