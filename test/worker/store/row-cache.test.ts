import { integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { expect, test } from "vitest";
import { openDatabase } from "../../../src/store/database.ts";
import { RowCache } from "../../../src/store/row-cache.ts";
import { insert } from "../../../src/store/write.ts";
import { testStore } from "../support/database.ts";

const accounts = sqliteTable("cached_accounts", { id: text().primaryKey(), balance: integer() });
const days = sqliteTable("cached_days", { day: integer({ mode: "timestamp" }).primaryKey(), volume: integer() });
const ticks = sqliteTable("cached_ticks", { pool: text(), at: integer({ mode: "timestamp_ms" }) }, ({ pool, at }) => [
  primaryKey({ columns: [pool, at] }),
]);

async function cacheOver(table, rows) {
  const store = testStore();
  await store.migrate();
  await store.write([{ type: "create", table }, insert(table, rows)]);
  const cache = new RowCache(openDatabase(store));
  return { store, cache, cached: cache.table(table) };
}

test.for([
  ["by its key", (cached) => cached.want({ id: "b" })],
  ["with all the others", (cached) => cached.wantAll()],
])("a row that is wanted %s while another loads is not taken to be absent", async ([, want]) => {
  const rows = ["a", "b"].map((id) => ({ id, balance: 1 }));
  const { cache, cached } = await cacheOver(accounts, rows);
  cached.want({ id: "a" });
  const first = cache.load();
  want(cached);
  await first;
  await cache.load();
  expect(cached.get({ id: "b" })).toEqual(rows[1]);
});

test("a row whose key is a date is found", async () => {
  const day = new Date("2027-01-05");
  const { cache, cached } = await cacheOver(days, [{ day, volume: 5 }]);
  cached.want({ day });
  await cache.load();
  expect(cached.get({ day })).toEqual({ day, volume: 5 });
});

test("keys that differ only in their milliseconds are two rows", async () => {
  const { store, cache, cached } = await cacheOver(ticks, []);
  const rows = [1_000, 1_001].map((ms) => ({ pool: "a", at: new Date(ms) }));
  for (const row of rows) cached.put(row);
  await store.write(cache.writes());
  expect(await cache.db.select().from(ticks).orderBy(ticks.at)).toEqual(rows);
});

test("rows whose keys count up can be read, changed and deleted, before their commit and after", async () => {
  const { store, cache, cached } = await cacheOver(accounts, [{ id: "a", balance: 1 }]);
  cached.put({ id: "c", balance: 1 });
  cached.wantHighest();
  await cache.load();
  expect(cached.get({ id: "c" })).toEqual({ id: "c", balance: 1 });
  for (const id of ["d", "e", "f"]) cached.put({ id, balance: 1 });
  expect([cached.get({ id: "b" }), cached.get({ id: "g" })]).toEqual([undefined, undefined]);
  cached.put({ id: "f", balance: 2 });
  cached.put({ id: "g", balance: 1 });
  cached.update({ id: "g" }, { balance: 3 });
  cached.put({ id: "h", balance: 1 });
  cached.delete({ id: "h" });
  expect(cached.get({ id: "h" })).toBeUndefined();

  await store.write(cache.writes());
  const stored = await cache.db.select().from(accounts).orderBy(accounts.id);
  expect(stored.map(({ id, balance }) => id + balance)).toEqual(["a1", "c1", "d1", "e1", "f2", "g3"]);
  cached.trustRows();
  cache.afterCommit(10_000);
  expect([cached.get({ id: "g" })?.balance, cached.get({ id: "h" })]).toEqual([3, undefined]);
  cached.put({ id: "g", balance: 4 });
  expect(cache.writes()).toMatchObject([{ type: "upsert", rows: [{ id: "g", balance: 4 }] }]);
});
