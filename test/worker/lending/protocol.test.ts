import { describe, expect, it } from "vitest";
import { address, i128, struct, u32, u64, vec } from "../../../src/sim/stellar/scval.ts";
import { advance, until } from "../support/deployment.ts";
import { auditOf, CONTRACTS, deployLending, everyItem, lendingConfig, sync } from "../support/stellar.ts";
import { ALICE, BOB, batch, deposit, event, liquidation, listed, loan, nft, ray, states, USDC, XLM } from "./wire.ts";

const [SUPPLY, BORROW, WITHDRAW, LIQ_REPAY, LIQ_SEIZE, LIQ_CREDIT] = [0, 1, 2, 4, 5, 15];

/** Account 7 holds 8,000 XLM shares at an index of 1.25, and owes 800 USDC. Then each list of events is a transaction. */
async function publish(...transactions) {
  // The simulated contracts know nothing of these events, so they must not be asked about accounts.
  const options = { brokenViews: ["get_account_positions"] };
  const { node, worker } = await deployLending({ spec: { history: 2, traffic: undefined }, options });
  const opening = [
    ...[listed(XLM), listed(USDC), nft("mint", 7, ALICE)],
    states(
      { asset: XLM, index: 1.25, cash: 10_000, supplied: 8_000 },
      { asset: USDC, cash: 200, supplied: 1_000, borrowed: 800 },
    ),
    batch(1, BOB, [deposit(SUPPLY, USDC, 1_000, 1_000)]),
    batch(7, ALICE, [deposit(SUPPLY, XLM, 8_000, 10_000)], [loan(BORROW, USDC, 800, 800)]),
  ];
  await node.act("publish", [{ events: opening }]);
  const ledger = await node.act(
    "publish",
    transactions.map((events) => ({ events })),
  );
  await sync(worker);
  return { node, worker, ledger, get: (path) => worker.json(`/v1/lending/${path}`) };
}

const SEIZED = batch(7, ALICE, [deposit(LIQ_SEIZE, XLM, 7_064, 1_170)], [loan(LIQ_REPAY, USDC, 700, 100)]);

/** 100 USDC are repaid with Credit(0), in a revision that has no NFT to announce account 12. */
const CREDIT_ZERO = [
  states({ asset: USDC, cash: 300, supplied: 1_000, borrowed: 700 }),
  states({ asset: XLM, index: 1.25, cash: 10_000, supplied: 8_000, revenue: 13.6 }),
  ...[liquidation(7), SEIZED, batch(12, BOB, [deposit(LIQ_CREDIT, XLM, 922.4, 1_153)])],
];

const value = (text) => ({ value: text });

describe("the four traps", () => {
  it("market state comes from the pool", async () => {
    const { get } = await publish(CREDIT_ZERO);
    const state = Object.fromEntries((await get("markets")).items.map(({ asset, state }) => [asset, state]));
    expect(state[USDC]).toMatchObject({ cash: { raw: "3000000000", value: "300" }, borrowed: value("700") });
    // The legs say 9, as a projected index may.
    expect(state[XLM]).toMatchObject({ revenue: value("17"), supplyIndex: value("1.25") });
    expect(() => lendingConfig({ pool: undefined })).toThrow(
      "lending().pool is missing: expected the pool's contract id",
    );
    expect(() => lendingConfig({ pool: CONTRACTS.controller })).toThrow("not the controller");
  });

  it("one liquidation can publish two batches", async () => {
    const { worker, get } = await publish(CREDIT_ZERO);
    expect(await get("accounts/7")).toMatchObject({
      supply: [{ shares: value("7064") }],
      debt: [{ shares: value("700") }],
    });
    expect(await get("accounts/12")).toMatchObject({ supply: [{ shares: value("922.4"), amount: value("1153") }] });
    expect((await auditOf(worker)).mismatches).toEqual([]);
  });

  it("Credit(0) creates an account with no creation event", async () => {
    const { get } = await publish(CREDIT_ZERO);
    expect((await get(`accounts?owner=${BOB}`)).items).toMatchObject([
      { id: "1" },
      { id: "12", spoke: 1, mode: "normal" },
    ]);
  });

  it("seized is gross, credited is net, and the fee lies between", async () => {
    const { get } = await publish(CREDIT_ZERO);
    expect((await get("liquidations")).items).toMatchObject([
      {
        ...{ account: "7", receiver: "12", mode: "credit", bonusBps: 1700, repaidUsd: value("100") },
        repaid: [{ market: `1:${USDC}`, amount: value("100") }],
        seized: [{ gross: value("1170"), net: value("1153"), fee: value("17"), feeShares: { raw: `${ray(13.6)}` } }],
      },
    ]);
  });
});

