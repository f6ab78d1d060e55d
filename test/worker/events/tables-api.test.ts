import { desc, eq, gt, sum } from "drizzle-orm";
import { range } from "es-toolkit";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { exactSum, index, paginate, primaryKey, table } from "../../../src/index.ts";
import { onPostgres } from "../support/database.ts";
import { ADMIN } from "../support/deployment.ts";
import { allItems, deployIdle, fill, idleSource } from "./tables-support.ts";

const account = table(
  "account",
  (t) => ({
    address: t.hex().primaryKey(),
    balance: t.bigint().notNull(),
    displayName: t.text(),
    limit: t.integer(),
    extra: t.json(),
    isPool: t.boolean().notNull().default(false),
    share: t.real(),
  }),
  (c) => ({ byBalance: index().on(c.balance), byName: index().on(c.displayName), byLimit: index().on(c.limit) }),
);

const position = table(
  "position",
  (t) => ({ pool: t.integer(), owner: t.text(), size: t.bigint(), note: t.text(), open: t.boolean().notNull() }),
  (c) => [primaryKey({ columns: [c.pool, c.owner] }), index().on(c.size, c.note), index().on(c.open, c.size)],
);

const hex = (number) => `0x${number.toString(16).padStart(6, "0")}`;
const [MIN, MAX] = [-(2n ** 255n), 2n ** 256n - 1n];
const order = (a, b) => (a < b ? -1 : Number(a > b));

async function withAccounts(rows, more) {
  const worker = await deployIdle([idleSource("a", { account, position })], more);
  await fill(account, "a", rows);
  return worker;
}

test("every type comes back as it was written, under its declared name", async () => {
  const displayName = "a\0b \ud800 \ufdd00041 \u{1f600}";
  const extra = { amounts: [MAX, -1n], text: "5n", nul: "\0" };
  const first = { address: "0xAbCd", balance: MIN, displayName, limit: 2 ** 53 - 1, extra, isPool: true, share: 0.1 };
  // Many rows are written in another way than few.
  const worker = await withAccounts([first, ...range(50).map((n) => ({ address: hex(0xf00000 + n), balance: MAX }))]);
  const page = await worker.json("/v1/tables/account?limit=2");
  expect(Object.keys(page)).toEqual(["items", "next", "block", "freshness"]);
  expect(page.items).toEqual([
    { ...first, address: "0xabcd", balance: `${MIN}`, extra: { ...extra, amounts: [`${MAX}`, "-1"] } },
    { address: "0xf00000", balance: `${MAX}`, displayName: null, limit: null, extra: null, isPool: false, share: null },
  ]);
  for (const filter of ["address=0xABCD", "address.in=0XaBcD,0x00", "displayName.lt=b", "limit.eq=9007199254740991"]) {
    expect((await worker.json(`/v1/tables/account?${filter}`)).items, filter).toEqual([page.items[0]]);
  }
});

test("bigints are ordered and compared exactly, in the API and in SQL", async () => {
  const edges = range(78).flatMap((power) => [-1n, 0n].map((step) => 10n ** BigInt(power) + step));
  const random = await fc.sample(fc.bigInt({ min: MIN, max: MAX }), { seed: 2027, numRuns: 100 });
  const values = [MIN, MAX, ...random, ...edges, ...edges.map((edge) => -edge).filter((edge) => edge >= MIN)];
  const worker = await withAccounts(values.map((balance, n) => ({ address: hex(n), balance })));
  const sorted = values.toSorted(order);
  const balances = async (query) =>
    (await allItems(worker, "/v1/tables/account", query)).map((one) => BigInt(one.balance));

  expect(await balances({ order: "balance" })).toEqual(sorted);
  expect(await balances({ order: "-balance", "balance.gt": "-1000", "balance.lte": `${2n ** 64n}`, limit: 9 })).toEqual(
    sorted.filter((value) => value > -1000n && value <= 2n ** 64n).toReversed(),
  );
  expect(await balances({ "balance.in": sorted.slice(0, 150).join(), order: "balance" })).toEqual(
    sorted.filter((value) => value <= sorted[149]),
  );
  const rows = await worker.query(
    `SELECT ${onPostgres ? "balance" : "ltrim(balance, char(9, 32))"} AS exact, balance + 0 AS number FROM account ORDER BY balance`,
  );
  expect(rows.map(({ exact }) => exact)).toEqual(sorted.map(String));
  expect(rows.every(({ exact, number }) => Math.abs(number - exact) <= Math.abs(exact) * 1e-15)).toBe(true);
  expect(await worker.query("SELECT sum(balance) AS total FROM account WHERE balance + 0 BETWEEN -10 AND 99")).toEqual([
    { total: Number(sorted.filter((value) => value >= -10n && value <= 99n).reduce((a, b) => a + b)) },
  ]);
});

