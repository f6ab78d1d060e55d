// Headers and receipts, which say what a block holds without the node's log index.
import { compact } from "es-toolkit";
import { type Hex, hexToBytes, isHex, keccak256, numberToHex } from "viem";
import { Fault, RpcError } from "../../../net/fault.ts";
import { fetchAroundEmptyHeight, type Header, parseHeader } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { RawLog } from "./model.ts";
import { logParser } from "./parse-log.ts";
import type { Query } from "./queries.ts";

export interface Block extends Header {
  /** Null if it says that the block has no logs, or the node gives none. */
  bloom: Hex | null;
  transactions: Hex[];
}

/** Twice what the largest block that has been tried takes as receipts. Such a reply is never held whole. */
export const MAX_STREAMED_BYTES = 200_000_000;

export function parseBlock(result: unknown, height?: number): Block {
  const header = parseHeader(result);
  if (height !== undefined && header.block !== height) {
    throw new Fault("flaky", `asked for block ${height} and got ${header.block}`);
  }
  const { logsBloom, transactions } = result as Record<string, unknown>;
  const hasLogs = isHex(logsBloom) && logsBloom.length === 514 && !/^0x0*$/.test(logsBloom);
  return {
    ...header,
    bloom: hasLogs ? logsBloom : null,
    transactions: Array.isArray(transactions) ? transactions : [],
  };
}

export function blockRequest(height: number, withTransactions = false) {
  const params = [numberToHex(height), withTransactions];
  return { method: "eth_getBlockByNumber", params, purpose: `The header of block ${height}` };
}

export function fetchBlock(rpc: RpcClient, height: number): Promise<Block> {
  return rpc.call({ ...blockRequest(height), accept: (result) => parseBlock(result, height) });
}

/** Hashing a longer list takes more than it saves, and one of so many is likely to be in any bloom. */
const MAX_BLOOM_LOOKUPS = 100;

/** False if the block's bloom rules out any log of the query. */
export function mayMatch({ bloom }: Block, { lists }: Query): boolean {
  if (!bloom) return false;
  const bytes = hexToBytes(bloom);
  const has = (item: Hex) => {
    const hash = new DataView(keccak256(item, "bytes").buffer);
    const bits = [0, 2, 4].map((offset) => hash.getUint16(offset) & 2047);
    return bits.every((bit) => (bytes[255 - (bit >> 3)] as number) & (1 << (bit & 7)));
  };
  return lists.every((list) => !list || list.length > MAX_BLOOM_LOOKUPS || list.some(has));
}

/**
 * The block's logs that `keep` accepts, in the order of its receipts. A log may be offered twice, after a failure.
 * Throws an `RpcError` if the node lacks the receipts.
 */
export function fetchReceiptLogs(node: RpcClient, height: number, keep: (log: RawLog) => boolean): Promise<RawLog[]> {
  return readReceipts(node, height, keep).catch(async (error: unknown) => {
    if (!(error instanceof RpcError && error.fault.kind === "no-block")) throw error;
    await fetchAroundEmptyHeight(node, height, error);
    return [];
  });
}

async function readReceipts(node: RpcClient, height: number, keep: (log: RawLog) => boolean): Promise<RawLog[]> {
  const parse = logParser();
  const kept = (given: Record<string, unknown>): RawLog[] => {
    if (!given.topics || given.removed === true) return [];
    const log = parse(given);
    if (log.block !== height) throw new Fault("flaky", `asked for block ${height} and got ${log.block}`);
    return keep(log) ? [log] : [];
  };
  const logsOf = (receipts: unknown) =>
    [receipts].flat().flatMap((receipt) => Object(receipt).logs?.flatMap(kept) ?? []);

  let wasNull = false;
  const whole = await node.call<RawLog[] | null>({
    method: "eth_getBlockReceipts",
    params: [numberToHex(height)],
    purpose: `The receipts of block ${height}`,
    // A null stands for each receipt or log that is not kept, so that `taken` is empty only if the reply was.
    alone: { maxBytes: MAX_STREAMED_BYTES, keep: (item) => kept(item)[0] ?? null },
    accept(result) {
      const { taken, rest } = result as { taken: (RawLog | null)[]; rest: unknown };
      return taken.length > 0 ? compact(taken).concat(logsOf(rest)) : null;
    },
    recover({ kind }) {
      wasNull = kind === "flaky";
      return ["unsupported", "unknown", "flaky", "too-heavy"].includes(kind) ? null : undefined;
    },
  });
  if (whole) return whole;

  // No receipts at all is also what a node says that has pruned them.
  const { transactions } = await fetchBlock(node, height);
  const purpose = `The receipts of block ${height}`;
  // One null may be chance. A second, by another method, is not worth asking about again.
  const recover = ({ kind }: Fault) => {
    if (wasNull && kind === "flaky") throw new Fault("behind", `it has no receipts of block ${height}`);
    return undefined;
  };
  const each = transactions.map((hash) =>
    node.call<RawLog[]>({ method: "eth_getTransactionReceipt", params: [hash], purpose, accept: logsOf, recover }),
  );
  return (await Promise.all(each)).flat();
}
