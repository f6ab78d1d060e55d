import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { stepBudget } from "../../../src/runtime/budget.ts";
import { Runtime } from "../../../src/runtime/runtime.ts";
import { cyclePlanOf } from "../../../src/worker.ts";
import { storeOption } from "../support/database.ts";
import { advance } from "../support/deployment.ts";
import { address, configOf, HOUR, indexer } from "../support/evm.ts";

const storage = new Map();
const memory = { get: (key) => storage.get(key), put: (key, value) => storage.set(key, structuredClone(value)) };

/** One alarm of the files step. With no queries to spend it only begins its draft. */
function publish({ config, variables }, checkpoint, budget = {}) {
  const runtime = new Runtime({ ...config, store: storeOption() }, { ...env, ...variables });
  return cyclePlanOf(config).publish.run(
    { runtime, memory, budget: { ...stepBudget(runtime.settings), ...budget } },
    checkpoint,
  );
}

const AMPLE = { queries: 900 };

test("a deploy between two alarms of a publication does not pass off an unread series as complete", async () => {
  const { worker, series } = await indexer();
  await worker.cycle();
  await advance(2);
  const { checkpoint } = await publish(worker, undefined, { queries: 0 });
  await worker.redeploy(configOf(series.with(0, { ...series[0], address: address(3) })));
  await publish(worker, checkpoint, AMPLE);
  expect(await worker.json("/data/series.supply.json")).toMatchObject({
    points: [],
    freshness: { through: null, complete: false },
  });
});

test("a database that is restored during a publication leaves the last files standing", async () => {
  const { worker } = await indexer();
  await worker.cycle();
  const restore = await worker.backUp();
  await advance(HOUR);
  await worker.cycle();
  await advance(2);
  const before = await worker.json("/data/series.supply.json");
  const { checkpoint } = await publish(worker, undefined, { queries: 0 });
  await restore();
  await expect(publish(worker, checkpoint, AMPLE)).rejects.toThrow("The database was restored");
  const freshness = { ...before.freshness, ageSeconds: expect.any(Number) };
  expect(await worker.json("/data/series.supply.json")).toEqual({ ...before, freshness });
});
