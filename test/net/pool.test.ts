import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Meter } from "../../src/core/meter.ts";
import { readSettings } from "../../src/core/settings.ts";
import { AdaptiveLimit } from "../../src/net/adaptive-limit.ts";
import { backoff } from "../../src/net/backoff.ts";

beforeEach(() => vi.useFakeTimers());

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

/** A source's object in an isolate of its own: it has only `stored` from any before it. */
async function coldPool(urls, { stored = new Map(), requests = 100, ...options } = {}) {
  vi.resetModules();
  const { EndpointPool } = await import("../../src/net/pool.ts");
  const meter = new Meter();
  meter.start({ requests, seconds: 15, connections: 6 });
  const memory = { get: (key) => stored.get(key), put: vi.fn((key, value) => stored.set(key, value)) };
  const host = { settings: readSettings({}), log: { warn() {} }, redact: String, meter, memory };
  return { pool: new EndpointPool(urls, host, options), meter, memory };
}

async function settled(promise) {
  const result = promise.catch((error) => error);
  await vi.runAllTimersAsync();
  return result;
}

function serve(reply) {
  const asked = [];
  vi.stubGlobal("fetch", async (url) => reply(url, asked.push(url)));
  return asked;
}

describe("a pool", () => {
  const URLS = ["http://127.0.0.1/a", "http://127.0.0.1/b?key=1"];

  test("ends a batch once it holds 2 MB", async () => {
    const { pool } = await coldPool(URLS);
    const sizes = [];
    const send = async (_, items) => {
      sizes.push(items.length);
      return items;
    };
    const transport = { batchSize: () => 10, bytes: (item) => item, send };
    const run = (item) => pool.run({ purpose: "", item, transport, accept() {}, maxAttempts: () => 1 });
    await settled(Promise.all([...Array(6).fill(700_000), ...Array(12).fill(1)].map(run)));
    expect(sizes).toEqual([3, 3, 10, 2]);
  });

  test("fails over, stays with the endpoint that answered, and tells the two apart", async () => {
    const asked = serve((url) => new Response("fine", { status: url.includes("/a") ? 503 : 200 }));
    const { pool, meter } = await coldPool(URLS);
    for (const after of [1, 2]) {
      expect(await settled(pool.fetch({ path: "/log", query: { after } }))).toMatchObject({ text: "fine" });
      vi.advanceTimersByTime(2_000);
    }
    expect(asked.map((url) => url.slice(16))).toEqual([
      "/a/log?after=1",
      "/b/log?key=1&after=1",
      "/b/log?key=1&after=2",
    ]);
    expect(meter.requests).toBe(3);
    expect(pool.endpoints.map(({ name }) => name)).toEqual(["127.0.0.1", "127.0.0.1#2"]);
  });

  test("backs off from endpoints that are down, and names them", async () => {
    const asked = serve(() => new Response("", { status: 502 }));
    const { pool } = await coldPool(URLS);
    expect(await settled(pool.fetch({}))).toMatchObject({
      name: "OutageError",
      message: "No RPC endpoint can be used. 127.0.0.1: HTTP 502; 127.0.0.1#2: HTTP 502.",
    });
    expect(asked.length).toBe(8);
  });

  test("keeps to the step's requests", async () => {
    const asked = serve(() => new Response(""));
    const { pool } = await coldPool(URLS, { requests: 3 });
    const results = await settled(Promise.allSettled([1, 2, 3, 4, 5].map(() => pool.fetch({}))));
    expect(results.map(({ reason }) => reason?.name)).toEqual([...Array(3), "BudgetSpentError", "BudgetSpentError"]);
    expect(asked.length).toBe(3);
  });

  test("obeys a Retry-After that an earlier isolate was given", async () => {
    const asked = serve(() => new Response("", { status: 503, headers: { "retry-after": "600" } }));
    const [stored, untilMs] = [new Map(), expect.closeTo(Date.now() + 600_000, -2)];
    for (let isolates = 0; isolates < 2; isolates++) {
      const { pool } = await coldPool([URLS[0]], { stored });
      pool.reset();
      expect(await settled(pool.fetch({}))).toMatchObject({ name: "OutageError", untilMs });
    }
    expect(asked.length).toBe(1);
  });

  test("checks an identity once a cycle, and writes nothing while nothing changes", async () => {
    serve(() => new Response(""));
    const [stored, check] = [new Map(), vi.fn(async () => {})];
    async function step(expected, isNewCycle) {
      const { pool, memory } = await coldPool([URLS[0]], { stored, identity: { expected, check } });
      if (isNewCycle) pool.reset();
      await settled(pool.fetch({}));
      return [check.mock.calls.length, memory.put.mock.calls.length];
    }
    expect(await step("one")).toEqual([1, 1]);
    expect(await step("one")).toEqual([1, 0]);
    expect(await step("one", true)).toEqual([2, 0]);
    expect(await step("another")).toEqual([3, 1]);
  });
});

test("a backoff doubles up to its maximum, with jitter", () => {
  for (const [failures, ms] of Object.entries({ 1: 100, 3: 400, 2000: 1_000 })) {
    const waits = Array.from({ length: 50 }, () => backoff(Number(failures), { baseMs: 100, maxMs: 1_000 }));
    expect(Math.min(...waits)).toBeGreaterThanOrEqual(ms / 2);
    expect(Math.max(...waits)).toBeLessThanOrEqual(ms);
    expect(new Set(waits).size).toBeGreaterThan(1);
  }
});

test("a limit grows back after shrinking, but not past a size that was refused", () => {
  const limit = new AdaptiveLimit({ max: 100 });
  const after = (change) => change() ?? limit.value;
  expect(after(() => limit.shrink())).toBe(50);
  expect(after(() => limit.grow())).toBe(100);
  expect(after(() => limit.refused(100, 30))).toBe(30);
  expect(after(() => limit.grow())).toBe(30);
  expect(after(() => limit.refused(30, 500))).toBe(15);
  expect(after(() => limit.shrink(0))).toBe(1);
  expect(after(() => limit.reset())).toBe(100);
});
