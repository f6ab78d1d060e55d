import { type Address, zeroAddress } from "viem";
import { asOneAttempt, type RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { Fault, RpcError } from "../rpc/faults.ts";
import { hasBalance, hasCode } from "./chain.ts";

export interface SearchedChain {
  latest: number;
  multicall: Address;
  /** Throws unless the node can run a call in this very block. */
  prove(node: RpcClient, block: number): Promise<unknown>;
}

/** A node's pruning boundary moves on while we search, but not this far. No chain shorter than this is pruned. */
const PRUNING_DRIFT = 1_000;

/** How far behind the head to look for a block that the node has executed. */
const STEPS_BACK = [0, 4, 16, 64, 256, 1_024];

/** The first block at which the address has code, or null if it has none now. */
export function findDeployment(rpc: RpcClient, address: Address, chain: SearchedChain): Promise<number | null> {
  // This call only chooses the endpoint, and another if the search fails there.
  return rpc.call({
    method: "eth_chainId",
    params: [],
    purpose: `The search for the deployment of ${address}`,
    accept: (_, endpoint) => asOneAttempt(new DeploymentSearch(rpc, endpoint, address, chain).run()),
  });
}

/** All on one endpoint, because some nodes answer "no code" for state that they lack, and each lacks its own. */
class DeploymentSearch {
  readonly #node: RpcClient;
  readonly #progress: Endpoint["deployments"];
  readonly #address: Address;
  readonly #chain: SearchedChain;

  constructor(rpc: RpcClient, endpoint: Endpoint, address: Address, chain: SearchedChain) {
    this.#node = rpc.via(endpoint);
    this.#progress = endpoint.deployments;
    this.#address = address;
    this.#chain = chain;
  }

  async run(): Promise<number | null> {
    const { latest, multicall } = this.#chain;
    if (this.#progress.has(this.#address)) return this.#bisect(latest);
    let block = latest;
    // A node may know a header before it has the state, and show no code at all there.
    for (const back of STEPS_BACK.filter((back) => back <= latest)) {
      block = latest - back;
      if (await this.#seemsToHaveCode(this.#address, block)) return this.#bisect(block);
      if (await this.#seemsToHaveCode(multicall, block)) break;
    }
    await Promise.all([this.#chain.prove(this.#node, block), this.#confirmNoCode(block)]);
    return null;
  }

  async #bisect(newest: number): Promise<number> {
    const bounds = this.#progress.get(this.#address) ?? { without: -1, withCode: newest, confirmed: false };
    this.#progress.set(this.#address, bounds);
    while (bounds.withCode - bounds.without > 1) {
      const middle = Math.floor((bounds.without + bounds.withCode) / 2);
      if (await this.#seemsToHaveCode(this.#address, middle)) bounds.withCode = Math.min(bounds.withCode, middle);
      else bounds.without = Math.max(bounds.without, middle);
    }
    const { withCode, confirmed } = bounds;
    if (confirmed) return withCode;
    // Code in every block is also what a node shows that ignores the block.
    await (withCode > 0 ? this.#confirmNoCode(withCode - 1) : this.#chain.prove(this.#node, Math.min(1, newest)));
    bounds.confirmed = true;
    return withCode;
  }

  /** A node that lacks the distant past may still hold the deployment. The "no" that matters is confirmed. */
  #seemsToHaveCode(address: Address, block: number): Promise<boolean> {
    return hasCode(this.#node, address, block).catch((error: unknown) => {
      if (error instanceof RpcError && error.fault.kind === "no-state") return false;
      throw error;
    });
  }

  /** Starting too late would be a hole that nothing reports, so an empty answer is not taken at its word. */
  async #confirmNoCode(block: number): Promise<void> {
    const again = await Promise.all([1, 2, 3].map(() => hasCode(this.#node, this.#address, block)));
    if (again.includes(true)) {
      this.#progress.delete(this.#address);
      throw new Fault("flaky", "it disagrees with itself about the code");
    }
    if (block < PRUNING_DRIFT || (await this.#showsState(block))) return;

    // Where a node's state begins, everything seems to come into being at once.
    if (await this.#showsState(Math.min(this.#chain.latest, block + PRUNING_DRIFT))) {
      throw new Fault(
        "no-state",
        `its state seems to begin after block ${block}: add an archive node, or a startBlock`,
      );
    }
  }

  /** Nearly every chain has Multicall3, or coins that were sent to the zero address. */
  async #showsState(block: number): Promise<boolean> {
    return (await hasCode(this.#node, this.#chain.multicall, block)) || hasBalance(this.#node, zeroAddress, block);
  }
}
