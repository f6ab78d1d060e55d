import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import pg from "pg";
import { describe, expect, test, vi } from "vitest";
import { postgres } from "../../src/postgres.ts";
import { applySchema } from "../../src/store/apply-schema.ts";
import { openDatabase } from "../../src/store/database.ts";
import { FencedError } from "../../src/store/errors.ts";
import { commit, loadAllProgress, startProgress } from "../../src/store/progress.ts";
import { insert } from "../../src/store/write.ts";
import { control, directUrl, hasPooler, query, runInPostgres, schema, testStore } from "../worker/support/database.ts";
import { until } from "../worker/support/deployment.ts";
import { accountWith, newRole, servedBalances, storeAt, sync, tokenConfig, tokenIndexer } from "./support.ts";

const notes = sqliteTable("notes", { id: integer().primaryKey(), text: text() });
const SOURCES = [{ id: "mine", tables: [notes] }];

async function proxied() {
  const url = await control("proxy");
  return { url, state: (changes) => control("proxyState", url, changes) };
}

async function expectCaughtUp({ chain, worker }) {
  await worker.cycleUntilHealthy();
  expect(await worker.health()).toMatchObject({ status: 200, cursor: await chain.head() });
  expect(await servedBalances(worker)).toEqual(await chain.balances());
}

describe.each([
  ["directly", false],
  ["behind PgBouncer", true],
])("many writers at once, %s,", (_, isPooled) => {
  test.skipIf(isPooled && !hasPooler)(
    "migrate once, each get a number, and lose all but one race for a fence",
    async () => {
      const url = isPooled ? await control("pooler") : directUrl;
      const stores = range(6).map(() => storeAt(url));
      const applied = await Promise.all(stores.map((store) => applySchema(store, SOURCES)));
      expect(applied.flat()).toHaveLength(1);
      const { sources } = tokenConfig();
      await Promise.all(stores.map((store) => applySchema(store, [...SOURCES, ...sources])));
      expect((await stores[0].storedTables(["tidemark_rows_events_account"]))[0].indexes).toHaveLength(1);

      const started = await Promise.all(stores.map((store, place) => startProgress(store, `s${place}`, "net", 0)));
      expect(started.map(({ number }) => number).sort()).toEqual(range(1, 7));
      const race = stores.map((store, id) =>
        commit(store, started[0], { state: id, writes: [insert(notes, [{ id }])] }, 0),
      );
      const losses = (await Promise.allSettled(race)).flatMap(({ reason }) => reason ?? []);
      expect(losses).toEqual(Array(5).fill(expect.any(FencedError)));
      const { state } = (await loadAllProgress(openDatabase(stores[1]))).get("s0");
      expect(await query("SELECT id FROM notes")).toEqual([{ id: state }]);
    },
  );
});

test.skipIf(!hasPooler)("a source syncs and is rebuilt behind PgBouncer", async () => {
  const indexer = await tokenIndexer({ DATABASE_URL: await control("pooler") });
  await indexer.worker.redeploy(
    tokenConfig(
      accountWith((t) => ({ seen: t.boolean() })),
      { seen: true },
    ),
  );
  await indexer.chain.mine({ transfers: 3 });
  await expectCaughtUp(indexer);
  expect(await query("SELECT DISTINCT seen FROM account")).toEqual([{ seen: 1 }]);
});

test("a cache of reads is never hit, through a Hyperdrive binding", async () => {
  const { url, state } = await proxied();
  await state({ caches: true });
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  const random = async () => (await client.query("SELECT random()")).rows;
  expect(await random()).toEqual(await random());
  await client.end();

  const indexer = await tokenIndexer();
  const config = { ...tokenConfig(), store: postgres({ hyperdrive: "POOL", schema }) };
  await indexer.worker.redeploy(config, { POOL: { connectionString: url }, DATABASE_URL: undefined, DB: undefined });
  for (const _round of range(2)) {
    await indexer.chain.mine({ transfers: 3 });
    await sync(indexer.worker);
    expect(await indexer.worker.health()).toMatchObject({ status: 200, cursor: await indexer.chain.head() });
    expect(await servedBalances(indexer.worker)).toEqual(await indexer.chain.balances());
  }
  expect((await state()).cacheHits).toBe(1);
});

