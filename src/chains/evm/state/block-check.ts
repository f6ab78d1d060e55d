import { memoize } from "es-toolkit";
import { BudgetSpentError } from "../../../core/errors.ts";
import { Fault, RpcError } from "../../../net/fault.ts";
import type { Clock } from "../calls/multicall.ts";
import { type BlockRef, fetchAroundEmptyHeight, fetchHeader, type Header, nullIfFailed } from "../chain.ts";
import { notesOn } from "../endpoint-notes.ts";
import { asOneAttempt, type Call, type RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import type { Timeline } from "./timeline.ts";

export type BlockCheckMode = "number-and-time" | "number" | "none";

/** No chain puts this many blocks into one second, so a number this far off is another chain's, as on Arbitrum. */
const FOREIGN_NUMBER = 1_000;

/** A time this close to the head's may be the head's, from a node that runs old blocks on the present clock. */
const NEAR_HEAD_SECONDS = 600;

/** On some chains a call sees a time that is slightly off. This many matches with a header rule that out. */
const CHECKS_TO_TRUST = 3;

/** How many blocks away from a doubtful one to look for a pair that has nothing to do with it. */
const FAR_ENOUGH = 8;

const otherBranch = (block: number): Fault =>
  new Fault("flaky", `its block ${block} does not fit the blocks around it: a reorg, or a node on another branch`);

/** Makes sure that headers are of one chain, and that a call ran in the block that it was meant for. */
export class BlockCheck {
  readonly #rpc: RpcClient;
  readonly #mode: BlockCheckMode;
  readonly #timeline: Timeline;
  readonly #head: Header;
  /** The first calls of each endpoint that were compared with a header. */
  readonly #firstComparisons = memoize((_: Endpoint): Promise<void>[] => []);
  #numberIsForeign = false;

  constructor(rpc: RpcClient, mode: BlockCheckMode, timeline: Timeline, head: Header) {
    this.#rpc = rpc;
    this.#mode = mode;
    this.#timeline = timeline;
    this.#head = head;
    timeline.usesHashes = mode !== "none";
  }

  /** Whether a call's own clock can stand in for a header. */
  get sparesHeaders(): boolean {
    return this.#mode === "number-and-time" && !this.#numberIsForeign;
  }

  /** The block at this height or, if there is none, the next. */
  async header(height: number): Promise<Header> {
    return this.#timeline.get(height) ?? this.#fetch(this.#rpc, height);
  }

  async successor(block: number): Promise<Header> {
    return this.#timeline.successor(block) ?? this.#fetch(this.#rpc, block + 1);
  }

  /**
   * Sends a call by the block's hash where that is known, since by number a node may answer from an abandoned branch.
   * A node that does not take hashes (EIP-1898) is asked by number, and must show a header with that hash.
   */
  async send<T>(block: number, callAt: (at: BlockRef) => Call<T>): Promise<T> {
    const hash = this.#timeline.knownHash(block);
    if (!hash) return this.#rpc.call(callAt({ block }));

    const attempt = (byHash: boolean) => {
      const call = callAt(byHash ? { block, hash } : { block });
      const accept = async (result: unknown, endpoint: Endpoint) => {
        if (!byHash) await asOneAttempt(this.#confirmHash(endpoint, block, hash));
        const answer = await call.accept(result, endpoint);
        notesOn(endpoint).takesHashes ||= byHash;
        return answer;
      };
      return this.#rpc.call({ ...call, accept });
    };
    const support = () => this.#rpc.endpoints.map((endpoint) => notesOn(endpoint).takesHashes);
    if (support().includes(false)) return attempt(false);
    try {
      return await attempt(true);
    } catch (error) {
      const mayBeTheHash =
        error instanceof RpcError && !["stalled", "timed-out", "too-heavy"].includes(error.fault.kind);
      if (!mayBeTheHash || support().every(Boolean)) throw error;
      return attempt(false).catch((second: unknown) => {
        throw second instanceof BudgetSpentError ? error : second;
      });
    }
  }

  /** Throws a fault unless the call ran in the block. Afterwards the timeline holds the block. */
  async confirm({ block, hash }: BlockRef, seen: Clock, endpoint: Endpoint): Promise<void> {
    const first = this.#firstComparisons(endpoint);
    const plainlyOld = seen.time < this.#head.time - NEAR_HEAD_SECONDS;
    if (this.#mode === "number-and-time" && seen.block === block && plainlyOld) {
      const isTrusted = () => endpoint.clockChecks >= CHECKS_TO_TRUST;
      // Otherwise all of a first batch would fetch headers, where a few are enough.
      if (!isTrusted() && first.length === CHECKS_TO_TRUST) await Promise.allSettled(first);
      if (isTrusted() && this.#timeline.add({ block, hash, time: seen.time })) return;
    }
    const comparison = this.#compareWithHeader(block, seen, endpoint);
    if (first.length < CHECKS_TO_TRUST) first.push(comparison);
    return comparison;
  }

  async #compareWithHeader(block: number, seen: Clock, endpoint: Endpoint): Promise<void> {
    const rightNumber = seen.block === block;
    const checksTime = this.#mode === "number-and-time";
    let { time } = await this.header(block);
    // The endpoint's own header tells a block that has been replaced from a call that sees a wrong time.
    if (checksTime && rightNumber && time !== seen.time) {
      time = (await asOneAttempt(this.#fetch(this.#rpc.via(endpoint), block))).time;
    }
    const rightTime = time === seen.time;
    if (rightNumber) endpoint.clockChecks = rightTime ? Math.min(CHECKS_TO_TRUST, endpoint.clockChecks + 1) : 0;
    const foreignNumber = rightTime && Math.abs(seen.block - block) > FOREIGN_NUMBER;
    this.#numberIsForeign ||= foreignNumber;
    if (this.#mode === "none" || foreignNumber || (rightNumber && (rightTime || this.#mode === "number"))) return;

    throw new Fault(
      "no-state",
      rightNumber
        ? `the call saw a time that is not its block's. If all calls on this chain are slightly off, set blockCheck: "number"`
        : "it answered from another block, so it cannot be trusted with history",
    );
  }

  async #confirmHash(endpoint: Endpoint, block: number, hash: string): Promise<void> {
    const node = this.#rpc.via(endpoint);
    const header = await fetchHeader(node, { block });
    const fits = header.hash === hash || (await this.#giveUpOnHashes(node, block));
    if (!fits || !this.#timeline.add(header)) throw otherBranch(block);
  }

  async #fetch(rpc: RpcClient, height: number): Promise<Header> {
    try {
      return await fetchHeader(rpc, { block: height }, (header, node) =>
        this.#timeline.add(header) ? header : asOneAttempt(this.#replaceStray(header, node)),
      );
    } catch (error) {
      const [below, above] = await fetchAroundEmptyHeight(rpc, height, error);
      if (this.#timeline.add(above) && this.#timeline.add(below)) return above;
      throw error;
    }
  }

  /** The chain's own block in place of one that does not fit: the one that the successor names as its parent. */
  async #replaceStray(stray: Header, node: RpcClient): Promise<Header> {
    const { block, hash } = stray;
    const child =
      this.#timeline.successor(block) ?? (await fetchHeader(node, { block: block + 1 }).catch(nullIfFailed));
    if (child?.parentHash && child.parentHash !== hash && this.#timeline.add(child)) {
      const header = await fetchHeader(node, { block, hash: child.parentHash }).catch(nullIfFailed);
      if (header && this.#timeline.add(header)) return header;
    }
    if ((await this.#giveUpOnHashes(node, block)) && this.#timeline.add(stray)) return stray;
    throw otherBranch(block);
  }

  /** Stops using hashes, and says so, if an unrelated pair of blocks does not link either: the chain is made that way. */
  async #giveUpOnHashes(node: RpcClient, near: number): Promise<boolean> {
    const block = near > FAR_ENOUGH ? near - FAR_ENOUGH : near + FAR_ENOUGH;
    if (this.#timeline.usesHashes && block < this.#head.block) {
      const fetches = [block, block + 1].map((block) => fetchHeader(node, { block }).catch(nullIfFailed));
      const [parent, child] = await Promise.all(fetches);
      if (parent && child && parent.hash !== child.parentHash) this.#timeline.usesHashes = false;
    }
    return !this.#timeline.usesHashes;
  }
}
