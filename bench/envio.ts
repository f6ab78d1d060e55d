import { capitalize } from "es-toolkit";
import { nowSeconds } from "../src/core/time.ts";
import type { EvmNode } from "../src/sim/client.ts";
import { type Stretch, TOKEN } from "../src/sim/evm/logs/spec.ts";
import { startPostgres } from "../test/support/postgres.ts";
import envioPackage from "./envio/package.json" with { type: "json" };
import ponderPackage from "./ponder/package.json" with { type: "json" };
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { type Database, openDatabase } from "./support/database.ts";
import { startEnvio } from "./support/envio.ts";
import { onPostgres, reach, readTable, workloadConfig } from "./support/event-chain.ts";
import {
  type Chain,
  checkTables,
  padded,
  readChain,
  type Stamp,
  swapRows,
  type Tables,
  tokenRows,
} from "./support/event-rows.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { runPonder } from "./support/ponder.ts";
import { secondsFor, until } from "./support/timing.ts";
import { onDemand, startWorker } from "./support/worker.ts";

const FIRST_BLOCK = 1_000;

/** Empty blocks after the traffic, so that all of it is final for both indexers. */
const QUIET_BLOCKS = 500;

const NODE = {
  latencyMs: LATENCY_MS,
  logRangeCap: { blocks: 10_000, style: "geth" },
  logResultCap: { logs: 10_000, style: "infura" },
} as const;

interface Workload {
  name: "token" | "factory";
  history: Stretch & { blocks: number };
  events: number;
  expected(chain: Chain, stamp?: Stamp): Tables;
}

function workloads(scale: number): Workload[] {
  const [transfers, pools, swaps] = [200_000 * scale, 5_000 * scale, 155_000 * scale];
  return [
    {
      name: "token",
      history: { blocks: 1.5 * transfers, transfers, holders: transfers / 10 },
      events: transfers,
      expected: tokenRows,
    },
    {
      name: "factory",
      history: { blocks: 200_000 * scale, pools, swaps },
      events: pools + swaps,
      expected: swapRows,
    },
  ];
}

interface Run {
  workload: Workload;
  node: EvmNode;
  chain: Chain;
  endBlock: number;
  database: Database;
}

async function startRun({ networks }: Bench, workload: Workload, database: Database): Promise<Run> {
  const endBlock = FIRST_BLOCK + workload.history.blocks - 1;
  const genesis = { block: endBlock + QUIET_BLOCKS, time: nowSeconds() };
  const timeline = { genesis, eras: [{ firstBlock: 0, blockMs: 12_000 }] };
  const activity = { firstBlock: FIRST_BLOCK, history: [workload.history, { blocks: QUIET_BLOCKS }], live: {} };
  const node = await networks.evmNode({ chainId: 1, series: [], timeline, activity }, NODE);
  // The simulator works its history out when it is first asked, which must count against neither indexer.
  return { workload, node, chain: await readChain(node), endBlock, database };
}

/** From the indexer's first request to the commit of the last event, so that neither's start-up counts. */
async function measure({ node, workload }: Run, isDone: () => Promise<boolean>) {
  await until(async () => (await node.stats()).calls > 0);
  const seconds = await secondsFor(() => until(isDone, 600));
  return { rate: workload.events / seconds, calls: (await node.stats()).calls };
}

const uniqueSchema = (): string => `bench_${crypto.randomUUID().slice(0, 8)}`;

async function runEnvio(run: Run, blockTimes: boolean) {
  const { workload, node, chain, endBlock, database } = run;
  const schema = uniqueSchema();
  await node.resetStats();
  await using envio = await startEnvio({
    project: workload.name,
    rpcUrl: node.url,
    databaseUrl: database.url,
    schema,
    endBlock,
    blockTimes,
  });
  const result = await measure(run, async () => {
    await envio.check();
    const [progress] = await database.select(`SELECT progress_block FROM ${schema}.envio_chains`).catch(() => []);
    return progress?.progress_block >= endBlock;
  });

  const stamp: Stamp = (log) => ({ id: `${log.block}-${log.logIndex}`, timestamp: blockTimes ? log.timestamp : 0 });
  // Envio calls every key `id`.
  await checkTables(workload.expected(chain, stamp), (table) =>
    database.select(`SELECT *, id AS address FROM ${schema}."${capitalize(table)}"`),
  );
  return result;
}

