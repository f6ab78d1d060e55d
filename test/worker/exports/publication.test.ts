import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { advance } from "../support/deployment.ts";
import { HOUR, indexer } from "../support/evm.ts";

const FILES = ["catalogue", "series.supply", "series.held", "series.price"].map((name) => `/data/${name}.json`);

const statuses = (worker) => Promise.all(FILES.map(async (path) => (await worker.fetch(path)).status));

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

  test("has its segments built again", async () => {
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
