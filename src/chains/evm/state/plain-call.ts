import { type Address, type Hex, isHex, numberToHex } from "viem";
import type { RpcClient } from "../rpc/client.ts";
import { Fault } from "../rpc/faults.ts";
import type { Answer } from "./caller.ts";
import { hasCode, parseData } from "./chain.ts";
import type { Clock, ContractCall } from "./multicall.ts";

/** How often an answer without data must come before it is believed. Some nodes give an empty one at random. */
const ASKS = { returned: 8, reverted: 3 };

/** Creation code that returns NUMBER and TIMESTAMP, in opcodes that every EVM has always had. */
const CLOCK_CODE: Hex = "0x436000524260205260406000f3";

type PlainAnswer = Extract<Answer, { kind: "returned" | "reverted" | "out-of-gas" }>;

/** One call, asked once. */
export function ask(
  node: RpcClient,
  block: number,
  { target, data }: ContractCall,
  from?: Address,
): Promise<PlainAnswer> {
  return node.call<PlainAnswer>({
    method: "eth_call",
    params: [{ from, to: target, data }, numberToHex(block)],
    block,
    accept: (result) => ({ kind: "returned", data: parseData(result) }),
    recover({ kind, message, data }) {
      if (kind === "reverted") return { kind, data: isHex(data) ? data : "0x" };
      return kind === "too-heavy" && /gas/i.test(message) ? { kind: "out-of-gas" } : undefined;
    },
  });
}

/** One call, where there is no Multicall3. Nodes that lack the state also answer with nothing, or a bare revert. */
export async function plainCall(
  node: RpcClient,
  block: number,
  call: ContractCall,
  deployment: (address: Address) => Promise<number | null>,
): Promise<Answer> {
  for (let asks = 1; ; asks++) {
    const answer = await ask(node, block, call);
    if (answer.kind === "out-of-gas" || answer.data !== "0x" || asks >= ASKS[answer.kind]) return answer;
    if (asks === 1 && !(await hasCode(node, call.target, block))) {
      if (block < ((await deployment(call.target)) ?? Number.POSITIVE_INFINITY)) return { kind: "no-code" };
      throw new Fault("no-state", `it has no code for ${call.target}, which was deployed by then`);
    }
  }
}

/** The block that the node runs calls in when it is asked for this one. */
export function plainClock(node: RpcClient, block: number): Promise<Clock> {
  return node.call({
    method: "eth_call",
    params: [{ data: CLOCK_CODE }, numberToHex(block)],
    block,
    accept(result) {
      const words = parseData(result);
      if (words.length !== 130) throw new Fault("no-state", "it does not tell the block that a call runs in");
      return { block: Number(words.slice(0, 66)), time: Number(`0x${words.slice(66)}`) };
    },
  });
}
