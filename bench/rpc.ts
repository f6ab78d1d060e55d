import { floorTo, HOUR, nowSeconds } from "../src/core/time.ts";
import { type EvmConfig, evm } from "../src/index.ts";
import { createChain } from "../src/sim/evm/chain.ts";
import { chainFor } from "../src/sim/evm/from-source.ts";
import type { NodeOptions } from "../src/sim/evm/options.ts";
import { SHAPES } from "../src/sim/evm/shapes.ts";
import type { TimelineSpec } from "../src/sim/evm/spec.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { secondsFor } from "./support/timing.ts";
import { evmConfigFile, onDemand, startWorker } from "./support/worker.ts";

type Chain = Pick<EvmConfig, "chainId" | "minBlockSpacing"> & { timeline?: TimelineSpec };

const ETHEREUM: Chain = { chainId: 1, minBlockSpacing: { seconds: 12, fromBlock: 15_537_394 } };

/** Back-fills one series for so many hours, and throws unless each point is at the right block. */
async function backfill({ networks }: Bench, { timeline, ...config }: Chain, hours: number, options?: NodeOptions) {
  const chain = createChain({ chainId: config.chainId, series: [], timeline });
  const startBlock = chain.blockAt(floorTo(nowSeconds(), HOUR) - hours * HOUR);
  const call = "function totalSupply() view returns (uint256)";
  const series = [{ id: "supply", address: `0x${"1".repeat(40)}` as const, call, decimals: 18, startBlock }];
  const source = { id: "chain", rpcUrlsVar: "RPC_URLS", series, ...config };
  const node = await networks.evmNode(chainFor(evm(source), { timeline }), { latencyMs: LATENCY_MS, ...options });
  const variables = { RPC_URLS: node.url, ...onDemand() };
  await using worker = await startWorker({ config: evmConfigFile([source]), variables });

  const seconds = await secondsFor(() => worker.cycle({ steps: ["index"] }));
  const { points } = await worker.json<{ points: { ts: string; block: number }[] }>("/v1/series/supply");
  const right = points.filter(({ ts, block }) => block === chain.blockAt(Date.parse(ts) / 1000));
  if (right.length < Math.max(hours, points.length)) throw new Error(`Only ${right.length} points are right.`);
  return { seconds, points: points.length, ...(await node.stats()) };
}

const LIMITS = {
  "without Retry-After": { style: "http-429" },
  "with Retry-After": { style: "http-429-retry-after" },
  "in fixed windows with Retry-After": { style: "http-429-retry-after", window: true },
} as const;

async function* cappedProviders(bench: Bench): AsyncIterable<Row> {
  // These mostly wait, so they run side by side.
  const runs = [100, 10].flatMap((callsPerSecond) =>
    Object.entries(LIMITS).map(async ([manner, limit]) => {
      const hours = callsPerSecond * (bench.quick ? 4 : 40);
      const run = await backfill(bench, ETHEREUM, hours, { rateLimit: { callsPerSecond, ...limit } });
      const name = `Capped at ${callsPerSecond} calls/s, ${manner}`;
      const used = (100 * (run.calls - run.refusedCalls)) / (run.seconds * callsPerSecond);
      const refused = (100 * run.hinderedRequests) / run.requests;
      return [
        { what: `${name}: allowance used`, value: used, unit: "%", atLeast: 85 },
        { what: `${name}: requests refused`, value: refused, unit: "%", atMost: 10 },
      ];
    }),
  );
  yield* (await Promise.all(runs)).flat();
}

async function* otherChains(bench: Bench): AsyncIterable<Row> {
  for (const [name, shape] of Object.entries(SHAPES)) {
    const chain = { chainId: 777, timeline: shape(nowSeconds()) };
    const { seconds, points } = await backfill(bench, chain, bench.quick ? 300 : 3_000);
    yield { what: `On ${name}: back-fill of one series`, value: points / seconds, unit: "points/s" };
  }
}

export default {
  title: `Capped providers and other chains, at ${LATENCY_MS} ms a request`,
  order: 3,
  async *run(bench) {
    yield* cappedProviders(bench);
    yield* otherChains(bench);
  },
} satisfies Benchmark;
