import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { PlatformLimitError } from "../../../src/core/errors.ts";
import { cloud } from "../support/cloud.ts";
import { onPostgres } from "../support/database.ts";
import { until } from "../support/deployment.ts";
import { address, blockHoursAgo, expectWhole, indexer, tokenSeries } from "../support/evm.ts";

const FREE = { CLOUDFLARE_PLAN: "free" };

function balances(count, hours) {
  const common = tokenSeries(blockHoursAgo(hours))[1];
  return range(count).map((index) => ({ ...common, id: `held.${index}`, args: [address(index)] }));
}

test("on the Free plan a back-fill, its audit and its files hit no limit", { tags: "slow" }, async () => {
  const { worker, chain } = await indexer({ hours: 3_000, variables: { ...FREE, AUDIT_POINTS: "3" } });
  expect((await worker.cycle()).ok).toBe(true);
  await worker.command({ name: "audit" });
  expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 3_000, mismatches: [] });
  await expectWhole(worker, chain, 3_000);
});

test("a Worker set for the Paid plan on a Free account gets smaller, and carries on", { tags: "slow" }, async () => {
  const { worker, chain } = await indexer({ hours: 3_000, variables: { CLOUDFLARE_PLAN: "paid" } });
  cloud.plan = "free";
  await worker.cycleUntilHealthy(2);
  await expectWhole(worker, chain, 3_000);
  expect(new Set(cloud.refusals.splice(0))).toEqual(new Set(["Too many subrequests."]));
});

test.skipIf(onPostgres)("a commit that D1 finds too heavy is followed by smaller ones", { tags: "slow" }, async () => {
  const { worker, chain } = await indexer({ series: balances(150, 999), variables: FREE });
  let refused = 0;
  worker.d1.before = (sql) => {
    if (sql.split('INTO "tidemark_points"').length <= 4) return;
    refused++;
    throw new Error("D1_ERROR: D1 DB exceeded its CPU time limit and was reset.");
  };
  await worker.cycleUntilHealthy(2);
  expect(refused).toBeGreaterThan(0);
  await expectWhole(worker, chain, 1_000);
});

// The limit that it meets is on queries to D1.
test.skipIf(onPostgres)(
  "the cycle's own steps get smaller too, on a Free account that the Worker takes for Paid",
  async () => {
    const variables = { CLOUDFLARE_PLAN: "paid", ON_DEMAND: "yes" };
    const { worker } = await indexer({ hours: 30_000, chain: { multicallBlock: 0 }, variables });
    // Pieces cover history whether or not it has been read.
    await worker.cycle({ steps: ["index"], scope: { maxPoints: 30 } });
    cloud.plan = "free";
    expect(await worker.cycle({ steps: ["pieces"] })).toMatchObject({ ok: true });
    expect((await worker.query("SELECT * FROM tidemark_segments")).length).toBeGreaterThan(30_000 / 1_024);
    expect(cloud.refusals.splice(0)).toEqual([expect.stringMatching(/Too many API requests/)]);
  },
);

describe("a step of the cycle", () => {
  /** Gives the memory that each turn was allowed, as a part of the first's. */
  async function withStep(run) {
    const { worker } = await indexer({ hours: 1 });
    const allowed = [];
    const step = { name: "heavy", run: ({ budget }) => run(allowed.push(budget.bytes)) };
    await worker.redeploy({ ...worker.config, plugins: [{ steps: [step] }] });
    return { worker, parts: () => allowed.map((bytes) => bytes / allowed[0]) };
  }

  test("that D1 finds too heavy is halved four times, and then fails", async () => {
    const { worker, parts } = await withStep(() =>
      Promise.reject(new PlatformLimitError("load", "The database is overloaded.")),
    );
    const { steps } = await worker.cycle({ steps: ["heavy"] });
    expect(steps).toMatchObject([{ ok: false, error: expect.stringContaining("overloaded") }]);
    expect(parts()).toEqual([1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]);
  });

  test("that the runtime ends comes back smaller", async () => {
    const { worker, parts } = await withStep(async (turn) => void (turn === 1 && (await scheduler.wait(600_000))));
    await worker.post("/admin/run", { steps: ["heavy"] });
    await until(() => parts().length > 0);
    await worker.kill();
    await worker.cron();
    await until(() => parts().length > 1);
    expect(parts()[1]).toBe(1 / 2);
  });
});

// These fill the store with SQLite's own functions.
describe.skipIf(onPostgres)("the file of failed calls, built from all history", () => {
  /** Rows as a back-fill of so many minutes would leave them. `failures` and `lag` are SQL, of the minutes back `i`. */
  async function fileOf(count, minutes, failures, lag) {
    const series = balances(count, Math.ceil(minutes / 60));
    const variables = { CLOUDFLARE_PLAN: "free", ON_DEMAND: "yes" };
    const { worker } = await indexer({ series, source: { interval: "1m" }, chain: { multicallBlock: 0 }, variables });
    await worker.cycle({ steps: ["index"], scope: { maxPoints: 1 } });
    const reverted = worker.config.sources[0].series.map(({ key }) => [key, `reverted:${"why ".repeat(30)}`]);
    await worker.query(
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${minutes}),
         newest AS MATERIALIZED (SELECT key, block FROM tidemark_points), calls AS (SELECT ? AS reverted)
       INSERT INTO tidemark_points (key, block, block_time, failures, readings)
       SELECT key - 60 * i, block, key % 10000000000 - 60 * i - (${lag}), ${failures}, '{}' FROM newest, n, calls`,
      JSON.stringify(Object.fromEntries(reverted)),
    );
    expect(await worker.cycle({ steps: ["files"] })).toMatchObject({ ok: true });
    return worker.json("/data/failures.chain.json");
  }

  test("fits the Free plan's queries with a million points", { tags: "slow" }, async () => {
    const file = await fileOf(1, 1_000_000, "iif(i % 400000 = 1, reverted, NULL)", "iif(i = 500000, 99, i % 12)");
    expect(file).toMatchObject({ maxBlockLagSeconds: 99, series: [{ id: "held.0", points: 3 }] });
  });

  test("fits D1's results when every call has failed", { tags: "slow" }, async () => {
    const { series } = await fileOf(100, 4_000, "reverted", "0");
    expect(series.map(({ points }) => points)).toEqual(Array(100).fill(4_000));
  });
});
