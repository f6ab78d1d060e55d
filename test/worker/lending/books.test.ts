import { describe, expect, it } from "vitest";
import * as projected from "../../../src/protocols/lending/schema.ts";
import { sequence } from "../../../src/sim/random.ts";
import { sorobanEvents } from "../../../src/sources/soroban/schema.ts";
import { dumpTables, unwrittenColumns } from "../support/columns.ts";
import { advance, until } from "../support/deployment.ts";
import {
  auditOf,
  deployLending,
  everyItem,
  expectBooks,
  expectState,
  lendingConfig,
  START,
  sync,
} from "../support/stellar.ts";

const { watch, ranking, ...replayed } = projected;

/** Markets come in the order of their last writes, which depends on where pages end. */
async function projectedRows(worker) {
  const tables = await dumpTables(worker, replayed);
  return { ...tables, lending_markets: tables.lending_markets.toSorted((a, b) => a.id.localeCompare(b.id)) };
}

const BUSY = { history: 250, traffic: { perLedger: 4, accounts: 25, swingLedgers: 12 } };

describe("random histories", () => {
  it.each([1, 2, 3])("seed %i, cut at random page boundaries and restarts, ends equal to the books", async (seed) => {
    const random = sequence(seed);
    const upTo = (most) => 1 + Math.floor(random() * most);
    const { node, worker } = await deployLending({ spec: { ...BUSY, seed }, options: { pageLimit: upTo(200) } });
    for (let restarts = 0; restarts < 6; restarts++) {
      await node.set({ pageLimit: upTo(200), scanCap: 1 + upTo(40), failureRate: 0.05 });
      let commits = upTo(4);
      worker.d1.after = (sql) =>
        sql.includes('into "progress"') && --commits <= 0 ? new Promise(() => {}) : undefined;
      await node.act("trade", upTo(30));
      await until(() => worker.cron().then(() => commits <= 0));
      // First, or an alarm could start the next instance and have it hang too.
      worker.d1.after = null;
      await worker.kill();
    }
    await node.set({ failureRate: null, pageLimit: 500, scanCap: null });
    await worker.cycleUntilHealthy();

    const books = await expectBooks(worker, node);
    expect(books.liquidations.length).toBeGreaterThan(3);
    expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
  });

  it("writes every column of every table", async () => {
    const { worker } = await deployLending({ spec: BUSY });
    await sync(worker);
    expect(await unwrittenColumns(worker, { ...projected, sorobanEvents })).toEqual([]);
  });

  it("keeps within the Free plan's limits", async () => {
    const { node, worker } = await deployLending({
      options: { pageLimit: 40, marketsPerView: 1 },
      config: { bootstrapIdGap: 30 },
      variables: () => ({ CLOUDFLARE_PLAN: "free" }),
    });
    await worker.cycleUntilHealthy();
    await worker.command({ name: "reread" });
    await worker.command({ name: "bootstrap", reason: "to see that it fits" });
    await expectBooks(worker, node);
    expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
  });
});