async function runTidemark(run: Run, store: "postgres" | "d1") {
  const { workload, node, chain, endBlock, database } = run;
  const config = workloadConfig(workload.name === "token" ? "token" : "swaps");
  const schema = uniqueSchema();
  await using worker = await startWorker({
    config: store === "d1" ? config : onPostgres(config, schema),
    variables: { RPC_URLS: node.url, DATABASE_URL: database.url, END_BLOCK: String(endBlock), ...onDemand() },
  });

  await node.resetStats();
  await worker.post("/admin/run", { steps: ["index"] });
  // On Postgres its progress is read as Envio's is, without asking the process that is being timed.
  const result = await measure(run, async () =>
    store === "d1" ? reach(worker, endBlock).then(() => true) : (await database.cursor(schema)) >= endBlock,
  );

  await checkTables(workload.expected(chain), (table) =>
    store === "d1" ? readTable(worker, table) : database.select(`SELECT * FROM ${schema}.${table}`),
  );
  return result;
}

async function* compare(run: Run): AsyncIterable<Row> {
  const { name, events } = run.workload;
  const row = (what: string, value: number, unit: string, target = {}): Row => ({
    what: `The ${name}: ${what}`,
    value,
    unit,
    ...target,
  });

  const envio = await runEnvio(run, false);
  yield row(`Envio reading no block time, over ${events.toLocaleString("en")} events`, envio.rate, "events/s");
  const ours = await runTidemark(run, "postgres");
  yield row("Tidemark on Postgres, with block times from the logs", ours.rate, "events/s");
  yield row("that over Envio's", ours.rate / envio.rate, "×", { atLeast: 2 });
  yield row("Envio's RPC calls", envio.calls, "calls");
  yield row("Tidemark's RPC calls", ours.calls, "calls", { atMost: envio.calls });
  const onD1 = await runTidemark(run, "d1");
  yield row("Tidemark on D1, over Envio's", onD1.rate / envio.rate, "×", { atLeast: 1 });
}

async function* compareWithHeaders(run: Run): AsyncIterable<Row> {
  const what = `The ${run.workload.name}, a fifth of the size, from logs without times`;
  await run.node.set({ blockTimestamps: "absent" });
  const envio = await runEnvio(run, true);
  yield { what: `${what}: Envio`, value: envio.rate, unit: "events/s" };
  const { rate } = await runTidemark(run, "postgres");
  yield { what: `${what}: Tidemark on Postgres, over Envio's`, value: rate / envio.rate, unit: "×", atLeast: 2 };
}

/** Ponder's `event.id`: the time, chain, block, transaction, kind of event and log. */
const ponderStamp: Stamp = ({ timestamp, block, transactionIndex, logIndex }) => ({
  id: `${timestamp}${padded(1, 16)}${padded(block, 16)}${padded(transactionIndex, 16)}5${padded(logIndex, 16)}`,
  timestamp,
});

/** Ponder fetches each block that has a log, so it is given a small slice. */
async function* compareWithPonder(run: Run): AsyncIterable<Row> {
  const { workload, node, chain, endBlock, database } = run;
  await node.resetStats();
  let hasEnded = false;
  const job = { rpcUrl: node.url, address: TOKEN, startBlock: FIRST_BLOCK, endBlock };
  const [{ rate }] = await Promise.all([
    measure(run, async () => hasEnded),
    runPonder("token", job, database.url).finally(() => {
      hasEnded = true;
    }),
  ]);
  await checkTables(workload.expected(chain, ponderStamp), (table) => database.select(`SELECT * FROM bench.${table}`));
  const what = `The token: Ponder ${ponderPackage.dependencies.ponder}, over ${workload.events.toLocaleString("en")} events`;
  yield { what, value: rate, unit: "events/s" };
}

export default {
  title: `Beside Envio ${envioPackage.dependencies.envio}: the same handlers, node and Postgres, at ${LATENCY_MS} ms a request`,
  order: 1.6,
  hasLargeChains: true,
  async *run(bench) {
    using postgres = await startPostgres();
    await using database = openDatabase(postgres.url);
    const scale = bench.quick ? 0.1 : 1;
    for (const workload of workloads(scale)) yield* compare(await startRun(bench, workload, database));
    for (const workload of workloads(scale / 5)) yield* compareWithHeaders(await startRun(bench, workload, database));
    const [slice] = workloads(scale / 100) as [Workload];
    yield* compareWithPonder(await startRun(bench, slice, database));
  },
} satisfies Benchmark;
