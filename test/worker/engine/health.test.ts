import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { NOW, seconds } from "../support/clock.ts";
import { onPostgres } from "../support/database.ts";
import { advance, deploy, until } from "../support/deployment.ts";
import {
  blockHoursAgo,
  configOf,
  expectTruth,
  expectWhole,
  HOUR,
  hoursAgo,
  indexer,
  lateSeries,
  nodeFor,
  sourceOf,
  tokenSeries,
  withHole,
} from "../support/evm.ts";

const fail = (message) => () => Promise.reject(new Error(message));

test("a first sync is 503 until it is done, and then every field is as documented", async () => {
  const { worker } = await indexer();
  expect(await worker.health()).toMatchObject({ status: 503, ok: false, state: "stopped", through: null });
  await worker.cycle();

  const response = await worker.fetch("/health");
  expect([response.status, response.headers.get("cache-control")]).toEqual([200, "no-store"]);
  const source = {
    id: "chain",
    ok: true,
    state: "live",
    through: hoursAgo(0),
    lagSeconds: 0,
    ageSeconds: expect.any(Number),
    missing: 0,
    reason: null,
  };
  expect(await response.json()).toEqual({ ok: true, sources: [{ ...source, maxLagSeconds: 3 * HOUR }] });
  const head = await worker.fetch("/health", { method: "HEAD" });
  expect([head.status, await head.text()]).toEqual([200, ""]);
  expect((await worker.fetch("/health/other")).status).toBe(404);
});

test("a hole in old history is 503 with the reason, though the newest point is there, until it is filled", async () => {
  const { worker, node, chain } = await indexer(withHole(80, 80));
  await worker.cycle();

  const health = await worker.health();
  expect(health).toMatchObject({ status: 503, state: "failing", through: hoursAgo(81), missing: 1 });
  expect(health.lagSeconds).toBeGreaterThan(80 * HOUR);
  expect(health.reason).toMatch(/^3d 8h behind, with 1 missing; the limit is 3h\. .*missing trie node/);
  expect(await worker.json("/v1/snapshots/chain")).toMatchObject({ ts: hoursAgo(0), freshness: { stale: true } });

  await node.set({ brokenBlocks: null });
  await worker.cycle();
  await expectWhole(worker, chain);
});

test("a frozen node is 503 with the reason once the limit has passed, and not before", async () => {
  const { worker, node } = await indexer();
  await worker.cycle();
  await node.set({ frozenAt: seconds(NOW) });

  await advance(3 * HOUR);
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 200, state: "failing", missing: 3 });

  await advance(HOUR);
  await worker.cycle();
  const health = await worker.health();
  expect(health).toMatchObject({ status: 503, through: hoursAgo(0), missing: 4 });
  expect(health.reason).toMatch(/3h 15m behind.*the node is frozen or the chain has halted/);
});

test("a stopped cron is 503 with the reason, and one tick repairs it", { tags: "slow" }, async () => {
  const { worker } = await indexer();
  await worker.cycle();
  await advance(3 * HOUR + 44 * 60);
  expect((await worker.health()).status).toBe(200);
  await advance(120);
  expect(await worker.health()).toMatchObject({ status: 503, state: "stopped" });
  expect((await worker.health()).reason).toMatch(/check that the cron trigger fires/);

  await worker.cron();
  await until(async () => (await worker.health()).missing === 0);
  expect(await worker.health()).toMatchObject({ status: 200, through: hoursAgo(-4) });
});

test.skipIf(onPostgres)("a D1 that cannot be read, or is not bound, is 503 with the reason", async () => {
  const { worker } = await indexer();
  await worker.cycle();
  worker.d1.before = fail("D1_ERROR: Network connection lost.");
  expect(await worker.health()).toMatchObject({
    status: 503,
    state: "unavailable",
    reason: "The database cannot be read: D1_ERROR: Network connection lost.",
  });

  await worker.redeploy(worker.config, { DB: undefined });
  expect(await worker.health()).toMatchObject({
    status: 503,
    reason: expect.stringMatching(/No D1 database is bound/),
  });
});

test("a D1 that takes no writes is 503 with the reason, which only the object can tell", async () => {
  const { worker } = await indexer();
  await worker.cycle();
  worker.store.before = fail("D1_ERROR: disk I/O error");
  await advance(5 * HOUR);
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringMatching(/disk I\/O error/) });
});

test("on a server of one's own, a source that is behind names a full disk", async () => {
  const { worker } = await indexer();
  await worker.cycle();
  await advance(5 * HOUR);
  for (const [problem, state] of [
    ["The disk is full.", "full"],
    [null, "stopped"],
  ]) {
    await worker.redeploy(worker.config, { DISK_CHECK: { fetch: async () => new Response(problem) } });
    expect(await worker.health()).toMatchObject({
      status: 503,
      state,
      reason: expect.stringContaining(problem ?? "cron"),
    });
  }
});

