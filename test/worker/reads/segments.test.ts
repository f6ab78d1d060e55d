import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { seconds } from "../support/clock.ts";
import { advance } from "../support/deployment.ts";
import {
  address,
  blockHoursAgo,
  blocks,
  configOf,
  HOUR,
  hoursAgo,
  indexer,
  sourceOf,
  tokenSeries,
  withHole,
} from "../support/evm.ts";

/** Reaches into two segments at least. */
const HOURS = 1_100;
const DAY = 24 * HOUR;

/** The progress row, the ledger of migrations and the like. */
const OVERHEAD_ROWS = 15;

const reread = (oldest, newest) => ({
  name: "reread",
  range: [seconds(hoursAgo(oldest)), seconds(hoursAgo(newest)) + 1],
});

/** On demand, so that no publishing between cycles runs into the counts. */
const deployed = (options) => indexer({ hours: HOURS, variables: { ON_DEMAND: "yes" }, ...options });

async function settled(options) {
  const setUp = await deployed(options);
  await setUp.worker.cycle();
  return setUp;
}

/** A new `limit` for each request, so that none gets the answer that was kept from an earlier one. */
let limit = 10_000;

/** Holds the API's hours and days to what D1 holds, and gives the D1 rows that each took. */
async function expectAsStored(worker, id = "supply") {
  const hours = await worker.query(
    "SELECT ts, block, status, raw FROM observations WHERE series_id = ? ORDER BY ts",
    id,
  );
  const days = [...new Map(hours.map((row) => [Math.floor(row.ts / DAY), row])).values()];
  const rowsRead = [];
  for (const [query, stored] of [
    ["", hours],
    ["&interval=1d", days],
  ]) {
    worker.d1.reset();
    const { points } = await worker.json(`/v1/series/${id}?limit=${limit--}${query}`);
    expect(points.map(({ ts, block, status, raw }) => ({ ts: seconds(ts), block, status, raw }))).toEqual(stored);
    rowsRead.push(worker.d1.rowsRead);
  }
  return { count: hours.length, rowsRead: Math.max(...rowsRead) };
}

/** As stored, with no more than the last day read from D1. */
async function expectFromSegments(worker, id) {
  const { count, rowsRead } = await expectAsStored(worker, id);
  expect(rowsRead).toBeLessThanOrEqual(24 + OVERHEAD_ROWS);
  return count;
}

async function objects() {
  return (await env.FILES.list({ prefix: "pieces/" })).objects.map(({ key }) => key).sort();
}

async function expectNoStrays(worker) {
  const listed = await worker.query(
    "SELECT 'pieces/' || object AS key FROM tidemark_segments WHERE resolution != 'receipt' ORDER BY 1",
  );
  expect(await objects()).toEqual(listed.map(({ key }) => key));
}

const rawAt = async (worker, hours) =>
  (await worker.json(`/v1/series/supply?from=${hoursAgo(hours)}&limit=1`)).points[0].raw;

describe("settled history", () => {
  test("is read from D1 until a cycle has copied it, and from R2 after", async () => {
    const { worker } = await deployed();
    await worker.cycle({ steps: ["index"] });
    expect((await expectAsStored(worker)).rowsRead).toBeGreaterThan(HOURS);

    await worker.cycle();
    for (const id of ["supply", "held", "price"]) expect(await expectFromSegments(worker, id)).toBe(HOURS);
  });

  test("grows by the new day alone, and leaves no old object behind", { tags: "slow" }, async () => {
    const { worker } = await settled();
    for (let day = 1; day <= 3; day++) {
      await advance(DAY);
      await worker.cycle({ steps: ["index"] });
      worker.d1.reset();
      await worker.cycle({ steps: ["pieces"] });
      expect(worker.d1.rowsRead).toBeLessThan(80);
      expect(await expectFromSegments(worker)).toBe(HOURS + 24 * day);
      await expectNoStrays(worker);
    }
  });

  test("is left alone by a cycle that adds an hour", async () => {
    const { worker } = await settled();
    const before = await objects();
    await advance(HOUR);
    await worker.cycle();
    expect(await objects()).toEqual(before);
    expect(await expectFromSegments(worker)).toBe(HOURS + 1);
  });

  test.each(["5h", "1d"])("works on a grid of %s", async (interval) => {
    const { worker } = await settled({ source: { interval } });
    for (let day = 0; day < 3; day++) {
      await advance(DAY);
      await worker.cycle();
      await expectFromSegments(worker);
      await expectNoStrays(worker);
    }
  });

  test("keeps reasons in any script, and a series that has ended", async () => {
    const [supply, held] = tokenSeries(blockHoursAgo(99));
    const overrides = { supply: { reverts: [{ ...blocks(70, 50), reason: 'é 停止 🛑 ",]' }] } };
    const series = [supply, { ...held, args: [address(999)], endBlock: blockHoursAgo(40) }];
    const { worker } = await settled({ series, chain: { overrides } });
    expect(await expectFromSegments(worker, "held")).toBe(60);
    expect(await expectFromSegments(worker)).toBe(100);
  });

  test("of many series is read in parts", { tags: "slow" }, async () => {
    const [, held] = tokenSeries(blockHoursAgo(299));
    const series = Array.from({ length: 400 }, (_, index) => ({ ...held, id: `n${index}`, args: [address(index)] }));
    const { worker } = await deployed({ series });
    await worker.cycle({ steps: ["index", "pieces"] });
    for (const id of ["n0", "n399"]) expect(await expectFromSegments(worker, id)).toBe(300);
  });

  test("is copied over several alarms on the Free plan", { tags: "slow" }, async () => {
    const { worker, series } = await deployed({ series: tokenSeries(blockHoursAgo(4_999)).slice(0, 1) });
    await worker.cycle({ steps: ["index"] });
    await worker.redeploy(configOf(series), { CLOUDFLARE_PLAN: "free" });
    await worker.cycle({ steps: ["pieces"] });
    expect(worker.r2.operations.filter(([method]) => method === "list").length).toBeGreaterThan(1);
    expect(await expectFromSegments(worker)).toBe(5_000);
    await expectNoStrays(worker);
  });
});