describe("reconciliation", () => {
  it("compares every market's five views, the share sums and a sample of accounts", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    const { views } = await node.stats();
    expect(views).toMatchObject({ get_supplied_amount: 8, get_borrowed_amount: 8, get_reserves: 8, get_revenue: 8 });
    expect(views.get_account_positions).toBeGreaterThan(10);
    const audit = await auditOf(worker);
    expect(audit).toMatchObject({ mismatches: [], unchecked: [] });
    expect(audit.checked).toBeGreaterThan(8 * 7 + 20);
  });

  it("compares at the view's own ledger while the chain moves", async () => {
    const { node, worker } = await deployLending({ options: { latencyMs: 15 } });
    let auditing = true;
    const trading = until(() => node.act("trade", 2).then(() => scheduler.wait(150).then(() => !auditing)));
    await sync(worker);
    auditing = false;
    await trading;
    const audit = await auditOf(worker);
    expect(audit.mismatches).toEqual([]);
    expect(audit.checked).toBeGreaterThan(40);
  });

  it("fails health for one unit of cash, until a rebuild puts it right", async () => {
    const { worker } = await deployLending();
    await sync(worker);
    await worker.query(
      "UPDATE lending_markets SET state = json_set(state, '$.cash', CAST(state ->> 'cash' + 1 AS TEXT)) WHERE hub_id = 2",
    );
    await worker.command({ name: "audit" });
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "mismatch",
      reason: expect.stringContaining("get_reserves of 2:"),
    });
    expect((await worker.fetch("/v1/lending/candidates")).status).toBe(503);

    await worker.command({ name: "rebuild" });
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  it("finds by the share sums a hole that the totals match across", async () => {
    const { worker } = await deployLending();
    await sync(worker);
    await worker.query("DELETE FROM lending_accounts WHERE id = 1");
    await worker.command({ name: "audit", sample: 1 });
    const { mismatches } = await auditOf(worker);
    expect(mismatches.filter((line) => line.startsWith("supply shares"))).toHaveLength(8);
    expect(mismatches.filter((line) => line.startsWith("get_"))).toEqual([]);
  });

  it("keeps looking at an account that was wrong, whatever the next sample is", async () => {
    const { worker } = await deployLending();
    await sync(worker);
    await worker.query("UPDATE lending_accounts SET owner = 'somebody else' WHERE id = 1");
    await worker.command({ name: "audit", sample: 1_000 });
    await worker.command({ name: "audit", sample: 1 });
    expect((await auditOf(worker)).mismatches).toEqual([
      expect.stringMatching(/^account 1 owner: we have somebody else/),
    ]);
  });

  it("reports a view that cannot be called as unchecked, which clears no mismatch", async () => {
    const { node, worker } = await deployLending({ options: { brokenViews: ["get_revenue"] } });
    await sync(worker);
    const { unchecked } = await auditOf(worker);
    expect(unchecked).toHaveLength(8);
    expect(unchecked[0]).toMatch(/^get_revenue of 1:C\w+: HostError: Error\(Budget, ExceededLimit\)$/);
    expect((await worker.health()).status).toBe(200);

    await worker.query("UPDATE lending_markets SET state = json_set(state, '$.cash', '1') WHERE hub_id = 2");
    await worker.command({ name: "audit" });
    await node.set({ brokenViews: ["get_reserves"] });
    await worker.command({ name: "audit" });
    expect((await auditOf(worker)).mismatches).toHaveLength(2);
    expect((await worker.health()).status).toBe(503);
  });

  it("does not take an old node's clock for a mismatch", async () => {
    const { worker } = await deployLending({ options: { viewClockAhead: 3 } });
    await sync(worker);
    expect(await auditOf(worker)).toMatchObject({
      mismatches: [],
      unchecked: expect.arrayContaining([expect.stringContaining("its own clock")]),
    });
  });

  it("finds a missing event in a range, which reading the range again repairs", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    const [{ ledger }] = await worker.query(
      "DELETE FROM soroban_events WHERE key = (SELECT max(key) FROM soroban_events WHERE topic0 = 'mint') RETURNING ledger",
    );
    await worker.command({ name: "audit", range: [START, START + 100] });
    expect((await auditOf(worker)).mismatches).toEqual([
      `ledger ${ledger}: its stored events differ from the network's`,
    ]);

    await worker.command({ name: "reread", range: [ledger, ledger + 1] });
    expect(await worker.health()).toMatchObject({ status: 200 });
    await expectBooks(worker, node);
  });
});

