// @module-tag slow
import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { cloud } from "../support/cloud.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import { expectWhole, HOUR, indexer } from "../support/evm.ts";
import { expectPartial, hour, INDEX_ONLY, indexed, none, survives } from "./support.ts";

const QUICK = { RPC_TIMEOUT: "2" };

describe("an endpoint that is down", () => {
  test.each(["http-503", "http-401", "http-402", "monthly-quota", "hang", "drop", "redirect"])(
    "with %s leaves the work to the next",
    { tags: "slow" },
    async (down) => {
      const { stats } = await survives({ nodes: [{ down }, {}] });
      expect(Object.keys(stats[0].callsByMethod)).toEqual(["eth_chainId"]);
    },
  );

  test.each([
    ["http-503", /HTTP 503/],
    ["http-401", /HTTP 401: Unauthorized/],
    ["http-402", /Payment Required/],
    ["monthly-quota", /Monthly capacity/],
    ["redirect", /HTTP 307/],
    ["drop", /No RPC endpoint can be used\. 127\.0\.0\.1/],
  ])(
    "with %s, and is the only one, is named by health and tried in the next cycle",
    { tags: "slow" },
    async (down, reason) => {
      const run = await indexed({ nodes: [{ down }] });
      await expectPartial(run, reason, none);
      await run.node.set({ down: null });
      await run.worker.cycle(INDEX_ONLY);
      await expectWhole(run.worker, run.chain);
    },
  );

  test("in the middle of a back-fill costs no point", async () => {
    const { worker, chain, nodes } = await indexer({ nodes: [{}, { latencyMs: 20 }] });
    await worker.cycle({ ...INDEX_ONLY, scope: { maxPoints: 30 } });
    const { calls } = await nodes[0].stats();
    await nodes[0].set({ flaky: { http503: 0.9 } });
    await worker.cycle(INDEX_ONLY);
    await expectWhole(worker, chain);
    expect(calls).toBeGreaterThan(30);
  });

  test("and hangs does not take the only connection again and again", async () => {
    const { stats } = await survives({ nodes: [{ down: "hang" }, {}], variables: { ...QUICK, RPC_CONCURRENCY: "1" } });
    expect(stats[0].requests).toBeLessThanOrEqual(2);
  });

  test("and hangs does not hold up the audit, though nothing else has asked it", { tags: "slow" }, async () => {
    const { worker, stats } = await survives({ nodes: [{}, { down: "hang" }] });
    expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 3, mismatches: [] });
    expect(stats[1].requests).toBe(1);
  });

  test("for all but its chain id is passed over", async () => {
    const nodes = [{ brokenBlocks: [{ from: 0, style: "hang" }] }, {}];
    const { stats } = await survives({ nodes, variables: QUICK });
    expect(stats[0].refusedRequests).toBeLessThanOrEqual(6);
  });

  test.each([
    ["http-402", 11.4],
    ["monthly-quota", 5.9],
  ])("with %s is left alone for %d hours, even by a new object", async (down, hours) => {
    const { worker, node } = await indexed({ nodes: [{ down }] });
    await node.set({ down: null });
    await node.resetStats();
    const step = async () => {
      await worker.kill();
      await worker.command({ name: "reread" });
      return (await node.stats()).requests;
    };
    await advance(hours * HOUR);
    expect(await step()).toBe(0);
    await advance(0.2 * HOUR);
    expect(await step()).toBeGreaterThan(0);
  });
});

describe("the chain id", () => {
  test("of each endpoint is checked before it is asked anything else", async () => {
    const { stats } = await survives({ nodes: [{ chainId: 56, lying: true }, {}] });
    expect(stats[0].callsByMethod).toEqual({ eth_chainId: 1 });
  });

  test("is checked again in each cycle", async () => {
    const { worker, node } = await survives({});
    await node.set({ chainId: 56 });
    await advance(4 * HOUR);
    await worker.cycle(INDEX_ONLY);
    expect(await worker.health()).toMatchObject({ missing: 4, reason: expect.stringContaining("chain id 56, not 1") });
  });
});

