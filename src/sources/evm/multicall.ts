import { type Address, encodeFunctionData, type Hex, parseAbi, toFunctionSelector } from "viem";
import { Fault } from "./rpc/faults.ts";

export const MULTICALL3: Address = "0xcA11bde05977b3631167028862bE2a173976CA11";

export interface ContractCall {
  target: Address;
  data: Hex;
}

export interface CallResult {
  success: boolean;
  data: Hex;
}

/** The block that a call says it ran in. */
export interface Clock {
  block: number;
  time: number;
}

const ABI = parseAbi([
  "function aggregate3((address target, bool allowFailure, bytes callData)[] calls) payable returns ((bool, bytes)[])",
]);

// First in every multicall, where no other call can have used up the gas.
const CLOCK = ["getBlockNumber()", "getCurrentBlockTimestamp()"].map(toFunctionSelector);

export function encodeAggregate(multicall: Address, calls: readonly ContractCall[]): Hex {
  const all = [...CLOCK.map((data) => ({ target: multicall, data })), ...calls];
  const args = all.map(({ target, data }) => ({ target, allowFailure: true, callData: data }));
  return encodeFunctionData({ abi: ABI, args: [args] });
}

const malformed = (): Fault => new Fault("flaky", "the multicall's answer is malformed");

const WORD = 64;
const ZEROS = "0".repeat(WORD);
const HIGH_ZEROS = ZEROS.slice(7);

/** A small number in the word that starts at `at`. */
function numberAt(reply: Hex, at: number): number {
  if (at + WORD > reply.length || reply.slice(at, at + WORD - 7) !== HIGH_ZEROS) throw malformed();
  return Number.parseInt(reply.slice(at + WORD - 7, at + WORD), 16);
}

/**
 * Walks the `(bool, bytes)[]` on the hex text itself: a general ABI decoder would cap a back-fill's speed. It also
 * takes only the layout that Solidity writes, so that a damaged offset cannot pass one call's value off as another's.
 */
export function decodeAggregate(reply: Hex, callCount: number): { clock: Clock; results: CallResult[] } {
  const count = CLOCK.length + callCount;
  const list = 2 + 2 * WORD;
  if (numberAt(reply, 2) !== 32 || numberAt(reply, 2 + WORD) !== count) throw malformed();

  const results: CallResult[] = [];
  let at = list + count * WORD;
  for (let index = 0; index < count; index++) {
    const success = numberAt(reply, at);
    const inPlace = 2 * numberAt(reply, list + index * WORD) === at - list && numberAt(reply, at + WORD) === 64;
    const digits = 2 * numberAt(reply, at + 2 * WORD);
    const start = at + 3 * WORD;
    at = start + Math.ceil(digits / WORD) * WORD;
    if (success > 1 || !inPlace || !ZEROS.startsWith(reply.slice(start + digits, at))) throw malformed();
    results.push({ success: success === 1, data: `0x${reply.slice(start, start + digits)}` });
  }
  if (at !== reply.length) throw malformed();

  const [block, time] = results.splice(0, CLOCK.length).map(({ success, data }) => {
    if (!success || data.length !== 66) throw new Fault("flaky", "the multicall contract does not tell its block");
    return Number(data);
  }) as [number, number];
  return { clock: { block, time }, results };
}
