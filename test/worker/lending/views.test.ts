import { expect, it } from "vitest";
import { cloud } from "../support/cloud.ts";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { auditOf, BUSY, deployLending, expectBooks, expectState, sync } from "../support/stellar.ts";

it("calls no more views at once than the step has connections", async () => {
  const options = { viewLatencyMs: 10 };
  const { node, worker } = await deployLending({ options, variables: () => ({ RPC_CONCURRENCY: "3" }) });
  await sync(worker);
  expect((await node.stats()).viewsAtOnce).toBe(2);
});

// The views of the ranking and the audit that follow travel alone.
it.each([
  { batchLimit: null, viewsPerRequest: [3, 20] },
  { batchLimit: 3, viewsPerRequest: [1.2, 3] },
  { batchLimit: 1, viewsPerRequest: [0.8, 1] },
])("bootstraps in the batches that a gateway takes: $batchLimit", async ({ batchLimit, viewsPerRequest }) => {
  const { node, worker } = await deployLending({ spec: { history: 5 }, config: { bootstrapIdGap: 300 } });
  await sync(worker);
  await node.set({ batchLimit });
  await node.resetStats();
  await worker.query("UPDATE lending_accounts SET owner = 'lost', supply = '[]'");
  await worker.command({ name: "bootstrap", reason: "a test" });
  await expectState(worker, node);
  const { calls, requests } = await node.stats();
  expect(calls.simulateTransaction / requests).toBeGreaterThan(viewsPerRequest[0]);
  expect(calls.simulateTransaction / requests).toBeLessThan(viewsPerRequest[1]);
});

it("stores a new ledger while views hang on every connection that they can get", { tags: "slow" }, async () => {
  const { node, worker } = await deployLending({ spec: { history: 5 }, options: { marketsPerView: 1 } });
  await sync(worker);
  await node.set({ viewLatencyMs: 20_000 });
  await advance(10);
  await until(async () => (await node.stats()).viewsAtOnce >= 5);

  const ledger = await node.act("trade", 3);
  await until(async () => (await worker.health()).cursor >= ledger);
  const { counters } = await worker.json("/admin/sources/stellar", { headers: ADMIN });
  expect(counters.map(({ name }) => name)).toContain("rpc_calls");
  expect(
    counters.map(({ name }) => name),
    "no view has timed out yet",
  ).not.toContain("rpc_errors");
});

it.each([1, 2])("stores nothing of damaged answers (seed %i)", { tags: "slow" }, async (seed) => {
  const { node, worker } = await deployLending({
    spec: { ...BUSY, history: 60, seed },
    config: { bootstrapIdGap: 30, confirm: 3 },
  });
  await sync(worker);
  const watched = async () => (await worker.query("SELECT * FROM lending_watch"))[0];
  const pricesIn = ({ prices }) =>
    Object.entries(JSON.parse(prices))
      .map(([asset, { usd }]) => [asset, usd])
      .sort();
  const sound = await watched();

  const seen = { watches: [], mismatches: [] };
  worker.d1.after = async (sql) => {
    if (sql.includes('INTO "lending_watch"')) seen.watches.push(await watched());
    if (sql.includes('into "tidemark_progress"')) seen.mismatches.push(...(await auditOf(worker)).mismatches);
  };
  await node.set({ mutationRate: 0.2 });
  await worker.query("UPDATE lending_accounts SET owner = 'lost', supply = '[]'");
  await worker.command({ name: "bootstrap", reason: "from damaged answers" });
  await until(async () => (await sync(worker)).ok && seen.watches.length > 12);
  await node.set({ mutationRate: null });

  const { ledger } = await expectState(worker, node);
  expect(seen.mismatches).toEqual([]);
  for (const watch of seen.watches) {
    expect(pricesIn(watch)).toEqual(pricesIn(sound));
    for (const verdict of Object.values(JSON.parse(watch.verdicts)))
      expect(verdict.ledger ?? 0).toBeLessThan(ledger + 1);
  }
});

it("ends an audit on the Free plan though some views are refused again and again", { tags: "slow" }, async () => {
  const { worker } = await deployLending({
    options: { refusedViews: ["get_revenue", "get_reserves"], latencyMs: 100 },
    variables: () => ({ CLOUDFLARE_PLAN: "free" }),
  });
  await sync(worker);
  expect(await auditOf(worker)).toMatchObject({
    mismatches: [],
    unchecked: expect.arrayContaining([expect.stringMatching(/^get_revenue/)]),
  });
});

it("gets smaller, and leaves nothing unchecked, on a Free account that is taken for a Paid one", async () => {
  const { node, worker } = await deployLending({ variables: () => ({ CLOUDFLARE_PLAN: "paid" }) });
  cloud.begin("free");
  await sync(worker);
  // Comparing every account takes more requests in one step than the Free plan allows.
  await worker.command({ name: "audit", sample: 1_000 });
  expect(cloud.refusals.splice(0)).not.toEqual([]);
  expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
  await expectBooks(worker, node);
});