test("a request takes one round trip on a connection of its own, which it closes, and a commit takes one", async () => {
  const { url, state } = await proxied();
  const { worker } = await tokenIndexer();
  await worker.redeploy(worker.config, { DATABASE_URL: url });
  for (const path of ["/v1/tables/account?order=-balance", "/health"]) {
    await state({ queries: 0 });
    expect((await worker.fetch(path)).status).toBe(200);
    expect((await state()).queries, path).toBe(1);
    await until(async () => (await state()).open === 0, 2);
  }

  const store = storeAt(url);
  await applySchema(store, SOURCES);
  const base = await startProgress(store, "mine", "net", 0);
  await state({ queries: 0 });
  await commit(
    store,
    base,
    {
      writes: [
        insert(
          notes,
          range(5_000).map((id) => ({ id })),
        ),
      ],
      change: { ranges: [] },
    },
    0,
  );
  expect((await state()).queries).toBe(1);
});

test.each(["before", "after"])("a connection that is lost %s a commit loses and repeats no event", async (when) => {
  const { url, state } = await proxied();
  const indexer = await tokenIndexer({ DATABASE_URL: url });
  await indexer.chain.mine({ transfers: 5 });
  const texts = ['INSERT INTO "tidemark_rows_events_account"', "SELECT revision FROM"];
  await state({ cuts: texts.map((text) => ({ text, when })) });
  await sync(indexer.worker);
  await expectCaughtUp(indexer);
  expect((await state()).cuts).toEqual([]);
});

test("a write without a fence is not sent again when its outcome is unknown", async () => {
  const { url, state } = await proxied();
  const store = storeAt(url);
  await applySchema(store, SOURCES);
  await state({ cuts: [{ text: "INSERT", when: "after" }] });
  await expect(store.write([insert(notes, [{ text: "once" }])])).rejects.toMatchObject({ kind: "transient" });
  expect(await openDatabase(store).select().from(notes)).toEqual([{ id: 1, text: "once" }]);
});

test.each(["40001", "40P01"])("a commit that fails with %s is sent again", async (code) => {
  const store = testStore();
  await applySchema(store, SOURCES);
  await runInPostgres(`CREATE SEQUENCE attempts;
    CREATE FUNCTION fail_twice() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF nextval('attempts') < 3 THEN RAISE SQLSTATE '${code}'; END IF;
      RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON notes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail_twice()`);
  await store.write([insert(notes, [{ text: "once" }])]);
  expect(await query("SELECT text, last_value FROM notes, attempts")).toEqual([{ text: "once", last_value: 3 }]);
});

test("a failover to an older copy is refilled", async () => {
  const indexer = await tokenIndexer();
  const restore = await indexer.worker.backUp();
  await indexer.chain.mine({ transfers: 5 });
  await sync(indexer.worker);
  await restore();
  await expectCaughtUp(indexer);
});

test("a source outlives a crash of the server, and then a failover to an empty one", { tags: "slow" }, async () => {
  const url = await control("server");
  const indexer = await tokenIndexer({ DATABASE_URL: url });
  await indexer.chain.mine({ transfers: 5 });
  indexer.worker.store.before = ({ source }) => {
    if (source) indexer.worker.store.before = null;
    return source && control("restart", url);
  };
  await expectCaughtUp(indexer);
  expect(indexer.worker.store.before).toBeNull();

  await indexer.worker.redeploy(indexer.worker.config, { DATABASE_URL: directUrl });
  await expectCaughtUp(indexer);
});

