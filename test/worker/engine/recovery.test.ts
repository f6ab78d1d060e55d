import { applyD1Migrations } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { sql } from "drizzle-orm";
import { describe, expect, test } from "vitest";
import { messageOf } from "../../../src/core/errors.ts";
import { MIGRATIONS } from "../../../src/store/d1/migrations.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { FencedError, isFenced } from "../../../src/store/errors.ts";
import { points } from "../../../src/store/grid.ts";
import { commit, loadProgress } from "../../../src/store/progress.ts";
import { fenced as fencedReader } from "../../../src/store/wrappers.ts";
import { insert } from "../../../src/store/write.ts";
import { onPostgres, testStore } from "../support/database.ts";
import { advance, until } from "../support/deployment.ts";
import {
  blockHoursAgo,
  configOf,
  expectTruth,
  expectWhole,
  HOUR,
  hoursAgo,
  indexer,
  lastHours,
  lateSeries,
  NO_AUDIT,
  storedPoints,
} from "../support/evm.ts";

const writesPoints = ({ tables }) => tables.includes("tidemark_points");

describe("ends with the rows of a clean run", () => {
  test("after kills in mid-backfill, before and after a commit", { tags: "slow" }, async () => {
    const { worker, chain } = await indexer({ hours: 3_000 });
    for (const moment of ["after", "before", "after", "before", "after"]) {
      let reached = false;
      worker.store[moment] = (commit) => {
        reached ||= writesPoints(commit);
        return reached ? scheduler.wait(60_000) : undefined;
      };
      await worker.cron();
      await until(() => reached);
      await worker.kill();
      worker.store[moment] = null;
      const { missing, status } = await worker.health();
      expect([status, missing + (await storedPoints(worker)).length]).toEqual([503, 3_000]);
    }
    await worker.cycleUntilHealthy();
    await expectWhole(worker, chain, 3_000);
  });

  test("after commits that took effect and then threw", async () => {
    const { worker, chain } = await indexer({ hours: 1_000 });
    let faults = 2;
    worker.store.after = (commit) => {
      if (writesPoints(commit) && faults-- > 0) throw new Error("Network connection lost.");
    };
    await worker.cycleUntilHealthy();
    expect(faults).toBeLessThan(0);
    await expectWhole(worker, chain, 1_000);
  });

  test("after D1 is restored to an earlier state under a running object, files included", async () => {
    const { worker, chain } = await indexer();
    await worker.cycle();
    const restore = await worker.backUp();
    await advance(30 * HOUR);
    await worker.cycle();
    const [clean, file] = [await storedPoints(worker), await worker.json("/data/series.supply.json")];

    await restore();
    expect(await worker.health()).toMatchObject({ status: 503, through: hoursAgo(0), missing: 30 });
    await worker.cycle();
    expect(await storedPoints(worker)).toEqual(clean);
    expect(await expectTruth(worker, chain)).toHaveLength(130);
    expect((await worker.json("/data/series.supply.json")).points).toEqual(file.points);
  });

  test("after D1 is restored in the middle of a step", { tags: "slow" }, async () => {
    const { worker, chain } = await indexer({ hours: 2_000 });
    await worker.cycle({ steps: ["index"], scope: { maxPoints: 10 } });
    const restore = await worker.backUp();
    let commits = 0;
    worker.store.before = (commit) => (writesPoints(commit) && ++commits === 2 ? restore() : undefined);
    await worker.cycleUntilHealthy();
    await expectWhole(worker, chain, 2_000);
  });
});

test("the fence lets no row of a replaced writer through", async () => {
  const { worker } = await indexer({ hours: 3 });
  await worker.cycle({ steps: ["index"] });
  const db = openDatabase(testStore());
  const base = await loadProgress(db, "chain");
  const row = (key) => ({ writes: [insert(points, [{ key, block: 1, blockTime: 1, readings: {} }])] });

  await commit(testStore(), base, row(1), 0);
  await expect(commit(testStore(), base, { ...row(2), state: "overwritten" }, 0)).rejects.toThrow(FencedError);
  expect(await worker.query("SELECT key FROM tidemark_points WHERE key < 10")).toEqual([{ key: 1 }]);
  expect((await loadProgress(db, "chain")).state).toEqual(base.state);
});

