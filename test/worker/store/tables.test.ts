// Declared tables, former ids and drops, in whole deployments: new ones, and those that the first release stored.

import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { getTableName } from "drizzle-orm";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { applySchema } from "../../../src/store/apply-schema.ts";
import { readLog } from "../../../src/store/commit-log.ts";
import { MIGRATIONS } from "../../../src/store/d1/migrations.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { storedSources } from "../../../src/store/drop.ts";
import { CORE_TABLES } from "../../../src/store/schema.ts";
import { upsert } from "../../../src/store/write.ts";
import release from "../stored/1.json";
import { onPostgres, testStore } from "../support/database.ts";
import { ADMIN, advance, deploy } from "../support/deployment.ts";
import { configOf, expectWhole, HOUR, indexer, NO_AUDIT, sourceOf } from "../support/evm.ts";
import { CONTRACTS, deployLending, expectBooks, lendingConfig, sync } from "../support/stellar.ts";

const table = (name, more) => sqliteTable(name, { id: integer().primaryKey(), note: text(), ...more });

/** A source that writes one row to each of its tables, once. */
const writer = (tables, more) => ({
  id: "mine",
  kind: "stream",
  identity: "mine",
  maxLagSeconds: 60,
  endpointVariables: [],
  tables,
  checkVariables() {},
  syncStatus: (state, { now }) => ({
    through: now,
    dueAt: state ? now : null,
    missing: 0,
    complete: true,
    position: { cursor: state?.cursor ?? null, head: null },
    coverage: { stored: [], missing: [], lost: [] },
  }),
  applyCommand: (state) => state,
  open: () => ({
    async step({ state, commit }) {
      const writes = tables.map((one) => upsert(one, [{ id: 1, note: getTableName(one) }]));
      await commit(state ? { state } : { state: { cursor: 1 }, writes });
      return { status: "idle" };
    },
  }),
  ...more,
});

const configWith = (...sources) => defineConfig({ sources });

const tableNames = async (worker) => (await worker.tableNames({ withViews: true })).sort();

const ALWAYS = [
  ...(onPostgres ? [] : ["d1_migrations"]),
  "freshness",
  "tidemark_freshness",
  ...CORE_TABLES.map(getTableName),
];
const OF_GRIDS = ["observations", "tidemark_point_parts", "tidemark_points", "tidemark_segments", "tidemark_series"];

/** The release's tables, with the rows that `keep` lets through. */
async function loadRelease(keep = () => true) {
  const inserts = Object.entries(release.rows).flatMap(([name, rows]) =>
    rows
      .filter((row) => keep(name, row))
      .map((row) => env.DB.prepare(`INSERT INTO "${name}" VALUES (${row.map(() => "?")})`).bind(...row)),
  );
  await env.DB.batch([...release.schema.map((sql) => env.DB.prepare(sql)), ...inserts]);
  for (const [key, content] of Object.entries(release.bucket)) await env.FILES.put(key, content);
}

const ofTheGrid = (name, row) =>
  ["d1_migrations", "points", "series", "pieces"].includes(name) ||
  (["progress", "commits"].includes(name) && row[1] === "chain");

async function drop(worker, id) {
  for (;;) {
    const { done, error } = await (await worker.post(`/admin/stored/${id}/drop`)).json();
    if (error) throw new Error(error.message);
    if (done) return;
  }
}

const countIn = async (worker, name) => (await worker.query(`SELECT count(*) AS n FROM "${name}"`))[0].n;

