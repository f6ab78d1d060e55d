// Users' tables as a chain fills them: shared, reshaped, renamed, and followed on the WebSocket.
import { pickBy } from "es-toolkit";
import { expect, test } from "vitest";
import { defineConfig, evmEvents, index, table } from "../../../src/index.ts";
import { ENTRIES_KEPT } from "../../../src/sync/tables/changes.ts";
import { until } from "../support/deployment.ts";
import { connect } from "../support/socket.ts";
import { NO_AUDIT, sync } from "./logs-support.ts";
import { eventChain, SOURCE, ZERO_ADDRESS } from "./support.ts";
import { allItems, contracts, idleSource } from "./tables-support.ts";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));
const untouched = table("untouched", (t) => ({ id: t.text().primaryKey() }));

function balances(options = {}, declared = account, more = {}) {
  async function add(db, address, amount) {
    if (address === ZERO_ADDRESS) return;
    const balance = ((await db.find(declared, { address }))?.balance ?? 0n) + amount;
    if (balance === 0n) await db.delete(declared, { address });
    else
      await db
        .insert(declared)
        .values({ address, balance, ...more })
        .onConflictDoUpdate({ balance });
  }
  async function onTransfer({ event: { args }, context: { db } }) {
    await add(db, args.from, -args.value);
    await add(db, args.to, args.value);
  }
  return evmEvents({
    ...SOURCE,
    contracts,
    tables: { declared, untouched },
    on: { "Token:Transfer": onTransfer },
    ...options,
  });
}

const byAddress = (rows) => Object.fromEntries(rows.map(({ address, balance }) => [address, balance]));
const served = async (worker, query) => byAddress(await allItems(worker, "/v1/tables/account", query));
const books = async (chain, block) => pickBy(await chain.balances(block), (balance) => balance !== "0");
const redeploy = (worker, ...sources) => worker.redeploy(defineConfig({ sources }));

async function synced(source = balances(), history = { blocks: 100, transfers: 30, holders: 8 }) {
  const chain = await eventChain({ history });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  return { chain, worker };
}

test("a source can join a table, leave it and be renamed, and no row is lost or fetched again", async () => {
  const { chain, worker } = await synced();
  const expected = await books(chain);
  expect(await served(worker)).toEqual(expected);
  const page = await worker.json("/v1/tables/account");
  expect(page).toMatchObject({ block: await chain.head(), freshness: { stale: false, complete: true } });
  expect(page.freshness.rebuilding).toBeUndefined();
  const counts = () => worker.query("SELECT source, count(*) AS n FROM account GROUP BY source ORDER BY source");
  const n = page.items.length;

  await chain.resetCalls();
  await redeploy(worker, balances(), balances({ id: "second" }));
  expect(await worker.json("/v1/tables/account")).toMatchObject({
    items: page.items.map((item) => ({ ...item, source: "events" })),
    block: null,
    freshness: { complete: false },
  });
  expect(await chain.calls()).toBe(0);
  await sync(worker);
  expect(await served(worker, { source: "second" })).toEqual(expected);
  expect(await counts()).toEqual([
    { source: "events", n },
    { source: "second", n },
  ]);

  await redeploy(worker, balances({ id: "third", formerId: "second" }));
  expect(await served(worker)).toEqual(expected);
  expect(await counts()).toEqual([{ source: "third", n }]);
  await chain.mine({ transfers: 3, holders: 8 });
  await sync(worker);
  expect(await served(worker)).toEqual(await books(chain));

  await redeploy(worker, balances());
  expect(await served(worker)).toEqual(expected);
});