describe("batches", () => {
  test("are matched by id, in any order and as strings", () =>
    survives({ nodes: [{ shuffleReplies: true, stringIds: true }] }));

  test.each([
    ["erigon", 7, 7],
    ["geth", 7, 5],
    ["drpc", 3, 3],
    ["op", 10, 10],
    ["http-413", 1, 1],
  ])("refused in the %s way above %d shrink to %d, and stay so after an eviction", async (style, size, learned) => {
    const { worker, node, chain } = await survives({ nodes: [{ batchCap: { size, style } }] });
    await worker.kill();
    await node.resetStats();
    await worker.command({ name: "reread" });
    await expectWhole(worker, chain);
    const { refusedRequests, largestBatch } = await node.stats();
    expect(refusedRequests).toBe(0);
    expect(largestBatch).toBeLessThanOrEqual(size);
    expect(largestBatch).toBeGreaterThanOrEqual(Math.min(learned, size / 2));
  });

  test.each([{ maxResponseBytes: 5_000 }, { timeoutAfterItems: 3 }])(
    "that fail in part under %o shrink",
    async (node) => {
      const { stats } = await survives({ hours: 600, nodes: [node] });
      expect(stats[0].refusedCalls).toBeGreaterThan(0);
      expect(stats[0].refusedCalls / stats[0].calls).toBeLessThan(0.3);
    },
  );

  test("whose reply is over our own limit shrink", async () => {
    const { stats } = await survives({ hours: 6, nodes: [{ paddingBytes: 8_100_000 }] });
    expect(stats[0].largestBatch).toBeGreaterThan(1);
  });

  test("grow while they get through", async () => {
    const { stats } = await survives({ hours: 2_500, nodes: [{ latencyMs: 5 }] });
    expect(stats[0].largestBatch).toBeGreaterThan(30);
  });

  test("keep to RPC_MAX_BATCH_SIZE and RPC_CONCURRENCY, or to a run's own concurrency", async () => {
    const variables = { RPC_MAX_BATCH_SIZE: "4", RPC_CONCURRENCY: "3" };
    const { worker, node } = await indexer({ nodes: [{ latencyMs: 30 }], variables });
    await worker.cycle({ ...INDEX_ONLY, scope: { concurrency: 1, maxPoints: 20 } });
    expect(await node.stats()).toMatchObject({ largestBatch: 4, maxInFlight: 1 });
    await worker.cycle(INDEX_ONLY);
    expect(await node.stats()).toMatchObject({ largestBatch: 4, maxInFlight: 3 });
  });
});

describe("a rate limit", () => {
  test.each(["http-429", "http-429-retry-after", "per-item-429", "code-32007"])(
    "told by %s is met",
    { tags: "slow" },
    async (style) => {
      const { stats } = await survives({ hours: 120, nodes: [{ rateLimit: { callsPerSecond: 50, style } }] });
      expect(stats[0].refusedCalls).toBeGreaterThan(0);
      // What got through was not asked for again, but for the searches under way when a Free step's requests ran out.
      expect((stats[0].calls - stats[0].refusedCalls) / 120).toBeLessThan({ paid: 3, free: 3.6 }[cloud.plan]);
    },
  );

  test("on one endpoint sends the excess to the next", async () => {
    const rateLimit = { callsPerSecond: 5, style: "http-429" };
    const { stats } = await survives({ nodes: [{ rateLimit }, { latencyMs: 20 }] });
    expect(stats[1].calls).toBeGreaterThan(100);
  });

  test("that is really a disabled method leads to the next endpoint", { tags: "slow" }, () =>
    survives({ nodes: [{ disabledMethods: ["eth_call"] }, { latencyMs: 20 }] }),
  );

  test("that is really a disabled method is named when there is no other", async () => {
    const run = await indexed({ nodes: [{ disabledMethods: ["eth_call"] }] });
    await expectPartial(run, /refuses every eth_call: limit exceeded/, none);
  });
});

test("calls, requests and errors are counted for each host", async () => {
  const { node, stats } = await survives({ nodes: [{ batchCap: { size: 5, style: "op" } }] });
  const { counters } = await env.SOURCES.getByName("chain").activity();
  const counted = Object.values(counters).filter(({ labels }) => labels.endpoint === new URL(node.url).host);
  expect(Object.fromEntries(counted.map(({ name, value }) => [name, value]))).toEqual({
    rpc_calls: stats[0].calls,
    rpc_requests: stats[0].requests,
    rpc_errors: stats[0].refusedCalls,
  });
});

test("no part of a URL but its host reaches a log, a row, a file or a reply", async () => {
  const logged = [];
  for (const level of ["debug", "info", "warn", "error"]) {
    vi.spyOn(console, level).mockImplementation((line) => void logged.push(line));
  }
  const { worker, nodes } = await indexer({ nodes: [{}, { down: "http-401" }] });
  const urls = nodes.map(({ url }) => `${url.replace("//", "//operator:open%20sesame@")}?apikey=query-secret`);
  await worker.redeploy(worker.config, { RPC_URLS: urls.join(","), LOG_LEVEL: "debug" });
  await worker.cycle();
  await nodes[0].set({ down: "http-401" });
  await advance(4 * HOUR);
  await worker.cycle();
  vi.restoreAllMocks();

  const tables = await worker.tableNames();
  const rows = await Promise.all(tables.map((name) => worker.query(`SELECT * FROM "${name}"`)));
  const { objects } = await env.FILES.list();
  const files = await Promise.all(objects.map(async ({ key }) => (await env.FILES.get(key)).text()));
  const paths = ["/health", "/metrics", "/v1/coverage", "/admin/sources/chain", `/v1/snapshots/chain?at=${hour(1)}`];
  const replies = await Promise.all(paths.map(async (path) => (await worker.fetch(path, { headers: ADMIN })).text()));

  expect(files).not.toEqual([]);
  for (const told of [logged, rows, replies]) expect(JSON.stringify(told)).toMatch(/invalid API key in .*redacted/);
  const everything = JSON.stringify([logged, rows, files, replies, await worker.schedulerState()]);
  for (const secret of [...nodes.map(({ url }) => url.slice(-32)), "sesame", "query-secret"]) {
    expect(everything).not.toContain(secret);
  }
});
