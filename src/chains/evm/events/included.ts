// The fields of a block, a transaction and a receipt that a contract can ask for, and how a node's JSON becomes each.
import type { Hex } from "viem";

const hex = (value: unknown) => String(value).toLowerCase() as Hex;
const quantity = (value: unknown) => BigInt(value as string);
const count = (value: unknown) => Number(value);
const status = (value: unknown) => (Number(value) === 1 ? "success" : "reverted");

/** For a field that some transactions, chains or ages lack. */
function orNull<T>(convert: (value: unknown) => T): (value: unknown) => T | null {
  return convert;
}

export const INCLUDABLE = {
  block: {
    baseFeePerGas: orNull(quantity),
    difficulty: quantity,
    extraData: hex,
    gasLimit: quantity,
    gasUsed: quantity,
    logsBloom: hex,
    miner: hex,
    mixHash: orNull(hex),
    nonce: orNull(hex),
    parentHash: hex,
    receiptsRoot: hex,
    size: quantity,
    stateRoot: hex,
    transactionsRoot: hex,
  },
  transaction: {
    from: hex,
    gas: quantity,
    gasPrice: orNull(quantity),
    input: hex,
    maxFeePerGas: orNull(quantity),
    maxPriorityFeePerGas: orNull(quantity),
    nonce: count,
    to: orNull(hex),
    transactionIndex: count,
    value: quantity,
  },
  receipt: {
    contractAddress: orNull(hex),
    cumulativeGasUsed: quantity,
    effectiveGasPrice: quantity,
    from: hex,
    gasUsed: quantity,
    l1Fee: orNull(quantity),
    status,
    to: orNull(hex),
  },
};

export type Includable = typeof INCLUDABLE;

/** Adds the fields to `target`. One that the node did not give is null. */
export function addIncluded(
  target: Record<string, unknown>,
  part: keyof Includable,
  fields: readonly string[],
  given: Record<string, unknown> | undefined,
): Record<string, unknown> {
  const converters: Record<string, (value: unknown) => unknown> = INCLUDABLE[part];
  for (const field of fields) target[field] = given?.[field] == null ? null : converters[field]?.(given[field]);
  return target;
}
