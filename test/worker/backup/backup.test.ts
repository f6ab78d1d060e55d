import { env } from "cloudflare:workers";
import { sql } from "drizzle-orm";
import { blob, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { readManifest } from "../../../src/cli/backup/folder.ts";
import { HOLD_SECONDS } from "../../../src/cli/backup/hold.ts";
import { nowSeconds } from "../../../src/core/time.ts";
import { defineConfig } from "../../../src/index.ts";
import { insert, upsert } from "../../../src/store/write.ts";
import { bareSource } from "../support/bare-source.ts";
import { ADMIN, advance, deploy, until, untilByAlarm } from "../support/deployment.ts";
import { indexer } from "../support/evm.ts";
import { backup, moveAround, newFolder, restore, stopAfter } from "./rig.ts";

const entries = sqliteTable("entries", { seq: integer().primaryKey(), note: text() });
const totals = sqliteTable("totals", { id: integer().primaryKey(), count: integer().notNull() });

/** How many entries there are upstream, and how many a commit takes. */
const upstream = { head: 0, perCommit: 0 };

beforeEach(() => {
  Object.assign(upstream, { head: 400, perCommit: 400 });
  vi.spyOn(console, "error").mockReturnValue();
});

/** Each commit adds entries and sets their total, so a torn copy shows. */
function counter(more = {}) {
  const base = bareSource("log", async ({ state, commit }) => {
    const from = state?.count ?? 0;
    const count = Math.min(upstream.head, from + upstream.perCommit);
    if (count <= from) return { status: "idle" };
    const added = range(from, count).map((seq) => ({ seq, note: `entry ${seq}` }));
    await commit({ state: { count }, writes: [insert(entries, added), upsert(totals, [{ id: 1, count }])] });
    return { status: "waiting", untilMs: Date.now() + 5 };
  });
  const syncStatus = (state) => ({ ...base.syncStatus(), dueAt: state && nowSeconds() + 1e6 - (nowSeconds() % 1e5) });
  return { ...base, tables: [entries, totals], syncStatus, ...more };
}

const configOf = (...sources) => defineConfig({ sources });

const sync = (worker) => worker.cycle({ steps: ["index"] });

async function filled(source = counter()) {
  const worker = await deploy(configOf(source));
  await sync(worker);
  return worker;
}

/** The number of entries, once the rows, the total and the progress are seen to agree on it. */
async function agreedCount(worker) {
  const [{ rows, total, state }] = await worker.query(
    "SELECT (SELECT count(*) FROM entries) AS rows, (SELECT count FROM totals) AS total, state FROM tidemark_progress",
  );
  expect([total, JSON.parse(state).count]).toEqual([rows, rows]);
  return rows;
}

async function restored(folder, config = configOf(counter())) {
  upstream.head = 0;
  const worker = await deploy(config);
  await restore(worker, folder);
  return worker;
}

const isRows = (path, body, table = "entries") => path.endsWith("/rows") && body.shape.name === table;

describe("backup", () => {
  test("a source that never stops committing is copied as of one commit, and then goes on", async () => {
    const worker = await filled();
    Object.assign(upstream, { head: 1e9, perCommit: 3 });
    await worker.cron();
    await until(async () => (await agreedCount(worker)) > 410);
    const folder = await backup(worker, { before: () => scheduler.wait(10) });
    const copied = readManifest(folder).progress[0].state.count;
    await until(async () => (await agreedCount(worker)) > copied + 10);
    expect(await agreedCount(await restored(folder))).toBe(copied);
  });

  test("a commit after a hold has run out is noticed, and only the pages that changed are sent again", {
    tags: "slow",
  }, async () => {
    const worker = await filled();
    const sent = [];
    const after = async (path, body, response) => {
      if (!isRows(path, body)) return;
      if ((await response.clone().json())?.rows) sent.push(body.cursor?.after ?? null);
      if (sent.length !== 2 || upstream.head > 400) return;
      upstream.head = 410;
      await advance(HOLD_SECONDS + 1);
      await worker.cron();
      await untilByAlarm(async () => (await agreedCount(worker)) === 410);
    };
    const folder = await backup(worker, { after });
    expect(sent).toEqual([null, [63], [319]]);
    expect(await agreedCount(await restored(folder))).toBe(410);
  });

  test("an interrupted one is refused by restore, and is resumed", async () => {
    const [worker, folder] = [await filled(), newFolder()];
    await expect(backup(worker, { folder, onProgress: stopAfter(300) })).rejects.toThrow("Stopped");
    expect(() => readManifest(folder)).toThrow("is incomplete");
    await worker.kill();
    const asked = [];
    await backup(worker, { folder, before: (path, body) => isRows(path, body) && asked.push(body.cursor.after) });
    expect(asked).toEqual([[319]]);
    await expect(backup(worker, { folder })).rejects.toThrow("already holds a finished backup");
    expect(await agreedCount(await restored(folder))).toBe(400);
  });

  test("a hold outlasts a restart, and one that is abandoned ends by itself, without cron", {
    tags: "slow",
  }, async () => {
    const worker = await filled();
    await worker.post("/admin/backup/hold", { sources: ["log"], cycle: true, seconds: HOLD_SECONDS });
    await worker.kill();
    upstream.head = 410;
    await worker.cron();
    await scheduler.wait(200);
    expect([await agreedCount(worker), (await worker.schedulerState()).finished]).toEqual([400, 1]);
    await worker.post("/admin/backup/hold", { sources: ["log"], cycle: true, seconds: 2 });
    await untilByAlarm(async () => (await agreedCount(worker)) === 410);
  });

  test("tables without a key, with blobs or large rows, and of a source that has left", { tags: "slow" }, async () => {
    const keyless = sqliteTable("keyless", { size: integer(), note: text(), 1: text() });
    const binary = sqliteTable(
      "binary",
      {
        key: blob({ mode: "buffer" }).notNull(),
        part: integer().notNull(),
        twice: integer().generatedAlwaysAs(sql`part * 2`),
      },
      ({ key, part }) => [primaryKey({ columns: [key, part] })],
    );
    const large = sqliteTable("large", { seq: integer().primaryKey(), body: text() });
    const writes = [
      insert(
        keyless,
        range(200).map((n) => ({ size: n % 3 || null, note: n % 2 ? "same" : null, 1: "one" })),
      ),
      insert(
        binary,
        range(200).map((n) => ({ key: Buffer.from([0, n % 50, 255]), part: n })),
      ),
      insert(
        large,
        range(70).map((seq) => ({ seq, body: String(seq).repeat(seq < 66 ? 1 : 300_000) })),
      ),
    ];
    const step = async ({ state, commit }) => {
      if (!state) await commit({ state: {}, writes });
      return { status: "idle" };
    };
    const worker = await filled({ ...bareSource("old", step), tables: [keyless, binary, large] });
    await worker.redeploy(configOf(counter()));
    const queries = [
      "keyless ORDER BY size NULLS FIRST, note NULLS FIRST",
      '"binary" ORDER BY part',
      "large ORDER BY seq",
    ];
    const dump = async (one) =>
      JSON.stringify(await Promise.all(queries.map((from) => one.query(`SELECT * FROM ${from}`))));
    const before = await dump(worker);

    const { pages } = readManifest(await backup(worker));
    expect(pages.filter(({ table }) => table === "large").length).toBeGreaterThan(3);
    const moved = await moveAround(worker, () => {});
    expect((await dump(moved)) === before).toBe(true);
    expect((await moved.json("/admin/stored", { headers: ADMIN })).sources).toMatchObject([
      { id: "old", configured: false },
    ]);
  });

  test("a key with a boolean, and JSON in a table without a key, are paged through", async () => {
    const sides = sqliteTable(
      "sides",
      { isLong: integer("is_long", { mode: "boolean" }).notNull(), seq: integer().notNull() },
      ({ isLong, seq }) => [primaryKey({ columns: [isLong, seq] })],
    );
    const notes = sqliteTable("notes", { note: text({ mode: "json" }) });
    const rows = range(150).map((seq) => ({ seq, isLong: seq % 2 === 0, note: { seq } }));
    const step = async ({ state, commit }) => {
      if (!state) await commit({ state: {}, writes: [insert(sides, rows), insert(notes, rows)] });
      return { status: "idle" };
    };
    const worker = await filled({ ...bareSource("log", step), tables: [sides, notes] });
    const copy = await restored(await backup(worker), worker.config);
    const counts = "SELECT count(*) AS n FROM sides UNION ALL SELECT count(DISTINCT CAST(note AS text)) FROM notes";
    expect(await copy.query(counts)).toEqual([{ n: 150 }, { n: 150 }]);
  });

  test("objects come along with their metadata, and one that is deleted meanwhile does no harm", {
    tags: "slow",
  }, async () => {
    const worker = await filled();
    const metadata = { httpMetadata: { contentType: "text/plain" }, customMetadata: { by: "é & ?" } };
    const objects = { "archive/a b/../+%é.parquet": "only copy", empty: "", gone: "soon" };
    for (const [key, text] of Object.entries(objects)) await env.FILES.put(key, text, metadata);
    const folder = await backup(worker, { before: (path) => path.includes("key=gone") && env.FILES.delete("gone") });
    await restored(folder);
    expect(await env.FILES.head("gone")).toBeNull();
    for (const key of Object.keys(objects).slice(0, 2)) {
      const object = await env.FILES.get(key);
      expect([await object.text(), object]).toMatchObject([objects[key], metadata]);
    }
  });
});

describe("restore", () => {
  test("nothing is indexed or served until an interrupted one has been resumed", async () => {
    const folder = await backup(await filled());
    const worker = await deploy(configOf(counter()));
    await expect(restore(worker, folder, { onProgress: stopAfter(1) })).rejects.toThrow("Stopped");
    await worker.kill();
    await worker.cron();
    await scheduler.wait(100);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("being restored") });
    expect((await worker.post("/admin/migrate", {})).status).toBe(503);
    await expect(backup(worker)).rejects.toThrow("being restored");
    expect(await worker.query("SELECT * FROM tidemark_progress")).toEqual([]);
    expect((await worker.query("SELECT stale FROM freshness"))[0].stale).toBeTruthy();
    expect((await worker.schedulerState()).finished).toBe(0);

    const pages = [];
    await restore(worker, folder, { before: (path, body) => path.endsWith("/rows") && pages.push(body.page) });
    expect(pages.length).toBeLessThan(readManifest(folder).pages.length);
    expect([await agreedCount(worker), (await worker.health()).status]).toEqual([400, 200]);
    upstream.head = 410;
    await sync(worker);
    expect(await agreedCount(worker)).toBe(410);
  });

  test("every call whose answer is lost can be repeated", { tags: "slow" }, async () => {
    const seen = new Set();
    const after = (path, body) => {
      const call = JSON.stringify([path, body]);
      if (seen.has(call)) return;
      seen.add(call);
      throw new Error("lost");
    };
    const folder = await backup(await filled(), { after });
    const worker = await deploy(configOf(counter()));
    await restore(worker, folder, { after });
    expect(await agreedCount(worker)).toBe(400);
  });

  test("a deployment that holds data is refused, unless it is to be replaced", async () => {
    const folder = await backup(await filled());
    upstream.head = 450;
    const worker = await filled();
    await until(async () => (await agreedCount(worker)) === 450);
    await expect(restore(worker, folder)).rejects.toThrow(/already holds data: rows in entries, totals.*--replace/);
    expect([await agreedCount(worker), (await worker.health()).status]).toEqual([450, 200]);
    upstream.head = 0;
    await restore(worker, folder, { replace: true });
    expect(await agreedCount(worker)).toBe(400);
    await expect(restore(worker, folder)).rejects.toThrow("already holds data");

    const other = await deploy(configOf(counter()));
    await env.FILES.put("archive/log/later.parquet", "only copy");
    await expect(restore(other, folder)).rejects.toThrow("files in the archive that the backup lacks");
    expect(await env.FILES.head("archive/log/later.parquet")).not.toBeNull();
    await restore(other, folder, { replace: true });
    expect(await env.FILES.head("archive/log/later.parquet")).toBeNull();
  });

  test("a new deployment whose cron has run, and found no upstream, takes it", { tags: "slow" }, async () => {
    const { worker } = await indexer({ hours: 10 });
    await sync(worker);
    const [folder, before] = [await backup(worker), await worker.json("/v1/series/supply")];
    const fresh = await deploy(worker.config, { RPC_URLS: "http://127.0.0.1:1", RPC_MAX_RETRIES: "0" });
    await fresh.cron();
    await fresh.cycle();
    await advance(2);
    await restore(fresh, folder);
    expect((await fresh.json("/v1/series/supply")).points).toEqual(before.points);
    expect(before.points).toHaveLength(10);
  });

  test("a config that does not fit is refused before anything is written, and a formerId fits", async () => {
    const folder = await backup(await filled(counter({ stateVersion: 2 })));
    const narrower = sqliteTable("entries", { seq: integer().primaryKey() });
    const worker = await deploy(configOf(counter()));
    for (const [changes, cause, variables] of [
      [{ identity: "log:other" }, "were read from log:main"],
      [{ stateVersion: 1 }, "is of version 2"],
      [{ tables: [narrower, totals] }, "entries.note is no longer declared"],
      [{ id: "other" }, "It is of log, and the config has only other"],
      [{}, "this Worker reads simulated networks", { SIMULATED: "true" }],
    ]) {
      await worker.redeploy(configOf(counter({ stateVersion: 2, ...changes })), variables);
      worker.store.before = () => expect.unreachable("A write");
      await expect(restore(worker, folder)).rejects.toThrow(new RegExp(`does not fit this config.*${cause}`));
    }
    const renamed = await restored(folder, configOf(counter({ stateVersion: 2, id: "other", formerId: "log" })));
    expect([await agreedCount(renamed), (await renamed.health()).status]).toEqual([400, 200]);
  });
});
