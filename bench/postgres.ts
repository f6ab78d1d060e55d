import { deepStrictEqual } from "node:assert";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { median } from "es-toolkit";
import { startPostgres } from "../test/support/postgres.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { balancesAfter, FIRST_BLOCK, startLongHistory, TRANSFERS_PER_BLOCK } from "./support/long-history.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { peakMegabytes } from "./support/memory.ts";
import { type BenchWorker, configFile, onDemand, startWorker } from "./support/worker.ts";

const CONFIG = `import config from ${JSON.stringify(join(import.meta.dirname, "support/events/token.config.ts"))};
  import { postgres } from "tidemark/postgres";
  export default { ...config, store: postgres({ urlVar: "DATABASE_URL" }) };`;

/** Sampling memory collects garbage, which slows the work severalfold. So it is brief, and these tenths are not timed. */
const SAMPLED_TENTHS = [2, 9];
const SAMPLED_BLOCKS = 100_000 / TRANSFERS_PER_BLOCK;

const MAX_STANDSTILL_MS = 60_000;

interface Moment {
  block: number;
  ms: number;
}

const rateBetween = (from: Moment, to: Moment): number =>
  (1_000 * TRANSFERS_PER_BLOCK * (to.block - from.block)) / (to.ms - from.ms);

/** Waits until the source has committed the block, and gives when, and the block that it had then come to. */
async function reach(worker: BenchWorker, block: number, pollMs: number): Promise<Moment> {
  for (let moved = { block: 0, ms: performance.now() }; ; ) {
    await sleep(pollMs);
    const health = (await (await fetch(`${worker.url}/health`)).json()) as { sources: [Record<string, unknown>] };
    const [{ state, reason, cursor }] = health.sources;
    if (Number(cursor) > moved.block) moved = { block: Number(cursor), ms: performance.now() };
    if (moved.block >= block) return moved;
    if (performance.now() - moved.ms > MAX_STANDSTILL_MS) throw new Error(`The source is ${state}: ${reason}`);
  }
}

export default {
  title: `A long history into Postgres, at ${LATENCY_MS} ms a request`,
  order: 1.7,
  async *run({ networks, quick }) {
    const events = quick ? 300_000 : 10_000_000;
    using node = await startLongHistory(networks, events);
    const head = node.lastBlock;
    using postgres = await startPostgres();
    await using worker = await startWorker({
      config: configFile(CONFIG),
      variables: { RPC_URLS: node.url, DATABASE_URL: postgres.url, AUDIT_POINTS: "0", ...onDemand() },
    });

    await worker.post("/admin/run", { steps: ["index"] });
    // Each look at /health starts a process in Postgres, so a long run looks seldom.
    const until = (block: number) => reach(worker, block, quick ? 100 : 1_000);
    // The clock starts at the first commit, so that starting up does not make the first tenth look slow.
    const start = await until(FIRST_BLOCK);
    const rates: number[] = [];
    const peaks: number[] = [];
    let last = start;
    for (let tenth = 1; tenth <= 10; tenth++) {
      const from = last;
      const end = start.block + Math.floor(((head - start.block) * tenth) / 10);
      const isSampled = SAMPLED_TENTHS.includes(tenth);
      if (isSampled) peaks.push(await peakMegabytes(worker, () => until(Math.min(end, from.block + SAMPLED_BLOCKS))));
      last = await until(end);
      if (!isSampled) rates.push(rateBetween(from, last));
    }
    // The archive would be written next, and compete with what follows.
    await worker.fetch("/admin/pause", { method: "POST" });

    const stored = Object.fromEntries(postgres.query("SELECT address, balance FROM tidemark.account"));
    deepStrictEqual(stored, balancesAfter(events));
    deepStrictEqual(postgres.query("SELECT count(*) FROM tidemark.transfer"), [[String(events)]]);

    const growth = (values: number[]) => (100 * Number(values.at(-1))) / Number(values[0]);
    yield {
      what: `${events.toLocaleString("en")} transfers, in the median tenth`,
      value: median(rates),
      unit: "events/s",
    };
    yield { what: "The last tenth's rate, of the first's", value: growth(rates), unit: "%", atLeast: 70 };
    yield { what: "Peak memory in the second and ninth tenths", value: Math.max(...peaks), unit: "MB", atMost: 128 };
    yield { what: "The ninth tenth's peak, of the second's", value: growth(peaks), unit: "%", atMost: 125 };
    const size = Number(postgres.query("SELECT pg_database_size('postgres')")[0]?.[0]);
    yield { what: "Stored for each event", value: size / events, unit: "bytes" };
    const page = await worker.latency("/v1/tables/transfer?limit=100&order=-id");
    yield { what: "A page of 100 from that table, connecting included", value: page, unit: "ms" };
  },
} satisfies Benchmark;
