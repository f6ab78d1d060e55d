import { env } from "cloudflare:workers";
import { blob, integer, real, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { afterEach, expect, test, vi } from "vitest";
import { keysOf, manifestKey } from "../../../src/store/archive/manifest.ts";
import { archivedObjects, takeOverArchive } from "../../../src/store/archive/ownership.ts";
import { decodeParquet, encodeParquet } from "../../../src/store/archive/parquet.ts";
import { rowFormat } from "../../../src/store/archive/row-format.ts";
import { ALL_POSITIONS, GRACE_SECONDS, TableArchive } from "../../../src/store/archive/table-archive.ts";

const JANUARY = Date.UTC(2027, 0) / 1000;
const table = {
  name: "trade",
  columns: [
    { name: "block", type: "integer" },
    { name: "ts", type: "time" },
    { name: "memo", type: "text" },
  ],
  position: "block",
  time: (row) => row[1],
};

/** Two rows to a block, and a block a day. */
const rowsOf = (from, to, memo = "first") =>
  range(from, to).flatMap((block) => ["a", "b"].map((part) => [block, JANUARY + block * 86_400, memo + part]));
const write = (archive, from, until, memo?) => archive.write(from, [{ rows: rowsOf(from, until, memo), until }]);
/** Each write also merges and sweeps. */
const tidy = (archive) => archive.write(1_000, []);
const read = async (archive, positions = ALL_POSITIONS) => (await Array.fromAsync(archive.read(positions))).flat();
const open = (source, options?) => TableArchive.open(env.FILES, source, table, options);
const stored = async (source) => (await env.FILES.list({ prefix: `archive/${source}/` })).objects.map(({ key }) => key);

afterEach(() => vi.useRealTimers());

test("every type reads back as it was written", async () => {
  const columns = ["integer", "real", "boolean", "text", "time"].map((type) => ({ name: type, type, optional: true }));
  const rows = [
    [Number.MAX_SAFE_INTEGER, 0.1, true, "\uFEFFmarked", JANUARY],
    [null, null, null, null, null],
    [Number.MIN_SAFE_INTEGER, -1e300, false, "é\0😀", 0],
    [0, 0, false, "", JANUARY + 0.5],
  ];
  const file = encodeParquet(columns, rows).slice().buffer;
  expect((await Array.fromAsync(decodeParquet(columns, file))).flat()).toEqual(rows);
});

test("a text that comes round after hundreds of others takes a byte or two", () => {
  const rows = range(5_000).map((place) => [`a.series.with.a.long.id.${place % 200}`]);
  expect(encodeParquet([{ name: "id", type: "text" }], rows).length).toBeLessThan(2 * rows.length);
});

test("the rows of a Drizzle table read back whole, also once it has gained a column", async () => {
  const columns = () => ({
    id: integer().primaryKey(),
    flag: integer({ mode: "boolean" }),
    at: integer({ mode: "timestamp_ms" }),
    share: real(),
    detail: text({ mode: "json" }),
    bytes: blob({ mode: "buffer" }),
    amount: blob({ mode: "bigint" }),
  });
  const before = rowFormat(sqliteTable("entry", columns()));
  const after = rowFormat(sqliteTable("entry", { added: text(), ...columns() }));
  const at = new Date("2027-01-04T01:02:03.004Z");
  const row = {
    id: 1,
    flag: false,
    at,
    share: 0.5,
    detail: [{ a: "é" }],
    bytes: Buffer.of(0, 255),
    amount: 2n ** 255n,
  };
  const file = encodeParquet(before.columns, [before.toCells(row)]).slice().buffer;
  const cells = (await Array.fromAsync(decodeParquet(after.columns, file))).flat();
  expect(cells.map(after.toRow)).toEqual([{ added: null, ...row }]);
});

test("files hold a month each, and small ones are merged", async () => {
  const archive = await open("months");
  for (const from of range(0, 40, 5)) await write(archive, from, from + 5);
  await tidy(archive);
  expect(archive.files.map(({ key, rows }) => [key.split("/")[3], rows])).toEqual([
    ["date=2027-01", 62],
    ["date=2027-02", 18],
  ]);
  expect(archive.covered).toEqual([[0, 40]]);
  expect(await read(await open("months"))).toEqual(rowsOf(0, 40));
  expect(await read(archive, [30, 33])).toEqual(rowsOf(30, 33));
});

test("a file ends once it is full, and never within a position", async () => {
  const archive = await open("full", { maxBytes: 1_000 });
  const rows = range(12_000).map((index) => [Math.floor(index / 7), JANUARY, `memo ${index}`]);
  await archive.write(0, [{ rows, until: 2_000 }]);
  expect(archive.files.map((file) => file.rows)).toEqual([5_005, 5_005, 1_990]);
  expect(await read(archive, [714, 716])).toEqual(rows.slice(714 * 7, 716 * 7));
  expect((await Array.fromAsync(archive.read(ALL_POSITIONS, { descending: true }))).flat()).toEqual(rows.toReversed());
});

test("a rewrite replaces only the files that it changes, and they are swept after the grace period", async () => {
  const archive = await open("rewrite");
  await write(archive, 0, 70);
  const [january, february, march] = archive.files.map(({ key }) => key);
  await archive.write(20, [{ rows: [...rowsOf(20, 35), ...rowsOf(35, 37, "second")], until: 40 }]);
  expect(await read(archive)).toEqual([...rowsOf(0, 35), ...rowsOf(35, 37, "second"), ...rowsOf(40, 70)]);
  expect(archive.files.map(({ key }) => key)).toEqual([january, expect.not.stringContaining(february), march]);

  await env.FILES.put("archive/rewrite/trade/unknown.parquet", "not listed, and so not swept");
  await tidy(archive);
  expect(await stored("rewrite")).toContain(february);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + GRACE_SECONDS * 1000 });
  await tidy(archive);
  expect(await stored("rewrite")).toEqual([...archive.files.map(({ key }) => key), expect.stringContaining("unknown")]);
});

