import type { SourceHealth } from "../src/runtime/health.ts";
import { type ExchangeNode, variablesFor } from "../src/sim/exchange/demo.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { slowestQuery } from "./support/routes.ts";
import { secondsFor } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

type Heads = { seq: number; offset: number };

async function expectAt(worker: BenchWorker, source: string, head: number): Promise<void> {
  const [health] = (await worker.json<{ sources: SourceHealth[] }>(`/health/${source}`)).sources;
  if (health?.cursor !== head) throw new Error(`${source} is at ${health?.cursor}, not at ${head}.`);
}

/** The meter is off while the clock runs, as it would slow the reads. */
async function catchUp(worker: BenchWorker, source: string, head: number) {
  const sizeBefore = (await worker.usage(() => worker.fetch("/v1/status"))).bytes;
  const rowsBefore = await rowsWritten(worker, source);
  const seconds = await secondsFor(() => worker.cycle({ steps: ["index"], sources: [source] }));
  await expectAt(worker, source, head);
  const bytes = (await worker.usage(() => worker.fetch("/v1/status"))).bytes - sizeBefore;
  return { seconds, bytes, rows: (await rowsWritten(worker, source)) - rowsBefore };
}

async function rowsWritten(worker: BenchWorker, source: string): Promise<number> {
  const { counters } = await worker.json<{ counters: { name: string; value: number }[] }>(`/admin/sources/${source}`);
  return counters.find(({ name }) => name === "rows_written")?.value ?? 0;
}

export default {
  title: "An exchange: the signed log and the Canton ledger",
  async *run({ networks, quick }) {
    const [records, events] = quick ? [20_000, 8_000] : [100_000, 40_000];
    const node: ExchangeNode = await networks.mount("exchange", { seed: 7, accounts: 200 });
    const { seq } = await node.act<Heads>("trade", { records, movesPerBatch: 25 });
    const { offset } = await node.act<Heads>("moveMoney", { events });
    const variables = { ...(await variablesFor(node)), ...onDemand(), AUDIT_POINTS: "0" };
    await using worker = await startWorker({ config: "examples/exchange.config.ts", variables });
    await worker.post("/admin/migrate", {});

    const log = await catchUp(worker, "engine", seq);
    yield {
      what: "WAL records verified and projected, about 45 to a batch",
      value: seq / log.seconds,
      unit: "records/s",
      atLeast: 10_000,
    };
    yield { what: "D1 rows written for a WAL record", value: log.rows / seq, unit: "rows" };
    yield { what: "D1 size of a WAL record", value: log.bytes / seq, unit: "bytes" };

    const ledger = await catchUp(worker, "canton", offset);
    yield { what: "Ledger events projected", value: events / ledger.seconds, unit: "events/s", atLeast: 3_000 };
    yield { what: "D1 rows written for a ledger event", value: ledger.rows / events, unit: "rows" };
    yield { what: "D1 size of a ledger event", value: ledger.bytes / events, unit: "bytes" };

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

    const rebuild = (source: string) => secondsFor(() => worker.applyCommand(source, { name: "rebuild" }));
    yield {
      what: "Rebuild from the stored log, signatures checked",
      value: seq / (await rebuild("engine")),
      unit: "records/s",
    };
    await expectAt(worker, "engine", seq);
    yield {
      what: "Rebuild from the stored ledger events",
      value: events / (await rebuild("canton")),
      unit: "events/s",
    };
    await expectAt(worker, "canton", offset);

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
