// The Free plan's day is shared by all sources, so idle ones beside the one under test make its share quick to spend.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { bareSource } from "../support/bare-source.ts";
import { clock } from "../support/clock.ts";
import { cloud, PER_DAY } from "../support/cloud.ts";
import { advance, deploy, until } from "../support/deployment.ts";
import { blockHoursAgo, HOUR, hoursAgo, indexer, sourceOf, tokenSeries, withHole } from "../support/evm.ts";

const FREE = { CLOUDFLARE_PLAN: "free" };
const HELD_BACK = { status: 503, reason: expect.stringMatching(/Free plan's 100,000/) };

const maxInADay = (kind) => Math.max(...cloud.days.values().map((day) => day[kind]));

describe("a back-fill beyond a source's share of the day", () => {
  const SOURCES = 20;

  async function beyondShare(variables) {
    const { worker } = await indexer({ series: tokenSeries(blockHoursAgo(80)), source: { interval: "1m" }, variables });
    cloud.plan = "free";
    const others = range(SOURCES - 1).map((index) =>
      sourceOf([{ ...tokenSeries(1)[0], id: `other.${index}` }], { id: `other-${index}`, rpcUrlsVar: "UNSET" }),
    );
    await worker.redeploy(defineConfig({ sources: [...worker.config.sources, ...others] }));
    const run = (...later) => worker.cycle({ steps: ["index", ...later], sources: ["chain"] });
    return { worker, run };
  }

  async function heldBack() {
    const { worker, run } = await beyondShare(FREE);
    await run();
    expect(await worker.health()).toMatchObject(HELD_BACK);
    return { worker, run };
  }

  test("keeps up with new points, and ends next day", { tags: "slow" }, async () => {
    const { worker, run } = await heldBack();
    await advance(9 * HOUR);
    await run();
    expect(await worker.health()).toMatchObject(HELD_BACK);
    expect((await worker.json("/v1/snapshots/chain")).ts >= hoursAgo(-9)).toBe(true);

    await advance(3 * HOUR);
    await run();
    expect(await worker.health()).toMatchObject({ status: 200, reason: null });
    expect(maxInADay("rowsWritten")).toBeLessThan(PER_DAY.rowsWritten / SOURCES);
    expect(maxInADay("rowsRead")).toBeLessThan(PER_DAY.rowsRead / SOURCES);
    await until(async () => (await worker.json("/data/series.supply.json")).freshness?.through >= hoursAgo(-12));
  });

  test("is not held back in a Worker set for Paid, even if the cloud refuses its number of requests", {
    tags: "slow",
  }, async () => {
    const { worker, run } = await beyondShare({ CLOUDFLARE_PLAN: "paid" });
    await run();
    // A point that fell due during that run had no final block yet.
    await advance(90 - (Math.floor(Date.now() / 1000) % 60));
    await run();
    expect(await worker.health()).toMatchObject({ status: 200, missing: 0 });
    expect(maxInADay("rowsWritten")).toBeGreaterThan((0.85 * PER_DAY.rowsWritten) / SOURCES);
    expect(new Set(cloud.refusals.splice(0))).toEqual(new Set(["Too many subrequests."]));
  });

  test("leaves its files to the cycles, and does not publish after each minute's few rows", {
    tags: "slow",
  }, async () => {
    const { worker, run } = await heldBack();
    await run("files");
    const [{ missing }, { etag }] = [await worker.health(), await env.FILES.head("manifest.json")];

    await advance(2 * HOUR);
    const source = env.SOURCES.getByName("chain");
    // The second run shows that the alarm of the first has ended.
    for (const _ of range(2)) {
      const ticket = await source.retry("chain");
      await until(async () => (await source.activity()).runsSettled >= ticket);
    }
    expect((await worker.health()).missing).toBeLessThan(missing + 120);
    expect(await worker.schedulerState()).toMatchObject({ publish: null, publishRun: null });
    expect((await env.FILES.head("manifest.json")).etag).toBe(etag);
  });
});

test("the files read no rows between an old change and a new one", { tags: "slow" }, async () => {
  const { worker, node } = await indexer({ hours: 3_000, ...withHole(2_900, 2_900, { ...FREE, ON_DEMAND: "yes" }) });
  await worker.cycle({ steps: ["index", "files"] });
  await node.set({ brokenBlocks: null });
  await advance(HOUR);
  await worker.cycle({ steps: ["index"] });

  worker.d1.reset();
  expect((await worker.cycle({ steps: ["files"] })).ok).toBe(true);
  expect(worker.d1.rowsRead).toBeLessThan(100);
  expect((await worker.json("/data/failures.chain.json")).freshness).toMatchObject({ through: hoursAgo(-1) });
});

describe("a stream that never rests", () => {
  const SOURCES = 100;

  async function restless(step) {
    const sources = range(SOURCES).map((index) => bareSource(`log-${index}`, step));
    const worker = await deploy(defineConfig({ sources }), FREE);
    await worker.post("/admin/migrate");
    return { worker, object: env.SOURCES.getByName("log-0") };
  }

  test("is slowed to its share of what objects may store in a day", { tags: "slow" }, async () => {
    const { object } = await restless(async () => ({ status: "waiting", untilMs: Date.now() }));
    const alarmMs = () => runInDurableObject(object, (_, { storage }) => storage.getAlarm());
    for (const hours of [0, 11]) {
      await advance(hours * HOUR);
      const before = cloud.today.objectWrites;
      await object.wake("log-0");
      await until(async () => (await alarmMs()) + clock.offsetMs > Date.now() + 5_000, 30);
      expect(cloud.today.objectWrites - before).toBeGreaterThan(200);
    }
    expect(cloud.today.objectWrites).toBeLessThan(PER_DAY.objectWrites / SOURCES);
  });

  test("pays for trimming the commit log out of its share of rows", async () => {
    const { worker, object } = await restless(async ({ commit }) => {
      for (const _ of range(30)) await commit({ state: {}, change: { ranges: [] } });
      return { status: "more" };
    });
    await worker.query(
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
       INSERT INTO tidemark_commits (key, revision, at, ranges) SELECT 10000000000 + i, i, 0, '[]' FROM n`,
    );
    await worker.query(
      `REPLACE INTO tidemark_progress (number, source, identity, revision, updated_at, last_commit)
       VALUES (1, 'log-0', 'log', 'first', 0, 10000)`,
    );
    await advance(11 * HOUR);
    worker.d1.reset();
    await worker.cycle({ steps: ["index"], sources: ["log-0"] });
    expect((await object.activity()).problem).toMatch(/Free plan's 100,000/);
    expect(await worker.query("SELECT count(*) AS kept FROM tidemark_commits")).toEqual([{ kept: 10_001 }]);
    expect(worker.d1.rowsWritten).toBeLessThan(PER_DAY.rowsWritten / SOURCES);
  });
});
