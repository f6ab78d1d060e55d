import { beforeAll, describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { NOW, seconds } from "../support/clock.ts";
import { advance } from "../support/deployment.ts";
import { address, blockHoursAgo, indexer, sourceOf, storedPoints, tokenSeries, trueReading } from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";

const PATH = "/v1/snapshots/chain?at=latest";
const KEY = "k3yk3yk3yk3yk3yk3yk3y";
const startBlock = blockHoursAgo(3);
const series = [
  ...tokenSeries(startBlock),
  { id: "eth", balance: address(7), decimals: 18, startBlock },
  { id: "slot", address: address(1), slot: 3, decimals: 0, startBlock },
];

const deployed = (options) => indexer({ series, ...options });
const callsOf = async (node) => (await node.stats()).calls;

function expectTrueValues({ values, block }, { worker, chain }) {
  const truth = worker.config.sources[0].series.map((one) => [one.id, trueReading(chain, one, block)]);
  expect(values).toEqual(Object.fromEntries(truth));
}

beforeAll(() => hastenTimers(1_000));

test("gives the values of the head's block, before anything is indexed, and stores nothing", async () => {
  const run = await deployed();
  const response = await run.worker.fetch(PATH);
  const body = await response.json();
  expect(body).toMatchObject({
    final: false,
    ts: body.blockTime,
    freshness: { stale: false, through: body.blockTime },
  });
  expect(body.block).toBeGreaterThanOrEqual(run.chain.blockAt(seconds(NOW)));
  expectTrueValues(body, run);
  expect(response.headers.get("Cache-Control")).toBe("no-store");
  expect(await run.worker.health()).toMatchObject({ status: 503 });
  expect(await storedPoints(run.worker)).toEqual([]);
});

test("many readers, in any number of isolates, share one read for a few seconds", async () => {
  const { worker, node } = await deployed({ nodes: [{ latencyMs: 20 }] });
  await Promise.all(Array.from({ length: 20 }, () => worker.json(PATH)));
  await worker.redeploy(worker.config, {}, { restart: false });
  const first = await worker.json(PATH);
  const once = { eth_chainId: 1, eth_getBlockByNumber: 1, eth_call: 1, eth_getStorageAt: 1 };
  expect((await node.stats()).callsByMethod).toEqual(once);
  await advance(30);
  expect((await worker.json(PATH)).block).toBeGreaterThan(first.block);
});

test("has the derived series that need no other block, and says why a call gave no value", async () => {
  const ended = { ...series[0], id: "ended", endBlock: startBlock + 1 };
  const { worker } = await deployed({ chain: { overrides: { held: { reverts: [{ from: 0, reason: "paused" }] } } } });
  const derived = [
    { id: "cap", inputs: { supply: "supply", price: "price" }, value: ({ supply, price }) => supply * price },
    { id: "half", inputs: { cap: "cap" }, value: ({ cap }) => cap / 2 },
    { id: "share", inputs: { held: "held" }, value: ({ held }) => held },
    { id: "before", inputs: { cap: { series: "cap", ago: "1h" } }, value: ({ cap }) => cap },
    { id: "both", inputs: { cap: "cap", far: "far" }, value: ({ cap, far }) => cap + far },
  ];
  const sources = [sourceOf([...series, ended]), sourceOf([{ ...series[0], id: "far" }], { id: "other" })];
  await worker.redeploy(defineConfig({ sources, derived }));

  const body = await worker.json(PATH);
  const cap = Number(`${body.values.supply}e-18`) * Number(`${body.values.price}e-8`);
  expect(body.derived).toEqual({ cap: String(cap), half: String(cap / 2), share: null });
  expect(body.values).toMatchObject({ held: null, ended: null });
  expect(body.failures).toEqual({ held: { status: "reverted", reason: "paused" } });
});

describe("a node", { tags: "slow" }, () => {
  const FROZEN = { frozenAt: seconds(NOW) - 600 };

  test("that is frozen gives a stale answer, which maxLag refuses", async () => {
    const { worker } = await deployed({ nodes: [FROZEN] });
    const { freshness } = await worker.json(PATH);
    expect(freshness.stale).toBe(true);
    expect(freshness.lagSeconds).toBeGreaterThanOrEqual(600);
    expect(await worker.json(`${PATH}&maxLag=1m`)).toMatchObject({ error: { code: "stale" } });
  });

  test.each([FROZEN, { down: "http-503" }, { chainId: 5 }])("with %j is passed over for another", async (options) => {
    const run = await deployed({ nodes: [options, { latencyMs: 5 }] });
    const body = await run.worker.json(PATH);
    expect(body.freshness.stale).toBe(false);
    expectTrueValues(body, run);
  });

  test.each([{ down: "http-401" }, { down: "hang" }, { stateLagBlocks: 5 }, { chainId: 5 }])(
    "that turns to %j gives an error, which is shared too, and holds up no indexing",
    async (options) => {
      const { worker, node } = await deployed();
      await worker.redeploy(worker.config, { RPC_URLS: `${node.url}/${KEY}` });
      if (!options.chainId) expect((await worker.fetch(PATH)).status).toBe(200);
      await node.set(options);
      await advance(5);
      const response = await worker.fetch(PATH);
      const text = await response.text();
      expect([response.status, JSON.parse(text).error.code]).toEqual([503, "upstream_failed"]);
      expect(text).not.toContain(KEY);

      const calls = await callsOf(node);
      await worker.redeploy(worker.config, {}, { restart: false });
      expect((await worker.fetch(PATH)).status).toBe(503);
      expect(await callsOf(node)).toBe(calls);

      await node.set(Object.fromEntries(Object.keys(options).map((name) => [name, null])));
      await worker.cycle({ steps: ["index"] });
      expect(await worker.health()).toMatchObject({ status: 200 });
      await advance(600);
      expect((await worker.fetch(PATH)).status).toBe(200);
    },
  );

  test.each([
    { chain: { multicallBlock: null } },
    { nodes: [{ callsByHash: "refused" }] },
    { nodes: [{ l1BlockNumbers: true }] },
  ])("of a chain with %j is read all the same", async (options) => {
    const run = await deployed(options);
    expectTrueValues(await run.worker.json(PATH), run);
  });
});

test("a private source is not read without a token", async () => {
  const { worker, node } = await deployed();
  await worker.redeploy(defineConfig({ sources: [{ ...sourceOf(series), private: true }] }), {
    READ_TOKEN: "the-token",
  });
  expect((await worker.fetch(PATH)).ok).toBe(false);
  expect(await callsOf(node)).toBe(0);
  expect((await worker.fetch(PATH, { headers: { Authorization: "Bearer the-token" } })).status).toBe(200);
});
