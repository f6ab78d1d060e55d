import type { Era, TimelineSpec } from "./spec.ts";

/** The habits of a real chain. */
export interface Network {
  timeline: TimelineSpec & { eras: Era[] };
  multicallBlock: number;
  /** How far `finalized` trails the head, in blocks. */
  finalityDepth: number;
  transactionsPerBlock: number;
  hasMilliTimestamp: boolean;
}

const ETHEREUM: Network = {
  timeline: {
    // Loop's first deployment, on 2024-10-10, in a slot counted from the beacon chain's genesis.
    genesis: { block: 20_936_531, time: 1_606_824_023 + 12 * 10_146_395 },
    eras: [{ firstBlock: 0, blockMs: 12_000 }],
    missedSlotShare: 0.007,
  },
  multicallBlock: 14_353_601,
  finalityDepth: 80,
  transactionsPerBlock: 170,
  hasMilliTimestamp: false,
};

const BNB_CHAIN: Network = {
  timeline: {
    // Loop's first deployment, on 2024-12-07.
    genesis: { block: 44_650_147, time: 1_733_531_100 },
    eras: [
      { firstBlock: 0, blockMs: 3000 },
      { firstBlock: 48_773_576, blockMs: 1500, startTime: 1_745_903_100 }, // Lorentz
      { firstBlock: 52_337_091, blockMs: 750, startTime: 1_751_250_600 }, // Maxwell
      { firstBlock: 75_140_593, blockMs: 450, startTime: 1_768_357_800 }, // Fermi
    ],
    lateBlocks: { perHour: 3, meanDelayMs: 400 },
  },
  multicallBlock: 15_921_452,
  finalityDepth: 2,
  transactionsPerBlock: 90,
  hasMilliTimestamp: true,
};

/** Any other chain keeps Base's time: a block every two seconds, without fail. */
export const STEADY_CHAIN: Network = {
  timeline: { genesis: { time: 1_686_789_347 }, eras: [{ firstBlock: 0, blockMs: 2000 }] },
  multicallBlock: 0,
  finalityDepth: 450,
  transactionsPerBlock: 120,
  hasMilliTimestamp: false,
};

const NETWORKS: Record<number, Network> = {
  1: ETHEREUM,
  56: BNB_CHAIN,
  8453: { ...STEADY_CHAIN, multicallBlock: 5022 },
};

export function networkOf(chainId: number): Network {
  return NETWORKS[chainId] ?? STEADY_CHAIN;
}
