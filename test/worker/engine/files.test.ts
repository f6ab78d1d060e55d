import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { NO_DATABASE } from "../support/database.ts";
import { advance, until } from "../support/deployment.ts";
import { HOUR, hoursAgo, indexer, withHole } from "../support/evm.ts";

const FILES = ["supply", "held", "price"].map((id) => `/data/series.${id}.json`);

const lastDays = (worker) => Promise.all(FILES.map(async (path) => (await worker.json(path)).points.at(-1).ts));

async function published(options) {
  const setup = await indexer(options);
  expect((await setup.worker.cycle()).ok).toBe(true);
  return setup;
}

describe("the end-of-day files", () => {
  test("hold a catalogue and each day's last point, as the API gives it", async () => {
    const { worker } = await published();
    const catalogue = await worker.json("/data/catalogue.json");
    expect(catalogue.series.map(({ file }) => `/data/${file}`)).toEqual(FILES);

    const { points, freshness } = await worker.json(FILES[2]);
    expect(points.map(({ ts }) => ts)).toEqual([85, 61, 37, 13, 0].map(hoursAgo));
    expect(points.map(({ day, ...point }) => point)).toEqual(
      (await worker.json("/v1/series/price?interval=1d")).points,
    );
    expect(freshness).toEqual({
      through: hoursAgo(0),
      lagSeconds: 0,
      ageSeconds: expect.any(Number),
      stale: false,
      complete: true,
    });
  });

  test("are updated from what changed, and end as if built from all history", { tags: "slow" }, async () => {
    const { worker } = await published({ hours: 3_000 });
    await advance(14 * HOUR);
    await worker.cycle({ steps: ["index"] });
    await until(async () => (await lastDays(worker))[0] === hoursAgo(-14));
    await advance(HOUR);
    worker.d1.reset();
    await worker.cycle();
    expect(worker.d1.rowsRead).toBeLessThan(150);
    const updated = await worker.json(FILES[0]);

    await env.FILES.delete("manifest.json");
    await worker.cycle();
    expect((await worker.json(FILES[0])).points).toEqual(updated.points);
    expect(updated.points.at(-1).ts).toBe(hoursAgo(-15));
  });

  test("never show half of an update, whichever write fails", async () => {
    const { worker } = await published();
    await advance(HOUR);
    for (const failing of [2, 1, "manifest.json"]) {
      let puts = 0;
      worker.r2.before = (method, key) => {
        if (method === "put" && (++puts === failing || key === failing)) throw new Error("R2 is down.");
      };
      expect((await worker.cycle()).steps).toContainEqual(expect.objectContaining({ name: "files", ok: false }));
      expect(await lastDays(worker)).toEqual([0, 0, 0].map(hoursAgo));
    }
    worker.r2.before = null;
    await worker.cron();
    await until(async () => (await lastDays(worker))[0] === hoursAgo(-1));
    expect(await lastDays(worker)).toEqual([-1, -1, -1].map(hoursAgo));
  });

  test("take in a hole of long ago when it is filled, and say until then that they are not complete", async () => {
    const { worker, node } = await indexer(withHole(61, 61));
    await worker.cycle();
    const before = await worker.json(FILES[0]);
    expect(before.freshness).toMatchObject({ through: hoursAgo(62), stale: true, complete: false });

    await node.set({ brokenBlocks: null });
    await worker.cycle();
    expect([before.points[1].ts, (await worker.json(FILES[0])).points[1].ts]).toEqual([hoursAgo(62), hoursAgo(61)]);
  });

  test("hold up no later step if the runtime keeps ending theirs", { tags: "slow" }, async () => {
    const { worker } = await published();
    let reached = 0;
    worker.r2.before = async (method, key) => {
      if (method !== "list" || key.prefix !== "objects/") return;
      reached++;
      await scheduler.wait(600_000);
    };
    await worker.post("/admin/run", {});
    for (let kills = 0; kills < 5; kills++) {
      await until(() => reached > kills);
      await worker.kill();
      await worker.cron();
    }
    const { steps } = await until(async () =>
      (await worker.schedulerState()).recent.find(({ number }) => number === 2),
    );
    expect(steps.filter(({ ok }) => !ok)).toMatchObject([{ name: "files", error: expect.stringContaining("5 times") }]);
    expect(steps.at(-1).name).toBe("health");
  });

  test("are served with D1 down or not bound, and grow stale by themselves", async () => {
    const { worker } = await published();
    worker.d1.before = () => Promise.reject(new Error("D1 is down."));
    expect((await worker.fetch(FILES[0])).status).toBe(200);

    await worker.redeploy(worker.config, NO_DATABASE);
    await advance(4 * HOUR);
    expect((await worker.cycle()).ok).toBe(false);
    const response = await worker.fetch(FILES[0]);
    const file = await response.json();
    expect([response.status, response.headers.get("tidemark-stale")]).toEqual([200, "true"]);
    expect(file).toMatchObject({ dueAt: "2026-12-20T13:15:00Z", staleAt: "2026-12-20T16:15:00Z" });
    expect(file.freshness.lagSeconds).toBeGreaterThan(3 * HOUR);
    expect((await worker.fetch(`${FILES[0]}?maxLag=1h`)).status).toBe(503);
  });

  test("do not pile up in the bucket, and are built again if an object is deleted", async () => {
    const { worker } = await published();
    const objects = async () => (await env.FILES.list({ prefix: "objects/" })).objects.map(({ key }) => key);
    const count = (await objects()).length;
    for (let hours = 0; hours < 4; hours++) {
      await advance(HOUR);
      await worker.cycle();
    }
    expect((await objects()).length).toBeLessThanOrEqual(2 * count);

    await env.FILES.delete(await objects());
    expect((await worker.fetch(FILES[0])).status).toBe(503);
    await worker.cycle();
    expect((await worker.json(FILES[0])).points).toHaveLength(5);
  });
});

