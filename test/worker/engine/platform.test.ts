import { describe, expect, test, vi } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { bareSource } from "../support/bare-source.ts";
import { onPostgres } from "../support/database.ts";
import { ADMIN, advance, deploy, until } from "../support/deployment.ts";
import { deployed } from "../support/entry.ts";
import { indexer } from "../support/evm.ts";

const LIMIT_WORDINGS = ["HTTP 429: Too many API requests", "too many subrequests", "query exceeded its timeout"];

describe("an upstream that words an error as the platform does", () => {
  const budgetOnly = ({ budget: { requests, queries, bytes, rows } }) => ({ requests, queries, bytes, rows });

  test.each(LIMIT_WORDINGS)("changes no source's budget or quota: %s", async (words) => {
    const budgets = [];
    async function step(step) {
      if (budgets.push(budgetOnly(step)) === 1) throw new Error(words);
      return { status: "idle", problem: words };
    }
    const config = defineConfig({ sources: [bareSource("log", step)] });
    const worker = await deploy(config, {
      CLOUDFLARE_PLAN: "paid",
      LOG_LEVEL: "critical",
    });
    await until(async () => {
      await worker.cron();
      return budgets.length >= 3;
    });
    expect(budgets.slice(1, 3)).toEqual([budgets[0], budgets[0]]);
    expect(budgets[0].rows).toBe(Number.POSITIVE_INFINITY);
  });

  test.each(LIMIT_WORDINGS)("fails a step of the cycle at once: %s", async (words) => {
    const { worker } = await indexer({ hours: 1 });
    const run = vi.fn(() => Promise.reject(new Error(words)));
    await worker.redeploy({ ...worker.config, plugins: [{ steps: [{ name: "own", run }] }] });
    expect((await worker.cycle({ steps: ["own"] })).steps).toMatchObject([{ ok: false, error: words }]);
    expect(run).toHaveBeenCalledOnce();
  });
});

// The plan is told from D1's size.
describe.skipIf(onPostgres)("without CLOUDFLARE_PLAN", () => {
  test("health fails near the Free plan's size, and passes beyond it, where the plan must be Paid", async () => {
    const { worker } = await indexer({ hours: 2, variables: { CLOUDFLARE_PLAN: "paid" } });
    await worker.cycle();
    worker.d1.claimedBytes = 460e6;
    expect((await worker.health()).status).toBe(200);

    await worker.redeploy(worker.config, { CLOUDFLARE_PLAN: undefined });
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "full",
      reason: expect.stringContaining("CLOUDFLARE_PLAN"),
    });
    for (const [bytes, status] of [
      [440e6, 200],
      [500.1e6, 503],
      [600e6, 200],
      [9.1e9, 503],
    ]) {
      worker.d1.claimedBytes = bytes;
      expect((await worker.health()).status, `${bytes} bytes`).toBe(status);
    }
  });
});

describe("a step of the cycle is not blamed on CPU or memory", () => {
  async function withStep(step) {
    const { worker } = await indexer({ hours: 1 });
    await worker.redeploy({ ...worker.config, plugins: [{ steps: [{ name: "own", ...step }] }] });
    return worker;
  }

  test.each([
    ["a checkpoint that cannot be stored", { run: async () => ({ checkpoint: Symbol() }) }, /clone/],
    ["a `skip` that throws", { skip: () => JSON.parse("{"), run: async () => {} }, /JSON/],
  ])("for %s", { timeout: 10_000 }, async (_, step, cause) => {
    const worker = await withStep(step);
    const { steps } = await worker.cycle({ steps: ["own"] });
    expect(steps).toMatchObject([{ name: "own", ok: false, error: expect.stringMatching(cause) }]);
  });

  test("for deploys that end it", { tags: "slow" }, async () => {
    let begun = 0;
    const worker = await withStep({ run: async () => void (++begun <= 6 && (await scheduler.wait(600_000))) });
    await worker.post("/admin/run", { steps: ["own"] });
    for (let deploys = 0; deploys < 6; deploys++) {
      await until(() => begun > deploys, 5);
      await advance(2);
      await worker.redeploy(worker.config);
      await worker.cron();
    }
    const { steps } = await until(async () => (await worker.schedulerState()).recent.at(-1));
    expect(steps).toMatchObject([{ name: "own", ok: true }]);
  });
});

describe("objects are created", () => {
  const ENTRIES = {
    cron: (worker) => worker.cron(),
    "/admin": (worker) => worker.fetch("/admin/sources/chain", { headers: ADMIN }),
    "/metrics": (worker) => worker.fetch("/metrics", { headers: ADMIN }),
    "/health": (worker) => worker.fetch("/health"),
  };

  /** The hints that the first calls to objects give, when the database says that it runs in western Europe. */
  async function hints(entry, variables) {
    const { worker } = await indexer({ hours: 1, variables });
    worker.d1.claimedRegion = "WEUR";
    const spies = [deployed.env.SOURCES, deployed.env.COORDINATOR].map((objects) => vi.spyOn(objects, "getByName"));
    await ENTRIES[entry](worker);
    return new Set(spies.flatMap(({ mock }) => mock.calls.map(([, options]) => options?.locationHint)));
  }

  // Only D1 says where it runs.
  test.skipIf(onPostgres).each(Object.keys(ENTRIES))("near the database, when %s comes first", async (entry) => {
    expect(await hints(entry)).toEqual(new Set(["weur"]));
  });

  test("where LOCATION_HINT says", async () => {
    expect(await hints("cron", { LOCATION_HINT: "APAC" })).toEqual(new Set(["apac"]));
  });
});