describe("pages give each matching row once, in order", () => {
  const owners = ["", "a", "b", "\uff5e", "\u{1f600}"];
  const row = fc.record({
    pool: fc.integer({ min: -1, max: 2 }),
    owner: fc.constantFrom(...owners),
    size: fc.constantFrom(null, -10n, -9n, 0n, 2n ** 70n),
    note: fc.constantFrom(null, "x", "y"),
    open: fc.boolean(),
  });
  const rows = fc.uniqueArray(row, { selector: ({ pool, owner }) => `${pool} ${owner}`, minLength: 6, maxLength: 10 });
  /** Each with the fields that order it, and the rows that it matches. */
  const queries = [
    [{}, "pool", () => true],
    [{ "pool.gt": -1 }, "pool", ({ pool }) => pool > -1],
    [{ "pool.in": "2,-1,1" }, "pool", ({ pool }) => pool !== 0],
    [{ "pool.in": "0,1" }, "owner", ({ pool }) => pool === 0 || pool === 1],
    [{ pool: 1, open: "true" }, "owner", ({ pool, open }) => pool === 1 && open],
    [{}, "size", () => true],
    [{ "size.lt": 1 }, "size", ({ size }) => size !== null && size < 1n],
    [{ "size.gte": -9 }, "pool", ({ size }) => size !== null && size >= -9n],
    [{ "size.in": "0,-9,-10" }, "note", ({ size }) => size !== null && size <= 0n],
    [{ open: "false" }, "size", ({ open }) => !open],
  ];
  const rank = (item, field) => {
    if (field === "owner") return owners.indexOf(item.owner);
    return item[field] === null ? -Infinity : field === "note" ? item.note.charCodeAt(0) : Number(item[field]);
  };
  const name = ({ source, pool, owner }) => `${source} ${pool} ${owner}`;

  async function check(numRuns) {
    const worker = await deployIdle([idleSource("b", { position }), idleSource("a", { position })]);
    const property = fc.asyncProperty(rows, rows, fc.integer({ min: 1, max: 5 }), async (a, b, limit) => {
      await Promise.all([fill(position, "a", a), fill(position, "b", b)]);
      const all = Object.entries({ a, b }).flatMap(([source, some]) => some.map((one) => ({ ...one, source })));
      for (const [filters, field, matches] of queries) {
        const read = (order) => allItems(worker, "/v1/tables/position", { ...filters, order, limit });
        const items = await read(field);
        expect(items.map(name).sort()).toEqual(all.filter(matches).map(name).sort());
        const ranks = items.map((item) => rank(item, field));
        expect(ranks).toEqual(ranks.toSorted(order));
        expect(await read(`-${field}`)).toEqual(items.toReversed());
      }
    });
    await fc.assert(property, { seed: 2027, numRuns, endOnFailure: true });
  }

  test("of two sources, with nulls and ties", () => check(1));
  test("for many tables", { tags: "slow" }, () => check(12));
});

