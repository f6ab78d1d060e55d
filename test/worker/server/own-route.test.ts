import { eq, or, sql } from "drizzle-orm";
import { expect, test } from "vitest";
import { z } from "zod";
import page from "../../../docs/own-route.md?raw";
import { defineConfig, defineList, paginate } from "../../../src/index.ts";
import { engineOrders, enginePositions } from "../../../src/presets/exchange/index.ts";
import { createWorker } from "../../../src/worker.ts";
import { onPostgres, schema } from "../support/database.ts";
import { advance } from "../support/deployment.ts";
import { HOUR, indexer, NEWEST } from "../support/evm.ts";
import { asleep, deployExchange, listAll, READER, sync } from "../support/exchange.ts";
import { routes } from "./own-route.ts";
import code from "./own-route.ts?raw";

const codeOf = async (response) => [response.status, (await response.json()).error?.code];

async function withGrid(own, variables) {
  const { worker } = await indexer({ hours: 30, variables });
  await sync(worker);
  await worker.redeploy(defineConfig({ ...worker.config, routes: own }));
  return worker;
}

async function withExchange(more) {
  const { node, worker } = await deployExchange({ config: defineConfig({ ...asleep(), ...more }) });
  await node.act("trade", { records: 150 });
  await sync(worker);
  return worker;
}

test("the page's example is this one", () => {
  const imported = code.replace("../../../src/index.ts", "tidemark");
  expect(page).toContain(imported.replace("../../../src/presets/exchange/index.ts", "tidemark/exchange"));
});

test("a route that reads a series gets its freshness, maxLag and a check of its parameters", async () => {
  const worker = await withGrid(routes);
  const { points } = await worker.json("/v1/series/supply?interval=1d");
  const response = await worker.fetch("/v1/daily-supply?from=2026-12-20&maxLag=15m");
  expect(response.headers.get("Tidemark-Through")).toBe(NEWEST);
  expect(await response.json()).toMatchObject({
    days: [{ day: "2026-12-20", supply: points.at(-1).value }],
    freshness: { through: NEWEST, stale: false, complete: true },
  });
  for (const [query, message] of [
    ["form=2026-12-20", "form: no such parameter. Did you mean from?"],
    ["from=2026-12-20&from=2026-12-19", "from: expected it only once"],
    ["from=yesterday", expect.stringMatching(/^from: expected an ISO date/)],
  ]) {
    expect((await worker.json(`/v1/daily-supply?${query}`)).error).toEqual({ code: "bad_parameter", message });
  }
  await advance(2 * HOUR);
  expect(await codeOf(await worker.fetch("/v1/daily-supply?maxLag=15m"))).toEqual([503, "stale"]);
});

test("a route that queries a private source's table needs a token, and pages with that source's freshness", async () => {
  const worker = await withExchange({ routes });
  const positions = await listAll(worker, "positions");
  const [{ market }] = positions;
  for (const path of ["/v1/open-interest", `/v1/markets/${market}/traders`]) {
    expect(await codeOf(await worker.fetch(path))).toEqual([401, "unauthorized"]);
  }

  const response = await worker.fetch("/v1/open-interest", { headers: READER });
  expect(response.headers.get("Cache-Control")).toBe("private, no-store");
  const { markets, freshness } = await response.json();
  const open = positions.filter((one) => one.market === market && one.status === "open");
  expect(markets).toContainEqual({ market, positions: open.length });
  expect(freshness.through).toBe((await worker.health("engine")).through);

  const pages = [];
  for (let cursor = ""; cursor !== null; cursor = pages.at(-1).next) {
    const query = `limit=2${cursor && `&cursor=${cursor}`}`;
    pages.push(await worker.json(`/v1/markets/${market}/traders?${query}`, { headers: READER }));
  }
  expect(pages.length).toBeGreaterThan(1);
  expect(pages.flatMap(({ items }) => items.map(({ account }) => account))).toEqual(
    positions.filter((one) => one.market === market).map(({ account }) => account),
  );
});

