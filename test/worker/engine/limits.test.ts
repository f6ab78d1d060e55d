import { expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { cloud } from "../support/cloud.ts";
import { advance } from "../support/deployment.ts";
import { blockHoursAgo, expectWhole, HOUR, hoursAgo, indexer, sourceOf, tokenSeries } from "../support/evm.ts";

const FREE = { CLOUDFLARE_PLAN: "free" };

test("on the Free plan a back-fill, its audit and its files hit no limit", async () => {
  const { worker, chain } = await indexer({ hours: 3_000, variables: { ...FREE, AUDIT_POINTS: "3" } });
  expect((await worker.cycle()).ok).toBe(true);
  await worker.command({ name: "audit" });
  expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 3_000, mismatches: [] });
  await expectWhole(worker, chain, 3_000);
});

test("a Worker set for the Paid plan on a Free account gets smaller, and carries on", async () => {
  const { worker, chain } = await indexer({ hours: 3_000, variables: { CLOUDFLARE_PLAN: "paid" } });
  cloud.plan = "free";
  await worker.cycleUntilHealthy(2);
  await expectWhole(worker, chain, 3_000);
  expect(new Set(cloud.refusals.splice(0))).toEqual(new Set(["Too many subrequests."]));
});

test("a commit that D1 finds too heavy is followed by smaller ones", async () => {
  const common = tokenSeries(blockHoursAgo(999))[1];
  const series = Array.from({ length: 150 }, (_, index) => ({
    ...common,
    id: `held.${index}`,
    args: [`0x${String(index).padStart(40, "0")}`],
  }));
  const { worker, chain } = await indexer({ series, variables: FREE });
  let refused = 0;
  worker.d1.before = (sql) => {
    if (sql.split("INTO points").length <= 4) return;
    refused++;
    throw new Error("D1_ERROR: D1 DB exceeded its CPU time limit and was reset.");
  };
  await worker.cycleUntilHealthy(2);
  expect(refused).toBeGreaterThan(0);
  await expectWhole(worker, chain, 1_000);
});

test("a back-fill beyond a source's share of the Free plan's day keeps up with new points, and ends next day", async () => {
  const { worker } = await indexer({
    series: tokenSeries(blockHoursAgo(80)),
    source: { interval: "1m" },
    variables: FREE,
  });
  // With nineteen others, its share is a twentieth of the day's 100,000 rows.
  const others = Array.from({ length: 19 }, (_, index) =>
    sourceOf([{ ...tokenSeries(1)[0], id: `other.${index}` }], { id: `other-${index}`, rpcUrlsVar: "UNSET" }),
  );
  await worker.redeploy(defineConfig({ sources: [...worker.config.sources, ...others] }));
  const run = () => worker.cycle({ steps: ["index"], sources: ["chain"] });
  const heldBack = { status: 503, reason: expect.stringMatching(/Free plan's 100,000/) };

  await run();
  expect(await worker.health()).toMatchObject(heldBack);
  await advance(9 * HOUR);
  await run();
  expect(await worker.health()).toMatchObject(heldBack);
  expect((await worker.json("/v1/snapshots/chain")).ts >= hoursAgo(-9)).toBe(true);

  await advance(3 * HOUR);
  await run();
  expect(await worker.health()).toMatchObject({ status: 200, reason: null });
  expect(Math.max(...cloud.days.values().map(({ rowsWritten }) => rowsWritten))).toBeLessThan(100_000 / 20);
});