// Postgres has no fixed size.
test.skipIf(onPostgres)("a database that is nearly full is 503 before any write fails", async () => {
  const { worker } = await indexer({ hours: 3, variables: { CLOUDFLARE_PLAN: "free" } });
  await worker.cycle();
  worker.d1.claimedBytes = 449e6;
  expect((await worker.health()).status).toBe(200);
  worker.d1.claimedBytes = 451e6;
  expect(await worker.health()).toMatchObject({ status: 503, state: "full", reason: expect.stringMatching(/451 MB/) });
});

test("a source without an endpoint is unhealthy, not absent; a bad setting is named", async () => {
  const worker = await deploy(configOf(tokenSeries(1)));
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 503, state: "unconfigured" });
  expect((await worker.health()).reason).toMatch(/^RPC_URLS is not set/);

  await worker.redeploy(worker.config, { MAX_LAG: "1.5h" });
  expect((await worker.health()).reason).toMatch(/^MAX_LAG is "1.5h": expected a whole number and one unit/);
});

test("MAX_LAG sets the limit for every source", async () => {
  const { worker } = await indexer({ source: { maxLag: "1d" } });
  await worker.cycle();
  await advance(2 * HOUR);
  expect(await worker.health()).toMatchObject({ status: 200, maxLagSeconds: 24 * HOUR });
  await worker.redeploy(worker.config, { MAX_LAG: "1h" });
  expect(await worker.health()).toMatchObject({ status: 503, maxLagSeconds: HOUR });
});

const late = lateSeries(blockHoursAgo(99));

test("adding a series pages nobody, and a back-fill of it that stalls does", { tags: "slow" }, async () => {
  const { worker, node, series } = await indexer({ onChain: [late] });
  await worker.cycle();
  await node.set({ prunedBelow: { block: blockHoursAgo(20), style: "missing-trie-node" } });
  await worker.redeploy(configOf([...series, late]));
  expect((await worker.health()).status).toBe(200);

  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 200, through: hoursAgo(0), missing: 79 });
  expect((await worker.json("/v1/series/late")).freshness).toMatchObject({ through: null, complete: false });
  expect((await worker.json("/v1/series/supply")).freshness).toMatchObject({ through: hoursAgo(0), complete: true });

  await advance(3 * HOUR + 60);
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 503, through: hoursAgo(-3), missing: 79 });
});

test("a source that a gradual rollout keeps on old code cannot hide a new series", { tags: "slow" }, async () => {
  const { worker, node, chain, series } = await indexer({ onChain: [late] });
  await worker.cycle();
  await worker.redeploy(configOf([...series, late]), {}, { restart: false });
  const statuses = [];
  for (const _ of range(5)) {
    await advance(HOUR);
    await worker.cycle();
    statuses.push((await worker.health()).status);
  }
  expect(statuses).toEqual([200, 200, 200, 503, 503]);
  expect((await worker.json("/v1/series/supply")).freshness).toMatchObject({ through: hoursAgo(-5), stale: false });

  // Taking up the new code does not make the series young again.
  await worker.kill();
  await node.set({ prunedBelow: { block: blockHoursAgo(20), style: "missing-trie-node" } });
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 503, missing: 79 });

  await node.set({ prunedBelow: null });
  await worker.cycleUntilHealthy();
  expect(await expectTruth(worker, chain)).toHaveLength(105);
});

test("a cycle that waits for a back-fill goes on as soon as that ends", async () => {
  const { worker } = await indexer();
  let released = false;
  worker.store.before = ({ tables }) => tables.includes("tidemark_points") && until(() => released);
  await worker.cron();
  await until(async () => (await worker.schedulerState()).cycle?.current?.checkpoint);

  // Its next look at the source is put off for a day.
  await runInDurableObject(env.COORDINATOR.getByName("coordinator"), async (coordinator, { storage }) => {
    await coordinator.pause();
    const state = coordinator.schedulerState();
    state.cycle.current.resumeAtMs = Date.now() + 24 * HOUR * 1000;
    storage.kv.put("scheduler", state);
    await coordinator.tick();
  });
  released = true;
  await until(async () => (await worker.schedulerState()).finished);
  expect((await worker.schedulerState()).recent).toMatchObject([{ ok: true }]);
});

test("one source's outage delays neither another's rows nor its files", async () => {
  const series = tokenSeries(blockHoursAgo(49));
  const sources = ["dead", "alive"].map((id) =>
    sourceOf(
      series.map((one) => ({ ...one, id: `${id}.${one.id}` })),
      { id, rpcUrlsVar: id.toUpperCase() },
    ),
  );
  const [dead, alive] = await Promise.all([
    nodeFor(chainFor(sources[0]), { down: "hang" }),
    nodeFor(chainFor(sources[1])),
  ]);
  const worker = await deploy(defineConfig({ sources }), { DEAD: dead.url, ALIVE: alive.url, RPC_TIMEOUT: "600" });

  await worker.cron();
  await until(async () => (await worker.fetch("/data/series.alive.supply.json")).ok);
  expect((await worker.json("/data/series.alive.supply.json")).freshness).toMatchObject({ stale: false });
  expect((await worker.health("alive")).status).toBe(200);
  expect((await worker.health("dead")).status).toBe(503);
  expect((await worker.fetch("/health")).status).toBe(503);
  // The dead node's first request is still open.
  expect((await env.SOURCES.getByName("dead").activity()).runsSettled).toBe(0);
});