test("a private table is found however it is named, rows and progress are one read, and nothing can be written", async () => {
  const worker = await withExchange({
    routes(app) {
      const answer = (path, read) => app.get(path, async (c) => c.json({ rows: await read(c.var.db, c) }));
      answer("/raw", (db) =>
        db.values(sql.raw(`select account from (select 1) one, ${onPostgres ? schema : "main"}.ENGINE_ORDERS`)),
      );
      answer("/nested", (db) => db.values(sql`select (select account from ${engineOrders} limit 1) as account`));
      answer("/count", (db) => db.$count(engineOrders));
      answer("/write", (db) => db.values(sql`delete from ${engineOrders} returning seq`));
      answer("/narrowed", (db, c) => {
        const { seq } = engineOrders;
        const query = db
          .select({ seq })
          .from(engineOrders)
          .where(or(eq(seq, 1), eq(seq, 2)));
        return paginate(c, query, { key: seq, order: "desc" });
      });
    },
  });
  for (const path of ["/raw", "/nested", "/count"]) {
    expect((await worker.fetch(path)).status, path).toBe(401);
    expect((await worker.fetch(path, { headers: READER })).status, path).toBe(200);
  }
  const orders = await listAll(worker, "orders");
  expect((await worker.fetch("/write", { headers: READER })).status).toBe(503);

  const batches = [];
  worker.d1.before = (text) => batches.push(text);
  expect((await worker.json("/count", { headers: READER })).rows).toBe(orders.length);
  expect(batches.filter((text) => text.includes("engine_orders"))).toEqual([expect.stringContaining("progress")]);
  const firstTwo = orders.filter(({ seq }) => seq <= 2).map(({ seq }) => ({ seq }));
  expect((await worker.json("/narrowed", { headers: READER })).rows.items).toEqual(firstTwo.reverse());
});

test("no route can answer with stored data and no freshness", async () => {
  const worker = await withGrid((app) => {
    app.get("/v1/binding", async (c) =>
      c.json(await c.env.DB.prepare(onPostgres ? "SELECT 1" : "SELECT * FROM observations").raw()),
    );
    app.get("/bucket", async (c) => c.json({ objects: (await c.env.FILES.list()).objects.length }));
    app.get("/v1/runtime", async (c) => c.json({ sources: (await c.var.runtime.views()).length }));
    app.get("/v1/hello", (c) => c.json({ hello: Object.keys(c.env).length > 0 }));
    const points = (c) => c.var.db.values(sql`select count(*) as points from observations`);
    app.get("/v1/array", async (c) => Response.json(await points(c)));
    app.get("/v1/empty", async (c) => (await points(c)) && c.json({}));
    app.get("/v1/text", async (c) => c.text(String(await points(c))));
  });
  for (const path of ["/v1/binding", "/bucket", "/v1/runtime"]) {
    expect(await codeOf(await worker.fetch(path)), path).toEqual([500, "no_freshness"]);
  }
  expect(await worker.json("/v1/hello")).toEqual({ hello: true });
  expect(await worker.json("/v1/empty")).toEqual({ freshness: expect.objectContaining({ through: NEWEST }) });
  for (const [path, body] of [
    ["/v1/array", "[[90]]"],
    ["/v1/text", "90"],
  ]) {
    const response = await worker.fetch(path);
    expect([await response.text(), response.headers.get("Tidemark-Through")]).toEqual([body, NEWEST]);
  }
});

test("a declared list is served and described, and refused if a filter has no index", async () => {
  const listBy = (column) =>
    defineList({
      path: "/v1/mine",
      summary: "Positions",
      source: "engine",
      table: column.table,
      order: "desc",
      filters: { by: { column, schema: z.string().optional() } },
      item: z.looseObject({}),
    });
  const unindexed = defineConfig({ ...asleep(), plugins: [{ lists: [listBy(enginePositions.size)] }] });
  expect(() => createWorker(unindexed)).toThrow("No index serves the filter by of /v1/mine: add one on (size).");

  const { plugins } = asleep();
  const worker = await withExchange({ plugins: [...plugins, { lists: [listBy(enginePositions.market)] }] });
  const positions = await listAll(worker, "positions", { order: "desc" });
  const [{ market }] = positions;
  expect((await worker.fetch("/v1/mine")).status).toBe(401);
  const { items } = await worker.json(`/v1/mine?by=${market}`, { headers: READER });
  expect(items).toEqual(positions.filter((one) => one.market === market));
  expect((await worker.json("/openapi.json")).paths["/v1/mine"].get.security).toEqual([{ bearer: [] }]);
});
