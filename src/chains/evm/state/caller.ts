import { memoize, once } from "es-toolkit";
import type { Address, Hex } from "viem";
import { Fault, RpcError } from "../../../net/fault.ts";
import { hasCode } from "../accounts.ts";
import { type Answer, successfulAnswer } from "../calls/answer.ts";
import { type CallResult, type ContractCall, decodeAggregate, encodeAggregate } from "../calls/multicall.ts";
import { accountRequest, checkZero, type FirstBlock, plainCall, plainClock } from "../calls/plain-call.ts";
import { type BlockRef, blockParameter, type Header, nullIfFailed } from "../chain.ts";
import { findDeployment } from "../deployment.ts";
import { asOneAttempt, type Call, type RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { BlockCheck } from "./block-check.ts";
import type { EvmSource } from "./evm-source.ts";
import type { Timeline } from "./timeline.ts";

/** Calls that travel in one multicall, encoded once. */
export interface Bundle {
  calls: readonly ContractCall[];
  data: Hex;
  halves?: Bundle[];
  /** Whether a node takes it whole, so that other blocks need not find that out again. Undefined until tried. */
  fits?: boolean;
}

/** A call that uses up its gas leaves a 64th. After this many in a row, too little is left to finish a multicall. */
const REPEATS = 5;

/** Far enough behind the head that every node has executed it, and near enough that none has pruned it. */
const SETTLED_BLOCKS = 64;

/** How many of an address's calls are tried, to see whether it answers without having code. */
const CALLS_TO_TRY = 3;

/** Runs calls at a block, and lets no answer through that is not shown to come from that block. */
export class Caller {
  readonly blocks: BlockCheck;
  readonly #rpc: RpcClient;
  readonly #source: EvmSource;
  readonly #head: Header;
  readonly #settledBlock: number;
  readonly #deployments = new Map<string, Promise<number | null>>();
  readonly #emptyBundle = once(() => this.bundle([]));
  readonly #callsByContract = once(() =>
    Map.groupBy(
      this.#source.series.filter(({ request }) => !request.reads),
      ({ contract }) => contract,
    ),
  );
  readonly #hasMulticall = once(() => hasCode(this.#rpc, this.#source.multicall, this.#settledBlock));
  readonly #runsRecentCalls = memoize((endpoint: Endpoint) =>
    this.#runsEmptyBundle(this.#rpc.via(endpoint), { block: this.#settledBlock }),
  );
  /** The blocks, by hash or else by number, in which each endpoint has been seen to run a call. */
  readonly #provenOn = memoize((_: Endpoint) => new Set<Hex | number>());
  readonly #firstBlock: FirstBlock = (call) => this.firstBlock(call);
  readonly #noCodeUpTo = new Map<Address, number>();
  #withoutMulticallUpTo = -1;

  constructor(rpc: RpcClient, source: EvmSource, timeline: Timeline, head: Header) {
    this.blocks = new BlockCheck(rpc, source.blockCheck, timeline, head);
    this.#rpc = rpc;
    this.#source = source;
    this.#head = head;
    this.#settledBlock = Math.max(0, head.block - SETTLED_BLOCKS);
  }

  bundle(calls: readonly ContractCall[]): Bundle {
    return { calls, data: encodeAggregate(this.#source.multicall, calls) };
  }

  /** Whether a read there is likely to give the block's time without a header. */
  tellsTime(block: number): boolean {
    return this.blocks.sparesHeaders && block > this.#withoutMulticallUpTo;
  }

  /** Where the target was deployed or, for a balance, first used. Null if it was not, up to `endBlock` or the head. */
  firstBlock({ target, reads }: Omit<ContractCall, "data">, endBlock: number | null = null): Promise<number | null> {
    const firstUse = reads === "balance";
    const key = `${target} ${firstUse} ${endBlock}`;
    const series = (!firstUse && this.#callsByContract().get(target)) || [];
    const search =
      this.#deployments.get(key) ??
      findDeployment(this.#rpc, {
        address: target,
        firstUse,
        calls: series.slice(0, CALLS_TO_TRY).map(({ request }) => request),
        endBlock,
        head: this.#head.block,
        multicall: this.#source.multicall,
        prove: (node, block) => node.call(this.#multicall({ block }, this.#emptyBundle())),
      });
    this.#deployments.set(key, search);
    return search;
  }

  /** Afterwards the timeline holds the block. */
  async run(block: number, bundle: Bundle): Promise<Answer[]> {
    const { calls } = bundle;
    const answers = bundle.fits === false ? null : await this.#runWhole(block, bundle);
    bundle.fits ??= answers !== null;
    if (answers) return answers;

    const middle = calls.length >> 1;
    bundle.halves ??= [this.bundle(calls.slice(0, middle)), this.bundle(calls.slice(middle))];
    return (await Promise.all(bundle.halves.map((half) => this.run(block, half)))).flat();
  }

  /**
   * Runs a call that failed without data several times over, away from other calls. If the multicall gets to its
   * end, the call left gas to spare, and so truly reverts.
   */
  async explain(block: number, call: ContractCall): Promise<Exclude<Answer, { kind: "unexplained" }>> {
    const repeated = await this.#runWhole(block, this.bundle(Array(REPEATS).fill(call)));
    const answer = repeated?.[0] ?? { kind: "out-of-gas" };
    return answer.kind === "unexplained" ? { kind: "reverted", data: "0x" } : answer;
  }

  /** Gives one call all the gas there is, on each endpoint in turn, since their caps differ. */
  async runWithAllGas(block: number, call: ContractCall): Promise<Answer> {
    let ranOut = false;
    const callAt = (at: BlockRef): Call<Answer> => {
      const multicall = this.#multicall(at, this.bundle([call]));
      const accept = async (result: unknown, endpoint: Endpoint): Promise<Answer> => {
        const [answer] = (await multicall.accept(result, endpoint)) as [Answer];
        if (answer.kind !== "unexplained" && answer.kind !== "out-of-gas") return answer;
        ranOut = true;
        throw new Fault("too-heavy", "out of gas");
      };
      return { ...multicall, accept };
    };
    return this.blocks.send(block, callAt).catch((error: unknown) => {
      if (ranOut && error instanceof RpcError) return { kind: "out-of-gas" };
      throw error;
    });
  }

  /** Reads a balance or a slot by its own method. That tells no block, so a call on the same endpoint must. */
  readAccount(block: number, call: ContractCall): Promise<Answer> {
    return this.blocks.send(block, (at): Call<Answer> => {
      const request = accountRequest(at, call);
      const check = async (result: unknown, endpoint: Endpoint) => {
        const node = this.#rpc.via(endpoint);
        if (!this.#provenOn(endpoint).has(at.hash ?? block)) await node.call(this.#multicall(at, this.#emptyBundle()));
        return checkZero(node, block, call, request.accept(result), this.#firstBlock);
      };
      return { ...request, accept: (result, endpoint) => asOneAttempt(check(result, endpoint)) };
    });
  }

  /** Null if the bundle has several calls, and has to be split. */
  async #runWhole(block: number, bundle: Bundle): Promise<Answer[] | null> {
    const { calls } = bundle;
    const callAt = (at: BlockRef): Call<Answer[] | null> => ({
      ...this.#multicall(at, bundle),
      recover: (fault, endpoint) => {
        // Splitting cannot help one call whose result is too long, and `explain` must not take that for a lack of gas.
        const isOneTooLarge = fault.kind === "too-heavy" && !/gas/i.test(fault.message) && new Set(calls).size === 1;
        if (fault.kind === "unknown" || isOneTooLarge) return asOneAttempt(this.#diagnose(at, calls, fault, endpoint));
        if (fault.kind !== "too-heavy" || calls.length < 2) return undefined;
        bundle.fits = false;
        return null;
      },
    });
    try {
      return await this.blocks.send(block, callAt);
    } catch (error) {
      // A multicall that is too large can fail in any way: with a 502, a null, a revert, or no reply at all.
      const mayBeTooLarge = error instanceof RpcError && !bundle.fits && new Set(calls).size > 1;
      if (mayBeTooLarge && (await this.#runsEmptyBundle(this.#rpc, { block }).catch(() => false))) return null;
      throw error;
    }
  }

  /**
   * Learns by trial what an error in unknown words means. If the endpoint runs an empty multicall at the block, this
   * one was too much for it. If it runs one only at a recent block, it lacks the history.
   */
  async #diagnose(at: BlockRef, calls: readonly ContractCall[], fault: Fault, endpoint: Endpoint) {
    const node = this.#rpc.via(endpoint);
    const [first] = calls;
    if (first && (await this.#runsEmptyBundle(node, at))) {
      if (calls.some((call) => call !== first)) return null;
      return [await plainCall(node, at, first, this.#firstBlock, this.#source.multicall)];
    }
    if (at.block >= this.#settledBlock || !(await this.#runsRecentCalls(endpoint))) return undefined;
    throw new Fault("no-state", `${fault.message} (it answers for recent blocks, so it seems to lack this one)`);
  }

  async #runsEmptyBundle(rpc: RpcClient, at: BlockRef): Promise<boolean> {
    const recover = ({ kind }: Fault) => (["unknown", "unreachable", "timed-out"].includes(kind) ? null : undefined);
    const answers = rpc.call<Answer[] | null>({ ...this.#multicall(at, this.#emptyBundle()), recover });
    return (await answers.catch(nullIfFailed)) !== null;
  }

  /** Whatever else has to be asked is asked of the same endpoint, as only that one is known to hold the block. */
  #multicall(at: BlockRef, { calls, data }: Bundle): Omit<Call<Answer[]>, "recover"> {
    const { block } = at;
    return {
      method: "eth_call",
      params: [{ to: this.#source.multicall, data }, blockParameter(at)],
      block,
      purpose: calls.length === 1 ? `The call to ${calls[0]?.target} at block ${block}` : undefined,
      accept: async (result, endpoint) => {
        if (result === "0x") return asOneAttempt(this.#runPlainly(at, calls, endpoint));
        const { clock, results } = decodeAggregate(result, calls.length);
        await this.blocks.confirm(at, clock, endpoint);
        this.#provenOn(endpoint).add(at.hash ?? block);
        endpoint.history.served(block);
        return asOneAttempt(this.#toAnswers(block, calls, results, endpoint));
      },
    };
  }

  async #toAnswers(block: number, calls: readonly ContractCall[], results: CallResult[], endpoint: Endpoint) {
    // Success without data is what an address without code gives, but so does a function that returns nothing.
    const silent = calls.filter((_, index) => results[index]?.data === "0x" && results[index].success);
    const absent = new Set<Address>();
    const lookUp = async (target: Address) => {
      const noCodeUpTo = () => this.#noCodeUpTo.get(target) ?? -1;
      if (block > noCodeUpTo() && (await hasCode(this.#rpc.via(endpoint), target, block))) return;
      this.#noCodeUpTo.set(target, Math.max(block, noCodeUpTo()));
      absent.add(target);
    };
    await Promise.all([...new Set(silent.map(({ target }) => target))].map(lookUp));

    return results.map(({ success, data }, index): Answer => {
      if (data !== "0x") return success ? successfulAnswer(data) : { kind: "reverted", data };
      if (!success) return { kind: "unexplained" };
      return absent.has((calls[index] as ContractCall).target) ? { kind: "no-code" } : { kind: "returned", data };
    });
  }

  async #runPlainly(at: BlockRef, calls: readonly ContractCall[], endpoint: Endpoint): Promise<Answer[]> {
    const { block } = at;
    const node = this.#rpc.via(endpoint);
    if (block > this.#withoutMulticallUpTo && (await hasCode(node, this.#source.multicall, block))) {
      throw new Fault("flaky", "the answer is empty");
    }
    if (block >= this.#settledBlock && (await this.#hasMulticall())) {
      throw new Fault("flaky", "it has the block, but not yet its state");
    }
    // Where Multicall3 came later, its empty answer shows that the node did not run the call at the head.
    if (this.#source.blockCheck === "none" || (await this.#hasMulticall())) await this.blocks.header(block);
    else await this.blocks.confirm(at, await this.#plainClock(node, at), endpoint);
    this.#provenOn(endpoint).add(at.hash ?? block);

    // The first call goes alone, so that a node without the state costs one call to find out.
    const run = (call: ContractCall) => plainCall(node, at, call, this.#firstBlock);
    const first = await Promise.all(calls.slice(0, 1).map(run));
    const answers = [...first, ...(await Promise.all(calls.slice(1).map(run)))];
    if (answers.some(({ kind }) => kind !== "no-code")) {
      this.#withoutMulticallUpTo = Math.max(this.#withoutMulticallUpTo, block);
      endpoint.history.served(block);
    }
    return answers;
  }

  /** Chains that run no creation code in a call, such as zkSync, also have Multicall3 at another address. */
  #plainClock(node: RpcClient, at: BlockRef) {
    return plainClock(node, at).catch((error: unknown) => {
      if (!(error instanceof RpcError)) throw error;
      const advice = `there is no Multicall3 at ${this.#source.multicall}: set \`multicall\` to its address on this chain`;
      throw new Fault(
        error.fault.kind === "unknown" ? "flaky" : error.fault.kind,
        `${advice} (${error.fault.message})`,
      );
    });
  }
}
