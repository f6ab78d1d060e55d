import { chunk } from "es-toolkit";
import { type Address, zeroAddress } from "viem";
import { Fault, RpcError } from "../../net/fault.ts";
import { hasBalance, hasCode, isInUse } from "./accounts.ts";
import type { ContractCall } from "./calls/multicall.ts";
import { ask } from "./calls/plain-call.ts";
import { atNextBlock } from "./chain.ts";
import { notesOn, type SearchProgress } from "./endpoint-notes.ts";
import { asOneAttempt, type RpcClient } from "./rpc/client.ts";
import type { Endpoint } from "./rpc/endpoint.ts";

export interface DeploymentQuery {
  address: Address;
  /** Look for the account's first use, which needs no code and may come before the deployment. */
  firstUse?: boolean;
  /** Some calls that are made of the address. A precompile has no code, and shows itself by answering. */
  calls: readonly ContractCall[];
  /** The last block to look at, if not the head. */
  endBlock: number | null;
  head: number;
  multicall: Address;
  /** Throws unless the node can run a call in this very block. */
  prove(node: RpcClient, block: number): Promise<unknown>;
}

/** How a contract or an account is seen to exist. */
type Sign = "code" | "answers" | "use";

/** A node's pruning boundary moves on while we search, but not this far. No chain shorter than this is pruned. */
const PRUNING_DRIFT = 1_000;

/** How far behind the head to look for a block that the node has executed. */
const STEPS_BACK = [0, 4, 16, 64, 256, 1_024];

/** Each look for an earlier life is this much further back, so one that lasted an eighth of its distance is found. */
const SCAN_GROWTH = 1.125;
const PROBES_AT_ONCE = 20;

/** The first block at which the contract existed, or null if it never has. */
export function findDeployment(rpc: RpcClient, query: DeploymentQuery): Promise<number | null> {
  // This call only chooses the endpoint, and another if the search fails there.
  return rpc.call({
    method: "eth_chainId",
    params: [],
    purpose: `The search for the ${query.firstUse ? "first use" : "deployment"} of ${query.address}`,
    accept: (_, endpoint) => asOneAttempt(new DeploymentSearch(rpc, endpoint, query).run()),
  });
}

/** All on one endpoint, because some nodes answer "no code" for state that they lack, and each lacks its own. */
class DeploymentSearch {
  readonly #node: RpcClient;
  readonly #query: DeploymentQuery;
  readonly #progress: SearchProgress;
  readonly #sign: Sign;

