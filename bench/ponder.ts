import { deepStrictEqual } from "node:assert";
import type { EvmSeries } from "../src/chains/evm/state/series.ts";
import { evm } from "../src/index.ts";
import { type Chain, createChain } from "../src/sim/evm/chain.ts";
import { startPostgres } from "../test/support/postgres.ts";
import ponderPackage from "./ponder/package.json" with { type: "json" };
import type { Benchmark } from "./support/benchmark.ts";
import { LATENCY_MS, loopChains, storedPoints } from "./support/loop-history.ts";
import { runPonder } from "./support/ponder.ts";
import { secondsFor } from "./support/timing.ts";
import { evmConfigFile, onDemand, startWorker } from "./support/worker.ts";

/** About an hour. Ponder counts blocks, so its points drift off the hour. */
const BLOCKS_PER_POINT = 300;

interface Job {
  rpcUrl: string;
  startBlock: number;
  endBlock: number;
  interval: number;
  series: readonly EvmSeries[];
}

interface Snapshot {
  block: number;
  values: Record<string, string | null>;
}

/** Gives the seconds from Ponder's first event to its last. */
async function timePonder(job: Job, databaseUrl: string): Promise<number> {
  const log = await runPonder(".", { ...job, series: job.series.map(({ request, ...series }) => series) }, databaseUrl);
  const [, seconds] = /^indexing seconds: (.+)$/m.exec(log) ?? [];
  if (!seconds) throw new Error(`Ponder did not finish:\n${log}`);
  return Number(seconds);
}

function trueValues(chain: Chain, series: readonly EvmSeries[], block: number): Snapshot["values"] {
  const entries = series.map(({ id, output }) => {
    const truth = chain.truth(id, block);
    return [id, truth.status === "ok" ? String(BigInt(truth.outputs[Number(output)] ?? 0)) : null];
  });
  return Object.fromEntries(entries);
}

function snapshotsOf(rows: readonly string[][]): Snapshot[] {
  return [...Map.groupBy(rows, ([block]) => Number(block))].map(([block, own]) => ({
    block,
    values: Object.fromEntries(own.map(([, id, raw]) => [id, raw || null])),
  }));
}

export default {
  title: `Beside Ponder ${ponderPackage.dependencies.ponder}: the same series and node, at ${LATENCY_MS} ms a request`,
  order: 2,
  async *run(bench) {
    const { source: whole, spec, node } = (await loopChains(bench)).ethereum;
    // From where every series has begun, so that a point is the same work for both.
    const startBlock = Math.max(...whole.series.map((series) => series.startBlock ?? 0));
    const source = { ...whole, series: whole.series.map((series) => ({ ...series, startBlock })) };
    const { series } = evm(source);
    const chain = createChain(spec);

    const variables = { [source.rpcUrlsVar]: node.url, ...onDemand() };
    await using worker = await startWorker({ config: evmConfigFile([source]), variables });
    const seconds = await secondsFor(() => worker.cycle({ steps: ["index"] }));
    const ours = (await storedPoints(worker, source.id)) / seconds;
    yield { what: `Tidemark, with all ${series.length} series at every point`, value: ours, unit: "points/s" };

    const first = await worker.json<Snapshot>(`/v1/snapshots/${source.id}?at=${chain.timeOf(startBlock) + 86_400}`);
    const points = bench.quick ? 40 : 400;
    const blocks = { startBlock: first.block, endBlock: first.block + (points - 1) * BLOCKS_PER_POINT };
    using postgres = await startPostgres();
    await node.resetStats();
    const job = { rpcUrl: node.url, ...blocks, interval: BLOCKS_PER_POINT, series };
    const theirs = points / (await timePonder(job, postgres.url));

    const stored = snapshotsOf(postgres.query("SELECT block, series, raw FROM bench.observation ORDER BY block"));
    deepStrictEqual(stored.length, points);
    deepStrictEqual(stored[0], { block: first.block, values: first.values });
    for (const { block, values } of stored) deepStrictEqual(values, trueValues(chain, series, block));

    const bytes = Number(postgres.query("SELECT pg_total_relation_size('bench.observation')"));
    yield { what: `Ponder, over ${points} points, each value checked`, value: theirs, unit: "points/s" };
    yield { what: "Tidemark's speed over Ponder's", value: ours / theirs, unit: "×", atLeast: 75 };
    yield { what: "Ponder: RPC calls a point", value: (await node.stats()).calls / points, unit: "calls" };
    yield { what: "Ponder: its table for 1,000 points, without its cache", value: bytes / points / 1_000, unit: "MB" };
  },
} satisfies Benchmark;
