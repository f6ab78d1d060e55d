import { describe, expect, it } from "vitest";
import { defineConfig } from "../../../src/config.ts";
import { onPostgres } from "../support/database.ts";
import { advance } from "../support/deployment.ts";
import { HOUR, indexer } from "../support/evm.ts";
import { CONTRACTS, deployLending, everyItem, lendingConfig, stellarNode, sync } from "../support/stellar.ts";
import { BOB } from "./wire.ts";

describe("serving", () => {
  // It reads SQLite's query plans.
  it.skipIf(onPostgres)("calls no node, and scans no table that grows", async () => {
    const { node, worker } = await deployLending();
    const statements = new Set();
    const unfenced = (sql) => sql.replace(/^SELECT \* FROM \((.*)\)$/s, "$1");
    worker.d1.before = (sql) => sql.split(";\n").map((one) => statements.add(unfenced(one)));
    await worker.cycle();
    await node.act("trade", 5);
    await worker.command({ name: "rebuild" });
    await node.act("trade", 5);
    await sync(worker);
    await worker.post("/admin/pause");
    await node.resetStats();

    const [{ id: market }] = (await worker.json("/v1/lending/markets")).items;
    const filters = ["", "account=1", `market=${market}`, "kind=Borrow", `market=${market}&kind=Supply&account=1`];
    const paths = [
      ...[
        "accounts",
        `accounts?owner=${BOB}`,
        "accounts?status=closed",
        "accounts/1",
        "candidates",
        "candidates?status=healthy",
      ],
      ...[`markets/${market}/history`, "liquidations", "liquidations?account=5", `liquidations?liquidator=${BOB}`],
      ...filters.map((filter) => `activity?${filter}`),
      ...["", "topic0=mint", `topic1=create&contract=${CONTRACTS.controller}`].map(
        (filter) => `../soroban/stellar/events?${filter}`,
      ),
    ];
    for (const path of paths) expect([path, (await worker.fetch(`/v1/lending/${path}`)).status]).toEqual([path, 200]);
    expect((await node.stats()).calls).toEqual({});

    const ours = [...statements].filter(
      (sql) =>
        /^(select|delete).*(lending|soroban)_/is.test(sql) && !/^SELECT 1 FROM "\w+" LIMIT 1$|rowid IN/.test(sql),
    );
    expect(ours.length).toBeGreaterThan(20);
    for (const sql of ours) {
      const plan = await worker.query(`EXPLAIN QUERY PLAN ${sql}`, ...(sql.match(/\?/g) ?? []).map(() => 1));
      // Markets and the watch row are read whole, the running sums when every account is, a search's bounded subquery, and the first row of history by its key.
      const scans = plan
        .map(({ detail }) => detail)
        .filter((step) =>
          /^SCAN (?!lending_markets|lending_watch|lending_shares|m\b|json_each|day|scanned)|TEMP B-TREE/.test(step),
        );
      expect([sql, sql.includes('order by "lending_history"."key" limit') ? [] : scans]).toEqual([sql, []]);
    }
  });

  it("publishes each day's closing state, and adds to it", async () => {
    const { node, worker } = await deployLending({
      spec: { history: 40_000, traffic: { perLedger: 0.004, accounts: 20 } },
    });
    await worker.cycle();
    await advance(86_400);
    await node.act("trade", 40);
    await worker.cycleUntilHealthy();

    const { markets, freshness } = await worker.json("/data/lending.markets.json");
    const { days } = await worker.json("/data/lending.days.json");
    expect(freshness.complete).toBe(true);
    expect(markets).toHaveLength(8);
    for (const { id } of markets) {
      const states = await everyItem(worker, `/v1/lending/markets/${id}/history?limit=11`);
      const closing = new Map(states.map((state) => [state.accruedTo.slice(0, 10), state]));
      expect(days[id]).toMatchObject(
        [...closing].map(([day, { ledger, cash }]) => ({ day, ledger, cash: cash.value })),
      );
    }
    expect(days[markets[0].id].length).toBeGreaterThan(2);
  });

  it("publishes each cycle's prices though no event has come, and none that are stale", async () => {
    const { node, worker } = await deployLending({ spec: { history: 5 } });
    async function publishedPrice() {
      await worker.cycle();
      const { markets } = await worker.json("/data/lending.markets.json");
      return markets.find(({ symbol }) => symbol === "XLM").price.usd?.value;
    }
    const before = await publishedPrice();
    await node.act("price", { symbol: "XLM", factor: 2 });
    expect(Number(await publishedPrice())).toBeCloseTo(2 * before);

    await node.set({ brokenViews: ["get_market_indexes_detailed"] });
    await advance(120);
    expect(await publishedPrice()).toBeUndefined();
  });

  it("holds back no other source's files while its tables are partial", async () => {
    const { worker } = await indexer({ hours: 3 });
    const node = await stellarNode({ history: 5 }, { status: 503 });
    const both = defineConfig({ sources: [...worker.config.sources, ...lendingConfig({ bootstrapIdGap: 5 }).sources] });
    await worker.redeploy(both, { STELLAR_RPC_URLS: node.url });
    await worker.command({ name: "bootstrap", reason: "which cannot end" }, "stellar");

    const through = new Set();
    for (const _publication of ["first", "later"]) {
      await advance(HOUR);
      expect((await worker.cycle({ steps: ["index", "files"], sources: ["chain"] })).ok).toBe(true);
      through.add((await worker.json("/data/series.supply.json")).freshness.through);
      expect((await worker.json("/data/lending.markets.json")).freshness).toMatchObject({
        stale: true,
        complete: false,
      });
    }
    expect(through.size).toBe(2);

    await node.set({ status: null });
    await worker.cycleUntilHealthy();
    expect(Object.values((await worker.json("/data/lending.days.json")).days).flat().length).toBeGreaterThanOrEqual(8);
  });

  it("names the parameter that is wrong", async () => {
    const { worker } = await deployLending({ spec: { history: 2 } });
    await sync(worker);
    for (const [path, name] of [
      ["accounts/7x", "id"],
      ["accounts?owner=bob", "owner"],
      ["activity?cursor=x", "cursor"],
      ["activity?fromLedger=9&toLedger=8", "toLedger"],
      ["../soroban/stellar/events?fromLedger=9&toLedger=8", "toLedger"],
      ["candidates?allowStale=maybe", "allowStale"],
    ]) {
      expect((await worker.json(`/v1/lending/${path}`)).error).toMatchObject({
        code: "bad_parameter",
        message: expect.stringMatching(`^${name}: `),
      });
    }
    expect((await worker.fetch("/v1/lending/accounts/999")).status).toBe(404);
  });
});
