import type { SourceHealth } from "../src/runtime/health.ts";
import { type ExchangeNode, variablesFor } from "../src/sim/exchange/demo.ts";
import type { Benchmark, Row } from "./support/benchmark.ts";
import { slowestQuery } from "./support/routes.ts";
import { archivingRow, onPostgres, timeApart } from "./support/streams.ts";
import { secondsFor } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

type Heads = { seq: number; offset: number };

async function expectAt(worker: BenchWorker, source: string, head: number): Promise<void> {
  const [health] = (await worker.json<{ sources: SourceHealth[] }>(`/health/${source}`)).sources;
  if (health?.cursor !== head) throw new Error(`${source} is at ${health?.cursor}, not at ${head}.`);
}

async function catchUp(worker: BenchWorker, source: string, head: number) {
  const timed = await timeApart(worker, source, () => worker.cycle({ steps: ["index"], sources: [source] }));
  await expectAt(worker, source, head);
  return timed;
}

/** A source, with its head, and how many items of what name it has up to there. */
interface Stream {
  source: string;
  head: number;
  count: number;
  item: string;
  what: string;
}

async function* sync(
  worker: BenchWorker,
  { source, head, count, item, what }: Stream,
  isD1: boolean,
): AsyncIterable<Row> {
  // The meter is off while the clock runs, as it would slow the reads.
  const size = async () => (await worker.usage(() => worker.fetch("/v1/status"))).bytes;
  const sizeBefore = await size();
  const timed = await catchUp(worker, source, head);
  yield { what, value: count / timed.seconds, unit: "events/s", atLeast: 30_000 };
  yield archivingRow(timed);
  if (!isD1) return;
  yield { what: `D1 rows written for a ${item}`, value: timed.rows / count, unit: "rows", atMost: 4 };
  yield { what: `D1 size of a ${item}`, value: ((await size()) - sizeBefore) / count, unit: "bytes" };
}

async function rebuild(worker: BenchWorker, { source, head, count, item }: Stream): Promise<Row> {
  const { seconds } = await timeApart(worker, source, () => worker.applyCommand(source, { name: "rebuild" }));
  await expectAt(worker, source, head);
  return { what: `Rebuild from the stored ${item}s`, value: count / seconds, unit: "events/s" };
}

export default {
  title: "An exchange: the signed log and the Canton ledger",
  async *run({ networks, quick }) {
    const [records, events] = quick ? [20_000, 8_000] : [100_000, 40_000];
    const node: ExchangeNode = await networks.mount("exchange", { seed: 7, accounts: 200 });
    const { seq } = await node.act<Heads>("trade", { records, movesPerBatch: 25 });
    const { offset } = await node.act<Heads>("moveMoney", { events });
    const variables = { ...(await variablesFor(node)), ...onDemand(), AUDIT_POINTS: "0" };
    const options = { config: "examples/exchange.config.ts", variables };
    const streams: Stream[] = [
      {
        source: "engine",
        head: seq,
        count: seq,
        item: "WAL record",
        what: "WAL records verified and projected, about 45 to a batch",
      },
      { source: "canton", head: offset, count: events, item: "ledger event", what: "Ledger events projected" },
    ];
    yield* onPostgres(options, async function* (worker) {
      for (const stream of streams) yield* sync(worker, stream, false);
      for (const stream of streams) yield await rebuild(worker, stream);
    });

    await using worker = await startWorker(options);
    await worker.post("/admin/migrate", {});
    for (const stream of streams) yield* sync(worker, stream, true);

    const { items } = await worker.json<{ items: { account: string }[] }>("/v1/exchange/orders?limit=1");
    const queries = {
      "all orders": "",
      "an account's orders": `account=${items[0]?.account}`,
      "filled orders": "status=filled",
    };
    for (const [what, query] of Object.entries(queries)) {
      const value = await worker.latency(`/v1/exchange/orders?${query}`);
      yield { what: `A page of ${what}, p50`, value, unit: "ms", atMost: 10 };
    }
    yield await slowestQuery(worker, /^\/v1\/exchange\//);

    for (const stream of streams) yield await rebuild(worker, stream);

    const audit = await secondsFor(() => worker.applyCommand("engine", { name: "audit" }));
    await expectAt(worker, "engine", seq);
    yield { what: "Whole audit of the log and its tables", value: seq / audit, unit: "records/s" };

    const { seq: more } = await node.act<Heads>("trade", { records: records / 10, movesPerBatch: 1 });
    const { seconds } = await catchUp(worker, "engine", more);
    yield {
      what: "WAL records verified and projected, about 2 to a batch",
      value: (more - seq) / seconds,
      unit: "records/s",
    };
  },
} satisfies Benchmark;
