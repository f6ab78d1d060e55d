// Reads on from the cursor, and notices when the chain no longer has what was read.

import { nowSeconds } from "../../../core/time.ts";
import { RpcError } from "../../../net/fault.ts";
import type { Page, ReadRequest, Reorg } from "../../../sync/stream/definition.ts";
import { lastSurviving } from "../../../sync/stream/rollback.ts";
import { atNextBlock, fetchHeader, nullIfFailed } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import { findAncestor, isOnChain, isShorterBranch } from "./ancestor.ts";
import { ChainHead, type HeadStatus } from "./chain-head.ts";
import { announcements } from "./children.ts";
import type { EventsConfig } from "./config.ts";
import type { RawLog } from "./model.ts";
import type { RangeResult } from "./range-reader.ts";
import { ReadAhead, type Reading } from "./read-ahead.ts";
import type { EventsState, EventsStep, Unconfirmed } from "./state.ts";

export type EventsPage = Page<RawLog, EventsState>;

type Request = ReadRequest<RawLog, EventsState>;

/** The newest block with stored logs. While the node still gives that block's hash, all before it stands too. */
interface Anchor {
  block: number;
  hash: string;
  count: number;
}

/** Each poll fetches up to this many blocks again, from the anchor on, in the same call as the new ones. */
const MAX_OVERLAP = 256;

/** A larger anchor costs more to fetch again than a header does. */
const MAX_ANCHOR_LOGS = 200;

/** A shorter range of one filter is read in one call, if the endpoint takes it, and so is all of one branch. */
const ONE_CALL_BLOCKS = 20;

/** A start up to this far past the head is waited for. One that is further is taken for a mistake. */
export const MAX_BLOCKS_TO_START = 1_000;

/** A reorg between two calls for one range would leave logs of the old branch behind a newest log of the new one. */
function mayMixBranches({ from, filters }: Reading, { logs, last, endpoint }: RangeResult): boolean {
  const blocks = last.block - from + 1;
  if (logs.length === 0 || blocks === 1) return false;
  return filters.length > 1 || blocks > Math.min(ONE_CALL_BLOCKS, endpoint.logLimits.blocks.value);
}

export class Follower {
  readonly #rpc: RpcClient;
  readonly #chain: ChainHead;
  readonly #lastBlock: number;
  readonly #ahead = new ReadAhead();
  #status: HeadStatus | undefined;
  /** The anchor of the blocks up to a cursor. */
  #tip: { cursor: number; hash: string | null; anchor: Anchor | null } | undefined;
  /** Polls in a row that have found more than a block a second. */
  #fastPolls = 0;
  /** The hash of the last head that was found only to lag. */
  #lagging: string | undefined;

  constructor(rpc: RpcClient, finality: EventsConfig["finality"], lastBlock: number) {
    this.#rpc = rpc;
    this.#chain = new ChainHead(rpc, finality);
    this.#lastBlock = lastBlock;
  }

  forget(): void {
    this.#ahead.clear();
    this.#tip = undefined;
  }

