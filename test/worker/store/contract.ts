// What every store must do. It uses the `Store` interface alone: `open(options)` gives a store on an empty database.
import { and, asc, desc, eq, gt, sql } from "drizzle-orm";
import {
  blob,
  customType,
  index,
  integer,
  numeric,
  primaryKey,
  real,
  sqliteTable,
  text,
  uniqueIndex,
} from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { Meter } from "../../../src/core/meter.ts";
import { inList, inTuples, openDatabase, valueRows } from "../../../src/store/database.ts";
import { FencedError, StoreError } from "../../../src/store/errors.ts";
import { commit, loadProgress, startProgress } from "../../../src/store/progress.ts";
import { fenced, metered, staging } from "../../../src/store/wrappers.ts";
import { insert, remove, stage, staged, swap, unstage, update, upsert } from "../../../src/store/write.ts";

const accounts = sqliteTable(
  "accounts",
  { id: integer().primaryKey(), name: text().notNull(), note: text().default("none"), score: integer() },
  (t) => [uniqueIndex("accounts_name").on(t.name), index("accounts_score").on(t.score)],
);

const holdings = sqliteTable(
  "holdings",
  { owner: text().notNull(), asset: integer().notNull(), amount: text() },
  (t) => [primaryKey({ columns: [t.owner, t.asset] })],
);

const padded = customType({ dataType: () => "text", toDriver: (n) => `${n}`.padStart(78, "0"), fromDriver: BigInt });

const everything = sqliteTable("every thing", {
  id: integer().primaryKey(),
  text: text('a "text"'),
  whole: integer(),
  real: real(),
  flag: integer({ mode: "boolean" }),
  time: integer({ mode: "timestamp_ms" }),
  json: text({ mode: "json" }),
  bytes: blob({ mode: "buffer" }),
  big: blob({ mode: "bigint" }),
  jsonBytes: blob({ mode: "json" }),
  small: numeric({ mode: "bigint" }),
  custom: padded(),
});

const defaults = sqliteTable("defaults", {
  id: integer().primaryKey(),
  plain: text().default("it's"),
  json: text({ mode: "json" })
    .notNull()
    .default({ a: [1] }),
  big: blob({ mode: "bigint" }).default(7n),
  called: text().$defaultFn(() => "called"),
  computed: integer().notNull().default(sql`6 * 7`),
  twice: integer().generatedAlwaysAs(sql`computed * 2`),
});

const account = (id, fields) => ({ id, name: `n${id}`, note: "none", score: null, ...fields });

/** A store may send few, many and wide rows in different ways. */
const SIZES = [1, 300];

