import { type Address, type Hex, isHex } from "viem";
import { Fault } from "../../../net/fault.ts";
import type { RpcClient } from "../rpc/client.ts";
import { type Answer, successfulAnswer } from "./answer.ts";
import { type BlockRef, blockParameter, hasCode, parseData } from "./chain.ts";
import type { Clock, ContractCall } from "./multicall.ts";

/** How often an answer without data must come before it is believed. Some nodes give an empty one at random. */
const ASKS = { returned: 8, reverted: 3 };

/** Creation code that returns NUMBER and TIMESTAMP, in opcodes that every EVM has always had. */
const CLOCK_CODE: Hex = "0x436000524260205260406000f3";

type PlainAnswer = Extract<Answer, { kind: "returned" | "reverted" | "out-of-gas" }>;

/** One call, asked once. */
export function ask(
  node: RpcClient,
  at: BlockRef,
  { target, data }: ContractCall,
  from?: Address,
): Promise<PlainAnswer> {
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
  deployment: (address: Address) => Promise<number | null>,
  from?: Address,
): Promise<Answer> {
  const { target } = call;
  for (let asks = 1; ; asks++) {
    const answer = await ask(node, at, call, from);
    if (answer.kind === "out-of-gas" || answer.data !== "0x" || asks >= ASKS[answer.kind]) return answer;
    if (asks > 1 || (await hasCode(node, target, at.block))) continue;

    const deployed = await deployment(target);
    if (deployed === null || at.block < deployed) return { kind: "no-code" };
    // Nodes prune their oldest state first. If this one still shows the deployment, the contract was destroyed.
    const [then, now] = await Promise.all([deployed, at.block].map((block) => hasCode(node, target, block)));
    if (!then) throw new Fault("no-state", `it has no code for ${target}, which was deployed by then`);
    if (!now) return { kind: "no-code" };
  }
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
