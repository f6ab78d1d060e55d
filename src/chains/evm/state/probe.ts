import { isEqual } from "es-toolkit";
import { type AbiFunction, type Address, decodeAbiParameters, type Hex, parseAbiItem, toFunctionSelector } from "viem";
import type { Check, Checklist } from "../../../runtime/verify.ts";
import { type Reading, reasonOf } from "../../../sync/grid/reading.ts";
import { fetchCode, hasCode } from "../accounts.ts";
import { ask } from "../calls/plain-call.ts";
import type { Header } from "../chain.ts";
import { nodeChecklist } from "../checklist.ts";
import type { RpcClient } from "../rpc/client.ts";
import { Caller } from "./caller.ts";
import type { EvmSource } from "./evm-source.ts";
import { revertReading } from "./output.ts";
import { Reader } from "./reader.ts";
import type { EvmSeries } from "./series.ts";
import { Timeline } from "./timeline.ts";

/** The contract answered, but not with what its signature promises. */
export class NoValueError extends Error {
  override name = "NoValueError";
}

export const describeRevert = (reading: Reading): string =>
  reasonOf(reading) ? `reverts with ${JSON.stringify(reasonOf(reading))}` : "reverts";

/** Asks a chain single questions, with the same checks as the indexer makes. */
export class Probe {
  readonly head: Header;
  readonly #rpc: RpcClient;
  readonly #caller: Caller;
  readonly #reader: Reader;

  constructor(rpc: RpcClient, source: EvmSource, head: Header) {
    this.head = head;
    this.#rpc = rpc;
    this.#caller = new Caller(rpc, source, new Timeline(source.spacing), head);
    this.#reader = new Reader(this.#caller);
  }

  hasCode(address: Address, block = this.head.block): Promise<boolean> {
    return hasCode(this.#rpc, address, block);
  }

  code(address: Address): Promise<Hex> {
    return fetchCode(this.#rpc, address, this.head.block);
  }

  deployment(address: Address): Promise<number | null> {
    return this.#caller.firstBlock({ target: address });
  }

  /** Where the series begins, by its config or else by the chain. */
  async firstBlock({ startBlock, request }: EvmSeries): Promise<number | null> {
    return startBlock ?? this.#caller.firstBlock(request);
  }

  async read(series: EvmSeries, block = this.head.block): Promise<Reading> {
    return (await this.#reader.read(block, [series]))[series.key] as Reading;
  }

  /** Whether the call returns the same through the multicall contract as when it is made directly, in its name. */
  async isRelayedTruly({ request }: EvmSeries, multicall: Address): Promise<boolean> {
    const direct = await ask(this.#rpc, { block: this.head.block }, request, multicall);
    if (direct.kind !== "returned" || direct.data === "0x") return true;
    return isEqual(await this.#caller.run(this.head.block, this.#caller.bundle([request])), [direct]);
  }

  /** The one output of a function without arguments, at the head. */
  async view<Value>(target: Address, name: string, output: string): Promise<Value> {
    const item = parseAbiItem(`function ${name}() view returns (${output})` as string) as AbiFunction;
    const bundle = this.#caller.bundle([{ target, data: toFunctionSelector(item) }]);
    const [answer] = await this.#caller.run(this.head.block, bundle);
    const what = `${name}() of ${target}`;
    if (answer?.kind === "reverted") throw new NoValueError(`${what} ${describeRevert(revertReading(answer.data))}`);
    if (answer?.kind === "no-code") throw new NoValueError(`there is no contract at ${target}`);
    if (answer?.kind !== "returned") throw new NoValueError(`${what} reverts`);
    try {
      return decodeAbiParameters(item.outputs, answer.data)[0] as Value;
    } catch {
      throw new NoValueError(`${what} does not answer with ${output}`);
    }
  }
}

export function checklistOf(
  source: EvmSource,
  urls: string[],
  scope: string,
  checks: Check<Probe>[],
): Checklist<Probe> {
  return nodeChecklist({ urls, chainId: source.chainId }, scope, checks, (rpc, head) => new Probe(rpc, source, head));
}