test("after a deploy that changes a table's shape, the old rows answer and say so until the new ones replace them", async () => {
  const before = table("account", (t) => ({
    address: t.text().primaryKey(),
    balance: t.bigint().notNull(),
    level: t.integer().notNull(),
    gone: t.text().notNull(),
  }));
  const after = table(
    "account",
    (t) => ({
      address: t.hex().primaryKey(),
      balance: t.bigint().notNull(),
      level: t.bigint().notNull(),
      kind: t.text().notNull(),
    }),
    (c) => [index().on(c.level), index().on(c.kind), index().on(c.balance)],
  );
  const { chain, worker } = await synced(balances({}, before, { level: 7, gone: "x" }));
  await redeploy(worker, balances({}, after, { level: 8n, kind: "holder" }));

  const old = await worker.json("/v1/tables/account?limit=1");
  expect(old).toMatchObject({ block: await chain.head(), freshness: { rebuilding: true } });
  expect(old.items).toEqual([{ address: expect.any(String), balance: expect.any(String), level: "7", kind: null }]);
  expect(await served(worker, { order: "-balance", limit: 3 })).toEqual(await books(chain));
  for (const query of ["level=7", "order=kind"]) {
    expect((await worker.json(`/v1/tables/account?${query}`)).error.code).toBe("rebuilding");
  }

  await sync(worker);
  const rebuilt = await worker.json(`/v1/tables/account?level=8&kind=holder`);
  expect(rebuilt.freshness.rebuilding).toBeUndefined();
  expect(byAddress(rebuilt.items)).toEqual(await books(chain));
  expect((await worker.json(`/v1/tables/account?cursor=${old.next}`)).items).toEqual(rebuilt.items.slice(1));
  expect(Object.keys((await worker.query("SELECT * FROM account"))[0])).toEqual([
    "address",
    "balance",
    "level",
    "kind",
    "source",
  ]);
});

test("a subscriber's copy follows the table through a reorg and a reconnection, and it hears of a rebuild", async () => {
  const { chain, worker } = await synced();
  const copy = await served(worker);
  async function follow(client) {
    const expected = await books(chain);
    await until(() => {
      for (const { type, row, key } of client.eventsOf("account")) {
        if (type === "put") copy[row.address] = row.balance;
        if (type === "delete") delete copy[key.address];
      }
      return JSON.stringify(Object.entries(copy).sort()) === JSON.stringify(Object.entries(expected).sort());
    }, 10);
  }
  const first = await connect(worker);
  expect((await first.next("hello")).sources).toEqual([{ id: "events", topics: ["account", "untouched"] }]);
  await first.subscribe("events");
  const ancestor = await chain.head();
  const block = await chain.mine({ transfers: 6, holders: 40 });
  await sync(worker);
  await follow(first);
  expect(first.events[0].data).toMatchObject({ block });
  first.socket.close();

  await chain.reorg(1, { blocks: 2, transfers: 1, holders: 8 });
  await sync(worker);
  const second = await connect(worker);
  await second.subscribe("events", { cursor: first.events[0].cursor });
  await follow(second);
  expect(second.events.slice(0, first.events.length - 1)).toEqual(first.events.slice(1));
  const reorg = { type: "reorg", block: ancestor, from: block, rebuilding: false };
  expect(second.eventsOf("account")[first.events.length - 1]).toEqual(reorg);
  expect(second.eventsOf("account").map(({ type }) => type)).toContain("delete");
  expect(second.eventsOf("untouched")).toEqual([reorg]);

  const wider = table("account", (t) => ({
    address: t.hex().primaryKey(),
    balance: t.bigint().notNull(),
    note: t.text(),
  }));
  const { cursor } = second.events.at(-1);
  await redeploy(worker, balances({}, wider));
  await sync(worker);
  const third = await connect(worker);
  await third.subscribe("events", { cursor, topics: ["account"] });
  expect(third.events.map(({ data }) => data)).toEqual([{ type: "rebuild", block: await chain.head() }]);
  for (const foreign of [cursor.replace(/\.\w+\./, ".other."), "999.abc.1", "nonsense"]) {
    expect((await third.subscribe("events", { cursor: foreign })).error.code).toBe("cursor_unknown");
  }
});

