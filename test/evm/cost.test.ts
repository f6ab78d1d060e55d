import { expect, test } from "vitest";
import { FAMILIES } from "../../bench/support/chain-families.ts";
import { searchCost } from "../../bench/support/search-cost.ts";
import { fill } from "../../src/chains/evm/state/fill.ts";
import { Sampler } from "../../src/chains/evm/state/sampler.ts";
import { evm } from "../../src/chains/evm/state/source.ts";
import { createChain } from "../../src/sim/evm/chain.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import { SHAPES } from "../../src/sim/evm/shapes.ts";
import { sequence } from "../../src/sim/random.ts";
import { reconcile } from "../../src/sync/grid/config-change.ts";
import { withSpans } from "../../src/sync/grid/state.ts";
import { address, view } from "../sim/fixtures.ts";
import { NOW, rig, timed } from "./rig.ts";

const HOUR = 3_600;

/** Samples the last hours in one go, checks every block, and gives the calls that a point took. */
async function callsPerPoint({ seed, timeline, ...config }, hours) {
  const chain = createChain({ chainId: config.chainId, series: [], seed, timeline });
  const times = Array.from({ length: hours }, (_, index) => NOW - HOUR / 2 - index * HOUR);
  const [first, last] = [times.at(-1), NOW].map((ts) => chain.blockAt(ts));
  const series = [{ id: "x", address: address(1), call: view("x()"), decimals: 0, startBlock: first }];
  const source = evm({ id: "chain", rpcUrlsVar: "URLS", series, ...config });
  const span = { firstBlock: first, from: chain.timeOf(first), until: null };
  const state = withSpans(reconcile(null, source, 0), new Map([[source.series[0].coverageKey, span]]));
  const { rpc, node } = rig(chainFor(source, { seed, timeline }));

  const blocks = [];
  await timed(rpc, () =>
    fill({
      rpc,
      sampler: new Sampler(rpc, source, state, { block: last, time: chain.timeOf(last), horizon: NOW }),
      table: { at: async () => [], around: async () => [] },
      interval: HOUR,
      times,
      rereads: [],
      pointsPerCommit: 400,
      untilMs: Number.POSITIVE_INFINITY,
      commit: async (outcomes) => blocks.push(...outcomes.map(({ point }) => point?.block)),
    }),
  );
  expect(blocks).toEqual(times.map((ts) => chain.blockAt(ts)));
  return node.stats().calls / hours;
}

const shaped = (name, more) => ({ chainId: 777, timeline: SHAPES[name](NOW), ...more });

test.each([
  ["Ethereum", 1.8, { chainId: 1, minBlockSpacing: { seconds: 12, fromBlock: 15_537_394 } }],
  ["BNB Chain", 3, { chainId: 56 }],
  ["a 2 s chain", 2.05, shaped("a 2 s chain")],
  ["a 2 s chain that declares it", 1.05, shaped("a 2 s chain", { minBlockSpacing: { seconds: 2 } })],
  ["a 0.25 s chain with bursts", 4.55, shaped("a 0.25 s chain with bursts")],
  ["a 6 s chain that halts for a day", 2.7, shaped("a 6 s chain that halts for a day")],
])("a point of %s takes at most %d calls", async (_, most, chain) => {
  for (const seed of [90_001, 90_002]) expect(await callsPerPoint({ ...chain, seed }, 2_000)).toBeLessThanOrEqual(most);
});

test.each([
  ["BNB Chain", 2.95],
  ["BNB Chain, if headers hid the milliseconds", 3.6],
  ["Ethereum", 1.78],
  ["a 0.25 s chain with bursts", 4.5],
])("a point of %s, drawn at random, takes at most %d calls, in requests that are mostly full", async (name, most) => {
  const { callsPerPoint, busyShare } = await searchCost(FAMILIES[name](sequence(2)), 3_000);
  expect(callsPerPoint).toBeLessThanOrEqual(most);
  expect(busyShare).toBeGreaterThan(0.77);
});
