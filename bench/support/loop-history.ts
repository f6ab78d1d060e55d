import { cpSync } from "node:fs";
import { memoize } from "es-toolkit";
import { type Duration, duration } from "../../src/core/time.ts";
import { type EvmConfig, evm, LOOP_REGISTRY } from "../../src/index.ts";
import { parseRegistry } from "../../src/presets/loop/registry.ts";
import { seriesOf } from "../../src/presets/loop/series.ts";
import type { CoverageReport } from "../../src/server/routes/coverage.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import type { Bench } from "./benchmark.ts";
import { scratchDirectory } from "./scratch.ts";
import { secondsFor } from "./timing.ts";
import { type BenchWorker, configFile, onDemand, startWorker } from "./worker.ts";

export const LATENCY_MS = 50;

/** A series that Loop does not read, as old as its oldest. The nodes know it, so that it can be added later. */
export function extraSeries({ series }: EvmConfig): EvmConfig["series"][number] {
  const oldest = series.reduce((a, b) => ((b.startBlock ?? 0) < (a.startBlock ?? 0) ? b : a));
  return { ...oldest, id: "extra", call: "function lastUpdate() view returns (uint256)", args: [], output: 0 };
}

function loopSources(interval: Duration): EvmConfig[] {
  const { chains, markets } = parseRegistry(LOOP_REGISTRY);
  return chains.map(({ id, chainId, rpcUrlsVar, minBlockSpacing }) => {
    const series = markets.filter(({ chain }) => chain === id).flatMap(seriesOf);
    return { id, chainId, rpcUrlsVar, minBlockSpacing, interval, series: series.map(({ config }) => config) };
  });
}

export async function storedPoints(worker: BenchWorker, source: string): Promise<number> {
  const { sources } = await worker.json<CoverageReport>("/v1/coverage");
  return sources.find(({ id }) => id === source)?.stored.reduce((sum, { count }) => sum + count, 0) ?? 0;
}

const intervalOf = ({ quick }: Bench): Duration => (quick ? "12h" : "1h");

/** Loop's two sources, each with a node that answers after `LATENCY_MS`. */
export const loopChains = memoize(async (bench: Bench) => {
  const [ethereum, bsc] = await Promise.all(
    loopSources(intervalOf(bench)).map(async (source) => {
      const spec = chainFor(evm({ ...source, series: [...source.series, extraSeries(source)] }), { seed: 2027 });
      return { source, spec, node: await bench.networks.evmNode(spec, { latencyMs: LATENCY_MS }) };
    }),
  );
  if (!ethereum || !bsc) throw new Error("Loop no longer has two chains.");
  return { ethereum, bsc };
});

/** Loop's config, and the variables that lead to those nodes. */
export async function loopProject(bench: Bench) {
  const chains = Object.values(await loopChains(bench));
  const config = configFile(`import { defineConfig, loop } from "tidemark";
    export default defineConfig(loop({ interval: "${intervalOf(bench)}" }));`);
  return { config, endpoints: Object.fromEntries(chains.map(({ source, node }) => [source.rpcUrlsVar, node.url])) };
}

type LoopChain = Awaited<ReturnType<typeof loopChains>>["ethereum"];

async function backfill(worker: BenchWorker, chain: LoopChain) {
  await chain.node.resetStats();
  let seconds = 0;
  const { rowsWritten, bytes } = await worker.usage(async () => {
    seconds = await secondsFor(() => worker.cycle({ steps: ["index"], sources: [chain.source.id] }));
  });
  const { calls } = await chain.node.stats();
  return { ...chain, seconds, points: await storedPoints(worker, chain.source.id), calls, rowsWritten, bytes };
}

function copyOf(state: string): string {
  const copy = scratchDirectory();
  cpSync(state, copy, { recursive: true });
  return copy;
}

/**
 * Loop's whole history, read once for all the benchmarks that need it, and what that cost. It stops one point short
 * of the present, so that a Worker with the default settings finds one point due.
 */
export const loopHistory = memoize(async (bench: Bench) => {
  const chains = await loopChains(bench);
  const { config, endpoints } = await loopProject(bench);
  const onePointShort = { FINALITY_SECONDS: String(900 + duration.parse(intervalOf(bench))) };
  await using worker = await startWorker({ config, variables: { ...endpoints, ...onePointShort, ...onDemand() } });

  const ethereum = await backfill(worker, chains.ethereum);
  const bsc = await backfill(worker, chains.bsc);
  const { steps } = await worker.cycle({ steps: ["files", "pieces"] });
  const unarchived = copyOf(worker.state);
  const exports = [...steps, ...(await worker.cycle({ steps: ["archive"] })).steps];
  return {
    config,
    endpoints,
    onePointShort,
    ethereum,
    bsc,
    exports,
    copyOfState: () => copyOf(worker.state),
    copyOfUnarchivedState: () => copyOf(unarchived),
  };
});
