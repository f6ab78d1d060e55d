import { join } from "node:path";
import { DAY, HOUR, isoTime, nowSeconds } from "../src/core/time.ts";
import { startPostgres } from "../test/support/postgres.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { CLIENTS, requestsPerSecond, residentMb } from "./support/clients.ts";
import { loopHistory } from "./support/loop-history.ts";
import { medianMs } from "./support/timing.ts";
import { type BenchWorker, configFile, onDemand, startWorker } from "./support/worker.ts";

type Request = [what: string, path: string | (() => string), maxMs?: number];

/** Loop's oldest series. */
const SERIES = "/v1/series/eth.pool.total_supply";

const daysAgo = (days: number): string => isoTime(nowSeconds() - days * DAY);

const YEAR = `${SERIES}?from=${daysAgo(365)}`;
const QUARTER = `/api/markets/eth?interval=1h&from=${daysAgo(91)}`;

/** Gives another request each time, so that no answer is kept for it. */
function anew(path: string, parameter = "limit", last = 10_000, step = 1): () => string {
  let turn = 0;
  return () => `${path}&${parameter}=${last - step * turn++}`;
}

const REQUESTS: Request[] = [
  ["`/health`", "/health", 10],
  ["The newest snapshot of 109 series", "/v1/snapshots/ethereum", 10],
  ["The list of series", "/v1/series", 10],
  ["One series: a page of 100 points", `${SERIES}?limit=100`, 10],
  ["One series: a year of hours", anew(YEAR), 50],
  ["The same, asked again", YEAR, 10],
  ["One series: a year of hours as CSV", anew(`${YEAR}&format=csv`), 50],
  ["One series: all its days", anew(`${SERIES}?interval=1d`), 15],
  ["`/v1/coverage`", "/v1/coverage"],
  ["`/v1/status`", "/v1/status"],
  ["`/metrics`", "/metrics"],
  ["`/api/markets`", "/api/markets"],
  ["A market's file", "/api/markets/eth"],
  ["A market's days as CSV", anew("/api/markets/eth?format=csv", "from", 1_000 * DAY, DAY)],
  ["The same, asked again", "/api/markets/eth?format=csv", 10],
  ["A market's last week of hours", anew("/api/markets/eth?interval=1h", "limit", 2_000)],
  [
    "A market's largest page of hours, a quarter",
    anew("/api/markets/eth?interval=1h&limit=2184", "from", nowSeconds() - 92 * DAY, 12 * HOUR),
    50,
  ],
  ["The same, asked again", QUARTER, 50],
  ["`/data/eth.json`", "/data/eth.json"],
  ["`/archive/manifest.json`", "/archive/manifest.json", 10],
  ["`/v1/catalogue`", "/v1/catalogue"],
  ["`/openapi.json`", "/openapi.json"],
];

async function* timeRequests(worker: BenchWorker, { quick }: Bench, onD1: boolean): AsyncIterable<Row> {
  for (const [what, path, atMost] of REQUESTS) {
    const ask = async () => (await worker.fetch(typeof path === "string" ? path : path())).arrayBuffer();
    const value = await medianMs(ask, quick ? 5 : onD1 ? 50 : 20);
    if (onD1) yield { what: `${what} (${(await worker.usage(ask)).rowsRead} rows)`, value, unit: "ms", atMost };
    else yield { what: `On Postgres: ${what.replace(/^[A-Z]/, (first) => first.toLowerCase())}`, value, unit: "ms" };
  }
}

async function* loadWithClients(worker: BenchWorker, { quick }: Bench): AsyncIterable<Row> {
  const count = quick ? 100 : 1_500;
  const rate = async (what: string, path: string, atLeast: number): Promise<Row> => {
    await requestsPerSecond(worker, path, count / 2);
    const value = await requestsPerSecond(worker, path, count);
    return { what: `${what}, ${CLIENTS} clients`, value, unit: "requests/s", atLeast };
  };
  yield await rate("A year of one series", YEAR, 300);
  yield await rate("`/data/eth.json`", "/data/eth.json", 600);
  const before = residentMb(worker);
  await requestsPerSecond(worker, "/data/eth.json", count);
  const value = Math.max(0, residentMb(worker) - before);
  yield { what: `workerd's growth over ${count.toLocaleString("en")} more of those`, value, unit: "MB", atMost: 100 };
}

async function newestObservation({ workerd }: BenchWorker): Promise<Row> {
  const db = await workerd.miniflare.getD1Database("DB");
  const newest = "SELECT * FROM observations WHERE series_id = 'eth.pool.total_supply' ORDER BY seq DESC LIMIT 1";
  const { results, meta } = await db.prepare(newest).all();
  if (results.length !== 1) throw new Error("`observations` has no row of the series.");
  return { what: "The newest value in `observations`, by `seq`", value: meta.rows_read, unit: "rows", atMost: 10 };
}

export default {
  title: "Requests on Loop's whole history: the median time, with the D1 rows that one reads",
  order: 3,
  async *run(bench) {
    const { config, endpoints, copyOfState } = await loopHistory(bench);
    const variables = { ...endpoints, ...onDemand() };
    {
      await using worker = await startWorker({ config, state: copyOfState(), variables });
      await worker.cycle();
      yield* timeRequests(worker, bench, true);
      yield* loadWithClients(worker, bench);
      yield await newestObservation(worker);
    }

    using postgres = await startPostgres();
    await using worker = await startWorker({
      config: configFile(`import config from ${JSON.stringify(config)};
        import { postgres } from ${JSON.stringify(join(import.meta.dirname, "../src/postgres.ts"))};
        export default { ...config, store: postgres({ urlVar: "DATABASE_URL" }) };`),
      variables: { ...variables, DATABASE_URL: postgres.url },
    });
    await worker.cycle();
    yield* timeRequests(worker, bench, false);
  },
} satisfies Benchmark;
