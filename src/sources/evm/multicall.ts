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

/** What a multicall answered, and the block that it says it ran in. */
export interface Aggregate {
  block: number;
  time: number;
  results: CallResult[];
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

/** Walks the `(bool, bytes)[]` on the hex text itself. A general ABI decoder here would cap a back-fill's speed. */
export function decodeAggregate(reply: Hex, callCount: number): Aggregate {
  const hexAt = (byte: number, length: number): string => {
    const end = 2 + 2 * (byte + length);
    if (end > reply.length) throw malformed();
    return reply.slice(2 + 2 * byte, end);
  };
  const numberAt = (byte: number): number => Number.parseInt(hexAt(byte, 32), 16);

  const list = numberAt(0) + 32;
  if (numberAt(list - 32) !== CLOCK.length + callCount) throw malformed();
  const results = Array.from({ length: CLOCK.length + callCount }, (_, index): CallResult => {
    const entry = list + numberAt(list + 32 * index);
    const bytes = entry + numberAt(entry + 32);
    const success = numberAt(entry);
    if (success > 1) throw malformed();
    return { success: success === 1, data: `0x${hexAt(bytes + 32, numberAt(bytes))}` };
  });

  const [block, time] = results.splice(0, CLOCK.length).map(({ success, data }) => {
    if (!success || data.length !== 66) throw new Fault("flaky", "the multicall contract does not tell its block");
    return Number(data);
  }) as [number, number];
  return { block, time, results };
}