describe("declared tables", () => {
  test("are all that a new database gets", async () => {
    const worker = await deploy(lendingConfig());
    await worker.fetch("/health");
    expect(await tableNames(worker)).toEqual([...ALWAYS, ...worker.config.sources[0].tables.map(getTableName)].sort());
  });

  const NAMES = ["vaults", "points", "series", "runs", "commands", "progress", "commits", "pieces"];

  test.each([["new", () => {}], ...(onPostgres ? [] : [["released", () => loadRelease(ofTheGrid)]])])(
    "may have any common name beside a grid, in a %s database",
    async (_, load) => {
      const { worker, chain } = await indexer({ hours: 40 });
      await load();
      await worker.redeploy(configWith(...worker.config.sources, writer(NAMES.map((name) => table(name)))));
      expect((await worker.cycle()).ok).toBe(true);
      await expectWhole(worker, chain, 40);
      for (const name of NAMES) expect(await worker.query(`SELECT * FROM ${name}`)).toEqual([{ id: 1, note: name }]);
      expect(await countIn(worker, "observations")).toBe(120);
      expect(await tableNames(worker)).toEqual([...ALWAYS, ...OF_GRIDS, ...NAMES].sort());
    },
  );

  test.skipIf(onPostgres)("keep the views, indexes and columns that a user added to a released database", async () => {
    const { worker } = await indexer({ hours: 40 });
    await loadRelease(ofTheGrid);
    await env.DB.exec(`CREATE VIEW mine AS SELECT count(*) AS n FROM points UNION ALL SELECT count(*) FROM observations
      CREATE INDEX points_by_block ON points (block)
      ALTER TABLE series ADD label text`);
    await worker.fetch("/health");
    expect(await worker.query("SELECT n FROM mine")).toEqual([{ n: 40 }, { n: 120 }]);
    expect(await worker.query("SELECT 1 FROM sqlite_schema WHERE name = 'points_by_block'")).toHaveLength(1);
    expect(await worker.query("SELECT label FROM tidemark_series")).toHaveLength(3);
  });

  test("are checked in the round trip of the read, and made again after a restore", async () => {
    const worker = await deploy(configWith(writer([table("first")])));
    await worker.fetch("/health");
    const restore = await worker.backUp();
    await worker.redeploy(configWith(writer([table("first"), table("second")])));
    await worker.fetch("/health");
    worker.d1.reset();
    await worker.fetch("/v1/coverage");
    expect([worker.d1.queries, worker.d1.rowsWritten]).toEqual([1, 0]);

    await restore();
    await worker.query("DROP TABLE second");
    await worker.fetch("/v1/coverage");
    expect(await tableNames(worker)).toContain("second");
    await worker.query("DROP TABLE second");
    await worker.post("/admin/migrate");
    expect(await tableNames(worker)).toContain("second");
  });

  test("that would lose data fail health by name, until the source is dropped", async () => {
    const worker = await deploy(configWith(writer([table("log")])));
    await sync(worker);
    await worker.redeploy(configWith(writer([table("log", { size: integer().notNull() })], { open: () => ({}) })));
    const reason = expect.stringMatching(/log\.size is new.*`tidemark drop mine`/);
    expect(await worker.health()).toMatchObject({ status: 503, reason });
    expect((await worker.json("/v1/coverage")).error).toEqual({ code: "bad_setting", message: reason });
    expect(await countIn(worker, "log")).toBe(1);

    await drop(worker, "mine");
    expect((await worker.fetch("/v1/coverage")).status).toBe(200);
    expect(await worker.query("SELECT size FROM log")).toEqual([]);
  });

  test.each([
    [
      () => [writer([table("log")]), writer([table("LOG", { more: text() })], { id: "two" })],
      "mine and two declare different tables named LOG",
    ],
    [
      () => [...lendingConfig().sources, writer([table("lending_markets")])],
      "stellar and mine declare different tables named lending_markets",
    ],
    [() => [writer([table("tidemark_points")])], "tidemark_points: that name is reserved"],
    [() => [writer([table("observations")])], "observations: that name is reserved"],
    [() => [writer(undefined)], "mine does not declare its tables"],
    [() => [writer([], { derivedTables: [table("log")] })], "list it in tables too"],
    [() => [writer([table("log", { to: integer().references(() => table("other").id) })])], "a foreign key on log"],
    [() => [writer([], { formerId: "two" }), writer([], { id: "two" })], 'mine has the formerId "two", which two uses'],
  ])("are refused on loading: %#", (sources, message) => {
    expect(() => configWith(...sources())).toThrow(message);
  });
});

test("stored state is upgraded for readers and the writer, and newer state is not misread", async () => {
  const worker = await deploy(configWith(writer([])));
  await sync(worker);
  const upgradeState = ({ cursor }, from) => ({ cursor: cursor * 100 + from });
  await worker.redeploy(configWith(writer([], { stateVersion: 3, upgradeState })));
  expect(await worker.health()).toMatchObject({ status: 200, cursor: 101 });
  await sync(worker);
  await sync(worker);
  const stored = () => worker.query("SELECT state, state_version FROM tidemark_progress");
  expect(await stored()).toEqual([{ state: '{"cursor":101}', state_version: 3 }]);

  await worker.redeploy(configWith(writer([])));
  await sync(worker);
  expect(await worker.health()).toMatchObject({
    status: 503,
    state: "halted",
    reason: expect.stringContaining("version 3"),
  });
  expect(await stored()).toEqual([{ state: '{"cursor":101}', state_version: 3 }]);
});

