import { deepStrictEqual, strictEqual } from "node:assert";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { keyBy, mapValues, pick } from "es-toolkit";
import { nowSeconds } from "../src/core/time.ts";
import type { EvmNode } from "../src/sim/client.ts";
import { type Books, type Stretch, TOKEN, ZERO_ADDRESS } from "../src/sim/evm/logs/spec.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { peakMegabytes } from "./support/memory.ts";
import { percentile, secondsFor, until } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

/** The configs' start block. */
const FIRST_BLOCK = 1_000;

type Item = Record<string, string | number>;

const count = (value: number): string => value.toLocaleString("en");

/** A chain whose history ends now. */
async function startChain({ networks }: Bench, history: Stretch & { blocks: number }, blockMs: number, live?: Stretch) {
  const head = FIRST_BLOCK + history.blocks - 1;
  const timeline = { genesis: { block: head, time: nowSeconds() }, eras: [{ firstBlock: 0, blockMs }] };
  const activity = { firstBlock: FIRST_BLOCK, history: [history], live };
  const node = await networks.evmNode({ chainId: 1, series: [], timeline, activity }, { latencyMs: LATENCY_MS });
  return { node, head };
}

function startOn(node: EvmNode, workload: string, variables = {}): Promise<BenchWorker> {
  const config = join(import.meta.dirname, `support/events/${workload}.config.ts`);
  return startWorker({ config, variables: { RPC_URLS: node.url, ...variables } });
}

/** Waits until the source has committed the block. */
async function reach(worker: BenchWorker, block: number): Promise<void> {
  await until(async () => {
    // Each look reads the database, on the thread that is being timed.
    await sleep(100);
    const { sources } = (await (await fetch(`${worker.url}/health`)).json()) as { sources: Item[] };
    const { state, reason, cursor } = sources[0] as Item;
    if (!["stopped", "syncing", "live"].includes(String(state))) throw new Error(`The source is ${state}: ${reason}`);
    return Number(cursor) >= block;
  });
}

async function sync(worker: BenchWorker, block: number): Promise<void> {
  await worker.post("/admin/run", { steps: ["index"] });
  await reach(worker, block);
}

async function readTable(worker: BenchWorker, name: string): Promise<Item[]> {
  const rows: Item[] = [];
  for (let cursor: string | null = ""; cursor !== null; ) {
    const query: string = `limit=1000${cursor && `&cursor=${encodeURIComponent(cursor)}`}`;
    const { items, next } = await worker.json<{ items: Item[]; next: string | null }>(`/v1/tables/${name}?${query}`);
    rows.push(...items);
    cursor = next;
  }
  return rows;
}

async function checkToken(worker: BenchWorker, { tokens }: Books): Promise<void> {
  const { balances, totalSupply, transfers } = tokens[TOKEN] as Books["tokens"][string];
  const stored = (await readTable(worker, "account")).map(({ address, balance }) => [address, balance]);
  deepStrictEqual(Object.fromEntries(stored), { ...balances, [ZERO_ADDRESS]: `-${totalSupply}` });
  strictEqual((await readTable(worker, "transfer")).length, transfers);
}

async function checkPools(worker: BenchWorker, { pools }: Books): Promise<void> {
  const byAddress = (rows: Item[]) =>
    mapValues(
      keyBy(rows, ({ address }) => String(address)),
      (row) => pick(row, ["reserve0", "reserve1", "swaps", "volume0"]),
    );
  deepStrictEqual(byAddress(await readTable(worker, "pool")), byAddress(pools.map((pool) => ({ ...pool }))));
}