test("a page reads about as many rows as it has, however deep, and a second filter a bounded number", async () => {
  const routes = (app) =>
    app.get("/v1/largest", async (c) => {
      const limit = Number(c.req.query("limit"));
      return c.json({ items: await c.var.db.select().from(position).orderBy(desc(position.size)).limit(limit) });
    });
  const worker = await deployIdle([idleSource("a", { position }), idleSource("b", { position })], { routes });
  const rows = range(4_500).map((n) => ({ pool: n % 3, owner: `o${n}`, size: BigInt(n % 1_500), open: n % 900 === 0 }));
  await Promise.all([fill(position, "a", rows), fill(position, "b", rows.slice(1_000))]);
  for (const query of [
    "",
    "order=-size",
    "pool=1&order=-owner",
    "pool.in=0,2",
    "pool.in=0,2&order=owner",
    "size.gt=9",
  ]) {
    const { next } = await worker.json(`/v1/tables/position?${query}&limit=1000`);
    worker.d1.reset();
    expect((await worker.json(`/v1/tables/position?${query}&limit=10&cursor=${next}`)).items).toHaveLength(10);
    expect(worker.d1.rowsRead, query).toBeGreaterThan(10);
    expect(worker.d1.rowsRead, query).toBeLessThan(250);
  }
  worker.d1.reset();
  expect((await worker.json("/v1/largest?limit=10")).items).toHaveLength(10);
  expect(worker.d1.rowsRead).toBeLessThan(250);
  const rare = { "size.gte": 1_499, order: "pool" };
  expect(await worker.json(`/v1/tables/position?${new URLSearchParams(rare)}`)).toMatchObject({
    next: expect.any(String),
  });
  expect(await allItems(worker, "/v1/tables/position", rare)).toHaveLength(6);
});

test("many filters, each with a list, fit into a query", async () => {
  const fields = range(21).map((n) => `c${n}`);
  const wide = table(
    "wide",
    (t) => ({ id: t.integer().primaryKey(), ...Object.fromEntries(fields.map((field) => [field, t.integer()])) }),
    (c) => fields.map((field) => index().on(c[field])),
  );
  const worker = await deployIdle([idleSource("a", { wide })]);
  const rows = [0, 1, 999].map((id) => ({ id, ...Object.fromEntries(fields.map((field) => [field, id])) }));
  await fill(wide, "a", rows);
  for (const [count, length] of [
    [7, 16],
    [20, 5],
    [8, 200],
  ]) {
    const filters = Object.fromEntries(fields.slice(0, count).map((field) => [`${field}.in`, range(length).join()]));
    expect(await allItems(worker, "/v1/tables/wide", { ...filters, limit: 1 })).toEqual(rows.slice(0, 2));
  }
  const { error } = await worker.json(`/v1/tables/wide?${fields.map((field) => `${field}=0`).join("&")}`);
  expect(error).toEqual({ code: "bad_parameter", message: "c20: expected at most 20 filters in all" });
});

test("a long text in the order does not make a long cursor", async () => {
  const rows = range(3).map((n) => ({ address: hex(n), balance: 0n, displayName: `${"x".repeat(50_000)}${2 - n}` }));
  const worker = await withAccounts(rows);
  expect((await worker.json("/v1/tables/account?order=displayName&limit=1")).next.length).toBeLessThan(200);
  const items = await allItems(worker, "/v1/tables/account", { order: "displayName", limit: 1 });
  expect(items.map(({ address }) => address)).toEqual([2, 1, 0].map(hex));
});

test("large rows come whole, in pages of 8 MB", { tags: "slow" }, async () => {
  const large = "x".repeat(900_000);
  const rows = range(24).map((n) => ({ address: hex(n), balance: 1n, limit: n, extra: n < 4 ? null : [large, n] }));
  const worker = await withAccounts(rows.slice(0, 5));
  expect(await worker.json("/v1/tables/account")).toMatchObject({ items: { length: 5 }, next: null });
  await fill(account, "a", rows);
  for (const query of [{}, { balance: 1, "limit.gte": 0, order: "address" }]) {
    expect((await worker.json(`/v1/tables/account?${new URLSearchParams(query)}`)).items).toHaveLength(12);
    const items = await allItems(worker, "/v1/tables/account", query);
    expect(items.map(({ extra }) => extra?.[0] === large && extra[1])).toEqual(rows.map((_, n) => n >= 4 && n));
  }
});

test("a table with the most columns, all of text, is served", async () => {
  const fields = range(98).map((n) => `c${n}`);
  const wide = table("wide", (t) => ({
    id: t.hex().primaryKey(),
    ...Object.fromEntries(fields.map((field) => [field, t.text()])),
  }));
  const worker = await deployIdle([idleSource("a", { wide })]);
  const row = { id: "0x01", ...Object.fromEntries(fields.map((field) => [field, field])) };
  await fill(wide, "a", [row]);
  expect(await allItems(worker, "/v1/tables/wide")).toEqual([row]);
});