describe("every route", () => {
  const DATA = ["/v1/series/supply", "/v1/series/supply?format=csv", "/v1/snapshots/chain", "/v1/coverage", FILES[0]];

  test("that states freshness repeats it in headers, is cached briefly, and takes maxLag and an ETag", async () => {
    const { worker } = await published();
    for (const path of DATA) {
      const { headers } = await worker.fetch(path, { headers: { Origin: "https://dashboard.example" } });
      expect(Object.fromEntries(headers), path).toMatchObject({
        "tidemark-through": hoursAgo(0),
        "tidemark-lag-seconds": "0",
        "tidemark-stale": "false",
        "tidemark-complete": "true",
        "cache-control": "public, max-age=30",
        "access-control-allow-origin": "*",
        "access-control-expose-headers": expect.stringContaining("Tidemark-Through"),
      });
      const again = await worker.fetch(path, { headers: { "If-None-Match": headers.get("etag") } });
      expect([again.status, again.headers.get("tidemark-stale")], path).toEqual([304, "false"]);
    }

    await advance(2 * HOUR);
    for (const path of DATA) {
      const withLag = (maxLag) => worker.fetch(`${path}${path.includes("?") ? "&" : "?"}maxLag=${maxLag}`);
      const [passed, refused] = [await withLag("2h"), await withLag("15m")];
      expect([passed.status, passed.headers.get("cache-control")], path).toEqual([200, "no-store"]);
      expect([refused.status, refused.headers.get("cache-control")], path).toEqual([503, "no-store"]);
      expect((await refused.json()).error).toEqual({ code: "stale", message: expect.stringMatching(/1h 15m behind/) });
      expect((await (await withLag("soon")).json()).error.message).toMatch(/^maxLag: expected/);
    }
  });

  test("refuses in one shape, and is described in /openapi.json", async () => {
    const { worker } = await published({ hours: 2 });
    for (const path of [
      "/nothing",
      "/data/nothing.json",
      "/data/__proto__.json",
      "/data/manifest.json",
      "/v1/series/no",
    ]) {
      const response = await worker.fetch(path);
      expect([response.status, response.headers.get("cache-control")], path).toEqual([404, "no-store"]);
      expect(await response.json()).toEqual({ error: { code: "not_found", message: expect.any(String) } });
    }
    const { paths } = await worker.json("/openapi.json");
    const fixed = [
      "/health",
      "/health/{source}",
      "/v1/series",
      "/v1/series/{id}",
      "/v1/snapshots/{source}",
      "/admin/run",
    ];
    expect(Object.keys(paths)).toEqual(expect.arrayContaining([...fixed, "/v1/coverage", "/data/{file}"]));
  });

  test("under /admin takes the token, with or without a body", async () => {
    const { worker } = await indexer({ hours: 2 });
    const run = (Authorization) => worker.fetch("/admin/run", { method: "POST", headers: { Authorization } });
    expect((await run("Bearer the-admin-toke")).status).toBe(401);
    expect((await run("Bearer the-admin-token")).status).toBe(202);
    const headers = { Authorization: "Bearer the-admin-token", "Content-Type": "application/json" };
    expect((await worker.fetch("/admin/run", { method: "POST", headers })).status).toBe(202);
    await worker.redeploy(worker.config, { ADMIN_TOKEN: "" });
    expect((await run("Bearer ")).status).toBe(401);
  });
});
