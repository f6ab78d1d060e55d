import { expect, test } from "vitest";
import { advance } from "../support/deployment.ts";
import { blockHoursAgo, HOUR, hoursAgo, indexer, tokenSeries } from "../support/evm.ts";

const YEAR_HOURS = 365 * 24;

/** The D1 rows of a day's cycles and of the common requests. Two points a day keep ten years quick to index. */
async function rowsAfter(years) {
  const series = tokenSeries(blockHoursAgo(years * YEAR_HOURS));
  const { worker } = await indexer({
    series,
    source: { interval: "12h" },
    chain: { multicallBlock: 0 },
    variables: { ON_DEMAND: "yes" },
  });
  expect((await worker.cycle()).ok).toBe(true);

  async function rowsOf(work) {
    await worker.kill();
    worker.d1.reset();
    await work();
    return { read: worker.d1.rowsRead, written: worker.d1.rowsWritten };
  }
  const cycle = async () => expect((await worker.cycle()).ok).toBe(true);

  const cycles = [];
  for (const hours of [0, 12, 12]) {
    await advance(hours * HOUR);
    cycles.push(await rowsOf(cycle));
  }
  const requests = {};
  for (const path of [
    "/health",
    "/v1/snapshots/chain",
    "/v1/coverage",
    "/v1/series/supply?limit=10",
    `/v1/series/supply?from=${hoursAgo(YEAR_HOURS - 24)}`,
    `/v1/series/supply?from=${hoursAgo(YEAR_HOURS - 24)}&interval=1d`,
  ]) {
    requests[path] = (await rowsOf(async () => expect((await worker.fetch(path)).status).toBe(200))).read;
  }
  return { cycles, requests };
}

test("cycles and requests cost the same rows after ten years as after one", { tags: "slow" }, async () => {
  const [one, ten] = [await rowsAfter(1), await rowsAfter(10)];
  expect(ten).toEqual(one);
  for (const { read, written } of ten.cycles) {
    expect(read).toBeLessThanOrEqual(200);
    expect(written).toBeLessThanOrEqual(25);
  }
  expect(Math.max(...Object.values(ten.requests))).toBeLessThanOrEqual(15);
});