test("a request that cannot be served says why", async () => {
  const worker = await withAccounts(range(3).map((n) => ({ address: hex(n), balance: 1n })));
  const { next } = await worker.json("/v1/tables/account?limit=1");
  const refusals = {
    "account?isPool=true": "add index().on(c.isPool)",
    "account?order=-share": "add index().on(c.share)",
    "account?balance=1&share.gt=1": "add index().on(c.balance, c.share)",
    "account?displayName=a&order=balance": "add index().on(c.displayName, c.balance)",
    "position?owner=a": "add index().on(c.owner)",
    "account?balanse=1": "balanse: no such parameter. Did you mean balance?",
    "account?balance.gte=1&balance.gte=2": "expected it only once",
    "account?order=balanse": "Did you mean balance?",
    "account?order=": "order: expected one column",
    "account?balance=1.5": "balance: expected a whole number",
    [`account?balance.lt=${MAX + 1n}`]: "balance.lt: expected a whole number",
    "account?address=abc": "address: expected 0x",
    "account?address.in=": "address.in: expected 0x",
    "account?extra=1": "JSON cannot be filtered",
    "account?limit=0": "limit:",
    "account?source=a": "source: no such parameter",
    "account?cursor=nonsense": "cursor: expected the `next`",
    [`account?order=-address&cursor=${next}`]: "cursor: expected the `next`",
  };
  for (const [path, message] of Object.entries(refusals)) {
    const response = await worker.fetch(`/v1/tables/${path}`);
    expect([response.status, (await response.json()).error?.message], path).toEqual([
      400,
      expect.stringContaining(message),
    ]);
  }
  const missing = await worker.fetch("/v1/tables/acount?limit=1");
  expect([missing.status, (await missing.json()).error.message]).toEqual([
    404,
    "There is no table acount. Did you mean account?",
  ]);
});

test("in CSV a chain's text stays text, and the next page is in the Link header", async () => {
  const first = { address: "0x01", balance: -5n, displayName: '=1+"2"', extra: { a: 1n } };
  const worker = await withAccounts([first, { address: "0x02", balance: 0n }]);
  const response = await worker.fetch("/v1/tables/account?format=csv&limit=1");
  expect(await response.text()).toBe(
    `address,balance,displayName,limit,extra,isPool,share\n0x01,-5,"'=1+""2""",,"{""a"":""1""}",false,\n`,
  );
  const [, link] = /<(.+)>/.exec(response.headers.get("Link"));
  expect(await (await worker.fetch(`/v1/tables/account${link}`)).text()).toContain("\n0x02,0,");
});

test("the tables are listed and described, and a private source's rows need the token", async () => {
  const routes = (app) => app.get("/v1/mine", async (c) => c.json({ rows: await c.var.db.select().from(account) }));
  const sources = [idleSource("a", { account }), idleSource("b-2", { account, position }, { private: true })];
  const worker = await deployIdle(sources, { routes });
  for (const source of ["a", "b-2"]) await fill(account, source, [{ address: "0x01", balance: 1n }]);

  const { tables } = await worker.json("/v1/tables");
  expect(tables).toMatchObject([{ name: "account", sources: ["a", "b-2"], primaryKey: ["address", "source"] }]);
  expect(tables[0].columns).toContainEqual({ name: "balance", type: "bigint", notNull: true });
  expect((await worker.json("/v1/tables", { headers: ADMIN })).tables).toHaveLength(2);
  for (const path of ["tables/account", "tables/account?source=b-2", "tables/position", "mine"]) {
    expect((await worker.fetch(`/v1/${path}`)).status, path).toBe(401);
    const allowed = await worker.fetch(`/v1/${path}`, { headers: ADMIN });
    expect([allowed.status, allowed.headers.get("Cache-Control")], path).toEqual([200, "private, no-store"]);
  }
  expect(await worker.json("/v1/tables/account?source=a")).toMatchObject({ items: [{ source: "a" }], block: null });

  const { get } = (await worker.json("/openapi.json")).paths["/v1/tables/account"];
  const item = get.responses[200].content["application/json"].schema.properties.items.items;
  expect(item.properties).toMatchObject({
    balance: { type: "string" },
    limit: { type: ["integer", "null"] },
    source: {},
  });
  expect(get.parameters.map(({ name }) => name)).toEqual(expect.arrayContaining(["balance.gte", "order", "maxLag"]));
});