/** Writes the files, and ends before the manifest. */
async function crash(source, from, until) {
  const dying = {
    get: (key) => env.FILES.get(key),
    head: (key) => env.FILES.head(key),
    put: (key, ...rest) => (key.endsWith(".json") ? Promise.reject(new Error("Ended")) : env.FILES.put(key, ...rest)),
  };
  await expect(write(await TableArchive.open(dying, source, table), from, until, "lost")).rejects.toThrow("Ended");
}

/** What cycles do over more than the grace period. */
async function sweep(archive) {
  await archive.check();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + GRACE_SECONDS * 1000 });
  await tidy(archive);
}

test("files that a crash left unlisted are swept once their positions are archived", async () => {
  await crash("crashed", 0, 40);
  const archive = await open("crashed");
  await write(archive, 0, 31);
  await sweep(archive);
  expect(await stored("crashed")).toEqual([archive.files[0].key, expect.stringContaining("/31-39-0-")]);
  await write(archive, 31, 40);
  await sweep(archive);
  expect(await stored("crashed")).toEqual(keysOf(archive.files));
  expect(await read(archive)).toEqual(rowsOf(0, 40));
});

test("no file is swept that a writer may yet list, whose manifest was lost, or that a renamed source has", async () => {
  await write(await open("unswept"), 0, 5);
  await takeOverArchive(env.FILES, { id: "renamed", formerId: "unswept" });
  await write(await open("unswept"), 31, 35);
  await env.FILES.delete(manifestKey({ source: "unswept", table: "trade" }));
  const archive = await open("unswept");
  await write(archive, 0, 5, "second");
  await crash("unswept", 0, 5);
  const before = await stored("unswept");
  expect(before).toHaveLength(4);
  await sweep(archive);
  await sweep(await open("renamed"));
  expect(await stored("unswept")).toEqual(before);
});

test.each([
  ["merged", [5, 10]],
  ["cut", [2, 3]],
])("a file that is %s stays, unless R2 gives back its successor", async (source, [from, until]) => {
  await write(await open(source), 0, 5);
  const spoiling = {
    get: (key) => env.FILES.get(key),
    put: (key, ...rest) => env.FILES.put(key, ...(key.includes("/0-") ? [""] : rest)),
  };
  await expect(write(await TableArchive.open(spoiling, source, table), from, until, "second")).rejects.toThrow(
    "replaces nothing",
  );
  expect(await read(await open(source))).toEqual(rowsOf(0, 5));
});

test("a writer that has been replaced cannot change the manifest", async () => {
  for (const from of [0, 10]) {
    const [old, current] = [await open("fenced"), await open("fenced")];
    await write(current, from, from + 10);
    await expect(write(old, 0, 5, "stale")).rejects.toThrow("Another instance");
  }
  expect(await read(await open("fenced"))).toEqual(rowsOf(0, 20));
});

test("a damaged file is reported with its positions, and can be written anew", async () => {
  await write(await open("damaged"), 0, 40);
  const archive = await open("damaged");
  await env.FILES.put(archive.files[1].key, "damaged");
  await expect(archive.check()).rejects.toMatchObject({ name: "DamagedFileError", range: [31, 40] });
  await expect(read(archive)).rejects.toMatchObject({ name: "DamagedFileError", range: [31, 40] });
  await write(archive, 31, 40);
  await archive.check();
  expect(await read(archive)).toEqual(rowsOf(0, 40));
  await archive.remove([10, 35]);
  expect(archive.covered).toEqual([
    [0, 10],
    [35, 40],
  ]);
  expect(await read(archive)).toEqual([...rowsOf(0, 10), ...rowsOf(35, 40)]);
});

test("a renamed source keeps its files, also when a new source with its old id is dropped", async () => {
  await write(await open("before"), 0, 40);
  await takeOverArchive(env.FILES, { id: "after", formerId: "before" });
  await write(await open("before"), 50, 55);
  await env.FILES.delete(await archivedObjects(env.FILES, "before"));
  expect((await open("before")).files).toEqual([]);
  expect(await read(await open("after"))).toEqual(rowsOf(0, 40));
  await env.FILES.delete(await archivedObjects(env.FILES, "after"));
  expect((await env.FILES.list()).objects).toEqual([]);
});