// Only D1 has the triggers that notice an edit.
test.skipIf(onPostgres)("a point that is edited by hand is served at once, though a segment held a copy", async () => {
  const { worker } = await indexer({ hours: 60, variables: NO_AUDIT });
  const edits = [
    "UPDATE tidemark_points SET block = 5",
    "DELETE FROM tidemark_points",
    "INSERT INTO tidemark_points (key, block, block_time, readings) SELECT key + 1, 1, 1, '{}' FROM tidemark_points",
  ];
  for (const edit of edits) {
    await worker.cycle({ steps: ["index", "pieces"] });
    const [{ key }] = await worker.query("SELECT min(key) AS key FROM tidemark_points");
    const covering = () =>
      worker.query("SELECT 1 FROM tidemark_segments WHERE from_ts <= ?1 AND until_ts > ?1", key % 1e10);
    expect((await covering()).length, edit).toBeGreaterThan(0);
    await worker.query(`${edit} WHERE key = ?`, key);
    expect(await covering(), edit).toEqual([]);
  }
});

test.skipIf(onPostgres)("a released Dune cursor becomes a place in every source's log", async () => {
  await deploy(lendingConfig());
  const store = testStore();
  await loadRelease();
  const cursorAt = (seq, revision = release.rows.commits[seq - 1][2]) => JSON.stringify({ cursor: { seq, revision } });
  const cursors = [cursorAt(1), cursorAt(2), cursorAt(3), cursorAt(2, "of another history")];
  await env.DB.batch(
    cursors.map((text, target) => env.DB.prepare("INSERT INTO dune_ledgers VALUES (?, ?)").bind(`${target}`, text)),
  );
  await applySchema(store, []);

  const rows = await env.DB.prepare("SELECT state FROM tidemark_dune_exports ORDER BY target").raw();
  const logs = await Promise.all(rows.map(([state]) => readLog(openDatabase(store), JSON.parse(state).cursor, 10)));
  expect(logs.map(({ commits }) => commits.get(1)?.map(({ seq }) => seq))).toEqual([[2, 3], [3], [], undefined]);
  expect(await env.DB.prepare("SELECT count(*) FROM d1_migrations").raw()).toEqual([[Object.keys(MIGRATIONS).length]]);
});

describe("formerId", () => {
  test("gives a grid its rows at once, and nothing is read again", async () => {
    const { worker, node, chain, series } = await indexer({ hours: 60, variables: NO_AUDIT });
    await worker.cycle();
    const before = await worker.json("/v1/series/supply");
    await node.resetStats();
    await worker.redeploy(configOf(series, { id: "renamed", formerId: "chain" }));

    expect((await worker.json("/v1/series/supply")).points).toEqual(before.points);
    expect(await worker.query("SELECT DISTINCT source FROM observations")).toEqual([{ source: "renamed" }]);
    expect((await worker.cycle()).ok).toBe(true);
    expect((await node.stats()).calls).toBeLessThan(5);
    await expectWhole(worker, chain, 60);
    expect((await worker.json("/v1/series/supply")).points).toEqual(before.points);
    expect((await worker.json("/admin/stored", { headers: ADMIN })).sources).toMatchObject([{ id: "renamed" }]);
  });

  test("keeps an object that still runs the old config from starting the old id again", async () => {
    const { worker, series } = await indexer({ hours: 3 });
    await worker.cycle();
    await worker.redeploy(configOf(series, { id: "renamed", formerId: "chain" }), {}, { restart: false });
    await applySchema(testStore(), worker.config.sources);
    // The coordinator alone has the new code.
    await runInDurableObject(env.COORDINATOR.getByName("coordinator"), (_, state) => state.abort()).catch(() => {});
    await runInDurableObject(env.SOURCES.getByName("chain"), (object) => object.alarm());
    expect((await env.SOURCES.getByName("chain").activity()).problem).toMatch(/waits for a deploy/);
    expect(await worker.query("SELECT source FROM tidemark_progress")).toEqual([{ source: "renamed" }]);
  });

  test("gives a stream its events and tables", async () => {
    const { worker, node } = await deployLending();
    await sync(worker);
    await worker.redeploy(lendingConfig({ id: "renamed", formerId: "stellar" }));
    await expectBooks(worker, node);
    await node.act("trade", 3);
    await sync(worker);
    await expectBooks(worker, node);
  });
});

