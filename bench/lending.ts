import { setTimeout as sleep } from "node:timers/promises";
import type { CandidatesReport } from "../src/presets/lending/routes/candidates.ts";
import type { ActivityReport } from "../src/server/routes/admin.ts";
import type { StellarOptions } from "../src/sim/stellar/spec.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { lendingSpec, TRANSACTIONS_PER_LEDGER } from "./support/lending-spec.ts";
import { slowestQuery } from "./support/routes.ts";
import { secondsFor, until } from "./support/timing.ts";
import { startWorker } from "./support/worker.ts";

interface Books {
  events: number;
  accounts: { health: string | null }[];
}

const CANDIDATES = "/v1/lending/candidates";

export default {
  title: "Soroban lending",
  async *run({ networks, quick }) {
    const options: StellarOptions = { quiet: true, latencyMs: 50 };
    const node = await networks.mount("stellar", lendingSpec(quick ? 4_000 : 50_000), options);
    const { events, accounts } = await node.act<Books>("books");
    const among = `${accounts.length.toLocaleString("en-US")} accounts`;
    await using worker = await startWorker({
      config: "examples/lending.config.ts",
      variables: { STELLAR_RPC_URLS: node.url },
    });

    // The step ends with the first ranking and a whole reconciliation, and /health fails if that finds anything.
    const syncSeconds = await secondsFor(() => worker.cycle({ steps: ["index"] }));
    await worker.fetch("/health");
    const what = `Catch-up on ${events.toLocaleString("en-US")} events at 50 ms a request, with ranking and reconciliation`;
    yield { what, value: events / syncSeconds, unit: "events/s", atLeast: 5_000 };

    const { counters } = await worker.json<ActivityReport>("/admin/sources/stellar");
    const written = counters.find(({ name }) => name === "rows_written")?.value ?? Number.NaN;
    yield { what: "D1 rows written an event, indexes included", value: written / events, unit: "rows" };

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
    const pages = { activities: "/v1/lending/activity", "raw events": "/v1/soroban/stellar/events" };
    for (const [items, path] of Object.entries(pages)) {
      yield { what: `A page of 100 ${items}, p50`, value: await worker.latency(path), unit: "ms", atMost: 10 };
    }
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

    const rebuildSeconds = await secondsFor(() => worker.applyCommand("stellar", { name: "rebuild" }));
    await worker.fetch("/health");
    yield { what: "Rebuild from stored events", value: events / rebuildSeconds, unit: "events/s" };
  },
} satisfies Benchmark;
