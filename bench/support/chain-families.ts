/** Chains drawn at random, block by block. They share no model with the simulator, so that a search tuned to it shows. */
import { DAY, HOUR } from "../../src/core/time.ts";
import type { EvmConfig } from "../../src/index.ts";
import { lastWhere } from "../../src/sim/evm/sorted.ts";

type Random = () => number;

/** From `block`, which is made at `ms`, blocks come `blockMs` apart until the next run. */
interface Run {
  block: number;
  ms: number;
  blockMs: number;
}

/** Punctual blocks, and how late the block after them is. */
interface Stretch {
  blockMs: number;
  blocks: number;
  lateMs: number;
}

export interface DrawnChain extends Pick<EvmConfig, "minBlockSpacing"> {
  /** The stretch that begins at a time. */
  next(time: number): Stretch;
  /** From when headers tell the milliseconds. */
  millisecondsFrom?: number;
}

const BNB_ERAS = [
  { from: 0, blockMs: 3_000 },
  { from: 1_745_903_100, blockMs: 1_500 },
  { from: 1_751_250_600, blockMs: 750 },
  { from: 1_768_357_800, blockMs: 450 },
] as const;

const between = (random: Random, low: number, high: number): number => low + random() * (high - low);

/** How many blocks pass until one has something that each has by this chance. */
const blocksUntil = (random: Random, chance: number): number =>
  Math.ceil(Math.log(1 - random()) / Math.log(1 - chance));

/** A share that swings by 60% either way over two to eight weeks. */
function drifting(random: Random, share: number): (time: number) => number {
  const [period, phase] = [between(random, 14, 56) * DAY, random()];
  return (time) => share * (1 + 0.6 * Math.sin(2 * Math.PI * (time / period + phase)));
}

function bnbChain(random: Random): DrawnChain {
  const lateShare = drifting(random, 0.0003);
  const next = (time: number) => {
    const { blockMs } = BNB_ERAS.findLast(({ from }) => from <= time) ?? BNB_ERAS[0];
    const blocks = blocksUntil(random, lateShare(time));
    const halts = random() < (blocks * blockMs) / 1000 / (180 * DAY);
    const lateMs = halts ? Math.round(between(random, 60, 2 * HOUR)) * 1000 : Math.ceil(4 * random()) * blockMs;
    return { blockMs, blocks, lateMs };
  };
  return { next, millisecondsFrom: BNB_ERAS[1].from };
}

function ethereum(random: Random): DrawnChain {
  const missedShare = drifting(random, between(random, 0.003, 0.01));
  const next = (time: number) => ({ blockMs: 12_000, blocks: blocksUntil(random, missedShare(time)), lateMs: 12_000 });
  return { next, minBlockSpacing: { seconds: 12 } };
}

/** Ten to thirty blocks an hour are late by 0.3 s on average, and about once a day thousands come five times as fast. */
function burstyChain(random: Random): DrawnChain {
  const latePerHour = between(random, 10, 30);
  const next = () => {
    if (random() < 1 / (24 * latePerHour))
      return { blockMs: 50, blocks: Math.round(between(random, 2_000, 8_000)), lateMs: 0 };
    const lateMs = Math.round(-300 * Math.log(1 - random()));
    return { blockMs: 250, blocks: blocksUntil(random, latePerHour / (4 * HOUR)), lateMs };
  };
  return { next };
}

/** A sequencer that keeps its beat, but for a pause of up to ten minutes about once a month. */
function steadyChain(random: Random): DrawnChain {
  const next = () => ({
    blockMs: 2_000,
    blocks: blocksUntil(random, 2 / (30 * DAY)),
    lateMs: 2_000 * Math.ceil(300 * random()),
  });
  return { next };
}

export const FAMILIES = {
  "BNB Chain": bnbChain,
  "BNB Chain, if headers hid the milliseconds": (random) => ({ next: bnbChain(random).next }),
  Ethereum: ethereum,
  "a 0.25 s chain with bursts": burstyChain,
  "a 2 s chain": steadyChain,
} satisfies Record<string, (random: Random) => DrawnChain>;

/** Makes the chain's blocks from one time to another. */
export function blocksOf({ next }: DrawnChain, from: number, until: number) {
  const runs: Run[] = [];
  for (let block = 0, ms = from * 1000; ms <= until * 1000; ) {
    const { blockMs, blocks, lateMs } = next(ms / 1000);
    runs.push({ block, ms, blockMs });
    block += blocks;
    ms += blocks * blockMs + lateMs;
  }
  const millisOf = (block: number): number => {
    const run = lastWhere(runs, (run) => run.block <= block) as Run;
    return run.ms + (block - run.block) * run.blockMs;
  };
  const timeOf = (block: number): number => Math.floor(millisOf(block) / 1000);
  const last = runs.at(-1) as Run;
  const head = last.block + Math.floor((until * 1000 - last.ms) / last.blockMs);
  return { millisOf, timeOf, head };
}
