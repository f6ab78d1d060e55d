import { type Address, numberToHex, zeroAddress } from "viem";
import { hasBalance, hasCode, parseData } from "./chain.ts";
import { asOneAttempt, type RpcClient } from "./rpc/client.ts";
import { Fault, RpcError } from "./rpc/faults.ts";

/** A node's pruning boundary moves on while we search, but not this far. No chain shorter than this is pruned. */
const PRUNING_DRIFT = 1_000;

/** The first block at which the address has code, or null if it has none at `latest`. */
export function findDeployment(rpc: RpcClient, address: Address, latest: number, multicall: Address) {
  return rpc.call<number | null>({
    method: "eth_getCode",
    params: [address, numberToHex(latest)],
    block: latest,
    accept(result, endpoint) {
      const search = new DeploymentSearch(rpc.via(endpoint), latest, multicall);
      return asOneAttempt(parseData(result) === "0x" ? search.confirmAbsent(address) : search.bisect(address));
    },
  });
}

/** All on one endpoint, because some nodes answer "no code" for state that they lack, and each lacks its own. */
class DeploymentSearch {
  readonly #rpc: RpcClient;
  readonly #latest: number;
  readonly #multicall: Address;

  constructor(rpc: RpcClient, latest: number, multicall: Address) {
    this.#rpc = rpc;
    this.#latest = latest;
    this.#multicall = multicall;
  }

  async confirmAbsent(address: Address): Promise<null> {
    await this.#confirmNoCode(address, this.#latest);
    return null;
  }

  async bisect(address: Address): Promise<number> {
    let [without, withCode] = [-1, this.#latest];
    while (withCode - without > 1) {
      const middle = Math.floor((without + withCode) / 2);
      // A node that lacks the distant past may still hold the deployment. The block before it is confirmed below.
      const found = await this.#hasCode(address, middle).catch((error: unknown) => {
        if (error instanceof RpcError && error.fault.kind === "no-state") return false;
        throw error;
      });
      if (found) withCode = middle;
      else without = middle;
    }
    if (without >= 0) await this.#confirmNoCode(address, without);
    return withCode;
  }

  /** Starting too late would be a hole that nothing reports, so an empty answer is not taken at its word. */
  async #confirmNoCode(address: Address, block: number): Promise<void> {
    const again = await Promise.all([1, 2, 3].map(() => this.#hasCode(address, block)));
    if (again.includes(true)) throw new Fault("flaky", `it disagrees with itself about the code at ${address}`);
    if (block < PRUNING_DRIFT || (await this.#hasCode(this.#multicall, block))) return;

    // Where a node's state begins, everything seems to be deployed at once.
    const suspicious = await this.#hasCode(this.#multicall, Math.min(this.#latest, block + PRUNING_DRIFT));
    if (suspicious && !(await hasBalance(this.#rpc, zeroAddress, block))) {
      throw new Fault("no-state", `its state seems to begin after block ${block}, so it is not an archive node`);
    }
  }

  #hasCode(address: Address, block: number): Promise<boolean> {
    return hasCode(this.#rpc, address, block);
  }
}
