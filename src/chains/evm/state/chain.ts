import { type Address, type Hex, numberToHex } from "viem";
import type { BlockTime } from "../../../sync/grid/state.ts";
import type { RpcClient } from "../rpc/client.ts";
import { Fault, RpcError } from "../rpc/faults.ts";

export interface Header extends BlockTime {
  /** BNB Chain keeps the milliseconds in `mixHash`. It only sharpens guesses; proofs rest on `time`. */
  timeMs?: number;
}

function quantity(value: unknown): number {
  if (typeof value === "string" && /^0x[0-9a-f]{1,13}$/i.test(value)) return Number(value);
  throw new Fault("flaky", "the block header is malformed");
}

function parseHeader(result: unknown): Header {
  const { number, timestamp, mixHash } = result as Record<string, unknown>;
  const header = { block: quantity(number), time: quantity(timestamp) };
  const milliseconds = Number(mixHash);
  return milliseconds > 0 && milliseconds < 1000 ? { ...header, timeMs: header.time * 1000 + milliseconds } : header;
}

export function parseData(result: unknown): Hex {
  if (typeof result === "string" && result.length % 2 === 0 && /^0x[0-9a-fA-F]*$/.test(result)) return result as Hex;
  throw new Fault("flaky", "the answer is not hex data");
}

export function fetchHeader(rpc: RpcClient, block: number, check?: (header: Header) => void): Promise<Header> {
  return rpc.call({
    method: "eth_getBlockByNumber",
    params: [numberToHex(block), false],
    purpose: `The header of block ${block}`,
    accept(result) {
      const header = parseHeader(result);
      if (header.block !== block) throw new Fault("flaky", `asked for block ${block} and got ${header.block}`);
      check?.(header);
      return header;
    },
  });
}

/** The newest block. If one endpoint's is older than `wantedTime`, the others are asked, and the best is taken. */
export async function fetchHead(rpc: RpcClient, wantedTime: number): Promise<Header> {
  let best: Header | undefined;
  try {
    return await rpc.call({
      method: "eth_getBlockByNumber",
      params: ["latest", false],
      accept(result) {
        const header = parseHeader(result);
        if (header.time >= wantedTime) return header;
        if (!best || header.block > best.block) best = header;
        throw new Fault("behind", "its head is old");
      },
    });
  } catch (error) {
    if (best && error instanceof RpcError) return best;
    throw error;
  }
}

export function hasCode(rpc: RpcClient, address: Address, block: number): Promise<boolean> {
  const params = [address, numberToHex(block)];
  return rpc.call({ method: "eth_getCode", params, block, accept: (result) => parseData(result) !== "0x" });
}

/** False, too, on an endpoint that does not offer the method. */
export function hasBalance(rpc: RpcClient, address: Address, block: number): Promise<boolean> {
  return rpc.call({
    method: "eth_getBalance",
    params: [address, numberToHex(block)],
    block,
    accept: (result) => Number(result) > 0,
    recover: ({ kind }) => (kind === "unsupported" ? false : undefined),
  });
}
