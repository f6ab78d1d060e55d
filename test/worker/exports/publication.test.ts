import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { deployed } from "../support/entry.ts";
import { HOUR, indexer } from "../support/evm.ts";

const FILES = ["catalogue", "series.supply", "series.held", "series.price"].map((name) => `/data/${name}.json`);

const statuses = (worker) => Promise.all(FILES.map(async (path) => (await worker.fetch(path)).status));

test("a source that turns private takes its series' files out of the public's reach at once", async () => {
  const { worker } = await indexer({ hours: 3 });
  await worker.cycle({ steps: ["index", "files"] });
  expect(await statuses(worker)).toEqual([200, 200, 200, 200]);
  await worker.redeploy({ sources: [{ ...worker.config.sources[0], private: true }] });
  expect(await statuses(worker)).toEqual([200, 404, 404, 404]);
});

describe("a bucket that lists objects whose content is gone", () => {
  /** As local R2 behaves without its blobs: `list`, `head` and conditions know a key, and `get` does not. */
  async function loseContent(worker, isLost) {
    const lost = new Set((await env.FILES.list()).objects.map(({ key }) => key).filter(isLost));
    const bucket = worker.r2.binding;
    const damaged = {
      head: (key) => bucket.head(key),
      list: (options) => bucket.list(options),
      delete: (keys) => bucket.delete(keys),
      get: async (key, options) => (lost.has(key) ? null : bucket.get(key, options)),
      async put(key, value, options) {
        const written = await bucket.put(key, value, options);
        if (written) lost.delete(key);
        return written;
      },
    };
    await worker.redeploy(worker.config, { FILES: damaged });
    return lost;
  }

  test.each([
    ["all of them, and nothing is new", () => true, 0],
    ["all but the manifest, and nothing is new", (key) => key !== "manifest.json", 0],
    ["all but the manifest, and a point is new", (key) => key !== "manifest.json", HOUR],
  ])("is whole after one cycle: %s", async (_, isLost, seconds) => {
    const { worker } = await indexer({ hours: 30, variables: { ON_DEMAND: "yes" } });
    await worker.cycle();
    await loseContent(worker, isLost);
    expect(await statuses(worker)).not.toContain(200);

    await advance(seconds);
    expect((await worker.cycle()).steps.filter(({ ok }) => !ok)).toEqual([]);
    expect(await statuses(worker)).toEqual([200, 200, 200, 200]);
    expect((await worker.json(FILES[1])).points).toHaveLength(2);
  });

  test("has its segments built again", { tags: "slow" }, async () => {
    const { worker } = await indexer({ hours: 2_500, variables: { ON_DEMAND: "yes" } });
    await worker.cycle();
    const lost = await loseContent(worker, (key) => key.startsWith("pieces/"));
    await advance(24 * HOUR);
    await worker.cycle();
    const { objects } = await env.FILES.list({ prefix: "pieces/" });
    expect(objects.length).toBeGreaterThan(3);
    expect(objects.filter(({ key }) => lost.has(key))).toEqual([]);
  });

  test("a manifest that was cut short is replaced", async () => {
    const { worker } = await indexer({ hours: 3, variables: { ON_DEMAND: "yes" } });
    await worker.cycle();
    await env.FILES.put("manifest.json", '{"format":1,"fil');
    expect((await worker.cycle()).ok).toBe(true);
    expect(await statuses(worker)).toEqual([200, 200, 200, 200]);
  });
});

describe("/health", () => {
  async function health(worker) {
    const response = await worker.fetch("/health");
    return { status: response.status, ...(await response.json()) };
  }

  function refuseWrites(worker) {
    worker.r2.before = (method) => {
      if (method === "put") throw new Error("R2 refuses writes.");
    };
  }

  async function retryPublication(worker) {
    const before = (await worker.schedulerState()).publishFailures?.count;
    await advance(2);
    await worker.cron();
    await until(async () => (await worker.schedulerState()).publishFailures?.count !== before);
  }

  test.each([
    ["from the first", false],
    ["after a success", true],
  ])("fails with the reason while publication keeps failing %s, and not for one failure", async (_, succeeded) => {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle({ steps: succeeded ? undefined : ["health"] });
    if (succeeded) await advance(HOUR + 60);
    refuseWrites(worker);
    await worker.cycle({ steps: ["files"] });
    expect((await health(worker)).files).toBeUndefined();

    for (const _ of [1, 2]) await worker.cycle();
    expect(await health(worker)).toMatchObject({
      status: 503,
      ok: false,
      sources: [{ ok: true }],
      files: { ok: false, reason: expect.stringMatching(/times in a row.*R2 refuses writes/) },
    });
    expect((await worker.health("chain")).status).toBe(200);
    expect(await (await worker.fetch("/metrics", { headers: ADMIN })).text()).toContain("tidemark_files_ok 0");

    worker.r2.before = null;
    await retryPublication(worker);
    expect(await health(worker)).toEqual({ status: 200, ok: true, sources: [expect.anything()] });
  });

  test.each([
    ["ever", false, /No files have been published in the 2h/],
    ["again", true, /last published 2h.*step endless/],
  ])("fails if a step that never ends keeps files from being published %s", async (_, succeeded, reason) => {
    const { worker } = await indexer({ hours: 3, variables: { MAX_LAG: "1d", ON_DEMAND: "yes" } });
    await worker.cycle({ steps: succeeded ? undefined : ["index"] });
    if (!succeeded) await until(async () => (await worker.schedulerState()).publish);
    // The back-fill's own publication is lost, too.
    await runInDurableObject(env.COORDINATOR.getByName("coordinator"), (_, { storage }) =>
      storage.kv.put("scheduler", { ...storage.kv.get("scheduler"), publish: null, lastScheduledAt: 0 }),
    );
    const endless = { name: "endless", run: async () => ({ checkpoint: 1, waitMs: 600_000 }) };
    await worker.redeploy({ ...worker.config, plugins: [{ steps: [endless] }] }, { ON_DEMAND: undefined });
    await worker.cron();
    await until(async () => (await worker.schedulerState()).cycle?.current?.name === "endless");
    expect((await health(worker)).status).toBe(200);

    await advance(2 * HOUR + 60);
    expect(await health(worker)).toMatchObject({ status: 503, files: { reason: expect.stringMatching(reason) } });
  });

  test("fails if the bucket cannot be read", async () => {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle();
    await worker.redeploy(worker.config, { FILES: undefined });
    expect(await health(worker)).toMatchObject({ status: 503, files: { reason: expect.stringContaining("FILES") } });
  });

  test("asks no object while the files are on time", async () => {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle();
    const asked = vi.spyOn(deployed.env.COORDINATOR, "getByName");
    worker.r2.operations.length = 0;
    expect((await health(worker)).status).toBe(200);
    expect([asked.mock.calls, worker.r2.operations]).toEqual([[], [["head", "manifest.json"]]]);
  });

  test("warns, and stays 200, while CLOUDFLARE_PLAN is not set", async () => {
    const { worker } = await indexer({ hours: 3 });
    await worker.cycle();
    await worker.redeploy(worker.config, { CLOUDFLARE_PLAN: undefined });
    expect(await health(worker)).toMatchObject({ status: 200, warnings: [expect.stringContaining("CLOUDFLARE_PLAN")] });
  });
});