describe("rebuilding", () => {
  it("gives the same tables from the stored events, with the network down", async () => {
    const { node, worker } = await deployLending({ spec: BUSY, options: { pageLimit: 333 } });
    await sync(worker);
    const before = await projectedRows(worker);
    await worker.query("UPDATE lending_accounts SET owner = 'lost'");
    await worker.query("INSERT INTO lending_history (key, ledger, at, market, state) VALUES (1, 0, 0, 'stray', '{}')");
    await node.set({ status: 503 });
    await worker.command({ name: "rebuild" });
    expect(await projectedRows(worker)).toEqual(before);
  });

  it("serves nothing partial meanwhile, and keeps the published files", async () => {
    const { node, worker } = await deployLending();
    await worker.cycle();
    const published = await worker.json("/data/lending.days.json");
    await node.act("trade", 10);
    await sync(worker);

    const gate = { open: false };
    let emptying = false;
    worker.d1.after = async (sql) => {
      emptying ||= sql.includes('DELETE FROM "lending_accounts"');
      if (sql.includes('DELETE FROM "lending_accounts"')) await until(() => gate.open);
    };
    await worker.post("/admin/sources/stellar/commands", { command: { name: "rebuild" } });
    await until(() => emptying);
    for (const route of [
      "markets",
      "accounts",
      "accounts/1",
      "activity",
      "liquidations",
      "candidates?allowStale=true",
    ]) {
      const response = await worker.fetch(`/v1/lending/${route}`);
      expect([response.status, (await response.json()).error.code]).toEqual([503, "rebuilding"]);
    }
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("Rebuilding") });
    expect((await worker.cycle({ steps: ["files"] })).ok).toBe(false);
    expect((await worker.json("/data/lending.days.json")).days).toEqual(published.days);

    gate.open = true;
    await worker.cycleUntilHealthy();
    await expectBooks(worker, node);
  });

  it("says that a range is incomplete while it is being read again", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    await node.set({ status: 503 });
    await worker.command({ name: "reread", range: [START + 10, START + 20] });
    const isComplete = async (path) => (await worker.json(path)).freshness.complete;
    expect(await isComplete("/v1/lending/markets")).toBe(false);
    expect(await isComplete(`/v1/lending/activity?toLedger=${START + 10}`)).toBe(false);
    expect(await isComplete(`/v1/lending/activity?toLedger=${START + 9}`)).toBe(true);

    await node.set({ status: null });
    await sync(worker);
    expect(await isComplete("/v1/lending/markets")).toBe(true);
  });

  it("keeps stored events that nobody has any more, and says that it did not read them", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    await node.set({ retention: 20 });
    await worker.command({ name: "reread" });
    expect(await worker.health()).toMatchObject({
      status: 200,
      reason: expect.stringMatching(/^Ledgers 1000 to .* not read again/),
    });
    await expectBooks(worker, node);
  });
});

describe("bootstrap", () => {
  const beyondRetention = { spec: BUSY, options: { retention: 30 }, config: { bootstrapIdGap: 30 } };

  it("takes markets and accounts from the views, and coverage shows what was not read", async () => {
    const { node, worker } = await deployLending(beyondRetention);
    await sync(worker);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    await expectState(worker, node);
    expect(await worker.health()).toMatchObject({ status: 200 });
    expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });

    const [{ lost, freshness }] = (await worker.json("/v1/coverage")).sources;
    expect(lost).toEqual([{ from: START, to: expect.any(Number), count: expect.any(Number) }]);
    expect(freshness).toMatchObject({ stale: false, complete: false });
    // What a position held before its first leg after the gap is not known, and so neither is the change.
    const legs = (await everyItem(worker, "/v1/lending/activity?limit=1000")).filter(({ side }) => side);
    expect(new Set(legs.map(({ sharesChange }) => sharesChange === null))).toEqual(new Set([true, false]));

    await node.act("trade", 40);
    await sync(worker);
    const before = await projectedRows(worker);
    await node.set({ status: 503 });
    await worker.command({ name: "rebuild" });
    expect(await projectedRows(worker)).toEqual(before);
    await expectState(worker, node);
  });

  it("comes out right while accounts change under it", async () => {
    const { node, worker } = await deployLending({ ...beyondRetention, options: { retention: 200, latencyMs: 5 } });
    let reading = true;
    const trading = until(() => node.act("trade", 8).then(() => scheduler.wait(60).then(() => !reading)));
    await worker.command({ name: "bootstrap", reason: "no archive" });
    reading = false;
    await trading;
    await sync(worker);
    await expectState(worker, node);
  });

  it("fails health if it stopped looking before the last account", async () => {
    const { node, worker } = await deployLending({
      ...beyondRetention,
      options: { retention: 2 },
      config: { bootstrapIdGap: 1 },
    });
    await advance(20);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch" });

    await node.set({ retention: 10 });
    await worker.redeploy(lendingConfig({ bootstrapIdGap: 30 }));
    await worker.command({ name: "bootstrap", reason: "look further" });
    expect(await worker.health()).toMatchObject({ status: 200 });
    await expectState(worker, node);
  });

  it("gets the history back once the loss is withdrawn and an archive has it", async () => {
    const { node, worker } = await deployLending(beyondRetention);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    await worker.command({ name: "unaccept", range: [0, START + 1_000] });
    expect(await worker.health()).toMatchObject({ status: 503, state: "halted" });

    await node.set({ at: { archive: { retention: 10_000 } } });
    await worker.redeploy(worker.config, { STELLAR_ARCHIVE_RPC_URLS: `${node.url}/archive` });
    await worker.cycleUntilHealthy();
    await expectBooks(worker, node);
    expect((await worker.json("/v1/lending/markets")).freshness.complete).toBe(true);
  });
});
