import { range } from "es-toolkit";
import { type Hex, numberToHex, padHex, zeroHash } from "viem";
import { MINUTE } from "../../core/time.ts";
import { Fault, type FaultKind, RpcError } from "../../net/fault.ts";
import type { BlockTime } from "../../sync/grid/state.ts";
import type { RpcClient } from "./rpc/client.ts";

/** A block to ask for: by its hash if that is given, otherwise by its number. */
export interface BlockRef {
  block: number;
  hash?: Hex;
}

export interface Header extends BlockTime, BlockRef {
  /** Null if the header has none. Undefined if only the block's time is known, and its header was never fetched. */
  parentHash?: Hex | null;
  /** The parent's height, where heights without a block lie in between. */
  parentBlock?: number;
  /** From BNB Chain's `milliTimestamp` or `mixHash`. It only sharpens guesses; proofs rest on `time`. */
  timeMs?: number;
}

/** Ethereum and its large rollups finalize within this time. */
export const MAX_FINALITY_SECONDS = 30 * MINUTE;

/** How many heights in a row may have no block: where the node says so, and where it only fails. */
const MAX_EMPTY_HEIGHTS: Partial<Record<FaultKind, number>> = { "no-block": 1_024, unknown: 16, flaky: 16 };

/** A call's block parameter. The form with a hash is EIP-1898's. */
export const blockParameter = ({ block, hash }: BlockRef) => (hash ? { blockHash: hash } : numberToHex(block));

/** For `catch`: a call that was given up on gives null, while an outage or the end of the step is thrown on. */
export function nullIfFailed(error: unknown): null {
  if (error instanceof RpcError) return null;
  throw error;
}

function parseQuantity(value: unknown): number {
  if (typeof value === "string" && /^0x[0-9a-f]{1,13}$/i.test(value)) return Number(value);
  throw new Fault("flaky", "the block header is malformed");
}

function parseHash(value: unknown): Hex | undefined {
  const isHash = typeof value === "string" && /^0x[0-9a-f]{64}$/i.test(value) && value !== zeroHash;
  return isHash ? (value.toLowerCase() as Hex) : undefined;
}

export function parseHeader(result: unknown): Header {
  const { number, timestamp, milliTimestamp, mixHash, hash, parentHash } = result as Record<string, unknown>;
  const time = parseQuantity(timestamp);
  const milliseconds = milliTimestamp ? Number(milliTimestamp) - time * 1000 : Number(mixHash);
  return {
    block: parseQuantity(number),
    time,
    hash: parseHash(hash),
    parentHash: parseHash(parentHash) ?? null,
    timeMs: milliseconds > 0 && milliseconds < 1000 ? time * 1000 + milliseconds : undefined,
  };
}

export function parseData(result: unknown): Hex {
  if (typeof result === "string" && result.length % 2 === 0 && /^0x[0-9a-fA-F]*$/.test(result)) return result as Hex;
  throw new Fault("flaky", "the answer is not hex data");
}

/** A balance, a nonce or a slot, as 32 bytes. Some nodes leave out a slot's leading zeros. */
export function parseWord(result: unknown): Hex {
  if (typeof result === "string" && /^0x[0-9a-f]{1,64}$/i.test(result)) return padHex(result as Hex);
  throw new Fault("flaky", "the answer is not a number");
}

/** `vet` may refuse the header with a `Fault`, or give a better one from the node that answered. */
export function fetchHeader(
  rpc: RpcClient,
  { block, hash }: BlockRef,
  vet?: (header: Header, node: RpcClient) => Header | Promise<Header>,
): Promise<Header> {
  return rpc.call({
    method: hash ? "eth_getBlockByHash" : "eth_getBlockByNumber",
    params: [hash ?? numberToHex(block), false],
    purpose: `The header of block ${block}`,
    accept(result, endpoint) {
      const header = parseHeader(result);
      if (header.block !== block) throw new Fault("flaky", `asked for block ${block} and got ${header.block}`);
      return vet ? vet(header, rpc.via(endpoint)) : header;
    },
  });
}

/**
 * After a request for `height` has failed with `error`: the blocks on either side, if the height has none of its own,
 * as with Filecoin's null rounds. The proof is that one is the other's parent. Without it, `error` is thrown.
 */
export async function fetchAroundEmptyHeight(
  rpc: RpcClient,
  height: number,
  error: unknown,
): Promise<[Header, Header]> {
  const maxDistance = (error instanceof RpcError && MAX_EMPTY_HEIGHTS[error.fault.kind]) || 0;
  const nearest = async (direction: number): Promise<Header> => {
    for (let near = 1, far = 1; far <= maxDistance; near = far + 1, far *= 4) {
      const blocks = range(near, far + 1).map((distance) => Math.max(0, height + direction * distance));
      const headers = await Promise.all(blocks.map((block) => fetchHeader(rpc, { block }).catch(nullIfFailed)));
      const found = headers.find((header) => header !== null);
      if (found) return found;
    }
    throw error;
  };
  const [below, above] = await Promise.all([nearest(-1), nearest(1)]);
  if (above.parentHash !== below.hash) throw error;
  return [below, { ...above, parentBlock: below.block }];
}

/** Asks at the height or, if that has no block, at the next one that has. */
export function atNextBlock<T>(rpc: RpcClient, height: number, ask: (block: number) => Promise<T>): Promise<T> {
  return ask(height).catch(async (error: unknown) => {
    const [, above] = await fetchAroundEmptyHeight(rpc, height, error);
    return ask(above.block);
  });
}

/**
 * The newest block. If one endpoint's is not dated within the times given, the others are asked, and the best taken.
 */
export async function fetchHead(rpc: RpcClient, minTime = 0, maxTime = Number.POSITIVE_INFINITY): Promise<Header> {
  let best: Header | undefined;
  try {
    return await rpc.call({
      method: "eth_getBlockByNumber",
      params: ["latest", false],
      accept(result) {
        const header = parseHeader(result);
        if (header.time >= minTime && header.time <= maxTime) return header;
        if (!best || best.time > maxTime || (header.time <= maxTime && header.block > best.block)) best = header;
        throw new Fault("behind", "its head is not of the present");
      },
    });
  } catch (error) {
    if (best && error instanceof RpcError) return best;
    throw error;
  }
}

/** The block of the `finalized` tag. Unless it is `required`, null if the first endpoint asked does not give one. */
export function fetchFinalized(rpc: RpcClient, required: boolean): Promise<Header | null> {
  const call = { method: "eth_getBlockByNumber", params: ["finalized", false], accept: parseHeader };
  if (required) return rpc.call({ ...call, purpose: "The request for the finalized block" });
  const recover = ({ kind }: Fault) => (kind === "unknown" || kind === "flaky" ? null : undefined);
  return rpc.call<Header | null>({ ...call, recover }).catch(nullIfFailed);
}
