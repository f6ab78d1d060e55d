import { getTableColumns, getTableName } from "drizzle-orm";
import { integer, sqliteTable } from "drizzle-orm/sqlite-core";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { index, primaryKey, table } from "../../src/index.ts";
import { declarationProblems } from "../../src/store/declared.ts";
import { compareValues } from "../../src/store/page-merge.ts";
import { RowCache } from "../../src/store/row-cache.ts";
import { MAX_BIGINT, MIN_BIGINT } from "../../src/store/user-tables/bigint.ts";
import { COLUMN_TYPES } from "../../src/store/user-tables/column-types.ts";
import { rowChecks } from "../../src/store/user-tables/rows.ts";
import { storedTable } from "../../src/store/user-tables/table.ts";
import { recordEntries } from "../../src/sync/tables/changes.ts";

fc.configureGlobal({ seed: 2027 });

const { bigint, text, json } = COLUMN_TYPES;
const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

test("stored bigints sort as the numbers do, and come back whole", async () => {
  const anyLength = fc
    .tuple(fc.bigInt(MIN_BIGINT, MAX_BIGINT), fc.bigInt(0n, 256n))
    .map(([value, bits]) => value >> bits);
  const property = fc.property(anyLength, anyLength, fc.bigInt(-20n, 20n), (a, far, step) => {
    for (const b of [far, a + step]) {
      expect(byBytes(bigint.encode(a), bigint.encode(b))).toBe(a < b ? -1 : Number(a > b));
    }
    expect(bigint.decode(bigint.encode(a))).toBe(a);
  });
  await fc.assert(property, { numRuns: 2_000 });
});

const awkward = fc.string({ unit: fc.constantFrom(..."a0n-", "\0", "\ufdd0", "\ud83d", "\ude00", "\uff5e", "0000") });

test("any text is stored without a NUL or a lone surrogate, comes back whole, and is merged in the database's order", async () => {
  const property = fc.property(awkward, awkward, (one, other) => {
    const [a, b] = [text.encode(one), text.encode(other)];
    expect(a.isWellFormed() && !a.includes("\0")).toBe(true);
    expect(text.decode(a)).toBe(one);
    expect(Math.sign(compareValues(a, b))).toBe(byBytes(a, b));
  });
  await fc.assert(property, { numRuns: 1_000 });
});

test("JSON keeps bigints apart from the strings that look like them", async () => {
  const member = fc.oneof(
    fc.bigInt(),
    awkward,
    fc.stringMatching(/^-?\d{1,3}n{0,3}$/),
    fc.integer(),
    fc.constant(null),
  );
  await fc.assert(
    fc.property(fc.array(member), (list) => void expect(json.decode(json.encode({ list }))).toEqual({ list })),
  );
});

const id = (t) => ({ id: t.text().primaryKey() });

test("names in SQL are in snake case", () => {
  const swap = table("poolSwap", (t) => ({ ...id(t), amount0In: t.bigint(), _from: t.hex(), tokenURI: t.text("uri") }));
  const names = Object.values(getTableColumns(swap)).map(({ name }) => name);
  expect([getTableName(swap), ...names]).toEqual(["pool_swap", "id", "amount0_in", "_from", "uri"]);
});

test.each([
  ["has no primary key", "a", (t) => ({ id: t.text() })],
  ["more than one primary key", "a", (t) => ({ ...id(t), b: t.text() }), (c) => [primaryKey({ columns: [c.b] })]],
  ["needs another name", "my table", id],
  ["reserved", "tidemarkProgress", id],
  ["a.b c needs another name", "a", (t) => ({ ...id(t), "b c": t.text() })],
  ["fooBar and foo_bar, both foo_bar in SQL", "a", (t) => ({ ...id(t), fooBar: t.text(), foo_bar: t.text() })],
  ["a.b is not one of t.text()", "a", (t) => ({ ...id(t), b: t.text })],
  ["a.b is not one of t.text()", "a", (t) => ({ ...id(t), b: integer() })],
  ["a.b has a default that is not a bigint", "a", (t) => ({ ...id(t), b: t.bigint().default("1") })],
  ["a.b is computed", "a", (t) => ({ ...id(t), b: t.integer().$defaultFn(Date.now) })],
  ["not one of its columns: id", "a", id, (c) => ({ byB: index().on(c.b) })],
  ["neither index().on", "a", id, () => ({ byB: index() })],
  ["JSON has no order", "a", (t) => ({ ...id(t), b: t.json() }), (c) => ({ byB: index().on(c.b) })],
])("a bad table is refused: %s", (message, ...definition) => {
  expect(() => table(...definition)).toThrow(message);
});

