// An empty answer proves nothing. A node answers `[]` for blocks that it has pruned, and for blocks that its log index
// has yet to reach. So where a range begins or ends without logs, the node has to show that it has some other log
// there.
import { range, uniq } from "es-toolkit";
import { Fault } from "../../../net/fault.ts";
import { nullIfFailed } from "../chain.ts";
import { type Block, fetchBlock, fetchReceiptLogs, mayMatch } from "./blocks.ts";
import type { LogFetcher } from "./log-fetcher.ts";
import type { RawLog } from "./model.ts";
import { type Query, queryTest } from "./queries.ts";

/** The node has no logs up to this block, though the chain has. */
export class PrunedFault extends Fault {
  readonly block: number;

  constructor(block: number) {
    super("pruned", `it has no logs of block ${block}, whose header shows some. Add a node that keeps all history`);
    this.block = block;
  }
}

/** Headers are fetched in batches of these sizes, until one's bloom shows that its block has logs. */
const HEADER_BATCHES = [1, 3, 12, 48];
const MAX_HEADERS = 64;

/** Some nodes give an empty answer at random. */
const ASKS_TO_BELIEVE = 3;

/** An index that has passed a test is not put to it again for this long. */
const TRUST_MS = 30_000;

/** The next reads fetch so few blocks again, and would find a log that came late. */
const TRUSTED_BLOCKS = 20;

/** The blocks from one to another, nearest first. Of more than can be looked at, the rest are spread evenly. */
function candidates(near: number, far: number): number[] {
  const count = Math.abs(far - near) + 1;
  const spread = (index: number) => 16 + Math.round((index * (count - 17)) / (MAX_HEADERS - 17));
  const distances = count <= MAX_HEADERS ? range(count) : [...range(16), ...range(MAX_HEADERS - 16).map(spread)];
  return uniq(distances).map((distance) => near + Math.sign(far - near) * distance);
}

export class IndexCheck {
  readonly #fetcher: LogFetcher;
  readonly #queries: readonly Query[];
  readonly #last: Block;

  /** @param last The range's last block. */
  constructor(fetcher: LogFetcher, queries: readonly Query[], last: Block) {
    this.#fetcher = fetcher;
    this.#queries = queries;
    this.#last = last;
  }

  /** Throws a `PrunedFault` if the node lacks the logs of the range's first blocks. */
  async checkStart(logs: readonly RawLog[], isFinal: boolean): Promise<void> {
    const { indexed, trustedUntilMs } = this.#fetcher.notes;
    // A node goes on pruning.
    if (isFinal && Date.now() > trustedUntilMs.history) {
      indexed.from = Number.POSITIVE_INFINITY;
      trustedUntilMs.history = Date.now() + TRUST_MS;
    }
    const from = Math.min(...this.#queries.map((query) => query.from));
    if (from >= indexed.from) return;
    const to = Math.min(indexed.from, logs[0]?.block ?? this.#last.block + 1) - 1;
    const withLogs = to < from ? undefined : await this.#findBlockWithLogs(candidates(from, to));
    for (let asks = 1; withLogs; asks++) {
      const finding = await this.#test(withLogs, true);
      if (finding === "indexed") break;
      // Near the head it may be the end of the index that is missing, which `reachesEnd` is for.
      if (!isFinal && logs.length === 0) return;
      if (finding === "omitted") throw new Fault("flaky", `it left out logs of block ${withLogs.block}`);
      if (asks >= ASKS_TO_BELIEVE) throw new PrunedFault(withLogs.block);
    }
    if (withLogs || logs.length > 0 || !isFinal) indexed.from = Math.min(indexed.from, from);
  }

  /**
   * False if the node's index ends before the range does.
   *
   * @param from The first block that has not been read before.
   * @param isFastChain Blocks come too fast to look at each one's header.
   */
  async reachesEnd(logs: readonly RawLog[], from: number, isFinal: boolean, isFastChain: boolean): Promise<boolean> {
    const { notes } = this.#fetcher;
    const { block: to } = this.#last;
    notes.indexed.through = Math.max(notes.indexed.through, logs.at(-1)?.block ?? -1);
    const first = Math.max(from, (logs.at(-1)?.block ?? -1) + 1);
    // Nodes behind one URL differ at the head, so there only this answer counts. An empty one may be from another node too.
    if (first > to || (isFinal && logs.length > 0 && notes.indexed.through >= to)) return true;

    const blocks = isFastChain && !notes.trails ? [to] : candidates(to, first);
    const withLogs = await this.#findBlockWithLogs(blocks);
    if (!withLogs) return true;
    const isHinted = this.#queries.some((query) => mayMatch(withLogs, query));
    if (!isHinted && withLogs.block === first) return true;
    const trust = isHinted ? "hinted" : "otherwise";
    const isTrusted =
      Date.now() < notes.trustedUntilMs[trust] && (isFastChain || (isHinted && to - first < TRUSTED_BLOCKS));
    if (!isFinal && !notes.trails && isTrusted) return true;

    if ((await this.#test(withLogs, false)) === "indexed") {
      notes.indexed.through = Math.max(notes.indexed.through, withLogs.block);
      if (!isFinal) notes.trustedUntilMs[trust] = Date.now() + TRUST_MS;
      return true;
    }
    notes.trails = true;
    notes.doubtIndexAfter(logs.at(-1)?.block ?? -1);
    return false;
  }

  /** The first of the blocks whose header shows that it has logs. */
  async #findBlockWithLogs(heights: readonly number[]): Promise<Block | undefined> {
    const fetch = (height: number) =>
      height === this.#last.block ? this.#last : fetchBlock(this.#fetcher.node, height).catch(nullIfFailed);
    let done = 0;
    for (const count of HEADER_BATCHES) {
      const blocks = await Promise.all(heights.slice(done, done + count).map(fetch));
      const withLogs = blocks.find((block) => block?.bloom);
      if (withLogs) return withLogs;
      done += count;
    }
    return undefined;
  }

  /**
   * Whether the index has the block's logs, none of which was in the answer. `omitted` if it has one that was asked for.
   *
   * @param byAddress Asks by address too, since some nodes prune only the index that a filter uses.
   */
  async #test({ block }: Block, byAddress: boolean): Promise<"indexed" | "absent" | "omitted"> {
    const fetcher = this.#fetcher;
    const tests = this.#queries.map(queryTest);
    const listed = fetcher.notes.needsAddress ? null : await fetcher.peek({ from: block, to: block, lists: [null] });
    const logs = listed?.length ? listed : await fetchReceiptLogs(fetcher.node, block, () => true).catch(nullIfFailed);
    // Without receipts, an empty list stands against the header. With them, it may be the header that misleads.
    if (!logs?.[0]) return logs !== null || listed === null ? "indexed" : "absent";
    if (listed?.length === 0) return "absent";
    if (logs.some((log) => tests.some((isWanted) => isWanted(log)))) return "omitted";
    if (listed && !byAddress) return "indexed";
    const ofAddress = await fetcher.peek({ from: block, to: block, lists: [[logs[0].address]] });
    return ofAddress?.length === 0 ? "absent" : "indexed";
  }
}
