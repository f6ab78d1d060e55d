import { describe, expect, it } from "vitest";
import { advance, until } from "../support/deployment.ts";
import {
  auditOf,
  BUSY,
  deployLending,
  everyItem,
  expectBooks,
  expectState,
  lendingConfig,
  projectedRows,
  START,
  sync,
} from "../support/stellar.ts";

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

  it("goes on answering from the old tables meanwhile, and says that they are being rebuilt", async () => {
    const { node, worker } = await deployLending();
    await worker.cycle();
    const published = await worker.json("/data/lending.days.json");
    await node.act("trade", 10);
    await sync(worker);
    const routes = ["markets", "accounts?status=closed", "activity", "liquidations"].map((one) => `/v1/lending/${one}`);
    const ids = async (route) => (await worker.json(route)).items.map((item) => item.id ?? item.eventId);
    const before = await Promise.all(routes.map(ids));

    const gate = { open: false, reached: false };
    worker.d1.after = async (sql) => {
      if (!/INTO "tidemark_staged_lending_accounts"/i.test(sql)) return;
      gate.reached = true;
      await until(() => gate.open);
    };
    await worker.post("/admin/sources/stellar/commands", { command: { name: "rebuild" } });
    await until(() => gate.reached);
    expect(await Promise.all(routes.map(ids))).toEqual(before);
    for (const route of [...routes, "/v1/lending/accounts/1", "/v1/lending/candidates"]) {
      const response = await worker.fetch(route);
      expect([route, response.status, (await response.json()).freshness.rebuilding]).toEqual([route, 200, true]);
    }
    expect(await worker.health()).toMatchObject({ status: 200 });

    gate.open = true;
    await worker.cycleUntilHealthy();
    await expectBooks(worker, node);
    expect((await worker.json("/data/lending.days.json")).days).not.toEqual(published.days);
  });

  it("leaves another source's tables alone, though a command came before the first step", async () => {
    const { worker } = await deployLending();
    await sync(worker);
    const before = await projectedRows(worker);
    await worker.redeploy(lendingConfig({ id: "second" }));
    await worker.command({ name: "audit" });
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining("another source's rows"),
    });
    expect(await projectedRows(worker)).toEqual(before);
  });

  it("halts at a damaged event until that is read again", async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    await worker.query(`UPDATE soroban_events SET value = '{"u32":1}' WHERE topic0 = 'mint' AND ledger = ${START}`);
    await worker.command({ name: "rebuild" });
    expect(await worker.health()).toMatchObject({ state: "halted", reason: expect.stringContaining("run --force") });
    await worker.command({ name: "reread", range: [START, START + 1] });
    expect(await worker.health()).toMatchObject({ status: 200 });
    await expectBooks(worker, node);
  });

  it("says that a range is incomplete while it is being read again", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending();
    await sync(worker);
    await node.set({ status: 503 });
    await worker.command({ name: "reread", range: [START + 10, START + 20] });
    const isComplete = async (path) => (await worker.json(path)).freshness.complete;
    expect(await isComplete("/v1/lending/markets")).toBe(false);
    expect(await isComplete(`/v1/lending/activity?toLedger=${START + 10}`)).toBe(false);
    expect(await isComplete(`/v1/soroban/stellar/events?toLedger=${START + 10}`)).toBe(false);
    expect(await isComplete(`/v1/soroban/stellar/events?toLedger=${START + 9}`)).toBe(true);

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
      reason: expect.stringMatching(/nothing was deleted. Ledgers 1000 to \d+ are older than/),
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

  it("serves nothing partial meanwhile, and keeps the published files", async () => {
    const { node, worker } = await deployLending({ spec: { history: 5 }, config: { bootstrapIdGap: 5 } });
    await worker.cycle();
    const published = await worker.json("/data/lending.days.json");
    await node.set({ brokenViews: ["get_account_attributes"] });
    await worker.command({ name: "bootstrap", reason: "which cannot end" });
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
    // Without its place in the commit log, a publication starts from nothing.
    for (const before of ["SELECT 1", "DELETE FROM tidemark_commits"]) {
      await worker.query(before);
      expect((await worker.cycle({ steps: ["files"] })).ok).toBe(true);
      const { days, freshness } = await worker.json("/data/lending.days.json");
      expect([days, freshness]).toEqual([published.days, expect.objectContaining({ stale: true, complete: false })]);
    }
  });

  it("gives up on older ledgers that a lowered startLedger asks for, if nobody has them", {
    tags: "slow",
  }, async () => {
    const { node, worker } = await deployLending({ ...beyondRetention, config: { startLedger: START + 240 } });
    await sync(worker);
    await worker.redeploy(lendingConfig({ bootstrapIdGap: 30 }));
    await sync(worker);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("still to be read") });
    await worker.command({ name: "bootstrap", reason: "no archive" });
    expect(await worker.health()).toMatchObject({ status: 200, reason: null });
    await expectState(worker, node);
  });

  it("comes out right while accounts change under it", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending({ ...beyondRetention, options: { retention: 200, latencyMs: 5 } });
    let reading = true;
    const trading = until(() => node.act("trade", 8).then(() => scheduler.wait(60).then(() => !reading)));
    await worker.command({ name: "bootstrap", reason: "no archive" });
    reading = false;
    await trading;
    await sync(worker);
    await expectState(worker, node);
  });

  it("does not end while an account cannot be read, and says which", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending({ ...beyondRetention, options: { brokenViews: ["owner_of"] } });
    await worker.command({ name: "bootstrap", reason: "no archive" });
    const reason = expect.stringMatching(/^Bootstrapping.*account \d+ cannot be read: HostError/);
    expect(await worker.health()).toMatchObject({ status: 503, reason });

    await node.set({ brokenViews: null });
    await worker.cycleUntilHealthy();
    await expectState(worker, node);
  });

  it("looks on past bootstrapIdGap until the accounts hold all the pool's shares", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending({
      ...beyondRetention,
      options: { retention: 2 },
      config: { bootstrapIdGap: 1 },
    });
    await advance(20);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    expect(await worker.health()).toMatchObject({ status: 200 });
    await expectState(worker, node);
  });

  it("does not call activity complete whose events are back, until they have been projected", {
    tags: "slow",
  }, async () => {
    const { node, worker } = await deployLending(beyondRetention);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    await node.set({ retention: 10_000, pageLimit: 300 });
    await worker.redeploy(worker.config);
    let pages = 0;
    worker.d1.before = (sql) => {
      if (/delete from "soroban_events"/i.test(sql) && ++pages > 1) throw new Error("Network connection lost.");
    };
    await worker.command({ name: "unaccept", range: [0, START + 1_000] });

    const events = await worker.json(`/v1/soroban/stellar/events?toLedger=${START}`);
    expect([events.items.length > 0, events.freshness.complete]).toEqual([true, true]);
    const activity = `/v1/lending/activity?toLedger=${START}`;
    expect(await worker.json(activity)).toMatchObject({ items: [], freshness: { complete: false } });

    worker.d1.before = null;
    await worker.cycleUntilHealthy();
    const { items, freshness } = await worker.json(activity);
    expect([items.length > 0, freshness.complete]).toEqual([true, true]);
  });

  it("gets the history back once the loss is withdrawn and an archive has it", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending(beyondRetention);
    await worker.command({ name: "bootstrap", reason: "no archive" });
    await worker.command({ name: "unaccept", range: [0, START + 1_000] });
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringMatching(/still to be read.*are older than/),
    });

    await node.set({ at: { archive: { retention: 10_000 } } });
    await worker.redeploy(worker.config, { STELLAR_ARCHIVE_RPC_URLS: `${node.url}/archive` });
    await worker.cycleUntilHealthy();
    await expectBooks(worker, node);
    expect((await worker.json("/v1/lending/markets")).freshness.complete).toBe(true);
  });
});
