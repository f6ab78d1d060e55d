import { expect, test } from "vitest";
import { cloud } from "../support/cloud.ts";
import { advance, until } from "../support/deployment.ts";
import { blockHoursAgo, expectWhole, HOUR, hoursAgo, indexer, tokenSeries } from "../support/evm.ts";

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

test("a back-fill larger than the Free plan's day leaves the API up, keeps up with new points, and ends next day", {
  timeout: 400_000,
}, async () => {
  const [series, source] = [tokenSeries(blockHoursAgo(1_700)).slice(0, 1), { interval: "1m" }];
  const { worker } = await indexer({ series, source, variables: FREE });
  const heldBack = async () => /Free plan's 100,000/.test((await worker.health()).reason);
  await worker.cron();
  await until(heldBack, 300);
  expect((await worker.health()).missing).toBeGreaterThan(20_000);

  await advance(6 * HOUR);
  await worker.cycle();
  expect((await worker.json("/v1/snapshots/chain")).ts >= hoursAgo(-6)).toBe(true);
  expect(await heldBack()).toBe(true);

  await advance(6 * HOUR);
  await worker.cycleUntilHealthy(2);
  expect(Math.max(...cloud.rowsByDay.values())).toBeLessThan(90_000);
});
