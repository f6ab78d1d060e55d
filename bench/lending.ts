import { setTimeout as sleep } from "node:timers/promises";
import type { CandidatesReport } from "../src/presets/lending/routes/candidates.ts";
import type { StellarOptions } from "../src/sim/stellar/spec.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { lendingSpec, TRANSACTIONS_PER_LEDGER } from "./support/lending-spec.ts";
import { slowestQuery } from "./support/routes.ts";
import { archivingRow, onPostgres, timeApart } from "./support/streams.ts";
import { secondsFor, until } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

interface Books {
  events: number;
  accounts: { health: string | null }[];
}

const CANDIDATES = "/v1/lending/candidates";

const CONFIG = "examples/lending.config.ts";
const NODE: StellarOptions = { quiet: true, latencyMs: 50 };

/** The step ends with the first ranking and a whole reconciliation, and /health fails if that finds anything. */
async function catchUp(worker: BenchWorker, events: number): Promise<{ speeds: Row[]; rows: number }> {
  const timed = await timeApart(worker, "stellar", () => worker.cycle({ steps: ["index"] }));
  await worker.fetch("/health");
  const what = `Catch-up on ${events.toLocaleString("en-US")} events at 50 ms a request, with ranking and reconciliation`;
  const speed = { what, value: events / timed.seconds, unit: "events/s", atLeast: 30_000 };
  return { speeds: [speed, archivingRow(timed)], rows: timed.rows };
}

async function* pages(worker: BenchWorker): AsyncIterable<Row> {
  const paths = { activities: "/v1/lending/activity", "raw events": "/v1/soroban/stellar/events" };
  for (const [items, path] of Object.entries(paths)) {
    yield { what: `A page of 100 ${items}, p50`, value: await worker.latency(path), unit: "ms", atMost: 10 };
  }
}

async function bootstrap({ networks }: Bench): Promise<Row> {
  const node = await networks.mount("stellar", lendingSpec(500), NODE);
  await using worker = await startWorker({ config: CONFIG, variables: { STELLAR_RPC_URLS: node.url, ...onDemand() } });
  await worker.cycle({ steps: ["index"] });
  const value = await secondsFor(() => worker.applyCommand("stellar", { name: "bootstrap", reason: "a benchmark" }));
  await worker.fetch("/health");
  return { what: "Bootstrap of 500 accounts, with the audit that follows", value, unit: "s", atMost: 6 };
}

export default {
  title: "Soroban lending",
  async *run({ networks, quick }) {
    yield await bootstrap({ networks, quick });

    const node = await networks.mount("stellar", lendingSpec(quick ? 4_000 : 50_000), NODE);
    const { events, accounts } = await node.act<Books>("books");
    const among = `${accounts.length.toLocaleString("en-US")} accounts`;
    const options = { config: CONFIG, variables: { STELLAR_RPC_URLS: node.url } };
    yield* onPostgres(options, async function* (worker) {
      yield* (await catchUp(worker, events)).speeds;
      yield* pages(worker);
    });

    await using worker = await startWorker(options);
    const { speeds, rows } = await catchUp(worker, events);
    yield* speeds;
    yield { what: "D1 rows written an event, indexes included", value: rows / events, unit: "rows", atMost: 4 };

    const { counts } = await worker.json<CandidatesReport>(CANDIDATES);
    const borrowers = accounts.filter(({ health }) => health).length;
    if (!counts || counts.liquidatable + counts.healthy !== borrowers) throw new Error("The ranking lacks borrowers.");
    yield {
      what: `100 candidates among ${among}, p50`,
      value: await worker.latency(CANDIDATES),
      unit: "ms",
      atMost: 100,
    };
    const { rowsRead } = await worker.usage(() => worker.json(CANDIDATES));
    yield { what: "D1 rows read for them", value: rowsRead, unit: "rows" };
    yield* pages(worker);
    const firstOf = async (list: string) =>
      (await worker.json<{ items: { id: string }[] }>(`/v1/lending/${list}`)).items[0]?.id;
    const ids = { accounts: await firstOf("accounts"), markets: await firstOf("markets") };
    yield await slowestQuery(worker, /^\/v1\/(lending|soroban)\//, ids);

    const delays = [];
    for (const pauseMs of [0, 500, 1_000, 1_500]) {
      await sleep(pauseMs);
      const ledger = await node.act<number>("trade", TRANSACTIONS_PER_LEDGER);
      const isRanked = async () =>
        ((await worker.json<CandidatesReport>(`${CANDIDATES}?limit=1`)).rankedLedger ?? 0) >= ledger;
      delays.push(await secondsFor(() => until(isRanked)));
    }
    yield { what: "A new ledger stored and ranked, worst of 4", value: Math.max(...delays), unit: "s", atMost: 5 };

    await node.act("trade", TRANSACTIONS_PER_LEDGER);
    await node.act("price", { symbol: "XLM", factor: 0.9 });
    const cycle = await worker.usage(() => worker.cycle());
    const what = `D1 rows read by a cycle after ${TRANSACTIONS_PER_LEDGER} transactions and a price move, among ${among}`;
    yield { what, value: cycle.rowsRead, unit: "rows", atMost: 3_000 };

    const rebuild = await timeApart(worker, "stellar", () => worker.applyCommand("stellar", { name: "rebuild" }));
    await worker.fetch("/health");
    yield { what: "Rebuild from stored events", value: events / rebuild.seconds, unit: "events/s" };
  },
} satisfies Benchmark;