async function* transfers(bench: Bench): AsyncIterable<Row> {
  const events = bench.quick ? 20_000 : 200_000;
  const history = { blocks: 1.5 * events, transfers: events, holders: events / 10 };
  const { node, head } = await startChain(bench, history, 12_000, {});
  const perThousand = (total: number): number => (1_000 * total) / events;
  {
    await using worker = await startOn(node, "token", onDemand());
    const seconds = await secondsFor(() => sync(worker, head));
    const { calls } = await node.stats();
    await checkToken(worker, await node.act<Books>("books"));
    const what = `${count(events)} transfers among ${count(history.holders)} holders: two balances and a row each`;
    yield { what, value: seconds, unit: "s", atMost: 10 };
    yield { what: "RPC calls for 1,000 events", value: perThousand(calls), unit: "calls", atMost: 2 };
  }

  // Counting and sampling slow the work, so they get a sync of their own.
  await using worker = await startOn(node, "token", onDemand());
  let megabytes = 0;
  const { roundTrips, rowsWritten } = await worker.usage(async () => {
    megabytes = await peakMegabytes(worker, () => worker.cycle({ steps: ["index"] }));
  });
  yield { what: "Round trips to D1 and R2 for 1,000 events", value: perThousand(roundTrips), unit: "", atMost: 5 };
  yield { what: "D1 rows written an event", value: rowsWritten / events, unit: "rows" };
  yield { what: "Peak memory", value: megabytes, unit: "MB", atMost: 128 };
}

async function* pools(bench: Bench): AsyncIterable<Row> {
  const swaps = bench.quick ? 5_000 : 50_000;
  const history = { blocks: 2 * swaps, pools: swaps / 10, swaps };
  const { node, head } = await startChain(bench, history, 12_000, {});
  await using worker = await startOn(node, "factory", onDemand());
  const seconds = await secondsFor(() => sync(worker, head));
  const { calls } = await node.stats();
  await checkPools(worker, await node.act<Books>("books"));
  // A pool logs PairCreated and Sync, and a swap logs Sync and Swap.
  const events = 2 * (history.pools + swaps);
  const what = `A factory's ${count(history.pools)} pools, with ${count(swaps)} swaps`;
  yield { what, value: events / seconds, unit: "events/s" };
  yield { what: "The factory: RPC calls for 1,000 events", value: (1_000 * calls) / events, unit: "calls" };
}

async function* atTheHead(bench: Bench): AsyncIterable<Row> {
  const { node, head } = await startChain(bench, { blocks: 200, transfers: 200 }, 1_000);
  await using worker = await startOn(node, "token");
  await sync(worker, head);
  const delays: number[] = [];
  while (delays.length < (bench.quick ? 4 : 15)) {
    // So that blocks fall anywhere between two polls.
    await sleep(1_000 * Math.random());
    const { block } = await node.act<{ block: number }>("mine", [{ transfers: 5 }]);
    const isServed = async () => (await worker.json<{ block: number }>("/v1/tables/transfer?limit=1")).block >= block;
    delays.push(await secondsFor(() => until(isServed)));
  }
  await checkToken(worker, await node.act<Books>("books"));
  yield { what: "From a new block to its rows being served, p50", value: percentile(delays, 0.5), unit: "s" };
  yield { what: `The slowest of ${delays.length} blocks`, value: Math.max(...delays), unit: "s", atMost: 2 };
}

async function* fastBlocks(bench: Bench): AsyncIterable<Row> {
  const { node, head } = await startChain(bench, { blocks: 200, transfers: 200 }, 250, { transfers: 1 });
  // The audit's calls come once a cycle, however many blocks there are.
  await using worker = await startOn(node, "token", { AUDIT_POINTS: "0" });
  await sync(worker, head);
  const newest = async () => (await node.act<{ block: number }>("header")).block;
  await node.resetStats();
  const from = await newest();
  await reach(worker, from + (bench.quick ? 20 : 60));
  const value = (await node.stats()).calls / ((await newest()) - from);
  yield { what: "Following 0.25 s blocks: RPC calls a block", value, unit: "calls", atMost: 0.99 };
}

export default {
  title: `EVM events, at ${LATENCY_MS} ms a request`,
  order: 1.5,
  async *run(bench) {
    yield* transfers(bench);
    yield* pools(bench);
    yield* atTheHead(bench);
    yield* fastBlocks(bench);
  },
} satisfies Benchmark;
