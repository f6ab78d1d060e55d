import { describe, expect, it } from "vitest";
import { advance, until } from "../support/deployment.ts";
import { auditOf, deployLending, expectBooks, START, sync } from "../support/stellar.ts";
import { BOB, batch, deposit } from "./wire.ts";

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

  it("compares at the view's own ledger while the chain moves", { tags: "slow" }, async () => {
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
      "UPDATE lending_markets SET state = json_set(state, '$.cash', CAST(CAST(state ->> 'cash' AS bigint) + 1 AS TEXT)) WHERE hub_id = 2",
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
    expect(unchecked.toSorted()[0]).toMatch(/^get_revenue of 1:C\w+: HostError: Error\(Budget, ExceededLimit\)$/);
    expect((await worker.health()).status).toBe(200);

    await worker.query("UPDATE lending_markets SET state = json_set(state, '$.cash', '1') WHERE hub_id = 2");
    await worker.command({ name: "audit" });
    await node.set({ brokenViews: ["get_reserves"] });
    await worker.command({ name: "audit" });
    expect((await auditOf(worker)).mismatches).toHaveLength(2);
    expect((await worker.health()).status).toBe(503);
  });

  it("keeps the mismatch of an account that we lack while its owner cannot be asked for", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    await worker.query("DELETE FROM lending_accounts WHERE id = 1");
    await worker.command({ name: "audit", sample: 1_000 });
    await node.set({ brokenViews: ["owner_of"] });
    await worker.command({ name: "audit", sample: 1 });
    expect((await auditOf(worker)).mismatches).toContainEqual(expect.stringMatching(/^account 1 owner: we have none/));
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

describe("the share sums of many accounts", () => {
  const MANY = { history: 55, traffic: { perLedger: 40, accounts: 1_300, swingLedgers: 2_000 } };
  const wrongSums = async (worker) => (await auditOf(worker)).mismatches.filter((line) => / shares of /.test(line));

  async function crowded() {
    // The Free plan would take days to write them.
    const { node, worker } = await deployLending({ spec: MANY, variables: () => ({ CLOUDFLARE_PLAN: "paid" }) });
    await worker.cycleUntilHealthy();
    const [{ count }] = await worker.query("SELECT count(*) AS count FROM lending_accounts WHERE NOT closed");
    expect(count).toBeGreaterThan(1_000);
    return { node, worker };
  }

  async function rowsReadByCycle({ node, worker }) {
    await node.act("trade", 5);
    await advance(3_600);
    worker.d1.reset();
    expect((await worker.cycle()).ok).toBe(true);
    return worker.d1.rowsRead;
  }

  it("cost a cycle at most 1,000 rows, and a sum that events put wrong shows in the next", {
    tags: "slow",
  }, async () => {
    const { node, worker } = await crowded();
    expect(await rowsReadByCycle({ node, worker })).toBeLessThanOrEqual(1_000);

    const [{ asset }] = await worker.query("SELECT asset FROM lending_markets WHERE hub_id = 1");
    await node.act("publish", [{ events: [batch(700, BOB, [deposit(0, asset, 5, 5)])] }]);
    await sync(worker);
    expect(await wrongSums(worker)).toEqual([expect.stringContaining(`supply shares of 1:${asset}`)]);
  });

  it("show a row that was edited within a cycle for every 250 accounts, and until it is put right", {
    tags: "slow",
  }, async () => {
    const { worker } = await crowded();
    await worker.query(
      "UPDATE lending_accounts SET supply = '[]' WHERE id = (SELECT max(id) FROM lending_accounts WHERE supply != '[]')",
    );
    const [{ last }] = await worker.query("SELECT max(id) AS last FROM lending_accounts");
    for (let id = 0; id <= last; id += 250) {
      await advance(3_600);
      await sync(worker);
    }
    expect(await wrongSums(worker)).not.toEqual([]);
    await worker.command({ name: "rebuild" });
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  it("are counted anew when it is the running sums that are wrong", { tags: "slow" }, async () => {
    const { node, worker } = await crowded();
    await worker.query("DELETE FROM lending_shares");
    expect(await rowsReadByCycle({ node, worker })).toBeGreaterThan(1_000);
    expect(await rowsReadByCycle({ node, worker })).toBeLessThanOrEqual(1_000);
  });
});
