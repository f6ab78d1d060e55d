import { chunk } from "es-toolkit";
import { type Address, type Hex, isHex, zeroAddress } from "viem";
import { Fault, type FaultKind, RpcError } from "../../../../net/fault.ts";
import { hasCode } from "../../accounts.ts";
import { successfulAnswer } from "../../calls/answer.ts";
import { decodeAggregate, encodeAggregate, MULTICALL3 } from "../../calls/multicall.ts";
import { NoClockFault, plainCall, plainClock } from "../../calls/plain-call.ts";
import { type BlockRef, blockParameter, fetchHeader, parseData } from "../../chain.ts";
import { asOneAttempt, type Call, type RpcClient } from "../../rpc/client.ts";
import type { Endpoint } from "../../rpc/endpoint.ts";
import type { CallOutcome, CallRequest } from "./client.ts";

export interface CallSite {
  block: number;
  blockHash: Hex;
  /** The block's. Without it, no call can be shown to be right on a chain whose calls see another block number. */
  timestamp?: number;
  /** A contract that exists in that block, such as one that logged in it. */
  address: Address;
}

const CALLS_PER_MULTICALL = 100;

/** A node goes on dropping old state, so what it has shown of its history holds only for this long. */
const HISTORY_TRUST_MS = 30_000;

const NO_SUCH_BLOCK = `0x${"01".repeat(32)}`;

/** The node's own answer to a call, as against a failure to reach it. */
const REFUSALS: readonly FaultKind[] = ["no-state", "no-block", "unknown", "flaky", "reverted", "behind"];

/** Runs calls in one particular block, which a reorg may have replaced under its number. */
export class BlockCaller {
  readonly #rpc: RpcClient;
  /** Whether the nodes take a block's hash in place of its number (EIP-1898). Undefined until tried. */
  #takesHashes: boolean | undefined;
  #withoutMulticallUpTo = -1;
  readonly #ignoresHashes = new Map<Endpoint, Promise<boolean>>();
  readonly #history = new Map<Endpoint, { from: number; untilMs: number; proof: Promise<void> }>();

  constructor(rpc: RpcClient) {
    this.#rpc = rpc;
  }