describe("a step's read", () => {
  async function duringStep() {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle({ steps: ["index"] });
    const plain = openDatabase(testStore());
    const base = await loadProgress(plain, "chain");
    return { worker, plain, fenced: openDatabase(fencedReader(testStore(), () => base)) };
  }

  test.each([
    ["a select", (db) => db.select().from(points)],
    ["a select that finds nothing", (db) => db.select().from(points).limit(0)],
    ["a batch", (db) => db.batch([db.select().from(points)])],
    ["plain SQL", (db) => db.values(sql`SELECT * FROM tidemark_points`)],
    [
      "values that share a name",
      (db) => db.values(sql`SELECT a.key, b.key FROM tidemark_points a, tidemark_points b ORDER BY 1 DESC, 2`),
    ],
  ])("of %s is D1's own answer, until another instance has committed", async (_, read) => {
    const { worker, plain, fenced } = await duringStep();
    expect(await read(fenced)).toEqual(await read(plain));
    await worker.query("UPDATE tidemark_progress SET revision = 'theirs'");
    await expect(read(fenced)).rejects.toSatisfy(isFenced);
  });

  // Only D1 gives rows as objects.
  test.skipIf(onPostgres)("refuses columns whose order it would lose", async () => {
    const { fenced } = await duringStep();
    expect(await fenced.values(sql`SELECT 7`)).toEqual([[7]]);
    expect(await fenced.values(sql`SELECT key, 7 FROM tidemark_points`).catch(messageOf)).toBe(
      "Name the column 7 with AS.",
    );
  });
});

// Only D1 has migration files.
describe.skipIf(onPostgres)("migrations", () => {
  const applied = async (worker) => (await worker.query("SELECT name FROM d1_migrations")).map(({ name }) => name);

  test("a read that finds no tables is made again if another request has just made them", async () => {
    const { worker } = await indexer({ hours: 3 });
    let migration;
    worker.d1.before = async (sql) => {
      if (migration || sql.includes("tidemark_progress")) return;
      migration = worker.post("/admin/migrate");
      await migration;
    };
    expect((await worker.fetch("/v1/status")).status).toBe(200);
    expect((await migration).status).toBe(200);
  });

  test("are applied by the Worker once, however many ask at the same time", async () => {
    const { worker } = await indexer({ hours: 3 });
    const answers = await Promise.all([1, 2, 3].map(() => worker.fetch("/v1/coverage")));
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 200]);
    expect(await applied(worker)).toEqual(Object.keys(MIGRATIONS));
  });

  test("that wrangler has applied are not applied again", async () => {
    const { worker, chain } = await indexer({ hours: 3, variables: { SELF_MIGRATE: "false" } });
    const queriesOf = (text) => text.split("--> statement-breakpoint");
    await applyD1Migrations(
      env.DB,
      Object.entries(MIGRATIONS).map(([name, text]) => ({ name, queries: queriesOf(text) })),
    );
    await worker.cycle();
    await expectWhole(worker, chain, 3);
  });

  test("switched off, give a 503 that names the one lacking, while the files are still served", async () => {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle();
    const last = Object.keys(MIGRATIONS).at(-1);
    await worker.query("DELETE FROM d1_migrations WHERE name = ?", last);
    await worker.redeploy(worker.config, { SELF_MIGRATE: "false" });

    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining(last) });
    const response = await worker.fetch("/v1/series/supply");
    expect([response.status, (await response.json()).error.code]).toEqual([503, "schema_behind"]);
    expect((await worker.fetch("/data/catalogue.json")).status).toBe(200);
  });
});

