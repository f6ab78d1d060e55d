import type { Header } from "../chain.ts";

/** A chain's promise that blocks are at least so far apart, which can prove a block without its successor. */
export interface Spacing {
  seconds: number;
  fromBlock: number;
}

const BLOCKS_FOR_A_MEAN = 32;

export const isParent = (block: number, child: Header): boolean => (child.parentBlock ?? child.block - 1) === block;

const differ = (a?: string | null, b?: string | null): boolean => Boolean(a && b && a !== b);

/** The blocks whose times are known. Many searches share one, so that each probe sharpens every other's guess. */
export class Timeline {
  /** False on a chain whose `parentHash` is not the `hash` of the block before, and where the node is simply trusted. */
  usesHashes = true;
  readonly #known: Header[] = [];
  readonly #storedHashes = new Map<number, Header["hash"]>();
  #spacing: Spacing | null;

  constructor(spacing: Spacing | null) {
    this.#spacing = spacing;
  }

  /** Null if none was declared, or once two blocks have been seen to break it. */
  get spacing(): Spacing | null {
    return this.#spacing;
  }

  /**
   * False, and nothing is added, if the header cannot be of the same chain as the others. Where two disagree and one
   * is the other's successor, the successor's `parentHash` decides which block belongs to the chain.
   */
  add(header: Header): boolean {
    const same = this.get(header.block);
    const knownHash = this.knownHash(header.block);
    if (differ(knownHash, header.hash)) return false;
    const agrees = same?.time === header.time && !differ(same.hash, header.hash);
    if (same && !agrees && !(header.hash && knownHash)) return false;

    const end = this.#firstIndex(({ block }) => block > header.block);
    let start = same ? end - 1 : end;
    const previous = this.#known[start - 1];
    if (this.usesHashes && previous && isParent(previous.block, header) && differ(previous.hash, header.parentHash))
      start--;
    const [before, after] = [this.#known[start - 1], this.#known[end]];
    if ((before && before.time > header.time) || (after && after.time < header.time)) return false;
    if (this.#tooClose(before, header) || this.#tooClose(header, after)) this.#spacing = null;
    this.#known.splice(start, end - start, agrees ? { ...same, ...header, hash: header.hash ?? same.hash } : header);
    return true;
  }

  /** The block's hash according to its successor, or to the stored point that was read from it. */
  knownHash(block: number): Header["hash"] {
    return this.usesHashes ? (this.successor(block)?.parentHash ?? this.#storedHashes.get(block)) : undefined;
  }

  addStoredHash(block: number, hash: Header["hash"]): void {
    this.#storedHashes.set(block, hash);
  }

  /** The header of the block that follows this one, if it has been fetched. */
  successor(block: number): Header | undefined {
    const next = this.#known[this.#firstIndex((header) => header.block > block)];
    return next?.parentHash !== undefined && isParent(block, next) ? next : undefined;
  }

  get(block: number): Header | undefined {
    const found = this.#known[this.#firstIndex((header) => header.block >= block)];
    return found?.block === block ? found : undefined;
  }

  /** The highest known block at or before the instant, and the lowest known after it. */
  around(instant: number): [Header | undefined, Header | undefined] {
    const index = this.#firstIndex(({ time }) => time > instant);
    return [this.#known[index - 1], this.#known[index]];
  }

  /** Up to `count` known blocks on either side of the instant, in order. */
  near(instant: number, count: number): Header[] {
    const index = this.#firstIndex(({ time }) => time > instant);
    return this.#known.slice(Math.max(0, index - count), index + count);
  }

  /** Whether no block can follow this one by the instant. */
  rulesOutSuccessor({ block, time }: Header, instant: number): boolean {
    return this.#spacing !== null && block >= this.#spacing.fromBlock && time + this.#spacing.seconds > instant;
  }

  /** Whether the blocks between these two must all be exactly the spacing apart, so that a guess there is exact. */
  isRegular(low: Header, high: Header): boolean {
    return this.#spacing !== null && high.time - low.time === (high.block - low.block) * this.#spacing.seconds;
  }

  /** The usual time between blocks after this one: the spacing, or else the mean up to a known block some way on. */
  secondsPerBlock({ block, time }: Header): number {
    const later = this.#known[this.#firstIndex((header) => header.block >= block + BLOCKS_FOR_A_MEAN)];
    return this.#spacing?.seconds ?? (later ? (later.time - time) / (later.block - block) : 0);
  }

  #tooClose(a: Header | undefined, b: Header | undefined): boolean {
    if (!a || !b || !this.#spacing || a.block < this.#spacing.fromBlock) return false;
    return b.time - a.time < (b.block - a.block) * this.#spacing.seconds;
  }

  #firstIndex(passes: (header: Header) => boolean): number {
    let [low, high] = [0, this.#known.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (passes(this.#known[middle] as Header)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
