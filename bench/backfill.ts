import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { extraSeries, LATENCY_MS, loopHistory } from "./support/loop-history.ts";
import { secondsFor } from "./support/timing.ts";
import { evmConfigFile, onDemand, startWorker } from "./support/worker.ts";

async function* firstSync(bench: Bench): AsyncIterable<Row> {
  const { ethereum, bsc, exports } = await loopHistory(bench);
  for (const [name, { source, points, seconds, calls }, atLeast, atMost] of [
    ["Ethereum", ethereum, 850, 1.8],
    ["BNB Chain", bsc, undefined, 3],
  ] as const) {
    const what = `${name}: ${points.toLocaleString("en")} points of ${source.series.length} series`;
    yield { what, value: points / seconds, unit: "points/s", atLeast };
    yield { what: `${name}: RPC calls a point, each block proven`, value: calls / points, unit: "calls", atMost };
  }
  const rows = (ethereum.rowsWritten + bsc.rowsWritten) / (ethereum.points + bsc.points);
  yield { what: "D1 rows written a point", value: rows, unit: "rows", atMost: 1.5 };
  const megabytes = ethereum.bytes / ethereum.points / 1_000;
  yield { what: "D1 size for 1,000 points of Ethereum", value: megabytes, unit: "MB", atMost: 5 };
  for (const { name, seconds } of exports) {
    yield { what: `Building the ${name} in R2 from all history`, value: seconds, unit: "s" };
  }
}

async function* laterCycles(bench: Bench): AsyncIterable<Row> {
  const { config, endpoints, ethereum, bsc, copyOfState } = await loopHistory(bench);
  await using worker = await startWorker({ config, state: copyOfState(), variables: { ...endpoints, ...onDemand() } });
  const nodes = [ethereum.node, bsc.node];
  for (const cycle of ["A cycle with a point due on each chain", "A cycle with nothing due"]) {
    await Promise.all(nodes.map((node) => node.resetStats()));
    const { rowsRead, rowsWritten } = await worker.usage(() => worker.cycle());
    const stats = await Promise.all(nodes.map((node) => node.stats()));
    yield { what: `${cycle}: RPC calls`, value: stats.reduce((sum, { calls }) => sum + calls, 0), unit: "calls" };
    yield { what: `${cycle}: D1 rows read`, value: rowsRead, unit: "rows", atMost: 1_000 };
    yield { what: `${cycle}: D1 rows written`, value: rowsWritten, unit: "rows", atMost: 50 };
  }
}

async function* addingSeries(bench: Bench): AsyncIterable<Row> {
  const { endpoints, onePointShort, ethereum, copyOfState } = await loopHistory(bench);
  const { source, node, points } = ethereum;
  const options = { state: copyOfState(), variables: { ...endpoints, ...onePointShort, ...onDemand() } };
  const config = evmConfigFile([{ ...source, series: [...source.series, extraSeries(source)] }]);
  await using worker = await startWorker({ config, ...options });
  await node.resetStats();
  const seconds = await secondsFor(() => worker.cycle({ steps: ["index"] }));
  const { eth_call: reads = 0, eth_getBlockByNumber: headers = 0 } = (await node.stats()).callsByMethod;
  if (reads < points) throw new Error(`The added series was read ${reads} times for ${points} points.`);
  yield { what: "Adding a series to Ethereum", value: points / seconds, unit: "points/s" };
  // To three places, since a point that falls due meanwhile is read as well.
  const perPoint = (calls: number) => Number((calls / points).toFixed(3));
  yield { what: "Adding a series: state reads a point", value: perPoint(reads), unit: "calls", atMost: 1 };
  yield { what: "Adding a series: header reads a point", value: perPoint(headers), unit: "calls", atMost: 0 };
}

export default {
  title: `Loop's whole history, at ${LATENCY_MS} ms a request`,
  order: 1,
  async *run(bench) {
    yield* firstSync(bench);
    yield* laterCycles(bench);
    yield* addingSeries(bench);
  },
} satisfies Benchmark;