describe("a change of config", () => {
  const late = () => lateSeries(blockHoursAgo(59));

  async function synced(options) {
    const setup = await indexer({ variables: NO_AUDIT, ...options });
    await setup.worker.cycle();
    await setup.node.resetStats();
    return setup;
  }

  async function change(worker, node, series, source) {
    await worker.redeploy(configOf(series, source));
    expect((await worker.cycle()).ok).toBe(true);
    return node.stats();
  }

  test("that adds a series reads it alone, at the stored blocks, with no header", async () => {
    const { worker, node, chain, series } = await synced({ onChain: [late()] });
    const { callsByMethod, subCalls } = await change(worker, node, [...series, late()]);
    await expectWhole(worker, chain);
    expect(callsByMethod.eth_getBlockByNumber).toBeUndefined();
    // One more for the time of its start block. Each call carries the block's number and time besides.
    expect(callsByMethod.eth_call).toBeLessThanOrEqual(61);
    expect(subCalls).toBeLessThanOrEqual(61 * 3);
    expect((await worker.json("/data/series.late.json")).points).toHaveLength(3);
  });

  test("that changes a call reads that series again, and never serves the old call's values", async () => {
    const { worker, node, series } = await synced({ onChain: [{ ...late(), startBlock: blockHoursAgo(99) }] });
    const changed = [{ ...late(), id: "supply", startBlock: blockHoursAgo(99) }, ...series.slice(1)];
    const before = (await worker.json("/v1/series/supply")).points;
    await worker.redeploy(configOf(changed));
    expect(await worker.json("/v1/series/supply")).toMatchObject({ points: [], freshness: { complete: false } });

    expect((await change(worker, node, changed)).callsByMethod.eth_call).toBeLessThanOrEqual(101);
    const after = (await worker.json("/v1/series/supply")).points;
    expect(after.map(({ block }) => block)).toEqual(before.map(({ block }) => block));
    expect(after.filter(({ raw }, index) => raw === before[index].raw)).toEqual([]);
  });

  test("of a name or of decimals reads nothing, and shows at once, in the files too", async () => {
    const { worker, node, series } = await synced();
    const [{ raw }] = (await worker.json(`/v1/series/supply?from=${hoursAgo(0)}`)).points;
    const { calls } = await change(worker, node, [{ ...series[0], id: "renamed", decimals: 0 }, ...series.slice(1)]);
    expect(calls).toBe(0);
    expect((await worker.json("/v1/series/renamed")).points.at(-1).value).toBe(raw);
    expect((await worker.json("/data/series.renamed.json")).points.at(-1).value).toBe(raw);
    expect((await worker.fetch("/data/series.supply.json")).status).toBe(404);
    expect(
      await worker.query("SELECT raw FROM observations WHERE series_id = 'renamed' ORDER BY ts DESC LIMIT 1"),
    ).toEqual([{ raw }]);
  });

  test("of the interval reuses the points held, going coarser, finer and back", async () => {
    const { worker, node, chain, series } = await synced();
    expect((await change(worker, node, series, { interval: "4h" })).calls).toBe(0);
    expect((await worker.json("/v1/series/supply")).points).toHaveLength(25);

    worker.d1.reset();
    await change(worker, node, series, { interval: "30m" });
    expect(worker.d1.rowsWritten).toBeLessThan(99 + 30);
    expect(await expectTruth(worker, chain)).toHaveLength(199);
    expect((await worker.json("/v1/series/supply")).points).toHaveLength(199);

    await node.resetStats();
    expect((await change(worker, node, series)).calls).toBe(0);
    expect((await worker.json("/v1/series/supply")).points.map(({ ts }) => Date.parse(ts) / 1000)).toEqual(
      lastHours(100),
    );
  });

  test("that takes a series out and puts it back fills the time in between", async () => {
    const { worker, node, chain, series } = await synced();
    await advance(5 * HOUR);
    await change(worker, node, series.slice(1));
    await change(worker, node, series);
    expect(await expectTruth(worker, chain)).toHaveLength(105);
  });

  test("to another chain under the same id halts, and serves none of the old rows", async () => {
    const { worker, series } = await synced();
    await worker.redeploy(configOf(series, { chainId: 56 }));
    await worker.cycle();
    expect(await worker.health()).toMatchObject({ status: 503, state: "halted" });
    expect((await worker.health()).reason).toMatch(/read from evm:1, but the config now says evm:56/);
    expect((await worker.json("/v1/series/supply")).points).toEqual([]);
    expect(await storedPoints(worker)).toHaveLength(100);
  });
});