  constructor(rpc: RpcClient, endpoint: Endpoint, query: DeploymentQuery) {
    const { address, endBlock, head } = query;
    const { searches } = notesOn(endpoint);
    this.#sign = query.firstUse ? "use" : "code";
    const key = `${this.#sign} ${address} ${endBlock}`;
    this.#node = rpc.via(endpoint);
    this.#query = query;
    this.#progress = searches.get(key) ?? { latest: Math.min(head, endBlock ?? head), answers: new Map() };
    searches.set(key, this.#progress);
  }

  /** A search that was cut short runs again from its beginning, on the answers that it has already had. */
  async run(): Promise<number | null> {
    if (this.#progress.result !== undefined) return this.#progress.result;
    const top = await this.#newestExecutedBlock();
    const firstWithCode = await this.#firstBlock(this.#sign, top);
    const lastWithout = firstWithCode === null ? top : firstWithCode - 1;
    const isPrecompile = lastWithout >= 0 && (await this.#probe("answers", lastWithout));
    const first = isPrecompile ? await this.#firstBlock("answers", lastWithout) : firstWithCode;

    // Code in every block, or in none, is also what a node shows that ignores the block.
    if (first === null)
      await Promise.all([this.#prove(top), this.#confirmAbsent(this.#sign, top), this.#confirmAbsent("answers", top)]);
    else if (first === 0) await this.#prove(Math.min(1, top));
    else await this.#confirmAbsent(isPrecompile ? "answers" : this.#sign, first - 1);
    this.#progress.answers.clear();
    this.#progress.result = first;
    return first;
  }

  /** A node may know a header before it has the state, and show no code at all there. */
  async #newestExecutedBlock(): Promise<number> {
    const { latest } = this.#progress;
    const blocks = STEPS_BACK.map((back) => latest - back).filter((block) => block >= 0);
    for (const block of blocks) {
      if ((await this.#probe(this.#sign, block)) || (await this.#probe("code", block, this.#query.multicall)))
        return block;
    }
    return blocks.at(-1) ?? latest;
  }

  /** Bisection finds where some life of the contract began. It may have been destroyed before, or since. */
  async #firstBlock(sign: Sign, top: number): Promise<number | null> {
    let first: number | null = null;
    let alive = (await this.#probe(sign, top)) ? top : await this.#scanBelow(sign, top);
    while (alive !== null) {
      for (let absent = -1; alive - absent > 1; ) {
        const middle = Math.floor((absent + alive) / 2);
        if (await this.#probe(sign, middle)) alive = middle;
        else absent = middle;
      }
      first = alive;
      alive = await this.#scanBelow(sign, first - 1);
    }
    return first;
  }

  /** Some block below `top` at which the contract existed, as far back as the node has state. */
  async #scanBelow(sign: Sign, top: number): Promise<number | null> {
    const blocks: number[] = [];
    for (let back = 1; back <= top; back = Math.ceil(back * SCAN_GROWTH)) blocks.push(top - back);
    for (const some of chunk(blocks, PROBES_AT_ONCE)) {
      const found = await Promise.all(some.map((block) => this.#probe(sign, block)));
      if (found.includes(true)) return some[found.lastIndexOf(true)] as number;
      if (found.at(-1) === null) break;
    }
    return null;
  }

  /**
   * Null where the node fails for lack of state, or in unknown words that may mean the same: it may still hold the
   * deployment. The one absence that decides the result is confirmed by `#confirmAbsent`, which takes no failure.
   */
  async #probe(sign: Sign, block: number, address = this.#query.address): Promise<boolean | null> {
    const { answers } = this.#progress;
    const key = `${sign} ${address} ${block}`;
    if (!answers.has(key)) {
      const answer = await this.#shows(sign, block, address).catch((error: unknown) => {
        if (error instanceof RpcError && ["no-state", "unknown"].includes(error.fault.kind)) return null;
        throw error;
      });
      answers.set(key, answer);
    }
    return answers.get(key) ?? null;
  }

  async #shows(sign: Sign, height: number, address = this.#query.address): Promise<boolean> {
    if (sign === "code") return hasCode(this.#node, address, height);
    if (sign === "use") return isInUse(this.#node, address, height);
    const askAll = (block: number) => Promise.all(this.#query.calls.map((call) => ask(this.#node, { block }, call)));
    const answers = await atNextBlock(this.#node, height, askAll);
    return answers.some((answer) => answer.kind === "returned" && answer.data !== "0x");
  }

  #prove(height: number): Promise<unknown> {
    return atNextBlock(this.#node, height, (block) => this.#query.prove(this.#node, block));
  }

  /** Starting too late would be a hole that nothing reports, so an empty answer is not taken at its word. */
  async #confirmAbsent(sign: Sign, block: number): Promise<void> {
    const again = await Promise.all([1, 2, 3].map(() => this.#shows(sign, block)));
    if (again.includes(true)) {
      this.#progress.answers.clear();
      throw new Fault("flaky", "it disagrees with itself about the code");
    }
    if (block < PRUNING_DRIFT || (await this.#showsState(block))) return;

    // Where a node's state begins, everything seems to come into being at once.
    if (await this.#showsState(Math.min(this.#progress.latest, block + PRUNING_DRIFT))) {
      throw new Fault(
        "no-state",
        `its state seems to begin after block ${block}: add an archive node, or a startBlock`,
      );
    }
  }

  /** Nearly every chain has Multicall3, or coins that were sent to the zero address. */
  async #showsState(block: number): Promise<boolean> {
    return (await hasCode(this.#node, this.#query.multicall, block)) || hasBalance(this.#node, zeroAddress, block);
  }
}
