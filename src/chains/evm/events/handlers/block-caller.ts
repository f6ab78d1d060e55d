import { chunk } from "es-toolkit";
import { type Address, type Hex, isHex } from "viem";
import { Fault, RpcError } from "../../../../net/fault.ts";
import { asOneAttempt, type Call, type RpcClient } from "../../rpc/client.ts";
import type { Endpoint } from "../../rpc/endpoint.ts";
import { successfulAnswer } from "../../state/answer.ts";
import { type BlockRef, blockParameter, fetchHeader, hasCode, parseData } from "../../state/chain.ts";
import { decodeAggregate, encodeAggregate, MULTICALL3 } from "../../state/multicall.ts";
import { plainCall } from "../../state/plain-call.ts";
import type { CallOutcome, CallRequest } from "./client.ts";

export interface CallSite {
  block: number;
  blockHash: Hex;
  /** A contract that exists in that block, such as one that logged in it. */
  address: Address;
}

const CALLS_PER_MULTICALL = 100;

/** Runs calls in one particular block, which a reorg may have replaced under its number. */
export class BlockCaller {
  readonly #rpc: RpcClient;
  /** Whether the nodes take a block's hash in place of its number (EIP-1898). Undefined until tried. */
  #takesHashes: boolean | undefined;
  #withoutMulticallUpTo = -1;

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
    const answer = await plainCall(node, at, request, async () => null, request.from);
    if ("data" in answer) return answer;
    if (answer.kind !== "no-code") throw new Fault("too-heavy", "out of gas");
    const hasState = (await hasCode(node, site.address, at.block)) || (await hasCode(node, MULTICALL3, at.block));
    if (!hasState) throw new Fault("no-state", `it has no code for ${site.address}, which existed by then`);
    return { kind: "no-code", data: "0x" };
  }

  async #send<T>({ block, blockHash }: CallSite, callAt: (at: BlockRef) => Call<T>): Promise<T> {
    if (this.#takesHashes !== false) {
      try {
        const answer = await this.#rpc.call({ ...callAt({ block, hash: blockHash }), block });
        this.#takesHashes = true;
        return answer;
      } catch (error) {
        if (!(error instanceof RpcError) || error.fault.kind === "too-heavy") throw error;
      }
    }

    const { accept, recover, ...message } = callAt({ block });
    const onThisBranch = async <Answer>(answer: Answer | Promise<Answer>, endpoint: Endpoint) => {
      if ((await answer) === undefined) return answer;
      const { hash = blockHash } = await asOneAttempt(fetchHeader(this.#rpc.via(endpoint), { block }));
      if (hash !== blockHash) throw new Fault("flaky", `its block ${block} is not the one that the log is from`);
      return answer;
    };
    const answer = await this.#rpc.call<T>({
      ...message,
      block,
      accept: (result, endpoint) => onThisBranch(accept(result, endpoint), endpoint),
      recover: (fault, endpoint) => onThisBranch(recover?.(fault, endpoint), endpoint),
    });
    this.#takesHashes ??= false;
    return answer;
  }
}
