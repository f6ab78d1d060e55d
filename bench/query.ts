import { inspect } from "node:util";
import { range } from "es-toolkit";
import { DAY, isoDay, nowSeconds } from "../src/core/time.ts";
import { type EvmConfig, evm } from "../src/index.ts";
import { createChain } from "../src/sim/evm/chain.ts";
import { chainFor } from "../src/sim/evm/from-source.ts";
import { AGGREGATES } from "../src/sync/series/model.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { medianMs } from "./support/timing.ts";
import { configFile, onDemand, startWorker } from "./support/worker.ts";

const SERIES = 10;

const ids = (prefix: string): string[] => range(SERIES).map((index) => `${prefix}${index}`);

function hourlySource(days: number): EvmConfig {
  const startBlock = createChain({ chainId: 1, series: [] }).blockAt(nowSeconds() - (days + 1) * DAY);
  const series = ids("supply").map((id, index) => ({
    id,
    address: `0x${String(index + 1).padStart(40, "1")}` as const,
    call: "function totalSupply() view returns (uint256)",
    decimals: 18,
    startBlock,
  }));
  return { id: "chain", chainId: 1, rpcUrlsVar: "RPC_URLS", series };
}

export default {
  title: "`/v1/query`: ten hourly series over a year, by day",
  order: 3.5,
  async *run(bench) {
    const days = bench.quick ? 30 : 365;
    const source = hourlySource(days);
    const node = await bench.networks.evmNode(chainFor(evm(source)));
    const config = configFile(`import { defineConfig, evm } from "tidemark";
      const source = ${inspect(source, { depth: null })};
      const derived = source.series.map(({ id }, index) => (
        { id: "share" + index, inputs: { part: id, whole: "supply0" }, value: ({ part, whole }) => part / whole }
      ));
      export default defineConfig({ sources: [evm(source)], derived });`);
    await using worker = await startWorker({ config, variables: { RPC_URLS: node.url, ...onDemand() } });
    await worker.cycle();

    const from = isoDay(nowSeconds() - days * DAY);
    const path = (prefix: string, agg: string) => `/v1/query?series=${ids(prefix)}&from=${from}&interval=1d&agg=${agg}`;
    // Each request has a `limit` of its own, so that no answer is kept for it.
    let limit = 10_000;
    const latency = (path: string) =>
      medianMs(async () => (await worker.fetch(`${path}&limit=${limit--}`)).arrayBuffer(), bench.quick ? 5 : 50);
    for (const agg of AGGREGATES) {
      yield {
        what: `Sampled series, \`${agg}\``,
        value: await latency(path("supply", agg)),
        unit: "ms",
        atMost: 30,
      };
    }
    for (const agg of ["last", "avg"]) {
      yield {
        what: `Derived series, \`${agg}\``,
        value: await latency(path("share", agg)),
        unit: "ms",
        atMost: 30,
      };
    }
  },
} satisfies Benchmark;
