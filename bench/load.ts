import type { Benchmark } from "./support/benchmark.ts";
import { loopProject } from "./support/loop-history.ts";
import { percentile, secondsFor } from "./support/timing.ts";
import { ADMIN_TOKEN, onDemand, startWorker } from "./support/worker.ts";

const CLIENTS = 8;

const PATHS = [
  "/health",
  "/v1/series",
  "/v1/series/eth.pool.total_supply?limit=500",
  "/v1/series/bnb.pool.total_borrowed?interval=1d&format=csv",
  "/v1/series/usd.pool.supply_rate?maxLag=1h",
  "/v1/snapshots/ethereum",
  "/v1/status",
  "/data/catalogue.json",
  "/metrics",
];

/** What a first sync may rightly answer with a 503. */
const isHonest = (body: string): boolean => /"code":"(stale|not_published)"|"state":"(syncing|stopped)"/.test(body);

export default {
  title: `${CLIENTS} clients asking without a pause or compression, all through Loop's first sync`,
  order: 4,
  async *run(bench) {
    const { config, endpoints } = await loopProject(bench);
    await using worker = await startWorker({ config, variables: { ...endpoints, ...onDemand() } });
    const times: number[] = [];
    const failures: string[] = [];
    let syncing = true;

    async function ask(path: string): Promise<void> {
      // In the cloud it is the edge that compresses, after the Worker is done.
      const headers = { "Accept-Encoding": "identity", Authorization: `Bearer ${ADMIN_TOKEN}` };
      const response = await fetch(worker.url + path, { headers });
      const body = await response.text();
      if (response.status >= 500 && !isHonest(body)) throw new Error(`${response.status} ${body}`);
    }

    async function client(_: unknown, first: number): Promise<void> {
      for (let turn = first; syncing; turn++) {
        const path = PATHS[turn % PATHS.length] as string;
        times.push(1000 * (await secondsFor(() => ask(path).catch((error) => failures.push(`${path}: ${error}`)))));
      }
    }

    const clients = Array.from({ length: CLIENTS }, client);
    const seconds = await secondsFor(() => worker.cycle()).finally(() => {
      syncing = false;
    });
    await Promise.all(clients);
    for (const failure of new Set(failures)) console.error(failure);

    yield { what: "The sync, with its files and archive", value: seconds, unit: "s" };
    yield { what: "Requests answered meanwhile", value: times.length, unit: "requests" };
    yield { what: "Their median time", value: percentile(times, 0.5), unit: "ms" };
    yield { what: "Their 99th percentile", value: percentile(times, 0.99), unit: "ms", atMost: 200 };
    yield { what: "Failures, or 5xx other than for staleness", value: failures.length, unit: "requests", atMost: 0 };
  },
} satisfies Benchmark;
