import { type Address, type Hex, isHex, zeroHash } from "viem";
import { Fault } from "../../../net/fault.ts";
import { hasCode, isInUse } from "../accounts.ts";
import { type BlockRef, blockParameter, parseData, parseWord } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import { type Answer, successfulAnswer } from "./answer.ts";
import type { Clock, ContractCall } from "./multicall.ts";

/** How often an answer without data must come before it is believed. Some nodes give an empty one at random. */
const ASKS = { returned: 8, reverted: 3 };

/** Creation code that returns NUMBER and TIMESTAMP, in opcodes that every EVM has always had. */
const CLOCK_CODE: Hex = "0x436000524260205260406000f3";

type PlainAnswer = Extract<Answer, { kind: "returned" | "reverted" | "out-of-gas" }>;

/** The first block in which the call's target existed, or null if it never has. */
export type FirstBlock = (call: ContractCall) => Promise<number | null>;

/** The request for a balance or a slot. */
export function accountRequest(at: BlockRef, { reads, target, data }: ContractCall) {
  return {
    method: reads === "slot" ? "eth_getStorageAt" : "eth_getBalance",
    params: [target, ...(reads === "slot" ? [data] : []), blockParameter(at)],
    block: at.block,
    accept: (result: unknown) => ({ kind: "returned", data: parseWord(result) }) as const,
  };
}

/** One call, asked once. */
export function ask(node: RpcClient, at: BlockRef, call: ContractCall, from?: Address): Promise<PlainAnswer> {
  if (call.reads) return node.call(accountRequest(at, call));
  const { target, data } = call;
  return node.call<PlainAnswer>({
    method: "eth_call",
    params: [{ from, to: target, data }, blockParameter(at)],
    block: at.block,
    accept: (result) => successfulAnswer(parseData(result)),
    recover({ kind, message, data }) {
      if (kind === "reverted") return { kind, data: isHex(data) ? data : "0x" };
      return kind === "too-heavy" && /gas/i.test(message) ? { kind: "out-of-gas" } : undefined;
    },
  });
}

/** One call, outside a multicall. Nodes that lack the state also answer with nothing, or a bare revert. */
export async function plainCall(
  node: RpcClient,
  at: BlockRef,
  call: ContractCall,
  firstBlock: FirstBlock,
  from?: Address,
): Promise<Answer> {
  if (call.reads) return checkZero(node, at.block, call, await ask(node, at, call), firstBlock);
  for (let asks = 1; ; asks++) {
    const answer = await ask(node, at, call, from);
    if (answer.kind === "out-of-gas" || answer.data !== "0x" || asks >= ASKS[answer.kind]) return answer;
    if (asks === 1 && (await isAbsent(node, at.block, call, firstBlock))) return { kind: "no-code" };
  }
}

/** A node that lacks the state may give zero for a balance or a slot, as every node does where there is no account. */
export async function checkZero(
  node: RpcClient,
  block: number,
  call: ContractCall,
  answer: PlainAnswer,
  firstBlock: FirstBlock,
): Promise<Answer> {
  const isZero = answer.kind === "returned" && answer.data === zeroHash;
  return isZero && (await isAbsent(node, block, call, firstBlock)) && call.reads === "slot"
    ? { kind: "no-code" }
    : answer;
}

/** Whether the call's target does not exist in the block. Throws a fault if it is only the node that lacks it. */
async function isAbsent(node: RpcClient, block: number, call: ContractCall, firstBlock: FirstBlock): Promise<boolean> {
  const { target, reads } = call;
  const exists = (height: number) => (reads === "balance" ? isInUse : hasCode)(node, target, height);
  if (await exists(block)) return false;

  const first = await firstBlock(call);
  if (first === null || block < first) return true;
  // Nodes prune their oldest state first. If this one still shows the deployment, the contract was destroyed.
  const [then, now] = await Promise.all([first, block].map(exists));
  if (then) return !now;
  const lack =
    reads === "balance" ? `no account ${target}, which was used` : `no code for ${target}, which was deployed`;
  throw new Fault("no-state", `it has ${lack} by then`);
}

/** The node lacks the block's state, or runs no creation code in a call. */
export class NoClockFault extends Fault {
  constructor() {
    super("no-state", "it does not tell the block that a call runs in");
  }
}

/** The block that the node runs calls in when it is asked for this one. */
export function plainClock(node: RpcClient, at: BlockRef): Promise<Clock> {
  return node.call({
    method: "eth_call",
    params: [{ data: CLOCK_CODE }, blockParameter(at)],
    block: at.block,
    accept(result) {
      const words = parseData(result);
      if (words.length !== 130) throw new NoClockFault();
      return { block: Number(words.slice(0, 66)), time: Number(`0x${words.slice(66)}`) };
    },
  });
}