describe("shows at once", () => {
  test("a repair, which outdates only the segments that it touches", async () => {
    const { worker, node } = await settled({ nodes: [{ lying: blocks(1_099, 1_098) }] });
    const [wrong, before] = [await rawAt(worker, 1_099), await objects()];
    await node.set({ lying: null });
    await worker.command(reread(1_099, 1_098));
    expect(await rawAt(worker, 1_099)).not.toBe(wrong);
    await expectAsStored(worker);

    await worker.cycle();
    await expectFromSegments(worker);
    await expectNoStrays(worker);
    const after = await objects();
    // One of hours, and one of days.
    expect(before.filter((key) => !after.includes(key))).toHaveLength(2);
  });

  test("a repair made while its segment was being built", async () => {
    const { worker, node } = await deployed({ hours: 200, nodes: [{ lying: true }] });
    await worker.cycle({ steps: ["index"] });
    const wrong = await rawAt(worker, 109);
    await node.set({ lying: null });
    worker.r2.before = async (method, key) => {
      if (method !== "put" || !key.startsWith("pieces/")) return;
      worker.r2.before = null;
      await worker.command(reread(199, 0));
    };
    await worker.cycle({ steps: ["pieces"] });
    expect(await rawAt(worker, 109)).not.toBe(wrong);
    await expectAsStored(worker);

    await worker.cycle();
    await expectFromSegments(worker);
    await expectNoStrays(worker);
  });

  test("a hole that is filled", async () => {
    const { worker, node } = await settled(withHole(500, 496, { ON_DEMAND: "yes" }));
    expect(await expectFromSegments(worker)).toBe(HOURS - 5);
    await node.set({ brokenBlocks: null });
    await worker.cycle({ steps: ["index"] });
    expect((await expectAsStored(worker)).count).toBe(HOURS);
  });

  test("a series that is added", { tags: "slow" }, async () => {
    const late = { ...tokenSeries(blockHoursAgo(HOURS - 1))[0], id: "late", address: address(3) };
    const { worker, series } = await settled({ onChain: [late] });
    await worker.redeploy(configOf([late, ...series]));
    expect(await worker.json("/v1/series/late")).toMatchObject({ points: [], freshness: { complete: false } });
    await expectFromSegments(worker);

    await worker.cycle({ steps: ["index"] });
    expect((await expectAsStored(worker, "late")).count).toBe(HOURS);
    await worker.cycle();
    await expectFromSegments(worker, "late");
    await expectNoStrays(worker);
  });

  test("a database that is restored, whatever the bucket has held since", async () => {
    const { worker, node } = await settled({ hours: 200 });
    const [right, restore] = [await rawAt(worker, 150), await worker.backUp()];
    await node.set({ lying: true });
    await worker.command(reread(199, 0));
    await worker.cycle();
    expect(await rawAt(worker, 150)).not.toBe(right);

    await restore();
    expect(await rawAt(worker, 150)).toBe(right);
    await expectAsStored(worker);
    await worker.cycle();
    await expectFromSegments(worker);
    await expectNoStrays(worker);
  });
});

describe("the bucket", () => {
  test("may fail or be emptied: D1 answers, and the next cycle fills it again", async () => {
    const { worker } = await settled({ hours: 200 });
    worker.r2.before = () => Promise.reject(new Error("R2 is down"));
    await expectAsStored(worker);

    worker.r2.before = null;
    await env.FILES.delete(await objects());
    expect((await expectAsStored(worker)).rowsRead).toBeGreaterThan(200);
    await worker.cycle();
    await expectFromSegments(worker);
  });

  test("keeps nothing of an earlier interval, or of a source that has left the config", async () => {
    const { worker, series } = await settled({ hours: 200 });
    const hourly = await objects();
    await worker.redeploy(configOf(series, { interval: "2h" }));
    await worker.cycle();
    expect((await worker.json("/v1/series/supply")).points).toHaveLength(100);
    expect((await objects()).filter((key) => hourly.includes(key))).toEqual([]);
    await expectNoStrays(worker);

    await worker.redeploy(defineConfig({ sources: [sourceOf(series, { id: "other" })] }));
    await worker.cycle();
    expect(new Set((await objects()).map((key) => key.split("/")[1]))).toEqual(new Set(["other"]));
  });
});
