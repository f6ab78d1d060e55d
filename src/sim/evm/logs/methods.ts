/** Logs, receipts and transactions, as a node with the given options serves them. */
import { word } from "../abi.ts";
import { ERRORS } from "../faults.ts";
import { type Answer, hex } from "../rpc.ts";
import { bloom } from "./bloom.ts";
import { ADDRESS_CAPS, RANGE_CAPS, RESULT_CAPS } from "./caps.ts";
import type { Ledger, MinedTransaction } from "./ledger.ts";
import type { LogOptions } from "./options.ts";
import { holder, type LogContent } from "./spec.ts";

type Alternatives = string | string[] | null | undefined;

export interface LogQuery {
  address?: Alternatives;
  topics?: Alternatives[];
  fromBlock?: unknown;
  toBlock?: unknown;
  blockHash?: string;
}

const GAS_PER_TRANSACTION = 60_000;
const GAS_PRICE = hex(2_000_000_000);
const ZERO_HASH = `0x${word(0)}`;
const PAST_HEAD = { code: -32602, message: "block range extends beyond current head block" };

/** Null allows anything. */
function allowed(alternatives: Alternatives): Set<string> | null {
  const values = [alternatives ?? []].flat().map((value) => value.toLowerCase());
  return values.length === 0 ? null : new Set(values);
}

/** The answer to `eth_getLogs`, once its blocks are known. */
export function findLogs(
  ledger: Ledger,
  query: LogQuery,
  { from, to, head }: { from: number; to: number; head: number },
  options: LogOptions,
): Answer {
  const { logRangeCap, logResultCap, logAddressCap, logsCutAt = Infinity } = options;
  const [addresses, topics] = [allowed(query.address), (query.topics ?? []).map(allowed)];
  if (from > to) return { ...ERRORS.invalidParams, message: "invalid block range params" };
  if (to > head && options.refusesLogsPastHead) return PAST_HEAD;
  if (logAddressCap && [addresses, ...topics].some((values) => (values?.size ?? 0) > logAddressCap.addresses)) {
    return ADDRESS_CAPS[logAddressCap.style](logAddressCap.addresses);
  }
  if (logRangeCap && to - from + 1 > logRangeCap.blocks) {
    return RANGE_CAPS[logRangeCap.style](logRangeCap.blocks, to - from + 1, from);
  }
  if (options.logsOnlyByHash && !query.blockHash) return "[]";

  const matches = (log: LogContent): boolean =>
    (addresses?.has(log.address) ?? true) &&
    topics.length <= log.topics.length &&
    topics.every((values, place) => values?.has(log.topics[place] as string) ?? true);
  const cap = logResultCap?.style === "reth" && from === to ? undefined : logResultCap;
  const first = Math.max(from, options.logsPrunedBelow?.block ?? 0);
  const last = Math.min(to, head - (options.logLagBlocks ?? 0));

  const found: string[] = [];
  for (const transaction of ledger.transactionsIn(first, last)) {
    for (const [position, log] of transaction.logs.entries()) {
      if (!matches(log)) continue;
      const omitted = omission(transaction, position, options);
      if (omitted && to - from >= (omitted.beyondBlocks ?? 0)) continue;
      if (cap && found.length >= cap.logs) {
        return RESULT_CAPS[cap.style](cap.logs, from, Math.max(from, transaction.block - 1));
      }
      if (options.removedLogs) found.push(writeLog(abandoned(transaction), position, options, true));
      found.push(writeLog(transaction, position, options));
      if (options.repeatedLogs) found.push(writeLog(transaction, position, options));
    }
    if (found.length >= logsCutAt) break;
  }
  const sent = found.slice(0, logsCutAt);
  return `[${(options.reversedLogs ? sent.reverse() : sent).join(",")}]`;
}

function omission({ block, firstLogIndex }: MinedTransaction, position: number, { missingLogs }: LogOptions) {
  const index = firstLogIndex + position;
  return missingLogs?.find((missing) => missing.block === block && (missing.logIndex ?? index) === index);
}

function abandoned(transaction: MinedTransaction): MinedTransaction {
  const other = (hash: string): string => `0xdeadbeef${hash.slice(10)}`;
  return { ...transaction, blockHash: other(transaction.blockHash), hash: other(transaction.hash) };
}

function writeLog(transaction: MinedTransaction, position: number, options: LogOptions, removed = false): string {
  const { address, topics, data } = transaction.logs[position] as LogContent;
  const { block, blockHash, index, time } = transaction;
  const hash = options.zeroTransactionHashes ? ZERO_HASH : transaction.hash;
  const list = topics.length === 0 ? "" : `"${topics.join('","')}"`;
  return (
    `{"address":"${address}","topics":[${list}],"data":"${data}","blockNumber":"${hex(block)}",` +
    `"transactionHash":"${hash}","transactionIndex":"${hex(index)}","blockHash":"${blockHash}",` +
    `${timestampField(time, options)}"logIndex":"${hex(logIndex(transaction, position, options))}","removed":${removed}}`
  );
}

function logIndex({ firstLogIndex }: MinedTransaction, position: number, { logIndexes }: LogOptions): number {
  if (logIndexes === "zero") return 0;
  if (logIndexes === "per-transaction") return position;
  return firstLogIndex + position + (logIndexes === "huge" ? 0xfffffffc : 0);
}

function timestampField(time: number, { blockTimestamps }: LogOptions): string {
  if (blockTimestamps === "absent") return "";
  if (blockTimestamps === "number") return `"blockTimestamp":${time},`;
  return `"blockTimestamp":"${hex(blockTimestamps === "zero" ? 0 : time)}",`;
}

/** What a transaction and its receipt both say. */
function commonFields({ block, blockHash, index, logs }: MinedTransaction) {
  return {
    blockHash,
    blockNumber: hex(block),
    transactionIndex: hex(index),
    from: holder((block + index) % 20),
    to: logs[0]?.address ?? holder(0),
    type: "0x2",
  };
}

export function transactionFields(transaction: MinedTransaction, chainId: number): object {
  return {
    ...commonFields(transaction),
    hash: transaction.hash,
    chainId: hex(chainId),
    nonce: hex(transaction.block),
    value: "0x0",
    input: "0x",
    gas: hex(2 * GAS_PER_TRANSACTION),
    gasPrice: GAS_PRICE,
    maxFeePerGas: GAS_PRICE,
    maxPriorityFeePerGas: hex(1_000_000_000),
    accessList: [],
    v: "0x0",
    yParity: "0x0",
    r: transaction.hash,
    s: transaction.blockHash,
  };
}

export function writeReceipt(transaction: MinedTransaction, options: LogOptions): string {
  const kept = [...transaction.logs.keys()].filter((at) => !omission(transaction, at, options)?.fromReceipts);
  const fields = JSON.stringify({
    ...commonFields(transaction),
    transactionHash: transaction.hash,
    status: "0x1",
    contractAddress: null,
    gasUsed: hex(GAS_PER_TRANSACTION),
    cumulativeGasUsed: hex((transaction.index + 1) * GAS_PER_TRANSACTION),
    effectiveGasPrice: GAS_PRICE,
    logsBloom: bloom(transaction.logs, options.blooms),
  });
  return `${fields.slice(0, -1)},"logs":[${kept.map((at) => writeLog(transaction, at, options)).join(",")}]}`;
}

export function hasReceipts(block: number, { logsPrunedBelow }: LogOptions): boolean {
  return !logsPrunedBelow || block >= logsPrunedBelow.block || logsPrunedBelow.keepsReceipts === true;
}