test("a user's own route reads the rows of all sources, with types, paging and freshness", async () => {
  function routes(app) {
    app.get("/v1/top", async (c) =>
      c.json(await paginate(c, c.var.db.select().from(account), { key: account.balance, order: "desc" })),
    );
    app.get("/v1/rich", async (c) => {
      const rich = c.var.db.select({ source: account.source, balance: account.balance }).from(account);
      const rows = await rich.where(gt(account.balance, 9n)).orderBy(desc(account.balance), account.source).limit(2);
      const [{ total }] = await c.var.db
        .select({ total: exactSum(account.balance) })
        .from(account)
        .where(eq(account.address, "0x0A"));
      return c.json({ rows, next: rows[0].balance + 1n, total });
    });
  }
  // More sources than D1 allows terms in one UNION.
  const ids = [..."abcdefg"];
  const worker = await deployIdle(
    ids.map((id) => idleSource(id, { account })),
    { routes },
  );
  for (const id of ids)
    await fill(account, id, [
      { address: "0x0a", balance: 9n },
      { address: "0x0b", balance: 10n ** 30n },
    ]);

  const balance = `${10n ** 30n}`;
  expect(await worker.json("/v1/rich")).toEqual({
    rows: [
      { source: "a", balance },
      { source: "b", balance },
    ],
    next: `${10n ** 30n + 1n}`,
    total: "63",
    freshness: expect.objectContaining({ stale: true, complete: false }),
  });
  const items = await allItems(worker, "/v1/top", { limit: 3 });
  expect(items.map((item) => `${item.balance} ${item.source}`)).toEqual(
    [balance, 9].flatMap((one) => ids.toReversed().map((id) => `${one} ${id}`)),
  );
});

test("an own route adds bigints exactly, and never gets a sum that is rounded", async () => {
  const totals = (add) => async (c) => {
    const query = c.var.db.select({ total: add(position.size) }).from(position);
    return c.json({ totals: await query.groupBy(position.pool).orderBy(position.pool) });
  };
  const routes = (app) => app.get("/v1/exact", totals(exactSum)).get("/v1/plain", totals(sum));
  const worker = await deployIdle([idleSource("a", { position })], { routes });
  const random = await fc.sample(fc.bigInt({ min: MIN, max: MAX }), { seed: 2027, numRuns: 50 });
  const pools = [[MAX, MAX, 1n], [10n ** 30n, 1n, -(10n ** 30n), null], [MIN, -1n], [0n], random, [null]];
  const rows = pools.flatMap((sizes, pool) => sizes.map((size, n) => ({ pool, owner: `${n}`, size, open: true })));
  await fill(position, "a", rows);
  const expected = pools.slice(0, -1).map((sizes) => ({ total: String(sizes.reduce((a, b) => a + (b ?? 0n))) }));
  expect((await worker.json("/v1/exact")).totals).toEqual([...expected, { total: null }]);
  const plain = await worker.json("/v1/plain");
  if (onPostgres) expect(plain.totals).toEqual([...expected, { total: null }]);
  else expect(plain.error.code).toBe("unavailable");
});

test("an own route that looks up what a column cannot hold answers 400", async () => {
  const find = (c) =>
    c.var.db
      .select()
      .from(account)
      .where(eq(account.address, c.req.param("address")));
  const routes = (app) => app.get("/v1/one/:address", async (c) => c.json({ rows: await find(c) }));
  const worker = await withAccounts([{ address: "0x0a", balance: 1n }], { routes });
  expect((await worker.json("/v1/one/0x0A")).rows).toMatchObject([{ balance: "1" }]);
  expect((await worker.json("/v1/one/nobody")).error).toEqual({
    code: "bad_parameter",
    message: expect.stringContaining('cannot hold "nobody"'),
  });
});
