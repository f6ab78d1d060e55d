import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { createClient } from "../src/client/index.ts";
import { nowSeconds } from "../src/core/time.ts";
import type { EvmNode } from "../src/sim/client.ts";
import { type Books, type Stretch, TOKEN } from "../src/sim/evm/logs/spec.ts";
import { startPostgres } from "../test/support/postgres.ts";
import envioPackage from "./envio/package.json" with { type: "json" };
import ponderPackage from "./ponder/package.json" with { type: "json" };
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { startEnvio } from "./support/envio.ts";
import { onPostgres, tokenTables, workloadConfig } from "./support/event-chain.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { runPonder } from "./support/ponder.ts";
import { secondsFor, until } from "./support/timing.ts";
import { ADMIN_TOKEN, onDemand, startWorker } from "./support/worker.ts";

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
  /** The table whose rows are updated, with the column to compare, and the one that has a row for each event. */
  tables: { state: string; column: string; log: string };
  expected(books: Books): { state: Record<string, string>; logRows: number };
}

function workloads(scale: number): Workload[] {
  const [transfers, pools, swaps] = [200_000 * scale, 5_000 * scale, 155_000 * scale];
  return [
    {
      name: "token",
      history: { blocks: 1.5 * transfers, transfers, holders: transfers / 10 },
      events: transfers,
      tables: { state: "account", column: "balance", log: "transfer" },
      expected: (books) => ({ state: tokenTables(books).balances, logRows: transfers }),
    },
    {
      name: "factory",
      history: { blocks: 200_000 * scale, pools, swaps },
      events: pools + swaps,
      tables: { state: "pool", column: "volume0", log: "swap" },
      expected: (books) => ({
        state: Object.fromEntries(books.pools.map(({ address, volume0 }) => [address, volume0])),
        logRows: swaps,
      }),
    },
  ];
}

interface Run {
  workload: Workload;
  node: EvmNode;
  endBlock: number;
  databaseUrl: string;
}

async function startRun({ networks }: Bench, workload: Workload, databaseUrl: string): Promise<Run> {
  const endBlock = FIRST_BLOCK + workload.history.blocks - 1;
  const genesis = { block: endBlock + QUIET_BLOCKS, time: nowSeconds() };
  const timeline = { genesis, eras: [{ firstBlock: 0, blockMs: 12_000 }] };
  const activity = { firstBlock: FIRST_BLOCK, history: [workload.history, { blocks: QUIET_BLOCKS }], live: {} };
  const node = await networks.evmNode({ chainId: 1, series: [], timeline, activity }, NODE);
  // The simulator works its history out when it is first asked, which must count against neither indexer.
  await node.act("books");
  return { workload, node, endBlock, databaseUrl };
}

/** From the indexer's first request to the commit of the last event, so that neither's start-up counts. */
async function measure({ node, workload }: Run, isDone: () => Promise<boolean>) {
  await until(async () => (await node.stats()).calls > 0 || (await isDone()));
  const seconds = await secondsFor(() => until(isDone, 600));
  return { rate: workload.events / seconds, calls: (await node.stats()).calls };
}

const uniqueSchema = (): string => `bench_${crypto.randomUUID().slice(0, 8)}`;

async function runEnvio(run: Run, blockTimes: boolean) {
  const { workload, node, endBlock, databaseUrl } = run;
  const schema = uniqueSchema();
  const pool = new pg.Pool({ connectionString: databaseUrl });
  await using _ = { [Symbol.asyncDispose]: () => pool.end() };
  const select = async (text: string) => (await pool.query({ text, rowMode: "array" })).rows;

  await node.resetStats();
  await using envio = await startEnvio({
    project: workload.name,
    rpcUrl: node.url,
    databaseUrl,
    schema,
    endBlock,
    blockTimes,
  });
  const result = await measure(run, async () => {
    await envio.check();
    const progress = await select(`SELECT progress_block FROM ${schema}.envio_chains`).catch(() => []);
    return progress[0]?.[0] >= endBlock;
  });

  const { state, column, log } = workload.tables;
  const from = (table: string) => `FROM ${schema}."${table.charAt(0).toUpperCase()}${table.slice(1)}"`;
  const stored = {
    state: Object.fromEntries(await select(`SELECT id, ${column} ${from(state)}`)),
    logRows: Number((await select(`SELECT count(*) ${from(log)}`))[0]?.[0]),
  };
  deepStrictEqual(stored, workload.expected(await node.act<Books>("books")));
  return result;
}

async function runTidemark(run: Run, store: "postgres" | "d1") {
  const { workload, node, endBlock, databaseUrl } = run;
  const config = workloadConfig(workload.name === "token" ? "token" : "swaps");
  await using worker = await startWorker({
    config: store === "d1" ? config : onPostgres(config, uniqueSchema()),
    variables: { RPC_URLS: node.url, DATABASE_URL: databaseUrl, END_BLOCK: String(endBlock), ...onDemand() },
  });
  const client = createClient(worker.url, { token: ADMIN_TOKEN });

  await node.resetStats();
  await worker.post("/admin/run", { steps: ["index"] });
  const result = await measure(run, async () => {
    // Each look reads the database, on the thread that is being timed.
    await sleep(50);
    return ((await client.health()).sources[0]?.cursor ?? 0) >= endBlock;
  });

  const { state, column, log } = workload.tables;
  const stored = {
    state: Object.fromEntries((await client.table(state)).items.map((row) => [row.address, String(row[column])])),
    logRows: (await client.table(log)).items.length,
  };
  deepStrictEqual(stored, workload.expected(await node.act<Books>("books")));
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

/** Ponder fetches each block that has a log, so it is given a small slice. */
async function* compareWithPonder(run: Run, query: (sql: string) => string[][]): AsyncIterable<Row> {
  const { workload, node, endBlock, databaseUrl } = run;
  await node.resetStats();
  let hasEnded = false;
  const job = { rpcUrl: node.url, address: TOKEN, startBlock: FIRST_BLOCK, endBlock };
  const [{ rate }] = await Promise.all([
    measure(run, async () => hasEnded),
    runPonder("token", job, databaseUrl).finally(() => {
      hasEnded = true;
    }),
  ]);
  const stored = {
    state: Object.fromEntries(query("SELECT address, balance FROM bench.account")),
    logRows: Number(query("SELECT count(*) FROM bench.transfer")),
  };
  deepStrictEqual(stored, workload.expected(await node.act<Books>("books")));
  const what = `The token: Ponder ${ponderPackage.dependencies.ponder}, over ${workload.events.toLocaleString("en")} events`;
  yield { what, value: rate, unit: "events/s" };
}

export default {
  title: `Beside Envio ${envioPackage.dependencies.envio}: the same handlers, node and Postgres, at ${LATENCY_MS} ms a request`,
  order: 1.6,
  hasLargeChains: true,
  async *run(bench) {
    using postgres = await startPostgres();
    const scale = bench.quick ? 0.1 : 1;
    for (const workload of workloads(scale)) yield* compare(await startRun(bench, workload, postgres.url));
    for (const workload of workloads(scale / 5))
      yield* compareWithHeaders(await startRun(bench, workload, postgres.url));
    const [slice] = workloads(scale / 100) as [Workload];
    yield* compareWithPonder(await startRun(bench, slice, postgres.url), postgres.query);
  },
} satisfies Benchmark;