export function storeContract(open) {
  async function prepared(options) {
    const store = await open(options);
    await store.migrate();
    await store.write([accounts, holdings, everything, defaults].map((table) => ({ type: "create", table })));
    const db = openDatabase(store);
    const all = (table, from = db) => from.select().from(table).orderBy(sql`1`, sql`2`);
    return { store, db, all, write: (...writes) => store.write(writes.flat()) };
  }

  describe("writes", () => {
    test.each(SIZES)("keep every type of column exactly, %i at a time", async (size) => {
      const { write, all } = await prepared();
      const texts = ["", "5", "a\0b", "'\"\\\n", "😀é", "null", "[1]"];
      const reals = [0.1, 1 / 3, 5];
      const rows = range(Math.max(size, 7)).map((id) => ({
        id,
        text: texts[id % 7],
        whole: id % 2 ? Number.MAX_SAFE_INTEGER - id : 0 - id,
        real: reals[id] ?? Math.sin(id) * 10 ** ((id % 76) - 38),
        flag: id % 2 === 0,
        time: new Date(1_700_000_000_123 + id),
        json: id % 2 ? { a: [id, null], b: "\0" } : "5",
        bytes: Buffer.from(id % 2 ? [0, 255, id % 256] : []),
        big: id % 2 ? -(2n ** 255n) : BigInt(id),
        jsonBytes: { id },
        small: BigInt(id),
        custom: 2n ** 256n - 1n,
      }));
      await write(size === 1 ? rows.map((row) => upsert(everything, [row])) : upsert(everything, rows));
      expect(await all(everything)).toEqual(rows);

      await write(
        upsert(
          everything,
          rows.map(({ id }) => ({ id })),
        ),
      );
      expect(new Set((await all(everything)).flatMap(({ id, ...rest }) => Object.values(rest)))).toEqual(
        new Set([null]),
      );
    });

    test("keep the largest and the smallest numbers exactly", async () => {
      const { write, all } = await prepared();
      const rows = range(300).map((id) => ({ id, real: Math.sin(id) * 10 ** (2 * id - 300) }));
      await write(insert(everything, rows));
      expect(await all(everything)).toMatchObject(rows);
    });

    test("take rows of a megabyte among small ones", async () => {
      const { write, all } = await prepared();
      const rows = range(3_000).map((id) =>
        account(id, { note: id === 5 ? '"'.repeat(1_100_000) : "x".repeat(id % 9) }),
      );
      await write(insert(accounts, rows));
      expect(await all(accounts)).toEqual(rows);
    });

    test.each([
      ["real", Number.NaN],
      ["whole", Number.POSITIVE_INFINITY],
      ["small", 2n ** 60n + 1n],
    ])("refuse a value that %s would not give back", async (field, value) => {
      const { write } = await prepared();
      await expect(write(insert(everything, [{ id: 1, [field]: value }]))).rejects.toMatchObject({
        kind: "constraint",
        message: expect.stringContaining(`every thing.${field} cannot hold`),
      });
    });

    test.each(SIZES)("give a field that is left out its default, and keep a null, %i at a time", async (size) => {
      const { write, all } = await prepared();
      const given = { id: size, plain: null, json: [], big: 1n, called: "given", computed: 1 };
      await write(upsert(defaults, [...range(size).map((id) => ({ ...given, id }))]));
      await write(upsert(defaults, [...range(size).map((id) => ({ id })), given]));
      const filled = { plain: "it's", json: { a: [1] }, big: 7n, called: "called", computed: 42, twice: 84 };
      expect(await all(defaults)).toEqual([...range(size).map((id) => ({ id, ...filled })), { ...given, twice: 2 }]);
    });

    test("number the rows that come without their integer key, in order", async () => {
      const { write, all } = await prepared();
      await write(
        insert(accounts, [{ name: "n1" }, { name: "n2" }]),
        upsert(accounts, [{ name: "n3" }, { name: "n4" }]),
      );
      expect(await all(accounts)).toEqual([1, 2, 3, 4].map((id) => account(id)));
    });

    test("of one key twice keep the last", async () => {
      const { write, all } = await prepared();
      const rows = ["first", "last"].flatMap((amount) => [1, 2].map((asset) => ({ owner: "a", asset, amount })));
      await write(upsert(holdings, rows));
      expect(await all(holdings)).toEqual(rows.slice(2));
    });

    test("fail whole on a taken key or a clash on another unique index, and delete nothing", async () => {
      const { write, all } = await prepared();
      await write(insert(accounts, [account(1)]));
      for (const clash of [
        insert(accounts, [account(1, { name: "x" })]),
        upsert(accounts, [account(2, { name: "n1" })]),
      ]) {
        const error = await write(insert(accounts, [account(9)]), clash).catch((error) => error);
        expect([error instanceof StoreError, error.kind]).toEqual([true, "constraint"]);
      }
      expect(await all(accounts)).toEqual([account(1)]);
    });

    test("match on a unique index when told to", async () => {
      const { write, all } = await prepared();
      await write(insert(accounts, [account(1), account(2)]));
      await write(
        upsert(
          accounts,
          [
            { id: 7, name: "n1" },
            { name: "n2", score: 3 },
          ],
          { key: ["name"] },
        ),
      );
      expect(await all(accounts)).toEqual([account(2, { score: 3 }), account(7, { name: "n1" })]);
    });

    test.each(SIZES)("update only the given fields of rows that exist, %i at a time", async (size) => {
      const { write, all } = await prepared();
      await write(
        insert(
          accounts,
          range(size + 1).map((id) => account(id, { note: "kept" })),
        ),
      );
      const changes = range(size).map((id) => ({ id, score: id }));
      await write(
        update(accounts, "id", [...changes, { id: size, note: null }, { id: size, score: 5 }, { id: -1, score: 1 }]),
      );
      expect(await all(accounts)).toEqual([
        ...changes.map(({ id, score }) => account(id, { note: "kept", score })),
        account(size, { note: null, score: 5 }),
      ]);
    });

    test("update by several fields", async () => {
      const { write, all } = await prepared();
      await write(
        insert(
          holdings,
          [1, 2].map((asset) => ({ owner: "a", asset })),
        ),
      );
      await write(update(holdings, ["owner", "asset"], [{ owner: "a", asset: 2, amount: "9" }]));
      expect((await all(holdings)).map(({ amount }) => amount)).toEqual([null, "9"]);
    });

    test("remove what matches, up to a limit, or all", async () => {
      const { write, db } = await prepared();
      await write(
        insert(
          holdings,
          range(10).map((asset) => ({ owner: "a", asset })),
        ),
      );
      await write(remove(holdings, gt(holdings.asset, 4), 3));
      expect([await db.$count(holdings), await db.$count(holdings, gt(holdings.asset, 4))]).toEqual([7, 2]);
      await write(remove(holdings, inList(holdings.asset, [0, 1])));
      expect(await db.$count(holdings)).toBe(5);
      await write(remove(holdings));
      expect(await db.$count(holdings)).toBe(0);
    });

    test("of nothing are no error", async () => {
      const { write } = await prepared();
      expect(await write(upsert(accounts, []), update(accounts, "id", []))).toEqual({ rowsRead: 0, rowsWritten: 0 });
    });
  });

  describe("reads", () => {
    test("take lists and tuples of any length, and whole numbers as integers", async () => {
      const { write, db } = await prepared();
      await write(
        insert(
          holdings,
          range(400).map((asset) => ({ owner: `o${asset % 2}`, asset })),
        ),
      );
      expect(await db.$count(holdings, inList(holdings.asset, range(100, 5_000)))).toBe(300);
      expect(await db.$count(holdings, and(inList(holdings.owner, ["o1", "'"]), inList(holdings.asset, [])))).toBe(0);
      const tuples = range(300).map((asset) => ["o1", asset]);
      expect(await db.$count(holdings, inTuples([holdings.owner, holdings.asset], tuples))).toBe(150);
      expect(await db.values(sql`SELECT sum(n.value) AS total FROM ${valueRows([1, 2, 4])} n`)).toEqual([[7]]);
      expect(await db.values(sql`SELECT ${7} / ${2} AS half`)).toEqual([[3]]);
    });

    test("keep their order, and columns that share a name, alone and in a batch", async () => {
      const { write, db } = await prepared();
      await write(
        insert(
          accounts,
          [1, 2, 3].map((id) => account(id)),
        ),
        insert(defaults, [{ id: 7 }]),
      );
      const query = () =>
        db.select({ a: accounts.id, b: defaults.id }).from(accounts).crossJoin(defaults).orderBy(desc(accounts.name));
      const rows = [3, 2, 1].map((a) => ({ a, b: 7 }));
      expect([await query(), ...(await db.batch([query(), query()]))]).toEqual([rows, rows, rows]);
      expect(await query().get()).toEqual(rows[0]);
    });

    test("of one batch see one snapshot", async () => {
      const { write, db } = await prepared();
      const both = (id) => write(insert(accounts, [account(id)]), insert(defaults, [{ id }]));
      const look = () => db.batch([db.select().from(accounts), db.select().from(defaults)]);
      const seen = await Promise.all(range(15).map(async (id) => (await Promise.all([both(id), look()]))[1]));
      expect(seen.map(([first]) => first.length)).toEqual(seen.map(([, second]) => second.length));
    });

    test("cannot write", async () => {
      const { write, db } = await prepared();
      await write(insert(accounts, [account(1)]));
      await expect(db.values(sql`DELETE FROM ${accounts} RETURNING id`)).rejects.toThrow(StoreError);
      expect(await db.$count(accounts)).toBe(1);
    });

    test("of a table that does not exist fail with a typed error that holds no parameter", async () => {
      const { db } = await prepared();
      const absent = sqliteTable("absent", { id: text() });
      const error = await db
        .select()
        .from(absent)
        .where(eq(absent.id, "private"))
        .catch((error) => error);
      expect([error instanceof StoreError, error.kind, error.message.includes("private")]).toEqual([
        true,
        "schema",
        false,
      ]);
    });
  });

  describe("the fence", () => {
    test("lets one of two writers through, with its rows, and nothing of the other", async () => {
      const { store, db, all } = await prepared();
      const base = await startProgress(store, "a", "net", 0);
      await expect(startProgress(store, "a", "net", 0)).rejects.toThrow(FencedError);
      const race = [1, 2].map((id) => commit(store, base, { state: id, writes: [insert(accounts, [account(id)])] }, 0));
      const outcomes = await Promise.allSettled(race);
      expect(outcomes.flatMap(({ reason }) => reason ?? [])).toEqual([expect.any(FencedError)]);
      expect(await all(accounts)).toEqual([account((await loadProgress(db, "a")).state)]);
    });

    test("keeps the progress as it was when a row fails, and holds when the progress is gone", async () => {
      const { store, db } = await prepared();
      const base = await startProgress(store, "a", "net", 0);
      await expect(commit(store, base, { state: 1, writes: [insert(accounts, [{ id: 1 }])] }, 0)).rejects.toThrow(
        StoreError,
      );
      expect(await loadProgress(db, "a")).toEqual(base);
      await expect(store.write([], { ...base, number: 99 })).rejects.toThrow(FencedError);
    });

    test("fails the reads of a writer that was replaced, or whose step has ended", async () => {
      const { store, all } = await prepared();
      let base = await startProgress(store, "a", "net", 0);
      const db = openDatabase(fenced(store, () => base));
      expect(await all(accounts, db)).toEqual([]);
      await commit(store, base, {}, 0);
      await expect(all(accounts, db)).rejects.toThrow(FencedError);
      base = undefined;
      await expect(all(accounts, db)).rejects.toThrow("The step has ended.");
    });
  });

  describe("staged copies", () => {
    test("are written and read apart from the tables, and replace them at once, again and again", async () => {
      const { store, write, all } = await prepared();
      const copies = openDatabase(staging(store, [accounts]));
      await write(insert(accounts, [account(100)]), insert(defaults, [{ id: 1 }]));
      for (const round of [1, 2]) {
        const before = await all(accounts);
        await write(stage([accounts]), staged([insert(accounts, [account(50)])]), stage([accounts]));
        await write(
          staged([
            upsert(
              accounts,
              range(200).map((id) => account(id)),
            ),
            upsert(accounts, [account(1, { note: "again" })]),
            update(accounts, "id", [{ id: 0, score: round }]),
            remove(accounts, gt(accounts.id, 2), 500),
            remove(accounts, eq(accounts.id, 2)),
          ]),
        );
        const rebuilt = [account(0, { score: round }), account(1, { note: "again" })];
        expect([await all(accounts), await all(accounts, copies)]).toEqual([before, rebuilt]);
        const joined = copies.select({ id: accounts.id }).from(accounts).crossJoin(defaults).orderBy(desc(accounts.id));
        expect(await joined).toEqual([{ id: 1 }, { id: 0 }]);

        await write(swap([accounts]));
        expect(await all(accounts)).toEqual(rebuilt);
        await expect(write(insert(accounts, [account(9, { name: "n1" })]))).rejects.toMatchObject({
          kind: "constraint",
        });
      }
    });

    test("leave the tables as they are when the swap's commit fails, or the copies were discarded", async () => {
      const { write, all } = await prepared();
      await write(insert(accounts, [account(1)]), stage([accounts]));
      await expect(write(swap([accounts]), insert(accounts, [{ id: 2 }]))).rejects.toThrow(StoreError);
      await write(unstage([accounts, holdings]));
      await expect(write(swap([accounts]))).rejects.toMatchObject({ kind: "schema" });
      expect(await all(accounts)).toEqual([account(1)]);
    });
  });

  test("usage is told for each round trip, and the meter counts a batch as one", async () => {
    const usages = [];
    const { store, write } = await prepared({ onUsage: (usage) => usages.push(usage) });
    expect(
      (
        await write(
          insert(
            defaults,
            range(40).map((id) => ({ id })),
          ),
        )
      ).rowsWritten,
    ).toBe(40);
    usages.length = 0;
    const meter = new Meter();
    const db = openDatabase(metered(store, meter));
    const some = (count) => db.select().from(defaults).orderBy(asc(defaults.id)).limit(count);
    await some(30);
    await db.batch([some(3), some(4)]);
    expect([meter.queries, usages.map(({ rowsRead }) => rowsRead)]).toEqual([2, [30, 7]]);
  });
}
