// Logs as nodes give them, their order in the chain, and when two are the same.
import { difference, union } from "es-toolkit";
import { type Address, type Hex, zeroHash } from "viem";
import { isLowerCaseHex } from "../../../core/hex.ts";
import { Fault } from "../../../net/fault.ts";
import type { RawLog } from "./model.ts";

type NodeLog = Record<string, unknown>;

const NO_FILTERS: string[] = [];

function hexOfLength(value: unknown, length?: number): Hex {
  const fits = typeof value === "string" && (length ? value.length === length : value.length % 2 === 0);
  if (fits && isLowerCaseHex(value)) return value;
  if (fits && /^0x[0-9a-f]*$/i.test(value)) return value.toLowerCase() as Hex;
  throw new Fault("flaky", "it gave a malformed log");
}

/** Nodes send hex, and some send JSON numbers. */
function quantity(value: unknown): number {
  const number = value === null || value === "" ? Number.NaN : Number(value);
  if (Number.isInteger(number)) return number;
  throw new Fault("flaky", "it gave a malformed log");
}

/** Some nodes count from -4, in an unsigned integer of 32 or 64 bits. A number holds only the first exactly. */
function parseLogIndex(value: unknown): number {
  const index = quantity(value);
  return Number.isSafeInteger(index) ? index : Number(BigInt.asUintN(32, BigInt(value as string)));
}

/**
 * Gives a function that checks one reply's logs, and throws a `Fault` for a malformed one. A field that is the same as
 * in the log before is neither checked nor kept in memory twice. A timestamp that the node does not give is 0.
 */
export function logParser(): (given: NodeLog) => RawLog {
  let last: Partial<RawLog> = {};
  const reuse = (value: unknown, before: Hex | undefined, length: number) =>
    before !== undefined && value === before ? before : hexOfLength(value, length);

  return (given) => {
    if (!Array.isArray(given?.topics) || given.topics.length > 4) throw new Fault("flaky", "it gave a malformed log");
    const log: RawLog = {
      key: 0,
      block: quantity(given.blockNumber),
      blockHash: reuse(given.blockHash, last.blockHash, 66),
      timestamp: Number(given.blockTimestamp) || 0,
      logIndex: parseLogIndex(given.logIndex),
      transactionIndex: quantity(given.transactionIndex ?? 0),
      transactionHash: reuse(given.transactionHash ?? zeroHash, last.transactionHash, 66),
      address: reuse(given.address, last.address, 42) as Address,
      topics: given.topics.map((topic, place) => reuse(topic, last.topics?.[place], 66)),
      data: hexOfLength(given.data || "0x"),
      filters: NO_FILTERS,
      included: null,
    };
    last = log;
    return log;
  };
}

/** The transaction comes before `logIndex`, which some nodes count for each transaction, or from below zero. */
export function compareLogs(a: RawLog, b: RawLog): number {
  return a.block - b.block || a.transactionIndex - b.transactionIndex || (a.logIndex | 0) - (b.logIndex | 0);
}

/** A log's place and content, as text. */
export function identify(log: RawLog): string {
  return `${log.block} ${log.transactionIndex} ${log.logIndex} ${log.address} ${log.topics} ${log.data}`;
}

/** The logs of some blocks, once `fresh` has replaced what was stored for the filters. */
export function mergeLogs(stored: readonly RawLog[], fresh: readonly RawLog[], filters: readonly string[]): RawLog[] {
  const others = stored
    .map((log) => ({ ...log, filters: difference(log.filters, filters) }))
    .filter((log) => log.filters.length > 0);
  // Lists, since two logs can be alike in everything where `logIndex` is unreliable.
  const unmatched = Map.groupBy(others, identify);
  const merged = fresh.map((log) => {
    const twin = unmatched.get(identify(log))?.shift();
    if (!twin) return log;
    const included = log.included && twin.included ? mergeIncluded(twin, log) : (log.included ?? twin.included);
    return { ...log, filters: union(twin.filters, log.filters).sort(), included };
  });
  const left = new Set([...unmatched.values()].flat());
  return [...others.filter((log) => left.has(log)), ...merged].sort(compareLogs);
}

function mergeIncluded(older: RawLog, newer: RawLog): RawLog["included"] {
  const parts = (["block", "transaction", "receipt"] as const)
    .filter((part) => older.included?.[part] || newer.included?.[part])
    .map((part) => [part, { ...older.included?.[part], ...newer.included?.[part] }]);
  return Object.fromEntries(parts);
}