test("the oldest changes are forgotten, and a cursor among them is refused", async () => {
  const { chain, worker } = await synced();
  const { cursor } = await (await connect(worker)).subscribe("events");
  await worker.query("UPDATE tidemark_progress SET state = json_set(state, '$.lastChange', ?)", 2 * ENTRIES_KEPT);
  await worker.kill();
  await chain.mine({ transfers: 1, holders: 8 });
  await sync(worker);
  expect(await worker.query("SELECT count(*) AS n FROM tidemark_table_changes")).toEqual([{ n: 1 }]);
  expect((await (await connect(worker)).subscribe("events", { cursor })).error.code).toBe("cursor_unknown");
});

test("while an earlier start is being read, `block` stays the one that the old rows are as of", async () => {
  const transfer = table("transfer", (t) => ({ id: t.text().primaryKey(), block: t.bigint().notNull() }));
  const on = {
    "Token:Transfer": ({ event, context }) =>
      context.db.insert(transfer).values({ id: event.id, block: event.block.number }),
  };
  const from = (startBlock) =>
    evmEvents({ ...SOURCE, contracts: { Token: { ...contracts.Token, startBlock } }, tables: { transfer }, on });
  const { chain, worker } = await synced(from(1_050));
  const before = await worker.json("/v1/tables/transfer");
  await redeploy(worker, from(1_000));
  const head = await chain.mine({ blocks: 3, transfers: 6, holders: 8 });

  const seen = [];
  worker.d1.after = async (sql) => {
    if (/^(insert|update)/im.test(sql)) seen.push(await worker.json("/v1/tables/transfer"));
  };
  await sync(worker);
  worker.d1.after = null;
  const logs = await chain.logs();
  const old = seen.filter(({ freshness }) => freshness.rebuilding);
  expect(old.length).toBeGreaterThan(0);
  for (const { items, block } of old)
    expect(items).toHaveLength(logs.filter((log) => log.block >= 1_050 && log.block <= block).length);
  expect(old[0].block).toBe(before.block);
  const after = await worker.json("/v1/tables/transfer");
  expect([after.block, after.items.length]).toEqual([head, logs.length]);
});

test("a table with a new key answers from its old rows, and never skips one in silence", async () => {
  const { chain, worker } = await synced();
  const rekeyed = table("account", (t) => ({ id: t.text().primaryKey(), address: t.hex(), balance: t.bigint() }));
  await redeploy(worker, balances({}, rekeyed));
  expect(await served(worker)).toEqual(await books(chain));
  expect((await worker.json("/v1/tables/account?limit=2")).error.code).toBe("rebuilding");
});

test("dropping a source deletes its part of a table alone, and a table that nobody lists loses its view", async () => {
  const kept = balances();
  const { chain, worker } = await synced([kept, balances({ id: "second" })]);
  const names = async () => (await worker.tableNames({ withViews: true })).filter((name) => name.endsWith("account"));
  await redeploy(worker, kept);
  await until(async () => (await (await worker.post("/admin/stored/second/drop")).json()).done, 10);
  await redeploy(worker, kept);
  await sync(worker);
  expect(await served(worker)).toEqual(await books(chain));
  expect((await names()).sort()).toEqual(["account", "tidemark_rows_events_account"]);

  await redeploy(worker, idleSource("events", { untouched }));
  await sync(worker);
  expect(await names()).toEqual(["tidemark_rows_events_account"]);
});

test("a subscriber hears of a reorg that is too deep to undo, and then of the rebuild", async () => {
  const { chain, worker } = await synced();
  const client = await connect(worker);
  await client.subscribe("events", { topics: ["account"] });
  await chain.reorg(90, { blocks: 95, transfers: 10, holders: 8 });
  await sync(worker);
  await until(() => client.eventsOf("account").some(({ type }) => type === "rebuild"), 10);
  expect(client.eventsOf("account")[0]).toMatchObject({ type: "reorg", rebuilding: true });
  expect(await served(worker)).toEqual(await books(chain));
});
