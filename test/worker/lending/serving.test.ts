import { describe, expect, it } from "vitest";
import { advance } from "../support/deployment.ts";
import { deployLending, everyItem, sync } from "../support/stellar.ts";
import { BOB, XLM } from "./wire.ts";

describe("serving", () => {
  it("calls no node, and scans no table that grows", async () => {
    const { node, worker } = await deployLending();
    const statements = new Set();
    worker.d1.before = (sql) => sql.split(";\n").map((one) => statements.add(one));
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
      ...["", "topic0=mint", `topic1=create&contract=${XLM}`].map((filter) => `../soroban/stellar/events?${filter}`),
    ];
    for (const path of paths) expect([path, (await worker.fetch(`/v1/lending/${path}`)).status]).toEqual([path, 200]);
    expect((await node.stats()).calls).toEqual({});

    const ours = [...statements].filter(
      (sql) => /^(select|delete).*(lending|soroban)_/is.test(sql) && !/EXISTS|rowid IN/.test(sql),
    );
    expect(ours.length).toBeGreaterThan(20);
    for (const sql of ours) {
      const plan = await worker.query(`EXPLAIN QUERY PLAN ${sql}`, ...(sql.match(/\?/g) ?? []).map(() => 1));
      // Markets and the watch row are read whole, and the first row of history by its key.
      const scans = plan
        .map(({ detail }) => detail)
        .filter((step) => /^SCAN (?!lending_markets|lending_watch|m\b|json_each|day)|TEMP B-TREE/.test(step));
      expect([sql, sql.endsWith('order by "lending_history"."key" limit ?') ? [] : scans]).toEqual([sql, []]);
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

  it("names the parameter that is wrong", async () => {
    const { worker } = await deployLending({ spec: { history: 2 } });
    await sync(worker);
    for (const [path, name] of [
      ["accounts/7x", "id"],
      ["accounts?owner=bob", "owner"],
      ["activity?cursor=x", "cursor"],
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
