import { type Address, numberToHex } from "viem";
import { HOUR, nowSeconds } from "../../src/core/time.ts";
import { type EvmConfig, evm } from "../../src/index.ts";
import { createChain } from "../../src/sim/evm/chain.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import type { Bench } from "./benchmark.ts";
import { storedPoints } from "./loop-history.ts";
import type { peakMegabytes } from "./memory.ts";
import { evmConfigFile, onDemand, startWorker } from "./worker.ts";

interface Shape {
  sources: number;
  /** Of each source, as are the points. */
  series: number;
  points: number;
}

/** Each has a full piece of history at least, which is the most that is held in memory at once. */
const SMALL_SHAPES: Record<keyof Shape, Shape> = {
  points: { sources: 1, series: 150, points: 2_000 },
  series: { sources: 1, series: 150, points: 1_500 },
  sources: { sources: 2, series: 75, points: 1_500 },
};

/** Each shape beside the one that has ten times as much of one thing. */
export const growths = ({ quick }: Bench) =>
  (Object.entries(SMALL_SHAPES) as [keyof Shape, Shape][]).map(([grown, shape]) => {
    const small = quick ? { ...shape, points: 100 } : shape;
    return { name: `Ten times the ${grown}`, small, large: { ...small, [grown]: 10 * small[grown] } };
  });

const addressOf = (number: number): Address => numberToHex(2 ** 40 + number, { size: 20 });

function sourcesOf({ sources, series, points }: Shape): EvmConfig[] {
  const startBlock = createChain({ chainId: 1, series: [] }).blockAt(nowSeconds() - points * HOUR);
  return Array.from({ length: sources }, (_, source) => ({
    id: `chain-${source}`,
    chainId: 1,
    rpcUrlsVar: `RPC_URLS_${source}`,
    minBlockSpacing: { seconds: 12 },
    series: Array.from({ length: series }, (_, index) => ({
      id: `chain-${source}.balance-${index}`,
      address: addressOf(Math.floor(index / 10)),
      call: "function balanceOf(address) view returns (uint256)",
      args: [addressOf(index)],
      decimals: 18,
      startBlock,
    })),
  }));
}

type Gauge = typeof peakMegabytes;

/** A first cycle, with its files, segments and archive, against nodes that answer at once. */
export async function firstCycle({ networks }: Bench, shape: Shape, gauge: Gauge) {
  const sources = sourcesOf(shape);
  const endpoints = sources.map(async (source, seed) => {
    const { url } = await networks.evmNode(chainFor(evm(source), { seed }));
    return [source.rpcUrlsVar, url];
  });
  const variables = { ...Object.fromEntries(await Promise.all(endpoints)), ...onDemand() };
  await using worker = await startWorker({ config: evmConfigFile(sources), variables });

  const value = await gauge(worker, () => worker.cycle());
  const stored = await storedPoints(worker, "chain-0");
  if (stored < shape.points - 1) throw new Error(`Only ${stored} of ${shape.points} points were stored.`);
  return { value, healthMs: await worker.latency("/health") };
}

export const describe = ({ sources, series, points }: Shape): string =>
  [sources, series, points].map((count) => count.toLocaleString("en")).join(" × ");
