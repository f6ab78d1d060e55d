import { DAY, isoTime, nowSeconds } from "../src/core/time.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { onDemand, startWorker } from "./support/worker.ts";

type Request = [what: string, path: string, maxMs?: number];

/** Loop's oldest series. */
const SERIES = "/v1/series/eth.pool.total_supply";

const daysAgo = (days: number): string => isoTime(nowSeconds() - days * DAY);

const REQUESTS: Request[] = [
  ["`/health`", "/health", 10],
  ["The newest snapshot of 109 series", "/v1/snapshots/ethereum", 10],
  ["The list of series", "/v1/series", 10],
  ["One series: a page of 100 points", `${SERIES}?limit=100`, 10],
  ["One series: a year of hours", `${SERIES}?from=${daysAgo(365)}`, 50],
  ["One series: a year of hours as CSV", `${SERIES}?from=${daysAgo(365)}&format=csv`, 50],
  ["One series: all its days", `${SERIES}?interval=1d`, 15],
  ["`/v1/coverage`", "/v1/coverage"],
  ["`/v1/status`", "/v1/status"],
  ["`/metrics`", "/metrics"],
  ["`/api/markets`", "/api/markets"],
  ["A market's file", "/api/markets/eth"],
  ["A market's days as CSV", "/api/markets/eth?format=csv"],
  ["A market's last week of hours", "/api/markets/eth?interval=1h"],
  ["A market's largest page of hours, a quarter", `/api/markets/eth?interval=1h&from=${daysAgo(91)}`],
  ["`/data/eth.json`", "/data/eth.json"],
  ["`/v1/catalogue`", "/v1/catalogue"],
  ["`/openapi.json`", "/openapi.json"],
];

export default {
  title: "Requests on Loop's whole history: the median time, with the D1 rows that one reads",
  order: 3,
  async *run(bench) {
    const { config, endpoints, copyOfState } = await loopHistory(bench);
    const variables = { ...endpoints, ...onDemand() };
    await using worker = await startWorker({ config, state: copyOfState(), variables });
    await worker.cycle();

    for (const [what, path, atMost] of REQUESTS) {
      const value = await worker.latency(path, bench.quick ? 5 : 50);
      const { rowsRead } = await worker.usage(async () => (await worker.fetch(path)).arrayBuffer());
      yield { what: `${what} (${rowsRead} rows)`, value, unit: "ms", atMost };
    }
  },
} satisfies Benchmark;
