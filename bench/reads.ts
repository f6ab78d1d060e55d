import { lowerFirst } from "es-toolkit";
import { createClient } from "../src/client/index.ts";
import { DAY, HOUR, isoTime, nowSeconds } from "../src/core/time.ts";
import { startPostgres } from "../test/support/postgres.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { CLIENTS, requestsPerSecond, residentMb } from "./support/clients.ts";
import { LATENCY_MS, loopHistory, loopProject } from "./support/loop-history.ts";
import { medianMs, secondsFor } from "./support/timing.ts";
import { ADMIN_TOKEN, type BenchWorker, configFile, onDemand, startWorker } from "./support/worker.ts";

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

const askFor = (worker: BenchWorker, path: Request[1]) => async () =>
  (await worker.fetch(typeof path === "string" ? path : path())).arrayBuffer();

/** Gives back the requests that read the database. */
async function* timeOnD1(worker: BenchWorker, { quick }: Bench): AsyncGenerator<Row, Request[]> {
  const reading: Request[] = [];
  for (const request of REQUESTS) {
    const [what, path, atMost] = request;
    const value = await medianMs(askFor(worker, path), quick ? 5 : 50);
    const { rowsRead } = await worker.usage(askFor(worker, path));
    if (rowsRead > 0) reading.push(request);
    yield { what: `${what} (${rowsRead} rows)`, value, unit: "ms", atMost };
  }
  return reading;
}

async function* timeLatest(worker: BenchWorker): AsyncIterable<Row> {
  const path = "/v1/snapshots/ethereum?at=latest";
  const what = `\`at=latest\`: 109 series from the node's head, at ${LATENCY_MS} ms a request`;
  yield { what, value: 1000 * (await secondsFor(askFor(worker, path))), unit: "ms" };
  yield { what: "The same, asked again", value: await worker.latency(path), unit: "ms", atMost: 10 };
}

async function timeClient({ url }: BenchWorker): Promise<Row> {
  const client = createClient(url, { token: ADMIN_TOKEN });
  const from = daysAgo(365);
  async function read(): Promise<void> {
    const { points } = await client.series("eth.pool.total_supply", { from });
    if (points.length < 365 || points.some(({ raw }) => typeof raw !== "bigint"))
      throw new Error("Points are missing.");
  }
  const what = "The client: that year of hours, asked again, gzipped and parsed to `bigint`s";
  return { what, value: await medianMs(read, 20), unit: "ms" };
}

async function* loadWithClients(worker: BenchWorker, { quick }: Bench): AsyncIterable<Row> {
  const count = quick ? 100 : 1_500;
  for (const [name, path, atLeast] of [
    ["A year of one series", YEAR, 300],
    ["`/data/eth.json`", "/data/eth.json", 600],
  ] as const) {
    for (const encoding of ["identity", "gzip"] as const) {
      await requestsPerSecond(worker, path, encoding, count / 2);
      const value = await requestsPerSecond(worker, path, encoding, count);
      const what = `${name}, ${encoding === "gzip" ? "gzipped" : "uncompressed"}, ${CLIENTS} clients`;
      yield { what, value, unit: "requests/s", atLeast };
    }
  }
  const before = residentMb(worker);
  await requestsPerSecond(worker, "/data/eth.json", "identity", count);
  const value = Math.max(0, residentMb(worker) - before);
  const what = `workerd's growth over ${count.toLocaleString("en")} more of that file, uncompressed`;
  yield { what, value, unit: "MB", atMost: 100 };
}

async function newestObservation({ workerd }: BenchWorker): Promise<Row> {
  const db = await workerd.miniflare.getD1Database("DB");
  const newest = "SELECT * FROM observations WHERE series_id = 'eth.pool.total_supply' ORDER BY seq DESC LIMIT 1";
  const { results, meta } = await db.prepare(newest).all();
  if (results.length !== 1) throw new Error("`observations` has no row of the series.");
  return { what: "The newest value in `observations`, by `seq`", value: meta.rows_read, unit: "rows", atMost: 10 };
}

async function* onD1(bench: Bench): AsyncGenerator<Row, Request[]> {
  const { config, endpoints, copyOfState } = await loopHistory(bench);
  await using worker = await startWorker({ config, state: copyOfState(), variables: { ...endpoints, ...onDemand() } });
  await worker.cycle();
  const reading = yield* timeOnD1(worker, bench);
  yield* timeLatest(worker);
  yield await timeClient(worker);
  yield* loadWithClients(worker, bench);
  yield await newestObservation(worker);
  return reading;
}

async function* onPostgres(bench: Bench, requests: readonly Request[]): AsyncIterable<Row> {
  const loop = await loopProject(bench);
  using postgres = await startPostgres();
  const config = configFile(`import config from ${JSON.stringify(loop.config)};
    import { postgres } from "tidemark/postgres";
    export default { ...config, store: postgres({ urlVar: "DATABASE_URL" }) };`);
  const startAt = (DATABASE_URL: string) =>
    startWorker({ config, variables: { ...loop.endpoints, ...onDemand(), DATABASE_URL } });
  {
    await using worker = await startAt(await postgres.startPooler());
    await worker.cycle({ steps: ["index", "pieces"] });
    for (const [what, path] of requests) {
      const value = await medianMs(askFor(worker, path), bench.quick ? 5 : 20);
      yield { what: `On Postgres behind PgBouncer: ${lowerFirst(what)}`, value, unit: "ms" };
    }
  }
  await using worker = await startAt(postgres.url);
  yield { what: "On Postgres without a pooler: `/health`", value: await worker.latency("/health", 200), unit: "ms" };
}

export default {
  title: "Requests on Loop's whole history: the median time, with the D1 rows that one reads",
  order: 3,
  async *run(bench) {
    const reading = yield* onD1(bench);
    yield* onPostgres(bench, reading);
  },
} satisfies Benchmark;
