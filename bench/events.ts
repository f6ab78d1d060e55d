import { strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { pick, sumBy } from "es-toolkit";
import { type Books, TOKEN } from "../src/sim/evm/logs/spec.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { checkToken, count, type Item, reach, readTable, startChain, startOn, sync } from "./support/event-chain.ts";
import { checkTables } from "./support/event-rows.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { peakMegabytes, withHeapLimit } from "./support/memory.ts";
import { percentile, secondsFor, until } from "./support/timing.ts";
import { onDemand } from "./support/worker.ts";

async function* transfers(bench: Bench): AsyncIterable<Row> {
  const events = bench.quick ? 20_000 : 200_000;
  const history = { blocks: 1.5 * events, transfers: events, holders: events / 10 };
  const { node, head } = await startChain(bench, history, 12_000, {});
  const perThousand = (total: number): number => (1_000 * total) / events;
  {
    await using worker = await startOn(node, "token", onDemand());
    const seconds = await secondsFor(() => sync(worker, head));
    const { calls } = await node.stats();
    const archiving = await secondsFor(() => worker.cycle({ steps: ["index"] }));
    await checkToken(worker, node);
    const what = `${count(events)} transfers among ${count(history.holders)} holders: two balances and a row each`;
    yield { what, value: seconds, unit: "s", atMost: 10 };
    yield { what: "RPC calls for 1,000 events", value: perThousand(calls), unit: "calls", atMost: 2 };
    yield { what: "Archiving them afterwards, and reading them back", value: events / archiving, unit: "events/s" };
  }

  // Counting and sampling slow the work, so they get syncs of their own.
  {
    await using worker = await startOn(node, "token", onDemand());
    let value = 0;
    const { roundTrips, rowsWritten } = await worker.usage(async () => {
      value = await peakMegabytes(worker, () => sync(worker, head), { collect: false });
    });
    yield { what: "Round trips to D1 and R2 for 1,000 events", value: perThousand(roundTrips), unit: "", atMost: 5 };
    yield { what: "D1 rows written an event", value: rowsWritten / events, unit: "rows" };
    yield { what: "Peak memory with its garbage, where V8 knows of no limit", value, unit: "MB", atMost: 100 };
  }
  for (const heap of [128, 64]) {
    await using worker = await withHeapLimit(heap, () => startOn(node, "token", onDemand()));
    const value = await peakMegabytes(worker, () => sync(worker, head), { collect: false });
    yield { what: `The same with a heap of ${heap} MB`, value, unit: "MB", atMost: 100 };
  }
  await using worker = await withHeapLimit(128, () => startOn(node, "token", onDemand()));
  const value = await peakMegabytes(worker, () => worker.cycle({ steps: ["index"] }));
  yield { what: "Peak memory after collections, archiving included", value, unit: "MB", atMost: 100 };
}

async function* sums(bench: Bench): AsyncIterable<Row> {
  const events = bench.quick ? 20_000 : 200_000;
  const { node } = await startChain(bench, { blocks: 1.5 * events, transfers: events }, 12_000);
  // An hour without events completes the last interval that has any.
  const { block: head } = await node.act<{ block: number }>("mine", [{ blocks: 301 }]);
  await node.set({ clockOffsetSeconds: 3_700 });
  await using worker = await startOn(node, "sums", onDemand());
  const seconds = await secondsFor(() => sync(worker, head));
  const { points } = await worker.json<{ points: Item[] }>("/v1/series/transfers");
  const counted = sumBy(points, ({ raw }) => Number(raw));
  strictEqual(counted, (await node.act<Books>("books")).tokens[TOKEN]?.transfers);
  yield {
    what: `${count(events)} transfers into an hourly sum and a count`,
    value: events / seconds,
    unit: "events/s",
  };
}

async function* pools(bench: Bench): AsyncIterable<Row> {
  const swaps = bench.quick ? 5_000 : 50_000;
  const history = { blocks: 2 * swaps, pools: swaps / 10, swaps };
  const { node, head } = await startChain(bench, history, 12_000, {});
  await using worker = await startOn(node, "factory", onDemand());
  const seconds = await secondsFor(() => sync(worker, head));
  const { calls } = await node.stats();
  const books = await node.act<Books>("books");
  const pool = books.pools.map((one) => pick(one, ["address", "reserve0", "reserve1", "swaps", "volume0"]));
  await checkTables({ pool }, (table) => readTable(worker, table));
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
  await checkToken(worker, node);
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
  hasLargeChains: true,
  async *run(bench) {
    yield* transfers(bench);
    yield* sums(bench);
    yield* pools(bench);
    yield* atTheHead(bench);
    yield* fastBlocks(bench);
  },
} satisfies Benchmark;
