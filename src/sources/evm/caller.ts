import { type Address, type Hex, isHex, numberToHex } from "viem";
import { fetchHeader, type Header, hasCode, parseData } from "./chain.ts";
import { findDeployment } from "./deployment.ts";
import { type Aggregate, type ContractCall, decodeAggregate, encodeAggregate } from "./multicall.ts";
import { asOneAttempt, type RpcClient } from "./rpc/client.ts";
import { Fault, RpcError } from "./rpc/faults.ts";
import type { EvmSource } from "./source.ts";
import type { Timeline } from "./timeline.ts";

export type Answer =
  | { kind: "returned"; data: Hex }
  | { kind: "reverted"; data: Hex }
  | { kind: "no-code" }
  /** Failed without data, among other calls: it may only have been starved of gas. */
  | { kind: "starved" }
  /** Succeeded without data, which is what an address without code does. */
  | { kind: "silent" };

/** Calls that travel together, encoded once. */
export interface Bundle {
  calls: readonly ContractCall[];
  data: Hex;
}

/** No chain puts this many blocks into one second, so a number this far off is another chain's, as on Arbitrum. */
const FOREIGN_NUMBER = 1_000;

/** A time this close to the head's may be the head's, from a node that runs old blocks on the present clock. */
const NEAR_HEAD_SECONDS = 600;

/** Runs calls at a block, and lets no answer through that is not shown to come from that block. */
export class Caller {
  readonly #rpc: RpcClient;
  readonly #source: EvmSource;
  readonly #timeline: Timeline;
  readonly #head: Header;
  readonly #deployments = new Map<Address, Promise<number | null>>();
  #withoutMulticallUpTo = -1;
  #numberIsForeign = false;

  constructor(rpc: RpcClient, source: EvmSource, timeline: Timeline, head: Header) {
    this.#rpc = rpc;
    this.#source = source;
    this.#timeline = timeline;
    this.#head = head;
  }

  bundle(calls: readonly ContractCall[]): Bundle {
    return { calls, data: encodeAggregate(this.#source.multicall, calls) };
  }

  /** Whether a read there is likely to give the block's time without a header. */
  tellsTime(block: number): boolean {
    return (
      this.#source.blockCheck === "number-and-time" && !this.#numberIsForeign && block > this.#withoutMulticallUpTo
    );
  }

  async header(block: number): Promise<Header> {
    return (
      this.#timeline.get(block) ??
      fetchHeader(this.#rpc, block, (header) => {
        if (!this.#timeline.add(header))
          throw new Fault("flaky", `the time of block ${block} contradicts other blocks'`);
      })
    );
  }

  deployment(address: Address): Promise<number | null> {
    const search =
      this.#deployments.get(address) ?? findDeployment(this.#rpc, address, this.#head.block, this.#source.multicall);
    this.#deployments.set(address, search);
    return search;
  }

  /** Afterwards the timeline holds the block. */
  async run(block: number, { calls, data }: Bundle): Promise<Answer[]> {
    try {
      return await this.#rpc.call({
        method: "eth_call",
        params: [{ to: this.#source.multicall, data }, numberToHex(block)],
        block,
        accept: async (result, endpoint) => {
          const reply = parseData(result);
          if (reply === "0x") return asOneAttempt(this.#runWithoutMulticall(block, calls, this.#rpc.via(endpoint)));
          const aggregate = decodeAggregate(reply, calls.length);
          await this.#checkClock(block, aggregate);
          return aggregate.results.map(({ success, data }): Answer => {
            if (data !== "0x") return { kind: success ? "returned" : "reverted", data };
            if (success) return { kind: "silent" };
            return calls.length > 1 ? { kind: "starved" } : { kind: "reverted", data };
          });
        },
      });
    } catch (error) {
      if (!(error instanceof RpcError && error.fault.kind === "too-heavy" && calls.length > 1)) throw error;
      const middle = calls.length >> 1;
      const halves = [calls.slice(0, middle), calls.slice(middle)].map((half) => this.run(block, this.bundle(half)));
      return (await Promise.all(halves)).flat();
    }
  }

  async #checkClock(block: number, seen: Aggregate): Promise<void> {
    const { blockCheck } = this.#source;
    const rightNumber = seen.block === block;
    const plainlyOld = seen.time < this.#head.time - NEAR_HEAD_SECONDS;
    if (
      blockCheck === "number-and-time" &&
      rightNumber &&
      plainlyOld &&
      this.#timeline.add({ block, time: seen.time })
    ) {
      return;
    }

    const rightTime = (await this.header(block)).time === seen.time;
    const foreignNumber = rightTime && Math.abs(seen.block - block) > FOREIGN_NUMBER;
    this.#numberIsForeign ||= foreignNumber;
    if (blockCheck === "none" || foreignNumber || (rightNumber && (rightTime || blockCheck === "number"))) return;
    const what = rightNumber ? "with another block's time" : "from another block";
    throw new Fault("no-state", `it answered ${what}, so it cannot be trusted with history`);
  }

  /** That the multicall answered nothing is itself the block check: a node that ran it at the head would not have. */
  async #runWithoutMulticall(block: number, calls: readonly ContractCall[], node: RpcClient): Promise<Answer[]> {
    if (await hasCode(node, this.#source.multicall, block)) throw new Fault("flaky", "the answer is empty");
    const answers = await Promise.all(calls.map((call) => this.#runAlone(block, call, node)));
    await this.header(block);
    this.#withoutMulticallUpTo = Math.max(this.#withoutMulticallUpTo, block);
    return answers;
  }

  async #runAlone(block: number, { target, data }: ContractCall, node: RpcClient): Promise<Answer> {
    const ask = () =>
      node.call<Answer & { data: Hex }>({
        method: "eth_call",
        params: [{ to: target, data }, numberToHex(block)],
        block,
        accept: (result) => ({ kind: "returned", data: parseData(result) }),
        recover: ({ kind, message, data }) =>
          kind === "reverted" || (kind === "too-heavy" && /gas/i.test(message))
            ? { kind: "reverted", data: isHex(data) ? data : "0x" }
            : undefined,
      });

    // Nodes that lack the state also answer with nothing, or with a bare revert, and some do so at random.
    let answer = await ask();
    for (let again = 0; again < 2 && answer.data === "0x"; again++) {
      if (again === 0 && !(await hasCode(node, target, block))) {
        if (block < ((await this.deployment(target)) ?? Number.POSITIVE_INFINITY)) return { kind: "no-code" };
        throw new Fault("no-state", `it has no code for ${target}, which was deployed by then`);
      }
      answer = await ask();
    }
    return answer;
  }
}
