// What every store must do with declared tables and the commit log. Like `contract.ts`, it knows only the interface.
import { getTableName, gt, sql } from "drizzle-orm";
import { check, index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { ConfigError } from "../../../src/core/errors.ts";
import { applySchema } from "../../../src/store/apply-schema.ts";
import { logHolds, readLog, trimLog } from "../../../src/store/commit-log.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { fingerprint } from "../../../src/store/declared.ts";
import { countRows, dropSomeRows, finishDrop, storedSources } from "../../../src/store/drop.ts";
import { FencedError } from "../../../src/store/errors.ts";
import { pointParts, points, segments, series } from "../../../src/store/grid.ts";
import { commit, loadAllProgress, loadProgress, startProgress } from "../../../src/store/progress.ts";
import { commits, KEYS_PER_SOURCE } from "../../../src/store/schema.ts";
import { shared } from "../../../src/store/table.ts";
import { insert, stage } from "../../../src/store/write.ts";

const vaults = (columns = {}, extra = undefined) => {
  const all = { id: integer().primaryKey(), owner: text(), ...columns };
  return sqliteTable("vaults", Object.fromEntries(Object.entries(all).filter(([, column]) => column)), extra);
};

const notes = shared(sqliteTable("notes", { id: integer().primaryKey(), source: text().notNull() }), {
  column: "source",
  holds: "id",
});

const ROWS = [
  { id: 1, owner: "a" },
  { id: 2, owner: "a" },
];

export function schemaContract(open) {
  async function opened() {
    const store = await open();
    const db = openDatabase(store);
    async function write(id, work) {
      const base = (await loadProgress(db, id)) ?? (await startProgress(store, id, "net", 0));
      return (await commit(store, base, { state: {}, ...work }, 0)).progress;
    }
    const declare = (table, more) => applySchema(store, [{ id: "mine", tables: [table], ...more }]);
    const stored = async (name = "vaults") => (await store.storedTables([name]))[0];
    return { store, db, write, declare, stored, all: (table) => db.select().from(table).orderBy(table.id) };
  }

  async function filled(table = vaults()) {
    const setup = await opened();
    await setup.declare(table);
    await setup.write("mine", { writes: [insert(table, ROWS)] });
    return setup;
  }

  describe("declared tables", () => {
    test("are created, and noted by a fingerprint that another config does not have", async () => {
      const { store, stored } = await opened();
      const sources = [{ id: "mine", tables: [vaults({}, (t) => [index("by_owner").on(t.owner)])] }];
      expect((await store.inspect()).fingerprint).toBeNull();
      await applySchema(store, sources);
      expect(await store.inspect()).toMatchObject({ pending: [], fingerprint: await fingerprint(sources) });
      expect(await fingerprint([{ id: "mine", tables: [vaults()] }])).not.toBe(await fingerprint(sources));
      expect(await stored()).toMatchObject({ primaryKey: ["id"], hasRows: false, indexes: [{ unique: false }] });
    });

    test("gain columns, with their defaults, and keep their rows", async () => {
      const { declare, all } = await filled();
      const wider = vaults({ note: text(), level: integer().notNull().default(3) });
      await declare(wider);
      expect(await all(wider)).toEqual(ROWS.map((row) => ({ ...row, note: null, level: 3 })));
    });

    test("gain, change and lose indexes, and one that is only renamed is left alone", async () => {
      const { declare, stored } = await filled(vaults({}, (t) => [index("one").on(t.owner).where(gt(t.id, 1))]));
      const { indexes } = await stored();
      await declare(vaults({}, (t) => [index("two").on(t.owner).where(gt(t.id, 1))]));
      expect((await stored()).indexes).toEqual(indexes);
      await declare(vaults({}, (t) => [uniqueIndex("two").on(t.owner, t.id)]));
      expect((await stored()).indexes).toMatchObject([{ unique: true }]);
      await declare(vaults());
      expect((await stored()).indexes).toEqual([]);
    });

    test("take a constraint or an expression that their rows fit", async () => {
      const { store, declare, all } = await filled();
      const columns = { owner: text().notNull(), answer: integer().notNull().default(sql`6 * 7`) };
      const strict = vaults(columns, (t) => [check("positive", gt(t.id, 0))]);
      await declare(strict);
      expect(await all(strict)).toEqual(ROWS.map((row) => ({ ...row, answer: 42 })));
      for (const row of [{ id: 3 }, { id: -1, owner: "b" }])
        await expect(store.write([insert(strict, [row])])).rejects.toMatchObject({ kind: "constraint" });
    });

    const LOSSY = [
      ["a column that is gone", () => vaults({ owner: null }), "vaults.owner is no longer declared"],
      ["a renamed column", () => vaults({ owner: text("holder") }), "vaults.owner is no longer declared"],
      ["another type", () => vaults({ owner: integer() }), "vaults.owner would change its type"],
      ["text read as JSON", () => vaults({ owner: text({ mode: "json" }) }), "vaults.owner would change its type"],
      ["a new required column", () => vaults({ size: text().notNull() }), "vaults.size is new"],
      ["another key", () => vaults({ id: integer(), owner: text().primaryKey() }), "primary key of vaults"],
      ["a unique index that the rows break", () => vaults({ owner: text().unique() }), "vaults.owner"],
    ];

    test.each(LOSSY)("with rows refuse %s by name, and stay as they are", async (_, changed, words) => {
      const { declare, all } = await filled();
      const error = await declare(changed()).catch((error) => error);
      expect([error instanceof ConfigError, error.message]).toEqual([true, expect.stringContaining(words)]);
      await declare(vaults());
      expect(await all(vaults())).toEqual(ROWS);
    });

    test.each(LOSSY)("without rows take %s", async (_, changed) => {
      const { declare, all } = await opened();
      await declare(vaults());
      await declare(changed());
      expect(await all(changed())).toEqual([]);
    });

    test("that are derived stay readable in any shape, until a rebuild replaces them", async () => {
      const { declare, all } = await filled();
      const changed = vaults({ owner: null, size: text().notNull().unique() });
      await declare(changed, { derivedTables: [changed] });
      expect([await all(changed), await all(vaults())]).toEqual([[1, 2].map((id) => ({ id, size: null })), ROWS]);
    });

    test("do not take over the rows of a source that has left the config", async () => {
      const { store } = await filled();
      const theirs = vaults({ owner: null });
      const sources = [{ id: "other", tables: [theirs], derivedTables: [theirs] }];
      await expect(applySchema(store, sources)).rejects.toThrow("`tidemark drop mine`");
    });

    test("keep their rows when the config no longer has them", async () => {
      const { store, all } = await filled();
      await applySchema(store, [{ id: "other", tables: [] }]);
      expect(await all(vaults())).toEqual(ROWS);
    });
  });

  describe("a former id", () => {
    test("hands over progress and rows, and fences its writer", async () => {
      const { store, db, write, all } = await opened();
      await applySchema(
        store,
        ["old", "other"].map((id) => ({ id, tables: [notes] })),
      );
      const rows = [
        { id: 1, source: "old" },
        { id: 2, source: "other" },
      ];
      const before = await write("old", { state: 7, writes: [insert(notes, rows)] });
      // As when the source was first renamed without it, and has stored nothing since.
      await startProgress(store, "new", "net", 0);
      await applySchema(store, [{ id: "new", formerId: "old", tables: [notes] }]);
      expect([...(await loadAllProgress(db)).values()]).toMatchObject([
        { source: "new", number: before.number, state: 7 },
      ]);
      expect((await all(notes)).map(({ source }) => source)).toEqual(["new", "other"]);
      await expect(commit(store, before, {}, 0)).rejects.toThrow(FencedError);
    });

    test("is refused while both ids have data", async () => {
      const { store, write } = await filled();
      await write("new", {});
      const sources = [{ id: "new", formerId: "mine", tables: [vaults()] }];
      await expect(applySchema(store, sources)).rejects.toThrow("Both new and its formerId mine have stored data");
    });
  });

  describe("a drop", () => {
    const find = async (db, id) => (await storedSources(db)).find(({ progress }) => progress.source === id);
    const pointsOf = (number, count) =>
      range(count).map((ts) => ({ key: number * KEYS_PER_SOURCE + ts, block: 1, blockTime: 1, readings: {} }));

    test("deletes one source's rows in pieces, fences its writer, and leaves the others'", async () => {
      const { store, db, write, stored } = await opened();
      const other = { id: "other", tables: [points, pointParts, series, segments, notes] };
      await applySchema(store, [other, { id: "mine", tables: [...other.tables, vaults()] }]);
      const change = { ranges: [] };
      await write("other", { change, writes: [insert(points, pointsOf(1, 3)), insert(notes, [{ source: "other" }])] });
      const writes = [insert(points, pointsOf(2, 41_000)), insert(notes, [{ source: "mine" }]), insert(vaults(), ROWS)];
      const writer = await write("mine", { change, writes: [...writes, ...stage([vaults()])] });
      await applySchema(store, [other]);

      const counts = (await countRows(db, await find(db, "mine"))).map(({ name, rows }) => [name, rows]);
      expect(Object.fromEntries(counts)).toEqual({ notes: 1, tidemark_commits: 1, tidemark_points: 10_000, vaults: 2 });
      expect(await dropSomeRows(store, await find(db, "mine"), 0)).toBe(false);
      await expect(commit(store, writer, {}, 0)).rejects.toThrow(FencedError);
      expect(await dropSomeRows(store, await find(db, "mine"), 0)).toBe(true);
      await finishDrop(store, await find(db, "mine"));
      await applySchema(store, [other]);

      expect([...(await loadAllProgress(db)).keys()]).toEqual(["other"]);
      expect(await Promise.all([points, notes, commits].map((table) => db.$count(table)))).toEqual([3, 1, 1]);
      expect([await stored("vaults"), await stored("tidemark_staged_vaults")]).toEqual([undefined, undefined]);
    });

    test("keeps a table whose rows may be another source's", async () => {
      const { store, db, write, all } = await filled();
      await applySchema(
        store,
        ["mine", "other"].map((id) => ({ id, tables: [vaults()] })),
      );
      await write("other", {});
      const other = await find(db, "other");
      expect([other.kept, other.shares.map(({ table }) => getTableName(table)).includes("vaults")]).toEqual([
        ["vaults"],
        false,
      ]);
      await dropSomeRows(store, other, 0);
      expect(await all(vaults())).toEqual(ROWS);
    });
  });

  describe("the commit log", () => {
    const changed = (ts) => ({ change: { ranges: [[ts, ts + 1]] } });
    const seen = ({ commits }) =>
      Object.fromEntries([...commits].map(([source, own]) => [source, own.map(({ seq }) => seq)]));

    test("numbers each source's commits apart, and says which sources it cannot answer for", async () => {
      const { db, write } = await filled();
      await write("second", changed(0));
      const first = await readLog(db, null, 10);
      expect(seen(first)).toEqual({});
      for (const id of ["mine", "second", "mine", "third"]) await write(id, changed(1));
      const next = await readLog(db, first.cursor, 10);
      expect([seen(next), seen(await readLog(db, first.cursor, 1))]).toEqual([{ 1: [1, 2], 2: [2] }, { 2: [2] }]);
      expect(seen(await readLog(db, next.cursor, 10))).toEqual({ 1: [], 2: [], 3: [] });

      const ofAnotherHistory = { ...next.cursor, 2: { seq: 2, revision: "another" } };
      expect(seen(await readLog(db, ofAnotherHistory, 10))).toEqual({ 1: [], 3: [] });
      expect([await logHolds(db, first.cursor), await logHolds(db, ofAnotherHistory)]).toEqual([true, false]);
    });

    test("is trimmed for each source, so that a busy one does not push out a quiet one's commits", async () => {
      const { store, db, write } = await filled();
      await write("quiet", changed(0));
      const { cursor } = await readLog(db, null, 0);
      const many = range(1, 10_006).map((seq) => ({ key: KEYS_PER_SOURCE + seq, revision: "r", at: 0, ranges: [] }));
      await commit(
        store,
        { ...(await loadProgress(db, "mine")), lastCommit: 10_005 },
        { writes: [insert(commits, many)] },
        0,
      );
      await store.write([trimLog()]);
      expect([await db.$count(commits), seen(await readLog(db, cursor, 20_000))]).toEqual([10_002, { 2: [] }]);
    });
  });
}
