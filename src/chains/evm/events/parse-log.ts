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
