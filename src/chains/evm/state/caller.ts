import { once } from "es-toolkit";
import { type Address, type Hex, numberToHex } from "viem";
import { asOneAttempt, type Call, type RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { Fault, RpcError } from "../rpc/faults.ts";
import { BlockCheck } from "./block-check.ts";
import { type Header, hasCode } from "./chain.ts";
import { findDeployment } from "./deployment.ts";
import { type CallResult, type ContractCall, decodeAggregate, encodeAggregate } from "./multicall.ts";
import { plainCall, plainClock } from "./plain-call.ts";
import type { EvmSource } from "./source.ts";
import type { Timeline } from "./timeline.ts";

export type Answer =
  | { kind: "returned"; data: Hex }
  | { kind: "reverted"; data: Hex }
  | { kind: "no-code" }
  /** Failed without data inside a multicall: a bare revert, or a lack of gas. */
  | { kind: "unexplained" }
  /** Needs much or all of the gas that the node gives to one call. */
  | { kind: "out-of-gas" };

/** Calls that travel together, encoded once. */
export interface Bundle {
  calls: readonly ContractCall[];
  data: Hex;
  /** Set once it has proved too heavy, so that other blocks need not find that out again. */
  halves?: Bundle[];
}

/** A call that uses up its gas leaves a 64th. After this many in a row, too little is left to finish a multicall. */
const REPEATS = 5;

/** Far enough behind the head that every node has executed it. */
const SETTLED_BLOCKS = 64;

/** Runs calls at a block, and lets no answer through that is not shown to come from that block. */
export class Caller {
  readonly #rpc: RpcClient;
  readonly #source: EvmSource;
  readonly #head: Header;
  readonly #check: BlockCheck;
  readonly #deployments = new Map<string, Promise<number | null>>();
  readonly #noCodeUpTo = new Map<Address, number>();
  #withoutMulticallUpTo = -1;

  constructor(rpc: RpcClient, source: EvmSource, timeline: Timeline, head: Header) {
    this.#rpc = rpc;
    this.#source = source;
    this.#head = head;
    this.#check = new BlockCheck(rpc, source.blockCheck, timeline, head);
  }

  bundle(calls: readonly ContractCall[]): Bundle {
    return { calls, data: encodeAggregate(this.#source.multicall, calls) };
  }

  /** Whether a read there is likely to give the block's time without a header. */
  tellsTime(block: number): boolean {
    return this.#check.sparesHeaders && block > this.#withoutMulticallUpTo;
  }

  header(block: number): Promise<Header> {
    return this.#check.header(block);
  }

  /** Null if the address has no code at `by`, or at the head. */
  deployment(address: Address, by: number | null = null): Promise<number | null> {
    const latest = Math.min(this.#head.block, by ?? this.#head.block);
    const prove = (node: RpcClient, block: number) => node.call(this.#multicall(block, this.bundle([])));
    const chain = { latest, multicall: this.#source.multicall, prove };
    const search = this.#deployments.get(address + latest) ?? findDeployment(this.#rpc, address, chain);
    this.#deployments.set(address + latest, search);
    return search;
  }

  /** Afterwards the timeline holds the block. */
  async run(block: number, bundle: Bundle): Promise<Answer[]> {
    const { calls } = bundle;
    if (!bundle.halves) {
      const answers = await (calls.length > 1
        ? this.#runUnlessHeavy(block, bundle)
        : this.#rpc.call(this.#multicall(block, bundle)));
      if (answers) return answers;
    }
    const middle = calls.length >> 1;
    bundle.halves ??= [this.bundle(calls.slice(0, middle)), this.bundle(calls.slice(middle))];
    return (await Promise.all(bundle.halves.map((half) => this.run(block, half)))).flat();
  }

  /**
   * Runs a call that failed without data several times over, away from other calls. If the multicall gets to its
   * end, the call left gas to spare, and so truly reverts.
   */
  async explain(block: number, call: ContractCall): Promise<Exclude<Answer, { kind: "unexplained" }>> {
    const repeated = await this.#runUnlessHeavy(block, this.bundle(Array(REPEATS).fill(call)));
    const answer = repeated?.[0] ?? { kind: "out-of-gas" };
    return answer.kind === "unexplained" ? { kind: "reverted", data: "0x" } : answer;
  }

  /** Gives one call all the gas there is, on each endpoint in turn, since their caps differ. */
  async runWithAllGas(block: number, call: ContractCall): Promise<Answer> {
    const multicall = this.#multicall(block, this.bundle([call]));
    let ranOut = false;
    const accept = async (result: unknown, endpoint: Endpoint): Promise<Answer> => {
      const [answer] = (await multicall.accept(result, endpoint)) as [Answer];
      if (answer.kind !== "unexplained" && answer.kind !== "out-of-gas") return answer;
      ranOut = true;
      throw new Fault("too-heavy", "out of gas");
    };
    return this.#rpc.call({ ...multicall, accept }).catch((error: unknown) => {
      if (ranOut && error instanceof RpcError) return { kind: "out-of-gas" };
      throw error;
    });
  }

  #runUnlessHeavy(block: number, bundle: Bundle): Promise<Answer[] | null> {
    const recover = ({ kind }: Fault) => (kind === "too-heavy" ? null : undefined);
    return this.#rpc.call<Answer[] | null>({ ...this.#multicall(block, bundle), recover });
  }

  /** Whatever else has to be asked is asked of the same endpoint, as only it is known to hold the block. */
  #multicall(block: number, { calls, data }: Bundle): Omit<Call<Answer[]>, "recover"> {
    return {
      method: "eth_call",
      params: [{ to: this.#source.multicall, data }, numberToHex(block)],
      block,
      purpose: calls.length === 1 ? `The call to ${calls[0]?.target} at block ${block}` : undefined,
      accept: async (result, endpoint) => {
        if (result === "0x") return asOneAttempt(this.#runPlainly(block, calls, endpoint));
        const { clock, results } = decodeAggregate(result, calls.length);
        await this.#check.confirm(block, clock, endpoint);
        endpoint.reach.served(block);
        return asOneAttempt(this.#answersOf(block, calls, results, endpoint));
      },
    };
  }

  async #answersOf(block: number, calls: readonly ContractCall[], results: CallResult[], endpoint: Endpoint) {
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
      if (data !== "0x") return { kind: success ? "returned" : "reverted", data };
      if (!success) return { kind: "unexplained" };
      return absent.has((calls[index] as ContractCall).target) ? { kind: "no-code" } : { kind: "returned", data };
    });
  }

  async #runPlainly(block: number, calls: readonly ContractCall[], endpoint: Endpoint): Promise<Answer[]> {
    const node = this.#rpc.via(endpoint);
    if (block > this.#withoutMulticallUpTo && (await hasCode(node, this.#source.multicall, block))) {
      throw new Fault("flaky", "the answer is empty");
    }
    // Where Multicall3 came later, that it answered nothing shows that the node did not run it at the head.
    if (this.#source.blockCheck === "none" || (await this.#hasMulticall())) await this.header(block);
    else await this.#check.confirm(block, await plainClock(node, block), endpoint);

    // The first goes alone, so that a node without the state costs one call to find out.
    const run = (call: ContractCall) => plainCall(node, block, call, (address) => this.deployment(address));
    const first = await Promise.all(calls.slice(0, 1).map(run));
    const answers = [...first, ...(await Promise.all(calls.slice(1).map(run)))];
    if (answers.some(({ kind }) => kind !== "no-code")) {
      this.#withoutMulticallUpTo = Math.max(this.#withoutMulticallUpTo, block);
      endpoint.reach.served(block);
    }
    return answers;
  }

  readonly #hasMulticall = once(() =>
    hasCode(this.#rpc, this.#source.multicall, Math.max(0, this.#head.block - SETTLED_BLOCKS)),
  );
}
