import { describe, expect, it } from "vitest";
import { advance, until } from "../support/deployment.ts";
import { auditOf, deployLending, everyItem, sync } from "../support/stellar.ts";

describe("candidates", () => {
  const CANDIDATES = "/v1/lending/candidates";

  async function borrowersOf(node) {
    const { accounts } = await node.act("books");
    return accounts.filter(({ debt }) => Object.keys(debt).length > 0).map(({ id }) => `${id}`);
  }

  async function afterCrash(options) {
    const { node, worker } = await deployLending({ options, config: { confirm: 4 } });
    for (const symbol of ["XLM", "EURC", "CETES"]) await node.act("price", { symbol, factor: 0.3 });
    await sync(worker);
    return { node, worker };
  }

  it("ranks by exact health factor after a fall that left no event, and has the worst confirmed", async () => {
    const { node, worker } = await afterCrash({ marketsPerView: 2 });
    const { items, counts, freshness } = await worker.json(`${CANDIDATES}?limit=1000`);
    const { accounts, ledger } = await node.act("books", Date.parse(items[0].accruedTo) / 1000);
    const expected = accounts
      .filter(({ health }) => health)
      .sort((a, b) => Number(BigInt(a.health) - BigInt(b.health)));
    expect(items.map(({ id, healthFactor }) => [id, healthFactor.raw])).toEqual(
      expected.map(({ id, health }) => [`${id}`, health]),
    );
    expect(counts.liquidatable).toBeGreaterThan(4);
    expect(freshness.stale).toBe(false);

    expect(items.slice(0, 5).map(({ confirmation }) => confirmation.result)).toEqual([
      ...Array(4).fill("confirmed"),
      "unconfirmed",
    ]);
    expect(ledger - items[0].confirmation.ledger).toBeLessThan(20);
    expect(items[0].priceAgeSeconds).toBeLessThan(180);
    expect((await everyItem(worker, `${CANDIDATES}?limit=7`)).map(({ id }) => id)).toEqual(items.map(({ id }) => id));
    expect(await everyItem(worker, `${CANDIDATES}?status=healthy&limit=9`)).toHaveLength(counts.healthy);
  });

  it("says refuted when the contract disagrees, and unconfirmed when it cannot be asked", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    const { id } = (await everyItem(worker, CANDIDATES)).at(-1);
    await worker.query("UPDATE lending_accounts SET supply = '[]' WHERE id = ?", Number(id));
    await worker.kill();
    await sync(worker);
    const worst = async () => (await everyItem(worker, `${CANDIDATES}?allowStale=true`)).find((one) => one.id === id);
    expect(await worst()).toMatchObject({ status: "liquidatable", confirmation: { result: "refuted" } });

    await node.set({ brokenViews: ["is_liquidatable"] });
    await sync(worker);
    expect((await worst()).confirmation).toEqual({
      result: "unconfirmed",
      ledger: null,
      reason: "HostError: Error(Budget, ExceededLimit)",
    });
  });

  it("lists an account with a bad price as unknown", async () => {
    const { node, worker } = await deployLending();
    await node.act("price", { symbol: "XLM", factor: 0.5 });
    await node.act("price", { symbol: "BTC" });
    await sync(worker);
    const unpriced = (await node.act("books")).accounts.filter(
      ({ debt, health }) => Object.keys(debt).length > 0 && !health,
    );
    const items = await everyItem(worker, `${CANDIDATES}?status=unknown&limit=3`);
    expect(items.map(({ id }) => Number(id))).toEqual(unpriced.map(({ id }) => id));
    expect(items[0]).toMatchObject({
      status: "unknown",
      healthFactor: null,
      obstacles: [expect.stringContaining("the price is stale")],
    });
    expect([...new Set((await everyItem(worker, CANDIDATES)).map(({ status }) => status))]).toEqual([
      "liquidatable",
      "unknown",
      "healthy",
    ]);
  });

  it("lists every borrower as unknown, and says why, when no view has ever answered", async () => {
    const { node, worker } = await deployLending({ options: { blocked: ["simulateTransaction"] } });
    await sync(worker);
    expect((await worker.health()).status).toBe(200);
    expect(await auditOf(worker)).toMatchObject({
      mismatches: [],
      unchecked: expect.arrayContaining([expect.any(String)]),
    });
    expect((await worker.json(CANDIDATES)).error.message).toMatch(/^No price has been read/);
    const { items, freshness } = await worker.json(`${CANDIDATES}?allowStale=true`);
    expect(items.length).toBeGreaterThan(0);
    expect(items).toMatchObject(
      (await borrowersOf(node)).map((id) => ({ id, status: "unknown", pricesPolledAt: null })),
    );
    expect(freshness).toMatchObject({ stale: true, complete: false });
  });

  it("goes on ranking by the last prices after a restart, while no new ones can be read", async () => {
    const { node, worker } = await deployLending({ spec: { history: 5 } });
    await sync(worker);
    const before = await borrowersOf(node);
    await node.set({ blocked: ["simulateTransaction"] });
    await worker.kill();
    await node.act("trade", 60);
    await sync(worker);
    const items = await everyItem(worker, `${CANDIDATES}?allowStale=true&limit=1000`);
    expect(await borrowersOf(node)).not.toEqual(before);
    expect(items.map(({ id }) => id).sort((a, b) => a - b)).toEqual(await borrowersOf(node));
    expect(items[0]).toMatchObject({
      healthFactor: expect.anything(),
      debt: expect.arrayContaining([expect.objectContaining({ symbol: expect.any(String) })]),
    });
  });

  it("goes back to the ledgers after one view that hangs, and does not ask again at once", {
    tags: "slow",
  }, async () => {
    const options = { viewLatencyMs: 5_000 };
    const { node, worker } = await deployLending({
      spec: { history: 5 },
      options,
      variables: () => ({ RPC_TIMEOUT: "3" }),
    });
    await worker.post("/admin/run");
    await until(async () => (await worker.json(`${CANDIDATES}?allowStale=true`)).counts);
    const { calls } = await node.stats();
    await node.set({ viewLatencyMs: 0 });
    expect(calls.simulateTransaction).toBe(1);
  });

  it("audits all the same on a node that refuses to name the tokens", async () => {
    const { worker } = await deployLending({ options: { refusedViews: ["symbol"], retryAfterSeconds: 30 } });
    await sync(worker);
    expect(await auditOf(worker)).toMatchObject({ unchecked: [], mismatches: [] });
  });

  it.each([
    ["Events", { status: 503 }],
    ["Prices", { brokenViews: ["get_market_indexes_detailed"] }],
  ])("answers 503 when %s are stale, unless the caller accepts that", async (what, fault) => {
    const { node, worker } = await afterCrash();
    await node.set(fault);
    await advance(90);
    await sync(worker);
    const refused = await worker.fetch(CANDIDATES);
    expect([refused.status, (await refused.json()).error.message]).toEqual([
      503,
      expect.stringMatching(`^${what} are 1m`),
    ]);
    const accepted = await worker.fetch(`${CANDIDATES}?allowStale=true`);
    expect(accepted.headers.get("cache-control")).toBe("no-store");
    expect(await accepted.json()).toMatchObject({
      freshness: { stale: true },
      items: expect.arrayContaining([expect.anything()]),
    });
    expect((await worker.json(`/v1/lending/accounts/1`)).collateralUsd).toBeNull();
    expect((await worker.json("/v1/lending/markets")).items[0].price.usd).toBeNull();
  });
});
