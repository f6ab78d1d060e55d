// What every store must do. It uses the `Store` interface alone: `open(options)` gives a store on an empty database.
import { and, asc, desc, eq, getTableName, gt, sql } from "drizzle-orm";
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
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Meter } from "../../../src/core/meter.ts";
import { index as indexOf, table } from "../../../src/index.ts";
import { inList, inTuples, openDatabase, valueRows } from "../../../src/store/database.ts";
import { FencedError, StoreError } from "../../../src/store/errors.ts";
import { compareCells } from "../../../src/store/page.ts";
import { commit, loadProgress, startProgress } from "../../../src/store/progress.ts";
import { describeTable } from "../../../src/store/shape.ts";
import { rowChecks } from "../../../src/store/user-tables/rows.ts";
import { storedTable } from "../../../src/store/user-tables/table.ts";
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

/** Made of what means something in SQL, in an array, in JSON or to a store's own escapes. */
const awkwardText = fc.string({
  unit: fc.constantFrom(
    ...[..."'\"\\{},;? \n\0\ufdd0\ufdd1éx😀", "\ud800", "\udc00"],
    ...["$$", "$1", "$&", "--", "/*", "E'", "NULL", "\\x00", "\\u0000", "0000"],
  ),
  maxLength: 6,
});

const awkward = table(
  "awkward",
  (t) => ({ id: t.integer().primaryKey(), text: t.text(), json: t.json(), amount: t.bigint() }),
  (c) => [indexOf().on(c.amount)],
);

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

  describe("names and keys", () => {
    test("of any length stay apart, also in staged copies", async () => {
      const { store, write, all } = await prepared();
      const tables = ["a", "b"].map((end) =>
        sqliteTable("long".repeat(25) + end, { id: integer().primaryKey(), end: text() }, (t) => [
          index("index".repeat(20)).on(t.end),
        ]),
      );
      await write(
        tables.map((table) => ({ type: "create", table })),
        stage(tables),
      );
      await write(staged(tables.map((table, id) => upsert(table, [{ id }]))));
      expect(await all(tables[1], openDatabase(staging(store, tables)))).toEqual([{ id: 1, end: null }]);
      await write(swap(tables));
      expect(await Promise.all(tables.map((table) => all(table)))).toEqual([0, 1].map((id) => [{ id, end: null }]));
      expect(await store.storedTables(tables.map(getTableName))).toMatchObject(Array(2).fill({ hasRows: true }));
    });

    test.each([3_000, 50_000])("of %i characters are found, ordered and kept unique", async (length) => {
      const { store, write, db, all } = await prepared();
      // Random, so that it cannot be compressed.
      const start = Buffer.from(crypto.getRandomValues(new Uint8Array(length / 2))).toString("hex");
      const owners = [`${start}\\a`, `${start}b`, "short"];
      const rows = (amount) => owners.map((owner) => ({ owner, asset: 1, amount }));
      const shapes = () => store.storedTables(["holdings"]).then(([{ primaryKey }]) => primaryKey);
      await write(upsert(holdings, rows("0").slice(2)));
      await write(upsert(holdings, rows("1")), insert(accounts, [account(1, { name: start })]));
      await write(upsert(holdings, rows("2").slice(2)));
      await (await open()).write([
        upsert(holdings, rows("2")),
        upsert(accounts, [{ name: start, score: 5 }], { key: ["name"] }),
      ]);
      expect([await all(holdings), await shapes()]).toEqual([rows("2"), ["owner", "asset"]]);
      expect(await db.select().from(accounts).where(eq(accounts.name, start))).toMatchObject([{ id: 1, score: 5 }]);
      await expect(write(insert(holdings, rows("3").slice(0, 1)))).rejects.toMatchObject({ kind: "constraint" });

      const index = { name: "by_owner", unique: false, definition: '("asset","owner")' };
      await write({ type: "add-index", table: holdings, index });
      await write(stage([holdings]), staged([upsert(holdings, rows("4"))]), swap([holdings]));
      expect(await all(holdings)).toEqual(rows("4"));
    });
  });

  describe("values", () => {
    const stored = storedTable(awkward, "a");

    /** Checks the property on a user's table that holds each sample of rows in turn. */
    async function forAllRows(row, check) {
      const { write, db } = await prepared();
      await write({ type: "create", table: stored });
      const ids = async (where, order = stored.id) =>
        (await db.select().from(stored).where(where).orderBy(order, stored.id)).map(({ id }) => id);
      const property = fc.asyncProperty(fc.array(row, { minLength: 1, maxLength: 60, size: "max" }), async (given) => {
        const rows = given.map((fields, id) => rowChecks(awkward).row({ id, ...fields }));
        // Checked rows are written in a way of their own.
        for (const some of [rows, rows.slice(0, 1)]) {
          await write(remove(stored), { ...insert(stored, some), checked: true });
          expect(await db.select().from(stored).orderBy(stored.id)).toEqual(some);
        }
        await write(remove(stored), insert(stored, rows));
        expect(await db.select().from(stored).orderBy(stored.id)).toEqual(rows);
        await check(rows, ids, (matches) => rows.filter(matches).map(({ id }) => id));
      });
      await fc.assert(property, { seed: 1, numRuns: 12, endOnFailure: true });
    }

    test("any text comes back, and finds itself alone", () =>
      forAllRows(
        fc.record({
          text: awkwardText,
          json: fc.tuple(awkwardText, awkwardText).map(([key, one]) => ({ [key]: one })),
        }),
        async (rows, ids, expected) => {
          const texts = rows.slice(0, 3).map(({ text }) => text);
          for (const text of texts) expect(await ids(eq(stored.text, text))).toEqual(expected((r) => r.text === text));
          const cells = texts.map((text) => stored.text.mapToDriverValue(text));
          expect(await ids(inList(stored.text, cells))).toEqual(expected(({ text }) => texts.includes(text)));
        },
      ));

    test("bigints are ordered and compared as JavaScript does it", () =>
      forAllRows(
        fc.record({
          amount: fc.tuple(fc.bigInt(-(2n ** 255n), 2n ** 256n - 1n), fc.bigInt(0n, 256n)).map(([n, by]) => n >> by),
        }),
        async (rows, ids, expected) => {
          const sorted = rows.toSorted((a, b) => Number(a.amount - b.amount));
          expect(await ids(undefined, stored.amount)).toEqual(sorted.map(({ id }) => id));
          const [{ amount }] = rows;
          expect(await ids(gt(stored.amount, amount))).toEqual(expected((row) => row.amount > amount));
        },
      ));

    test("a default, and a text or a comment in a query, may hold any character", async () => {
      const { write, db } = await prepared();
      const odd = 'it\'s \\n "$$" -- \ufdd10041 \\';
      const wider = sqliteTable("holdings", { odd: text().default(odd) });
      await write(insert(holdings, [{ owner: "a", asset: 1 }]));
      await write({ type: "add-column", table: wider, column: describeTable(wider).columns[0] });
      expect(await db.select().from(wider)).toEqual([{ odd }]);
      const query = sql`SELECT '\\' AS a, -- the owner's
        ${odd} AS b, /* "x */ ${1} AS c, '"' AS d`;
      expect(await db.values(query)).toEqual([["\\", odd, 1, '"']]);
    });

    test("a parameter inside quotes or a comment is refused", async () => {
      const { db } = await prepared();
      for (const query of [sql`SELECT '%${"a"}%' AS a, ${"b"} AS b`, sql`SELECT 1 AS a -- ${"\n, 2"}`])
        await expect(db.values(query)).rejects.toMatchObject({ kind: "other" });
    });
  });

  describe("reads", () => {
    test("put null first, and order text by its bytes", async () => {
      const { write, db } = await prepared();
      const notes = [null, "", " b", "B", "_", "a", "a b", "ab", "é", "😀"];
      await write(
        insert(
          accounts,
          notes.map((note, id) => account(-id, { note })),
        ),
      );
      const ordered = async (order) => (await db.select().from(accounts).orderBy(order)).map(({ note }) => note);
      expect([await ordered(accounts.note), await ordered(desc(accounts.note))]).toEqual([notes, notes.toReversed()]);
    });

    test("find any text by itself, and booleans by a value, a list or a tuple", async () => {
      const { write, db } = await prepared();
      const texts = ["a\0", "a\ufdd10000", "a", "NULL", "\\u0000", "{a,b}", "$1 ? --", "';"];
      const rows = texts.map((text, id) => ({ id, text, json: [text, "\ud800"], flag: id === 0 }));
      await write(insert(everything, rows));
      const found = (where) => db.select().from(everything).where(where).orderBy(everything.id);
      for (const row of rows) expect(await found(eq(everything.text, row.text))).toMatchObject([row]);
      expect(await found(inList(everything.text, texts))).toMatchObject(rows);
      const { flag, id } = everything;
      for (const where of [
        eq(flag, true),
        inList(flag, [1]),
        inTuples([flag, id], [[1, 0]]),
        compareCells([flag, id], ">", [0, 99]),
      ])
        expect(await found(where)).toMatchObject([rows[0]]);
    });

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
