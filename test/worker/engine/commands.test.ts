import { describe, expect, test } from "vitest";
import { seconds } from "../support/clock.ts";
import { ADMIN, advance, until } from "../support/deployment.ts";
import {
  blockHoursAgo,
  configOf,
  expectTruth,
  expectWhole,
  HOUR,
  hoursAgo,
  indexer,
  lastHours,
  lateSeries,
  NO_AUDIT,
  storedPoints,
  withHole,
} from "../support/evm.ts";

/** From so many hours ago up to and including so many. */
const range = (oldest, newest) => [seconds(hoursAgo(oldest)), seconds(hoursAgo(newest)) + 1];

describe("a gap that no node can serve", () => {
  const broken = withHole(60, 58);
  const gap = { from: hoursAgo(60), to: hoursAgo(58), count: 3 };

  test("stops failing health once accepted, and stays in coverage and in `complete`", async () => {
    const { worker, node } = await indexer(withHole(60, 58, NO_AUDIT));
    await worker.cycle();
    expect(await worker.health()).toMatchObject({ status: 503, missing: 3, through: hoursAgo(61) });

    await worker.command({ name: "accept", range: range(90, 0), reason: "pruned <everywhere>" });
    expect(await worker.health()).toMatchObject({ status: 200, missing: 0, through: hoursAgo(0), reason: null });
    expect((await worker.json("/v1/coverage")).sources[0]).toMatchObject({ missing: [], lost: [gap] });
    expect((await worker.json("/v1/series/supply")).freshness).toMatchObject({ stale: false, complete: false });
    expect((await worker.json(`/v1/series/supply?from=${hoursAgo(57)}`)).freshness.complete).toBe(true);
    expect((await worker.json("/v1/status")).commands).toMatchObject([
      { source: "chain", command: { name: "accept", reason: "pruned <everywhere>" } },
    ]);

    await node.resetStats();
    expect((await worker.cycle()).ok).toBe(true);
    expect((await node.stats()).calls).toBe(0);
    expect((await worker.json("/data/series.supply.json")).freshness).toMatchObject({ stale: false, complete: false });
  });

  test("is filled after all once the acceptance is taken back", async () => {
    const { worker, node, chain } = await indexer(broken);
    await worker.cycle();
    await worker.command({ name: "accept", range: range(60, 58), reason: "pruned" });
    await node.set({ brokenBlocks: null });
    await worker.cycle();
    await worker.command({ name: "unaccept", range: range(60, 58) });
    await expectWhole(worker, chain);
  });

  test("does not excuse later points, or a later series", { tags: "slow" }, async () => {
    const late = lateSeries(blockHoursAgo(99));
    const { worker, node, series } = await indexer({ ...broken, onChain: [late] });
    await worker.cycle();
    await worker.command({ name: "accept", range: range(90, -100), reason: "pruned" });
    await worker.redeploy(configOf([...series, late]));
    await worker.cycle();
    expect((await worker.health()).missing).toBe(3);

    await node.set({ down: "http-401" });
    await advance(5 * HOUR);
    expect(await worker.health()).toMatchObject({ status: 503, missing: 8 });
  });

  test.each([
    [{ name: "accept", range: range(9, 1), reason: "none" }, 409, /Nothing is known to be missing/],
    [{ name: "accept", range: range(9, 1), reason: " " }, 400, /reason/],
    [{ name: "accept", range: range(1, 9), reason: "reversed" }, 400, /range/],
    [{ name: "unaccept", range: range(9, 1) }, 409, /Nothing in that range/],
    [{ name: "audit", range: range(900, 800) }, 409, /No point is stored/],
    [{ name: "rebuild" }, 409, /no events/],
  ])("%j is refused, and not logged", async (command, status, message) => {
    const { worker } = await indexer({ hours: 10 });
    await worker.cycle({ steps: ["index"] });
    const response = await worker.post("/admin/sources/chain/commands", { command });
    expect([response.status, (await response.json()).error.message]).toEqual([status, expect.stringMatching(message)]);
    expect(await worker.query("SELECT * FROM tidemark_commands")).toEqual([]);
  });
});