describe("the URL", () => {
  test("may have any password, and a role that owns only its schema", async () => {
    const { role, url } = await newRole("owner", "p@ss/w#rd+ %");
    await runInPostgres(`CREATE SCHEMA ${schema} AUTHORIZATION ${role}`);
    await expectCaughtUp(await tokenIndexer({ DATABASE_URL: ` ${url}\n` }));
  });

  test.each([
    ["a wrong password", (url) => url.replace("postgres@", "account0f3a9c1b:secret0f3a9c1b@"), "authentication failed"],
    ["no such database", (url) => url.replace(/postgres$/, "base0f3a9c1b"), "does not exist"],
    ["a server without TLS", (url) => `${url}?sslmode=verify-full&password=secret0f3a9c1b`, "does not support SSL"],
    ["a # in the password", (url) => url.replace("postgres@", "me:secret0f3a9c1b#1@"), "DATABASE_URL is not a URL"],
    ["nothing", () => "", "DATABASE_URL is not set"],
  ])("with %s is explained by /health, and not shown", async (_, change, words) => {
    const { worker } = await tokenIndexer();
    await worker.redeploy(worker.config, { DATABASE_URL: change(directUrl) });
    const health = await worker.health();
    expect(health).toMatchObject({ status: 503, reason: expect.stringContaining(words) });
    expect(JSON.stringify(health)).not.toContain("0f3a9c1b");
  });

  test.each(["SELF_HOSTED", "DEPLOYED"])(
    "of another machine needs TLS unless it says otherwise, with %s",
    async (place) => {
      // The same address, in a spelling that is taken for another machine's.
      const url = directUrl.replace("127.0.0.1", "0x7f.0.0.1");
      await expect(storeAt(url, { [place]: "true" }).inspect()).rejects.toThrow("add ?sslmode=disable");
      await applySchema(storeAt(`${url}?sslmode=disable`, { [place]: "true" }), SOURCES);
    },
  );

  test("of a database that cannot hold every character is refused", async () => {
    await runInPostgres(`CREATE DATABASE ${schema} ENCODING LATIN1 LOCALE_PROVIDER libc TEMPLATE template0`);
    const store = storeAt(directUrl.replace(/postgres$/, schema));
    await expect(applySchema(store, SOURCES)).rejects.toThrow("The database's encoding is LATIN1");
  });

  test("of a role that may not use the schema says so", async () => {
    await runInPostgres(`CREATE SCHEMA ${schema}`);
    const { url } = await newRole("stranger");
    await expect(applySchema(storeAt(url), SOURCES)).rejects.toThrow(`may not use the schema ${schema}`);
  });

  test("of a deployed Worker lets a local one write nothing", async () => {
    const { worker, chain } = await tokenIndexer({ DEPLOYED: "true" });
    await chain.mine({ transfers: 3 });
    const before = await query("SELECT * FROM tidemark_progress");
    vi.spyOn(console, "error").mockReturnValue();
    await worker.redeploy(worker.config, { DEPLOYED: undefined, SELF_HOSTED: "true" });
    const written = [];
    worker.store.after = ({ tables }) => void written.push(tables);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("a deployed Worker") });
    await worker.cycle();
    await worker.post("/admin/sources/events/commands", { command: { name: "rebuild" } });
    expect(await (await worker.post("/admin/stored/events/drop", {})).text()).toContain("a deployed Worker");
    expect([written, await query("SELECT * FROM tidemark_progress")]).toEqual([[], before]);
  });

  test("of a deployed Worker is refused to a local one", async () => {
    const local = () => storeAt(directUrl, { SELF_HOSTED: "true" });
    await applySchema(local(), SOURCES);
    await storeAt(directUrl, { DEPLOYED: "true" }).inspect();
    const { message } = await applySchema(local(), []).catch((error) => error);
    expect(message).toContain("belongs to a deployed Worker");
    await runInPostgres(message.split("run: ")[1]);
    await applySchema(local(), SOURCES);
  });
});
