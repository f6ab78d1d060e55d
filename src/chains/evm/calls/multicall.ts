import { type Address, encodeFunctionData, type Hex, parseAbi, toFunctionSelector, zeroAddress } from "viem";
import { Fault } from "../../../net/fault.ts";

export const MULTICALL3: Address = "0xcA11bde05977b3631167028862bE2a173976CA11";

export interface ContractCall {
  target: Address;
  /** The calldata, or the number of the slot. */
  data: Hex;
  /** Set if it runs none of the target's code, and only reads its account. The answer is one word. */
  reads?: "balance" | "slot";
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
  "function getEthBalance(address) view returns (uint256)",
]);

// First in every multicall, where no other call can have used up the gas.
const CLOCK = ["getBlockNumber()", "getCurrentBlockTimestamp()"].map(toFunctionSelector);

/**
 * No contract can read another's storage. The zero address is the sender of a call, and some nodes top up the
 * sender's balance while the call runs.
 */
export const fitsMulticall = ({ reads, target }: ContractCall): boolean =>
  !reads || (reads === "balance" && target !== zeroAddress);

export function encodeAggregate(multicall: Address, calls: readonly ContractCall[]): Hex {
  const balanceCall = ({ target }: ContractCall) => ({
    target: multicall,
    data: encodeFunctionData({ abi: ABI, functionName: "getEthBalance", args: [target] }),
  });
  const all = [
    ...CLOCK.map((data) => ({ target: multicall, data })),
    ...calls.map((call) => (call.reads === "balance" ? balanceCall(call) : call)),
  ];
  const args = all.map(({ target, data }) => ({ target, allowFailure: true, callData: data }));
  return encodeFunctionData({ abi: ABI, functionName: "aggregate3", args: [args] });
}

const malformed = (): Fault => new Fault("flaky", "the multicall's answer is malformed");

const WORD = 64;
const SIZE_DIGITS = 7;

// The zeros are spelled out because a regular expression compares plain text far faster than it counts.
const zeros = (count: number): string => "0".repeat(count);
const SIZE = new RegExp(`${zeros(WORD - SIZE_DIGITS)}[0-9a-fA-F]{${SIZE_DIGITS}}`, "y");
/** A result's first two words: its success, and the offset of its data. */
const RESULT_HEAD = new RegExp(`${zeros(WORD - 1)}[01]${zeros(WORD - 2)}40`, "y");

function expectAt(reply: string, at: number, pattern: RegExp): void {
  pattern.lastIndex = at;
  if (!pattern.test(reply)) throw malformed();
}

/** The count, offset or length in the word that starts at `at`. */
function sizeAt(reply: string, at: number): number {
  expectAt(reply, at, SIZE);
  let size = 0;
  // `parseInt` leaves compiled code, and takes longer than all the rest.
  for (let place = at + WORD - SIZE_DIGITS; place < at + WORD; place++) {
    const code = reply.charCodeAt(place);
    size = 16 * size + (code & 15) + (code > 57 ? 9 : 0);
  }
  return size;
}

/**
 * Walks the `(bool, bytes)[]` on the hex text itself: a general ABI decoder would cap a back-fill's speed. It also
 * takes only the layout that Solidity writes, so that a damaged offset cannot pass one call's value off as another's.
 */
export function decodeAggregate(reply: unknown, callCount: number): { clock: Clock; results: CallResult[] } {
  const count = CLOCK.length + callCount;
  const list = 2 + 2 * WORD;
  if (typeof reply !== "string" || !reply.startsWith("0x")) throw malformed();
  if (sizeAt(reply, 2) !== 32 || sizeAt(reply, 2 + WORD) !== count) throw malformed();

  const results: CallResult[] = [];
  let at = list + count * WORD;
  for (let index = 0; index < count; index++) {
    if (2 * sizeAt(reply, list + index * WORD) !== at - list) throw malformed();
    expectAt(reply, at, RESULT_HEAD);
    const success = reply[at + WORD - 1] === "1";
    const start = at + 3 * WORD;
    const end = start + 2 * sizeAt(reply, at + 2 * WORD);
    at = start + Math.ceil((end - start) / WORD) * WORD;
    const digits = reply.slice(start, end);
    if (/[^0-9a-fA-F]/.test(digits) || (end < at && /[^0]/.test(reply.slice(end, at)))) throw malformed();
    results.push({ success, data: `0x${digits}` });
  }
  if (at !== reply.length) throw malformed();

  const [block, time] = results.splice(0, CLOCK.length).map(({ success, data }) => {
    if (!success || data.length !== 66) throw new Fault("flaky", "the multicall contract does not tell its block");
    return Number(data);
  }) as [number, number];
  return { clock: { block, time }, results };
}