describe("the audit", () => {
  const hostOf = (node) => new URL(node.url).host;

  test("of each cycle finds a node that lied, and a re-read clears it, files included", async () => {
    const { worker, nodes, chain } = await indexer({ hours: 30, nodes: [{ lying: true }, { down: "http-401" }] });
    await worker.cycle();
    const lie = (await worker.json("/data/series.supply.json")).points.at(-1).raw;
    await nodes[1].set({ down: null });
    await worker.redeploy(worker.config, { AUDIT_POINTS: "3" });

    expect((await worker.cycle()).ok).toBe(false);
    const health = await worker.health();
    expect(health).toMatchObject({ status: 503, state: "mismatch" });
    expect(health.reason).toContain(`${hostOf(nodes[1])}#2 says supply is`);
    expect(health.reason).toContain(`${hostOf(nodes[0])} agrees with what is stored`);
    expect(health.reason).toContain("tidemark run --force --from");
    expect((await worker.json("/v1/series/supply")).freshness.stale).toBe(true);

    await nodes[1].set({ down: "http-401" });
    await worker.cycle();
    expect((await worker.health()).state).toBe("mismatch");

    await Promise.all([nodes[0].set({ lying: null }), nodes[1].set({ down: null })]);
    await worker.command({ name: "reread" });
    expect((await worker.cycle()).ok).toBe(true);
    await expectWhole(worker, chain, 30);
    const [{ raw }] = (await worker.json(`/v1/series/supply?from=${hoursAgo(0)}`)).points;
    expect(raw).not.toBe(lie);
    expect((await worker.json("/data/series.supply.json")).points.at(-1).raw).toBe(raw);
  });

  test("of a range compares every point of it, block and values, and a re-read rewrites only the wrong ones", async () => {
    const { worker, chain } = await indexer({ nodes: [{}] });
    await worker.cycle({ steps: ["index"] });
    const where = (hours) => `WHERE key % 10000000000 = ${seconds(hoursAgo(hours))}`;
    const early = blockHoursAgo(20) - 1;
    await worker.query(`UPDATE tidemark_points SET block = ${early}, block_time = ${chain.timeOf(early)} ${where(20)}`);
    await worker.query(`UPDATE tidemark_points SET block_time = block_time - 5000 ${where(21)}`);
    const [{ readings }] = await worker.query(`SELECT readings FROM tidemark_points ${where(22)}`);
    await worker.query(`UPDATE tidemark_points SET readings = ? ${where(22)}`, readings.replaceAll('":"', '":"1'));
    await worker.query(`DELETE FROM tidemark_points ${where(23)}`);

    await worker.command({ name: "audit", range: range(49, 10) });
    const { audit } = (await worker.json("/v1/status")).sources[0];
    expect(audit).toMatchObject({ checked: 40, unchecked: [] });
    expect(audit.mismatches).toEqual([
      expect.stringMatching(/is not the last before that time/),
      expect.stringMatching(/block \d+ is from 2026/),
      expect.stringMatching(/supply is \d+, not 1\d+, and 2 more series differ/),
      expect.stringMatching(/the row is gone/),
    ]);

    await worker.command({ name: "reread", range: range(49, 10) });
    await expectWhole(worker, chain);
    const [last] = await worker.query("SELECT ranges FROM tidemark_commits ORDER BY key DESC LIMIT 1");
    expect(JSON.parse(last.ranges)).toEqual([[seconds(hoursAgo(23)), seconds(hoursAgo(19))]]);
  });

  test("costs a few calls, and takes a node that cannot answer for neither a match nor a mismatch", async () => {
    const { worker, node } = await indexer({ variables: { AUDIT_POINTS: "3" } });
    await worker.cycle();
    await node.resetStats();
    expect((await worker.cycle()).ok).toBe(true);
    expect((await node.stats()).calls).toBeLessThanOrEqual(8);
    expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 3, mismatches: [] });

    await node.set({ prunedBelow: { block: -1, style: "missing-trie-node" } });
    await worker.cycle();
    const { audit, ok } = (await worker.json("/v1/status")).sources[0];
    expect([ok, audit.checked, audit.unchecked.length, audit.mismatches]).toEqual([true, 0, 3, []]);
  });
});

describe("a run with a scope", () => {
  const run = (worker, scope) => worker.cycle({ steps: ["index"], scope });

  test("reads only its range, and hides nothing before it from /health", async () => {
    const { worker, chain } = await indexer();
    expect((await run(worker, { range: range(9, 0) })).ok).toBe(true);
    expect(await expectTruth(worker, chain)).toEqual(lastHours(10));
    expect(await worker.health()).toMatchObject({ status: 503, missing: 90, through: null });

    await worker.cycle();
    await expectWhole(worker, chain);
  });

  test("stops at its most points", async () => {
    const { worker, chain } = await indexer();
    await run(worker, { maxPoints: 7 });
    expect(await expectTruth(worker, chain)).toEqual(lastHours(7));
    const { counters } = await worker.json("/admin/sources/chain", { headers: ADMIN });
    expect(counters).toContainEqual({ name: "points_read", labels: {}, value: 7 });
    expect(counters).toContainEqual({ name: "readings", labels: {}, value: 21 });
  });

  test("takes a multiple of the interval, and refuses any other", async () => {
    const { worker, chain } = await indexer();
    expect((await run(worker, { interval: 90 * 60 })).steps[0].error).toMatch(/multiple of the source's interval, 1h/);
    await run(worker, { interval: 24 * HOUR });
    expect(await expectTruth(worker, chain)).toEqual(lastHours(100).filter((ts) => ts % (24 * HOUR) === 0));
  });
});

test("a Worker started for one command leaves alone what an earlier one was in the middle of", async () => {
  const { worker, node } = await indexer({ hours: 3_000, nodes: [{ latencyMs: 100 }] });
  await worker.cron();
  await until(async () => (await worker.health()).missing < 3_000 && (await worker.health()).missing > 0);
  await worker.redeploy(worker.config, { ON_DEMAND: "one" });
  await node.set({ latencyMs: null });
  const before = (await storedPoints(worker)).length;

  await worker.cron();
  await worker.cycle({ steps: ["index"], scope: { maxPoints: 5 } });
  await worker.cron();
  await worker.cycle({ steps: ["files"] });
  expect(await storedPoints(worker)).toHaveLength(before + 5);
});

test("a pause lets the step under way commit, and begins no other before the next tick", { tags: "slow" }, async () => {
  const { worker, node, chain } = await indexer({ hours: 4_500, nodes: [{ latencyMs: 50 }] });
  await worker.cron();
  await until(async () => (await node.stats()).calls > 100);
  expect((await worker.post("/admin/pause")).status).toBe(204);
  const [{ missing }, { calls }] = [await worker.health(), await node.stats()];
  expect(missing).toBeGreaterThan(0);
  expect(missing).toBeLessThan(4_499);
  await scheduler.wait(500);
  expect((await node.stats()).calls).toBe(calls);

  await worker.cron();
  await until(async () => (await worker.health()).missing === 0);
  await expectWhole(worker, chain, 4_500);
});