  /** @param isWhole No filter lacks a block behind the cursor, so a log there that is not stored was missed. */
  async read(
    request: Request,
    step: EventsStep,
    what: Pick<Reading, "filters" | "children">,
    isWhole: boolean,
  ): Promise<EventsPage | Reorg> {
    const { after, hash, previous } = request;
    // In the midst of history, where the head is makes no difference from one page to the next.
    const isMidway = previous !== null && this.#status !== undefined && after < this.#status.finalized;
    if (!isMidway) this.#status = await this.#chain.fetch(after);
    const status = this.#status as HeadStatus;
    const { latest, finalized } = status;
    const target = Math.min(status.readable, this.#lastBlock);
    const isFinal = after < finalized;
    const isPoll = previous === null && !isFinal;
    if (isPoll) this.#notePace(after, step.state.through, status);

    const page = (result?: RangeResult): EventsPage => this.#page(request, step, status, target, result);
    if (latest.block.block < after) return (await this.#checkEarlierHead(request, step, status)) ?? page();
    if (target <= after) return (await this.#checkCursor(request, step, status)) ?? page();

    if (!this.#ahead.has(after + 1)) what.children.forgetAfter(after);
    const overlaps = previous === null && isWhole && hash !== null && !(isFinal && this.#ahead.has(after + 1));
    const anchor = overlaps ? await this.#anchor(request, step) : null;
    const overlapFrom = overlaps ? this.#overlapFrom(after, target, anchor, status) : after + 1;
    const to = isFinal ? Math.min(target, finalized) : target;
    const earlier = { ...step.state, ...previous?.changes }.unconfirmed;
    const unconfirmed = isMidway ? earlier : await this.#renew(earlier, after, isFinal ? to : null, step);
    if (unconfirmed && "ancestor" in unconfirmed) return previous ? page() : unconfirmed;
    const reading = {
      ...what,
      from: after + 1,
      to,
      isFinal,
      overlapFrom,
      isFastChain: this.#fastPolls > 2,
      known: latest,
    };
    const result = await (isFinal
      ? this.#ahead.next(this.#rpc, reading, step.budget, true)
      : this.#readRecent(reading, step));

    const atAnchor = result.overlap.filter(({ block }) => block === anchor?.block);
    const late = result.overlap.filter(({ block }) => block > (anchor?.block ?? -1));
    const isAnchored = atAnchor.length > 0 && atAnchor.every((log) => log.blockHash === anchor?.hash);
    const reorg =
      isAnchored || isMidway ? null : await this.#ahead.afford(this.#checkCursor(request, step, status, result));
    if (reorg) return "ancestor" in reorg ? reorg : page();
    const missed = atAnchor.length > (anchor?.count ?? 0) ? atAnchor[0] : late[0];
    if (missed) return { ancestor: missed.block - 1 };

    const isLast = result.last.block >= to;
    const toConfirm = unconfirmed ?? (mayMixBranches(reading, result) ? result.last : null);
    if (toConfirm && (isLast || !isFinal) && !(await this.#ahead.afford(this.#stands(toConfirm)))) return page();

    const newest = result.logs.at(-1);
    const count = result.logs.length - result.logs.findIndex(({ block }) => block === newest?.block);
    const next = page(result);
    const kept = this.#tip?.cursor === after && this.#tip.hash === hash ? this.#tip.anchor : undefined;
    const nextAnchor = newest ? { block: newest.block, hash: newest.blockHash, count } : kept;
    this.#tip =
      nextAnchor === undefined ? undefined : { cursor: next.cursor, hash: next.hash ?? null, anchor: nextAnchor };
    // A part of the page needs confirming as much as all of it.
    const changesIfCut = { unconfirmed: isLast ? null : unconfirmed };
    return { ...next, changes: { ...next.changes, ...changesIfCut }, changesIfCut };
  }

  /** Confirms what an earlier step has read, and takes the hash that will confirm the final blocks up to `to`. */
  async #renew(
    earlier: Unconfirmed | null,
    after: number,
    to: number | null,
    step: EventsStep,
  ): Promise<Unconfirmed | Reorg | null> {
    const rpc = this.#rpc;
    // After a rollback, nothing is left of what it stood for.
    const isOpen = earlier && earlier.after < after;
    const [stands, header] = await Promise.all([
      !isOpen || this.#stands(earlier),
      to === null ? null : atNextBlock(rpc, to, (block) => fetchHeader(rpc, { block })),
    ]);
    if (isOpen && !stands) return { ancestor: await findAncestor(rpc, step, earlier.after) };
    return header && { after, block: header.block, hash: header.hash ?? null };
  }

  /** Whether the chain still has a block that it had before some logs were read. */
  async #stands({ block, hash }: { block: number; hash?: string | null }): Promise<boolean> {
    if (!hash || (await isOnChain(this.#rpc, { block, hash }))) return true;
    this.forget();
    return false;
  }

  /** Each attempt at blocks that are not final may be on another branch, so none inherits the children of another. */
  async #readRecent(reading: Reading, { budget }: EventsStep): Promise<RangeResult> {
    const { from, filters, children } = reading;
    const forgetUnstored = () => children.forgetAfter(from - 1);
    const result = await this.#ahead.next(this.#rpc, { ...reading, beforeAttempt: forgetUnstored }, budget, false);
    // The result is not always that of the last attempt.
    forgetUnstored();
    children.add(
      announcements(
        filters.map(({ filter }) => filter),
        result.logs,
      ),
    );
    return result;
  }

  #page({ after, hash }: Request, { state }: EventsStep, status: HeadStatus, target: number, result?: RangeResult) {
    const { block: chainHead } = status.latest.block;
    const last = result && result.last.block > after ? result.last : null;
    const cursor = last?.block ?? after;
    // What `finality` holds back, or what lies before a start that is near, is not missing.
    const isWaiting = cursor <= chainHead || (state.hash === null && cursor - chainHead <= MAX_BLOCKS_TO_START);
    const page: EventsPage = {
      events: result?.logs ?? [],
      cursor,
      hash: last ? (last.hash ?? null) : hash,
      through: last?.time,
      head: isWaiting ? Math.max(target, cursor) : chainHead,
      liveAt: cursor >= this.#lastBlock ? nowSeconds() : status.liveAt,
      finalized: status.finalized,
      changes: { chainHead },
    };
    return page;
  }

  #notePace(after: number, time: number | null, { latest: { block } }: HeadStatus): void {
    const isFast = time !== null && block.block - after > Math.max(1, block.time - time);
    this.#fastPolls = isFast ? this.#fastPolls + 1 : 0;
  }

  async #anchor({ after, hash }: Request, step: EventsStep): Promise<Anchor | null> {
    if (this.#tip?.cursor === after && this.#tip.hash === hash) return this.#tip.anchor;
    const newest = await lastSurviving(step, after);
    const count = newest ? newest.key - step.log.keyAfter(newest.block - 1) : 0;
    this.#tip = { cursor: after, hash, anchor: newest ? { block: newest.block, hash: newest.blockHash, count } : null };
    return this.#tip.anchor;
  }

  /** The block from which to fetch again what is stored. A poll goes back as far as fits its call and is not final. */
  #overlapFrom(after: number, target: number, anchor: Anchor | null, { latest, finalized }: HeadStatus): number {
    // The last blocks before an outage may have seemed empty only because the node's index had stopped.
    if (after < finalized) return Math.max((anchor?.block ?? -1) + 1, after - MAX_OVERLAP + 1);
    const fitting = target - latest.endpoint.logLimits.blocks.value + 1;
    const fromAnchor = anchor ? anchor.block + (anchor.count > MAX_ANCHOR_LOGS ? 1 : 0) : 0;
    return Math.min(after + 1, Math.max(fromAnchor, after - MAX_OVERLAP + 1, finalized + 1, fitting));
  }

  /** Null if a node that has not reached the cursor only lags, as far as can be told. */
  async #checkEarlierHead(
    { hash, previous }: Request,
    step: EventsStep,
    { latest }: HeadStatus,
  ): Promise<Reorg | null> {
    const { block: head, endpoint } = latest;
    if (hash === null || previous || head.hash === this.#lagging) return null;
    const node = this.#rpc.via(endpoint);
    const isOther = await isShorterBranch(node, step, head).catch(nullIfFailed);
    if (isOther === false) this.#lagging = head.hash;
    if (!isOther) return null;
    this.forget();
    return { ancestor: await findAncestor(node, step, head.block) };
  }

  /** Null if the chain still has the block that is to be followed. */
  async #checkCursor(request: Request, step: EventsStep, status: HeadStatus, result?: RangeResult) {
    const { after, hash, previous } = request;
    const { block, endpoint } = status.latest;
    const shown = block.block === after ? block.hash : block.block === after + 1 ? block.parentHash : undefined;
    if (hash === null || (shown === hash && (!result || result.last === block))) return null;

    const node = this.#rpc.via(result?.endpoint ?? endpoint);
    const stands = await isOnChain(node, { block: after, hash }).catch((error: unknown) => {
      if (error instanceof RpcError && !result) return true;
      throw error;
    });
    if (stands) return null;
    this.forget();
    // The page before is still being committed, and the search needs what it stores. The next poll comes here again.
    return previous ? this.#page(request, step, status, block.block) : { ancestor: await findAncestor(node, step) };
  }
}
