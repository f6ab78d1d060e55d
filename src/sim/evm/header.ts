import { derive, hash, randomHex, uniform } from "../random.ts";
import { word } from "./abi.ts";
import type { Moment } from "./model.ts";
import { networkOf } from "./networks.ts";
import { hex } from "./rpc.ts";
import type { ChainSpec } from "./spec.ts";

const POOLED_HASHES = 1024;
/** A hash in JSON, with its quotes and comma. */
const LISTED_HASH_LENGTH = 69;

/** Which version of a block: the chain's own, that of the branch after a reorg, an abandoned one, or none. */
export const BRANCHES = { first: 0, reorged: 1, stray: 2, unknown: 3 };

/** A hash ends in its branch and block, so that a node can look it up without storing anything. */
export const parseHash = (text: string) => ({ branch: Number(text.at(-13)), block: Number(`0x${text.slice(-12)}`) });

export function blockHash(seed: number, block: number, branch: number): string {
  if (block < 0) return word(0);
  return randomHex(hash(seed, block), 32).slice(13) + branch + block.toString(16).padStart(12, "0");
}

interface HeaderOptions {
  branch: number;
  parent: { block: number; branch: number };
  millisecondTimestamps?: boolean;
  omitMilliTimestamp?: boolean;
  /** Filler has none to give, so the list is then empty. */
  wholeTransactions: boolean;
  /** In place of filler. */
  contents?: { logsBloom: string; transactions: unknown[] };
}

/** Writes headers as JSON. Most is filler, there because clients must download and parse it. */
export function headerWriter(
  spec: ChainSpec,
  seedAt?: (block: number) => number,
): (moment: Moment, options: HeaderOptions) => string {
  const { transactionsPerBlock, hasMilliTimestamp } = networkOf(spec.chainId);
  const seed = derive(spec.seed ?? 0, `headers ${spec.chainId}`);
  const hashOf = (block: number, branch: number): string => `0x${blockHash(seedAt?.(block) ?? seed, block, branch)}`;
  const filler = (name: string, bytes: number): string => `0x${randomHex(derive(seed, name), bytes)}`;

  const pool = Array.from({ length: POOLED_HASHES }, (_, index) => `"${filler(`${index}`, 32)}"`).join(",");
  const logsBloom = filler("bloom", 256);
  const unchanging = JSON.stringify({
    baseFeePerGas: "0x3b9aca00",
    difficulty: "0x0",
    extraData: filler("extra", 32),
    gasLimit: "0x3938700",
    miner: filler("miner", 20),
    nonce: "0x0000000000000000",
    receiptsRoot: filler("receipts", 32),
    sha3Uncles: filler("uncles", 32),
    stateRoot: filler("state", 32),
    transactionsRoot: filler("transactions", 32),
    uncles: [],
  }).slice(1, -1);

  return (
    { block, ms },
    { branch, parent, millisecondTimestamps, omitMilliTimestamp, wholeTransactions, contents },
  ) => {
    const count = Math.round(transactionsPerBlock * (0.5 + uniform(seed + 1, block)));
    const first = Math.floor(uniform(seed + 2, block) * (POOLED_HASHES - count));
    const transactions = pool.slice(first * LISTED_HASH_LENGTH, (first + count) * LISTED_HASH_LENGTH - 1);
    const own = JSON.stringify({
      number: hex(block),
      hash: hashOf(block, branch),
      parentHash: hashOf(parent.block, parent.branch),
      timestamp: hex(millisecondTimestamps ? ms : Math.floor(ms / 1000)),
      milliTimestamp: hasMilliTimestamp && !omitMilliTimestamp ? hex(ms) : undefined,
      // BNB Chain keeps the milliseconds here too.
      mixHash: `0x${word(hasMilliTimestamp ? ms % 1000 : 0)}`,
      gasUsed: hex(count * 110_000),
      size: hex(count * 600),
    }).slice(1, -1);
    if (contents) return `{${own},${unchanging},${JSON.stringify(contents).slice(1)}`;
    return `{${own},${unchanging},"logsBloom":"${logsBloom}","transactions":[${wholeTransactions ? "" : transactions}]}`;
  };
}
