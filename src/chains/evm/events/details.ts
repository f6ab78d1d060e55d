// What a log does not say of itself: its block's time on some nodes, and the fields that a contract has asked for.
import { memoize, uniq } from "es-toolkit";
import pLimit, { type LimitFunction } from "p-limit";
import { type Hex, numberToHex, zeroHash } from "viem";
import { Fault } from "../../../net/fault.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { type Block, blockRequest, parseBlock } from "./blocks.ts";
import type { Filter } from "./filters.ts";
import type { Include, RawLog } from "./model.ts";

type Fields = Record<string, unknown>;

const PARTS = ["block", "transaction", "receipt"] as const;

/** From this many transactions of one block on, they are fetched in one call. */
const WHOLE_BLOCK_FROM = 10;

export const otherBranch = (block: number): Fault =>
  new Fault("flaky", `its logs and its header of block ${block} are of different branches`);

const pick = (from: Fields | undefined, fields: readonly string[]): Fields =>
  Object.fromEntries(fields.map((field) => [field, from?.[field] ?? null]));

function includeOf(filters: readonly Filter[]): Include {
  const fields = (part: keyof Include) => uniq(filters.flatMap(({ include }) => include?.[part] ?? [])).sort();
  return { block: fields("block"), transaction: fields("transaction"), receipt: fields("receipt") };
}

/** The fields of the transactions, or of the receipts, that these logs of one block belong to. By their hashes. */
async function fetchByTransaction(
  node: RpcClient,
  part: "transaction" | "receipt",
  logs: readonly RawLog[],
  fields: readonly string[],
): Promise<Map<Hex, Fields>> {
  const [{ block, blockHash }] = logs as [RawLog];
  // A chain's own logs, as on zkSync, belong to no transaction.
  const hashes = uniq(logs.map((log) => log.transactionHash)).filter((hash) => hash !== zeroHash);
  const entry = (item: Fields): [Hex, Fields] => {
    if (String(item.blockHash).toLowerCase() !== blockHash) throw otherBranch(block);
    return [String(item.transactionHash ?? item.hash).toLowerCase() as Hex, pick(item, fields)];
  };
  const all =
    hashes.length < WHOLE_BLOCK_FROM
      ? []
      : await node.call({
          ...(part === "receipt"
            ? { method: "eth_getBlockReceipts", params: [numberToHex(block)] }
            : blockRequest(block, true)),
          accept: (result) => ((part === "receipt" ? result : (result as Fields).transactions) as Fields[]).map(entry),
          recover: ({ kind }) => (["unsupported", "unknown", "too-heavy"].includes(kind) ? [] : undefined),
        });

  const found = new Map(all);
  const method = part === "receipt" ? "eth_getTransactionReceipt" : "eth_getTransactionByHash";
  const rest = hashes
    .filter((hash) => !found.has(hash))
    .map((hash) => node.call({ method, params: [hash], accept: (item) => found.set(hash, entry(item as Fields)[1]) }));
  await Promise.all(rest);
  return found;
}

const queues = new WeakMap<Endpoint, LimitFunction>();

/**
 * Works on the items in their order, after those of earlier ranges, and on no more once one has failed. Thousands of
 * calls at once would take much memory, and slow the pool.
 */
async function inTurn<Item>(node: RpcClient, items: Iterable<Item>, work: (item: Item) => Promise<void>) {
  const [endpoint] = node.endpoints as [Endpoint];
  const queue = queues.get(endpoint) ?? pLimit(node.capacity);
  queues.set(endpoint, queue);
  let failure: unknown;
  await queue.map(items, async (item) => {
    if (failure) throw failure;
    await work(item).catch((error: unknown) => {
      failure ??= error;
      throw error;
    });
    if (queue.concurrency !== node.capacity) queue.concurrency = node.capacity;
  });
}

/** Fills in each log's `timestamp` and `included`. It makes no call unless one of them is needed and missing. */
export async function addDetails(
  node: RpcClient,
  logs: readonly RawLog[],
  filters: readonly Filter[],
  last: Block,
): Promise<void> {
  const any = includeOf(filters);
  const includeFor = memoize((ids: string[]) => includeOf(filters.filter(({ id }) => ids.includes(id))));
  const includes = PARTS.some((part) => any[part].length > 0);
  const wants = (log: RawLog, part: keyof Include) => includes && includeFor(log.filters)[part].length > 0;
  const lacksTime = ({ timestamp }: RawLog) => !(timestamp > 0 && timestamp <= last.time);

  async function complete(ofBlock: RawLog[]): Promise<void> {
    const [{ block, blockHash }] = ofBlock as [RawLog];
    const needsHeader = ofBlock.some((log) => wants(log, "block") || (lacksTime(log) && block !== last.block));
    const accept = (result: unknown) => {
      const { hash, time } = parseBlock(result, block);
      if (hash && hash !== blockHash) throw otherBranch(block);
      return { time, fields: pick(result as Fields, any.block) };
    };
    const byTransaction = (part: "transaction" | "receipt") => {
      const asking = ofBlock.filter((log) => wants(log, part));
      return asking.length > 0 ? fetchByTransaction(node, part, asking, any[part]) : null;
    };
    const [header, transactions, receipts] = await Promise.all([
      needsHeader ? node.call({ ...blockRequest(block), accept }) : null,
      byTransaction("transaction"),
      byTransaction("receipt"),
    ]);

    for (const log of ofBlock) {
      if (lacksTime(log)) log.timestamp = header?.time ?? last.time;
      const parts = PARTS.filter((part) => wants(log, part));
      if (parts.length === 0) continue;
      const { transactionHash: hash } = log;
      const given = { block: header?.fields, transaction: transactions?.get(hash), receipt: receipts?.get(hash) };
      log.included = Object.fromEntries(parts.map((part) => [part, pick(given[part], includeFor(log.filters)[part])]));
    }
  }

  const incomplete = logs.filter((log) => lacksTime(log) || (includes && PARTS.some((part) => wants(log, part))));
  await inTurn(node, Map.groupBy(incomplete, ({ block }) => block).values(), complete);
}
