/** The transactions of a simulated chain. Plain JSON: addresses in lower case, large integers as decimal strings. */
import type { AbiEvent, AbiFunction } from "viem";
import { randomHex } from "../../random.ts";

export interface ActivitySpec {
  /** Nodes that give the same name serve one chain, which the first of them describes. */
  name?: string;
  /** Where `history` begins. Earlier blocks are empty. */
  firstBlock: number;
  /** One after another. The last block is the head. */
  history: Stretch[];
  /**
   * Repeated as the clock brings new blocks; in a list, each from its block on. Without it, the head moves only when
   * blocks are mined.
   */
  live?: Stretch | (Stretch & { from: number })[];
  /** With this, every address has code, and gives made-up answers to these functions where it knows no better. */
  views?: AbiFunction[];
}

/** Some blocks, and what happens in them. */
export interface Stretch extends Traffic {
  /** 1 by default. */
  blocks?: number;
  /** The traffic of further contracts. */
  also?: Traffic[];
  /** These open the first block. */
  transactions?: Transaction[];
}

/** Made-up transactions, spread evenly from the first block on. */
export interface Traffic {
  /** Of `token`, one log each. Some are mints, burns or to the sender. */
  transfers?: number;
  token?: string;
  /** 20 by default. Each has received something after that many transfers. */
  holders?: number;
  /** Of `factory`. Each logs PairCreated, and then Transfer, Sync and Mint for its first liquidity. */
  pools?: number;
  /** In the pools of `factory`. Each logs Sync and Swap. */
  swaps?: number;
  factory?: string;
  /** A new pool logs an empty Sync before its factory announces it. */
  constructorLogs?: boolean;
  events?: MadeUpEvents;
}

/** Logs of any event, with made-up arguments. */
export interface MadeUpEvents {
  count: number;
  event: AbiEvent;
  /** Addresses, or the children so far of a family. A factory of pools is a family under its address. */
  emitters: string[] | { childrenOf: string };
  /** For each place, the topics to choose from, or null for any. A selector is the only choice in the first. */
  topics: readonly (readonly string[] | null)[];
  /** The arguments that hold new contracts, and the family that these join. */
  announces?: { family: string; parameter: string }[];
}

export type Transaction =
  /** From the zero address it mints, and to it, it burns. */
  | { transfer: { token?: string; from: string; to: string; value: string | bigint } }
  /** Any logs, `repeat` times over in the one transaction. They change no balance. */
  | { logs: LogContent[]; repeat?: number };

export interface LogContent {
  address: string;
  topics: string[];
  data: string;
}

/** What the contracts themselves know at a block. */
export interface Books {
  block: number;
  /** By address. `balances` has everyone who has ever held any, and not the zero address. */
  tokens: Record<string, { totalSupply: string; transfers: number; balances: Record<string, string> }>;
  /** Oldest first. */
  pools: PoolBooks[];
}

export interface PoolBooks {
  address: string;
  factory: string;
  token0: string;
  token1: string;
  block: number;
  reserve0: string;
  reserve1: string;
  swaps: number;
  /** What went in and out, added up. */
  volume0: string;
  volume1: string;
}

export const ZERO_ADDRESS = `0x${"0".repeat(40)}` as const;
export const TOKEN = "0x70c0000000000000000000000000000000000001";
export const FACTORY = "0xfac0000000000000000000000000000000000001";

const holders: `0x${string}`[] = [];

export function holder(index: number): `0x${string}` {
  holders[index] ??= `0x${randomHex(index + 1, 20)}`;
  return holders[index];
}
