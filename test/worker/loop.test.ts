import { expect, test } from "vitest";
import { createChain } from "../../src/sim/evm/chain.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import config from "../../tidemark.config.ts";
import { seconds } from "./support/clock.ts";
import { advance, deploy, until } from "./support/deployment.ts";
import { expectTruth, HOUR, lastHours, NEWEST, NO_AUDIT, nodeFor } from "./support/evm.ts";

test("one cron tick indexes all of Loop's history, and every block and value is true", {
  tags: "slow",
  timeout: 400_000,
}, async () => {
  const specs = config.sources.map((source) => chainFor(source, { seed: 7 }));
  const nodes = await Promise.all(specs.map((spec) => nodeFor(spec)));
  const worker = await deploy(config, { ETH_RPC_URLS: nodes[0].url, BSC_RPC_URLS: nodes[1].url });
  expect((await worker.fetch("/health")).status).toBe(503);

  await worker.cron();
  await until(async () => (await worker.schedulerState()).finished === 1, 300);
  expect((await worker.schedulerState()).recent[0]).toMatchObject({ ok: true, trigger: "schedule" });
  expect((await worker.fetch("/health")).status).toBe(200);

  const maxCallsPerPoint = { ethereum: 1.8, bsc: 3 };
  let points = 0;
  for (const [index, source] of config.sources.entries()) {
    const chain = createChain(specs[index]);
    const deployedAt = chain.timeOf(Math.min(...source.series.map(({ startBlock }) => startBlock)));
    const hours = Math.floor((seconds(NEWEST) - deployedAt) / HOUR) + 1;
    expect(await expectTruth(worker, chain, source)).toEqual(lastHours(hours));
    expect((await nodes[index].stats()).calls / hours).toBeLessThanOrEqual(maxCallsPerPoint[source.id]);
    points += hours;
  }
  expect(worker.d1.rowsWritten / points).toBeLessThan(1.05);

  const meta = await worker.json("/api/markets");
  expect(meta.series).toHaveLength(146);
  expect(meta.freshness).toEqual({ 1: "2026-12-20T12:00:00+00:00", 56: "2026-12-20T12:00:00+00:00" });
  expect(meta.health.chains).toMatchObject([
    { chainId: 1, firstDay: "2024-10-10", lastDay: "2026-12-20", coverage: 1 },
    { chainId: 56, firstDay: "2024-12-07", lastDay: "2026-12-20", coverage: 1 },
  ]);
  const snapshot = await worker.json("/v1/snapshots/ethereum");
  expect(snapshot.failures).toEqual({
    "usd.vault.spectra-sdeusd.spot_price": { status: "reverted", reason: expect.any(String) },
  });
  expect(meta.health.reverting[0]).toMatchObject({
    series_id: "usd.vault.spectra-sdeusd.spot_price",
    lastObserved: expect.stringMatching(/^2025-11-0[78]/),
  });

  // With two years stored, a cycle with nothing due and a cycle with one hour due are both small.
  await worker.redeploy(config, NO_AUDIT);
  for (const [wait, maxCalls] of [
    [0, 0],
    [HOUR, 16],
  ]) {
    await worker.kill();
    await advance(wait);
    await Promise.all(nodes.map((node) => node.resetStats()));
    worker.d1.reset();
    expect((await worker.cycle()).ok).toBe(true);
    const stats = await Promise.all(nodes.map((node) => node.stats()));
    expect(stats[0].calls + stats[1].calls).toBeLessThanOrEqual(maxCalls);
    expect(worker.d1.rowsRead).toBeLessThan(300);
    expect(worker.d1.rowsWritten).toBeLessThan(20);
  }
  expect((await worker.json("/data/meta.json")).freshness[56]).toBe("2026-12-20T13:00:00+00:00");
});