describe("accounts", () => {
  it("pairs liquidations in one transaction by their order, and leaves Transfer mode's fee unknown", async () => {
    const again = batch(7, ALICE, [deposit(LIQ_SEIZE, XLM, 6_128, 1_170)], [loan(LIQ_REPAY, USDC, 600, 100)]);
    const { get } = await publish([...CREDIT_ZERO, liquidation(7), again]);
    expect((await get("liquidations")).items).toMatchObject([
      { mode: "transfer", receiver: null, seized: [{ gross: value("1170"), net: null, fee: null, feeShares: null }] },
      { mode: "credit", seized: [{ gross: value("1170"), fee: value("17") }] },
    ]);
  });

  it("a burn before the final batch leaves the account closed", async () => {
    const { get } = await publish([nft("burn", 1, BOB), batch(1, BOB, [deposit(WITHDRAW, USDC, 0, 1_000)])]);
    expect(await get("accounts/1")).toMatchObject({ closed: true, supply: [] });
    expect((await get("accounts")).items).toMatchObject([{ id: "7" }]);
    expect((await get("activity?account=1")).items).toMatchObject([
      { kind: "Withdraw", sharesChange: value("-1000") },
      { kind: "Close" },
      {},
    ]);
  });

  it("a cleanup without a batch removes the positions on both sides", async () => {
    const totals = struct({ account_id: u64(7), total_borrow_usd_wad: i128(5), total_collateral_usd_wad: i128(3) });
    const { get } = await publish([event("controller", ["debt", "bad_debt"], totals), nft("burn", 7, ALICE)]);
    expect(await get("accounts/7")).toMatchObject({ closed: true, supply: [], debt: [] });
    expect((await get("activity?kind=WriteOff&account=7")).items).toMatchObject([
      { side: "debt", sharesChange: value("-800") },
      { side: "supply", sharesChange: value("-8000") },
    ]);
  });

  it("follows a transfer that only the NFT tells of, and applies an action it has no name for", async () => {
    const { get } = await publish(
      [batch(7, ALICE, [], [loan(17, USDC, 5, 1), loan(BORROW, USDC, 6, 1)])],
      [nft("transfer", 7, ALICE, BOB)],
    );
    expect(await get("accounts/7")).toMatchObject({ owner: BOB, debt: [{ shares: value("6") }] });
    expect((await get("activity?kind=Action17")).items).toHaveLength(1);
  });
});

describe("events that it does not understand", () => {
  it("keeps an unknown one", async () => {
    const { worker } = await publish([
      event("controller", ["market", "batch_state_update"], u32(5)),
      event("nft", ["constructor"], u32(6)),
    ]);
    expect((await worker.health()).status).toBe(200);
    expect((await worker.json("/v1/soroban/stellar/events")).items.slice(-2)).toMatchObject([
      { value: 5 },
      { value: 6 },
    ]);
  });

  it("halts before the ledger of a known one in another shape, cycle after cycle", async () => {
    const oldRow = vec(address(XLM), u64(1), ...[1, 1, 1, 1, 1, 1, 1].map(i128));
    const { worker, ledger, get } = await publish(
      [nft("transfer", 7, ALICE, BOB)],
      [event("pool", ["market", "batch_state_update"], vec(oldRow))],
    );
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      ...{ status: 503, state: "halted", cursor: ledger - 1 },
      reason: expect.stringMatching(/market\/batch_state_update.*data\[0\]\[0\] is address where u32 was expected/),
    });
    expect(await get("accounts/7")).toMatchObject({ owner: ALICE, freshness: { stale: true } });
  });

  it("halts when the controller's markets are in another pool", async () => {
    const { worker } = await deployLending({ spec: { history: 3 }, config: { pool: XLM } });
    await sync(worker);
    expect((await worker.health()).reason).toContain(`markets are in the pool ${CONTRACTS.pool}`);
  });
});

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

  it("goes back to the ledgers after one view that hangs, and does not ask again at once", async () => {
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
