// What a node says of an account at a block: its code, its coins, and whether it has ever been used.

import { type Address, type Hex, numberToHex, zeroHash } from "viem";
import { atNextBlock, parseData, parseWord } from "./chain.ts";
import type { RpcClient } from "./rpc/client.ts";

export function fetchCode(rpc: RpcClient, address: Address, height: number): Promise<Hex> {
  return atNextBlock(rpc, height, (block) =>
    rpc.call({
      method: "eth_getCode",
      params: [address, numberToHex(block)],
      block,
      accept: parseData,
    }),
  );
}

export const hasCode = async (rpc: RpcClient, address: Address, height: number): Promise<boolean> =>
  (await fetchCode(rpc, address, height)) !== "0x";

/** False, too, on an endpoint that does not offer the method. */
export function hasBalance(rpc: RpcClient, address: Address, height: number): Promise<boolean> {
  return atNextBlock(rpc, height, (block) =>
    rpc.call({
      method: "eth_getBalance",
      params: [address, numberToHex(block)],
      block,
      accept: (result) => Number(result) > 0,
      recover: ({ kind }) => (kind === "unsupported" ? false : undefined),
    }),
  );
}

/** Whether the account has coins, a nonce or code. It cannot lose its coins without gaining one of the others. */
export async function isInUse(rpc: RpcClient, address: Address, height: number): Promise<boolean> {
  const isPositive = (method: string) =>
    atNextBlock(rpc, height, (block) =>
      rpc.call({
        method,
        params: [address, numberToHex(block)],
        block,
        accept: (result) => parseWord(result) !== zeroHash,
      }),
    );
  return (
    (await isPositive("eth_getTransactionCount")) ||
    (await isPositive("eth_getBalance")) ||
    hasCode(rpc, address, height)
  );
}
