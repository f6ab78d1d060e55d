// An empty answer proves nothing. A node answers `[]` for blocks that it has pruned, and for blocks that its log index
// has yet to reach. So where a range begins or ends without logs, the node has to show that it has some other log there.
import { range, uniq } from "es-toolkit";
import { Fault, RpcError } from "../../../net/fault.ts";
import { nullIfFailed } from "../state/chain.ts";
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

/** Headers are fetched in batches of these sizes, until one shows logs. */
const LOOKS = [1, 3, 12, 48];
const MAX_LOOKS = 64;

/** Where the index has kept up with the head, it is not put to the test again for this long. */
const TRUST_MS = 30_000;

/** The blocks from one to another, nearest first. Of more than can be looked at, the rest are spread evenly. */
function candidates(near: number, far: number): number[] {
  const count = Math.abs(far - near) + 1;
  const spread = (index: number) => 16 + Math.round((index * (count - 17)) / (MAX_LOOKS - 17));
  const distances = count <= MAX_LOOKS ? range(count) : [...range(16), ...range(MAX_LOOKS - 16).map(spread)];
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
    const { indexed } = this.#fetcher.notes;
    const from = Math.min(...this.#queries.map((query) => query.from));
    if (from >= indexed.from) return;
    const to = Math.min(indexed.from, logs[0]?.block ?? this.#last.block + 1) - 1;
    const witness = to < from ? undefined : await this.#findWitness(candidates(from, to));
    if (witness) {
      const isServed = await this.#isIndexed(witness, true);
      // Near the head it is the end of the index that is missing, which `reachesEnd` is for.
      if (!isServed && (isFinal || logs.length > 0)) throw new PrunedFault(witness.block);
      if (!isServed) return this.#checkReceiptsExist(witness);
    }
    if (witness || logs.length > 0 || !isFinal) indexed.from = Math.min(indexed.from, from);
  }

  /**
   * False if the node's index ends before the range does.
   *
   * @param from The first block that has not been read before.
   * @param isRushed Blocks come too fast to look at each one's header.
   */
  async reachesEnd(logs: readonly RawLog[], from: number, isFinal: boolean, isRushed: boolean): Promise<boolean> {
    const { notes } = this.#fetcher;
    const { block: to } = this.#last;
    notes.indexed.through = Math.max(notes.indexed.through, logs.at(-1)?.block ?? -1);
    const first = Math.max(from, (logs.at(-1)?.block ?? -1) + 1);
    // Nodes behind one URL differ at the head, so there only this answer counts.
    if (first > to || (isFinal && notes.indexed.through >= to)) return true;

    const blocks = isRushed && !notes.trails ? [to] : candidates(to, first);
    const witness = await this.#findWitness(blocks);
    if (!witness) return true;
    const isHinted = this.#queries.some((query) => mayMatch(witness, query));
    if (!isHinted && witness.block === first) return true;
    const trust = isHinted ? "hinted" : "otherwise";
    const isTrusted = Date.now() < notes.trustedUntilMs[trust] && (isHinted || isRushed);
    if (!isFinal && !notes.trails && isTrusted) return true;

    if (await this.#isIndexed(witness, false)) {
      notes.indexed.through = Math.max(notes.indexed.through, witness.block);
      if (!isFinal) notes.trustedUntilMs[trust] = Date.now() + TRUST_MS;
      return true;
    }
    notes.trails = true;
    return false;
  }

  /** The first of the blocks whose header shows that it has logs. */
  async #findWitness(heights: readonly number[]): Promise<Block | undefined> {
    const fetch = (height: number) =>
      height === this.#last.block ? this.#last : fetchBlock(this.#fetcher.node, height).catch(nullIfFailed);
    let done = 0;
    for (const count of LOOKS) {
      const blocks = await Promise.all(heights.slice(done, done + count).map(fetch));
      const witness = blocks.find((block) => block?.bloom);
      if (witness) return witness;
      done += count;
    }
    return undefined;
  }

  /**
   * Whether the index has the block's logs, none of which was in the answer.
   *
   * @param byAddress Asks by address too, since some nodes prune only the index that a filter uses.
   */
  async #isIndexed({ block }: Block, byAddress: boolean): Promise<boolean> {
    const fetcher = this.#fetcher;
    const tests = this.#queries.map(queryTest);
    const listed = fetcher.notes.needsAddress ? null : await fetcher.peek({ from: block, to: block, lists: [null] });
    const logs = listed?.length ? listed : await fetchReceiptLogs(fetcher.node, block, () => true).catch(nullIfFailed);
    // Without receipts, an empty list stands against the header. With them, it may be the header that misleads.
    if (!logs?.[0]) return logs !== null || listed === null;
    if (listed?.length === 0 || logs.some((log) => tests.some((isWanted) => isWanted(log)))) return false;
    if (listed && !byAddress) return true;
    return (await fetcher.peek({ from: block, to: block, lists: [[logs[0].address]] }))?.length !== 0;
  }

  /** A node whose index only trails has the block's receipts. One that has pruned the block has not. */
  async #checkReceiptsExist({ block }: Block): Promise<void> {
    await fetchReceiptLogs(this.#fetcher.node, block, () => false).catch((error: unknown) => {
      const isNewest = block === this.#last.block;
      if (!(error instanceof RpcError)) throw error;
      if (!isNewest && error.fault.kind !== "unsupported") throw new PrunedFault(block);
    });
  }
}