  /** A promise for each request. With `together`, they share a multicall where the chain has one. */
  call(site: CallSite, requests: readonly CallRequest[], together: boolean): Promise<CallOutcome>[] {
    const fits = together && site.block > this.#withoutMulticallUpTo && requests.every(({ from }) => !from);
    return chunk(requests, CALLS_PER_MULTICALL).flatMap((some) => {
      const shared = fits && some.length > 1 ? this.#multicall(site, some) : Promise.resolve([]);
      return some.map(async (request, index) => (await shared)[index] ?? this.#single(site, request));
    });
  }

  /** Leaves out what has to be asked alone. An outcome without data may be a lack of gas, or of code. */
  #multicall(site: CallSite, requests: readonly CallRequest[]): Promise<(CallOutcome | undefined)[]> {
    const data = encodeAggregate(MULTICALL3, requests);
    return this.#send<(CallOutcome | undefined)[]>(site, (at) => ({
      method: "eth_call",
      params: [{ to: MULTICALL3, data }, blockParameter(at)],
      accept: (result) => {
        if (result === "0x") this.#withoutMulticallUpTo = Math.max(this.#withoutMulticallUpTo, site.block);
        const results = result === "0x" ? [] : decodeAggregate(result, requests.length).results;
        return results.map(({ success, data }) =>
          data === "0x" ? undefined : success ? successfulAnswer(data) : { kind: "reverted", data },
        );
      },
      recover: ({ kind }) => (kind === "too-heavy" || kind === "reverted" ? [] : undefined),
    }));
  }

  async #single(site: CallSite, request: CallRequest): Promise<CallOutcome> {
    const { target, data, from } = request;
    const callAt = (at: BlockRef): Call<CallOutcome> => {
      const confirm = (outcome: CallOutcome, endpoint: Endpoint) =>
        outcome.data === "0x" ? asOneAttempt(this.#explainEmpty(this.#rpc.via(endpoint), at, site, request)) : outcome;
      return {
        method: "eth_call",
        params: [{ from, to: target, data }, blockParameter(at)],
        purpose: `The call to ${target} at block ${site.block}`,
        accept: (result, endpoint) => confirm(successfulAnswer(parseData(result)), endpoint),
        recover: ({ kind, data }, endpoint) =>
          kind === "reverted" ? confirm({ kind, data: isHex(data) ? data : "0x" }, endpoint) : undefined,
      };
    };
    try {
      return await this.#send(site, callAt);
    } catch (error) {
      // Every endpoint has said so by now.
      const ranOut = error instanceof RpcError && error.fault.kind === "too-heavy" && /gas/i.test(error.fault.message);
      if (ranOut) return { kind: "out-of-gas", data: "0x" };
      throw error;
    }
  }

  /** A node that lacks the block's state may answer with nothing, or a bare revert, just as a contract can. */
  async #explainEmpty(node: RpcClient, at: BlockRef, site: CallSite, request: CallRequest): Promise<CallOutcome> {
    await confirmClock(node, at, site);
    const answer = await plainCall(node, at, request, async () => null, request.from);
    if ("data" in answer) return answer;
    if (answer.kind !== "no-code") throw new Fault("too-heavy", "out of gas");
    const hasState = (await hasCode(node, site.address, at.block)) || (await hasCode(node, MULTICALL3, at.block));
    if (!hasState) throw new Fault("no-state", `it has no code for ${site.address}, which existed by then`);
    return { kind: "no-code", data: "0x" };
  }

  async #send<T>(site: CallSite, callAt: (at: BlockRef) => Call<T>): Promise<T> {
    if (this.#takesHashes !== false) {
      try {
        const answer = await this.#attempt(site, callAt, true);
        this.#takesHashes = true;
        return answer;
      } catch (error) {
        if (!(error instanceof RpcError) || error.fault.kind === "too-heavy") throw error;
      }
    }
    const answer = await this.#attempt(site, callAt, false);
    this.#takesHashes ??= false;
    return answer;
  }

  /** An answer counts only once its endpoint has shown that it ran the call in that very block. */
  #attempt<T>(site: CallSite, callAt: (at: BlockRef) => Call<T>, byHash: boolean): Promise<T> {
    const { block, blockHash } = site;
    const at = byHash ? { block, hash: blockHash } : { block };
    const { accept, recover, ...message } = callAt(at);
    const confirm = async <Answer>(pending: Answer | Promise<Answer>, endpoint: Endpoint) => {
      const answer = await pending;
      if (answer === undefined) return answer;
      const branch = byHash ? this.#confirmTakesHashes(endpoint) : this.#confirmHeader(endpoint, site);
      await asOneAttempt(branch.then(() => this.#confirmHasHistory(endpoint, at, site)));
      return answer;
    };
    return this.#rpc.call<T>({
      ...message,
      block,
      accept: (result, endpoint) => confirm(accept(result, endpoint), endpoint),
      recover: (fault, endpoint) => confirm(recover?.(fault, endpoint), endpoint),
    });
  }

  async #confirmHeader(endpoint: Endpoint, { block, blockHash }: CallSite): Promise<void> {
    const { hash = blockHash } = await fetchHeader(this.#rpc.via(endpoint), { block });
    if (hash !== blockHash) throw new Fault("flaky", `its block ${block} is not the one that the log is from`);
  }

  /** Some gateways take any hash to mean the head. Such a one also runs a call in a block that does not exist. */
  async #confirmTakesHashes(endpoint: Endpoint): Promise<void> {
    const probe =
      this.#ignoresHashes.get(endpoint) ??
      this.#rpc.via(endpoint).call({
        method: "eth_call",
        params: [{ to: zeroAddress, data: "0x" }, { blockHash: NO_SUCH_BLOCK }],
        accept: (): boolean => true,
        recover: ({ kind }) => (REFUSALS.includes(kind) ? false : undefined),
      });
    this.#ignoresHashes.set(endpoint, probe);
    probe.catch(() => this.#ignoresHashes.delete(endpoint));
    if (await probe) throw new Fault("unsupported", "it does not run a call in the block whose hash it is given");
  }

  /** Some nodes answer from the head where they lack old state. One that has a block's state has the later ones'. */
  async #confirmHasHistory(endpoint: Endpoint, at: BlockRef, site: CallSite): Promise<void> {
    const earlier = this.#history.get(endpoint);
    if (
      earlier &&
      earlier.from <= site.block &&
      Date.now() < earlier.untilMs &&
      (await earlier.proof.then(
        () => true,
        () => false,
      ))
    )
      return;
    const proof = confirmClock(this.#rpc.via(endpoint), at, site).catch((error: unknown) => {
      // It has just answered a call there, so it has state, and only runs no creation code.
      const runsNone =
        error instanceof RpcError && (error.fault instanceof NoClockFault || error.fault.kind === "reverted");
      if (!runsNone) throw error;
    });
    this.#history.set(endpoint, { from: site.block, untilMs: Date.now() + HISTORY_TRUST_MS, proof });
    await proof;
  }
}

/** Throws a fault unless the node runs calls in that block. */
async function confirmClock(node: RpcClient, at: BlockRef, { block, timestamp }: CallSite): Promise<void> {
  const seen = await plainClock(node, at).catch((error: unknown) => {
    // A chain that runs no creation code in a call, such as zkSync, cannot be asked.
    if (error instanceof RpcError && error.fault.kind === "unknown") return { block, time: timestamp };
    throw error;
  });
  // On Arbitrum a call sees another chain's block number.
  if (seen.block === block || seen.time === timestamp) return;
  throw new Fault("no-state", `it answers for block ${block} from another block`);
}