describe("drop", () => {
  test.skipIf(onPostgres)(
    "removes, one by one, the sources of a released database that the config no longer names",
    async () => {
      const worker = await deploy(configWith(writer([])));
      await loadRelease();
      const { sources } = await worker.json("/admin/stored", { headers: ADMIN });
      expect(sources.map(({ id, configured }) => [id, configured])).toEqual(
        ["chain", "stellar", "canton", "engine"].map((id) => [id, false]),
      );
      expect(await worker.json("/admin/stored/chain", { headers: ADMIN })).toMatchObject({
        tables: expect.arrayContaining([{ name: "tidemark_points", rows: 40, orMore: false }]),
        objects: 2,
      });

      for (const [id, own, others] of [
        ["canton", "vaults", "engine_orders"],
        ["engine", "engine_orders", "soroban_events"],
        ["stellar", "lending_accounts", "tidemark_points"],
      ]) {
        const before = await countIn(worker, others);
        await drop(worker, id);
        expect([await countIn(worker, own), await countIn(worker, others), before > 0]).toEqual([0, before, true]);
      }
      await drop(worker, "chain");
      expect((await env.FILES.list({ prefix: "pieces/" })).objects).toEqual([]);
      await worker.fetch("/health");
      expect(await tableNames(worker)).toEqual(ALWAYS.toSorted());
      expect([await countIn(worker, "tidemark_commits"), await countIn(worker, "tidemark_commands")]).toEqual([0, 0]);
      await expect(drop(worker, "chain")).rejects.toThrow("Nothing is stored under chain.");
    },
  );

  test("has a source that the config names start over, files included, and leaves its neighbour alone", async () => {
    const { worker, chain, series } = await indexer({ hours: 30 });
    const neighbour = sourceOf(
      series.map((one) => ({ ...one, id: `other-${one.id}` })),
      { id: "chain-two" },
    );
    await worker.redeploy(configWith(...worker.config.sources, neighbour));
    await worker.cycle();
    await worker.post("/admin/pause");
    await drop(worker, "chain");
    expect(await worker.health()).toMatchObject({ status: 503 });
    expect(await worker.health("chain-two")).toMatchObject({ status: 200 });
    expect(await worker.query("SELECT source, count(*) AS n FROM observations GROUP BY 1")).toEqual([
      { source: "chain-two", n: 90 },
    ]);
    const owners = (await env.FILES.list({ prefix: "pieces/" })).objects.map(({ key }) => key.split("/")[1]);
    expect(new Set(owners)).toEqual(new Set(["chain-two"]));
    await worker.cycle({ steps: ["files"] });
    expect((await worker.json("/data/series.supply.json")).points).toEqual([]);

    await advance(HOUR / 60);
    await worker.cycleUntilHealthy();
    await expectWhole(worker, chain, 30);
    expect((await worker.json("/data/series.supply.json")).points).not.toEqual([]);
  });

  test("that is cut short leaves the source halted and unwritten, and can be taken up again", async () => {
    const { worker } = await indexer({ hours: 30 });
    await worker.cycle();
    worker.r2.before = (method) => method === "delete" && Promise.reject(new Error("R2 is down"));
    await expect(drop(worker, "chain")).rejects.toThrow();
    worker.r2.before = null;
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining("`tidemark drop chain` again"),
    });
    expect(await countIn(worker, "tidemark_points")).toBe(0);
    await drop(worker, "chain");
    expect(await storedSources(openDatabase(testStore()))).toEqual([]);
  });

  test("ends the halt after a change of lending()'s controller", async () => {
    const { worker, node } = await deployLending({
      config: { controller: CONTRACTS.pool, pool: CONTRACTS.controller },
    });
    await sync(worker);
    await worker.redeploy(lendingConfig());
    expect(await worker.health()).toMatchObject({
      state: "halted",
      reason: expect.stringContaining("`tidemark drop stellar`"),
    });
    await drop(worker, "stellar");
    await sync(worker);
    await expectBooks(worker, node);
  });
});