test.each([
  [{ big: MAX_BIGINT + 1n }, "a.big cannot hold 1157"],
  [{ big: MIN_BIGINT - 1n }, "from -(2^255) to 2^256 - 1"],
  [{ big: 1e21 }, "a.big cannot hold 1e+21"],
  [{ small: 2n ** 53n }, "use t.bigint()"],
  [{ small: 1.5 }, "a whole number"],
  [{ real: Number.NaN }, "a finite number"],
  [{ hex: "abc" }, 'a.hex cannot hold "abc"'],
  [{ json: { a: new Map() } }, "a.json cannot hold"],
  [{ id: undefined }, "a.id needs a value"],
])("a bad value is refused: %o", (values, message) => {
  const columns = (t) => ({
    ...id(t),
    big: t.bigint(),
    small: t.integer(),
    real: t.real(),
    hex: t.hex(),
    json: t.json(),
  });
  expect(() => rowChecks(table("a", columns)).row({ id: "x", ...values })).toThrow(message);
});

test("a config may have 500 tables", () => {
  const tables = Array.from({ length: 501 }, (_, n) => storedTable(table(`t${n}`, id), "x"));
  expect([...declarationProblems([{ id: "x", tables: tables.slice(1) }])]).toEqual([]);
  expect([...declarationProblems([{ id: "x", tables }])].join()).toContain("501 tables, and the limit is 500");
});

test("sources may share a table only if they declare it alike, and nothing else has its name", () => {
  const owner = (source, declared) => ({ id: source, tables: [storedTable(declared, source)] });
  const problems = (...sources) => [...declarationProblems(sources)].join();
  const wider = table("a", (t) => ({ ...id(t), source: t.hex() }));
  expect(problems(owner("x", table("a", id)), owner("y", table("a", id)))).toBe("");
  expect(problems(owner("x", wider))).toBe("");
  expect(problems(owner("x", table("a", id)), owner("y", wider))).toContain("different tables named a");
  expect(problems(owner("x", wider), owner("y", wider))).toContain("rename your own");
  const plain = { id: "y", tables: [sqliteTable("a", { id: integer().primaryKey() })] };
  expect(problems(owner("x", wider), plain)).toContain("y has one of that name");
});

test.each([
  ["at the head", { head: 100, count: 2_000, length: 50 }, "put"],
  ["far behind the head", { head: 1_000, count: 1, length: 1 }, "summary"],
  ["of very many rows", { head: 100, count: 5_001, length: 1 }, "summary"],
  ["of a very long row", { head: 100, count: 1, length: 300_000 }, "summary"],
])("a commit %s is recorded in entries of bounded size", (_, { head, count, length }, type) => {
  const rows = new RowCache(null);
  const cached = rows.table(storedTable(table("a", id), "x"));
  for (let n = 0; n < count; n++) cached.put({ id: `${n}`.padEnd(length) });
  const { writes, newest } = recordEntries({ cause: "page", from: 90, to: 100, head, rows }, ["a"], 1, 7);
  const entries = writes[0].rows.map(({ events }) => events);
  expect(newest).toBe(7 + entries.length);
  expect(Math.max(...entries.map((entry) => entry.length))).toBeLessThan(33_000);
  const types = entries.flatMap((entry) => JSON.parse(entry)).map(({ data }) => data.type);
  expect(types).toEqual(type === "put" ? Array(count).fill("put") : ["summary"]);
});

test.each(["rowid", "xmin", "ctid", "$inferSelect"])("a column cannot be called %s, which is taken", (name) => {
  expect(() => table("area", (t) => ({ [name]: t.integer().primaryKey() }))).toThrow("not a reserved word");
});
