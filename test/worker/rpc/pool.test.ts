// What the endpoint pool promises, for every kind of source.
import { env, runInDurableObject } from "cloudflare:test";
import { afterEach, describe, expect, test, vi } from "vitest";
import { CREDENTIALS } from "../../../src/sim/exchange/options.ts";
import { start } from "../lending/rig.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import { expectWhole, indexer } from "../support/evm.ts";
import { deployExchange } from "../support/exchange.ts";
import { deployLending } from "../support/stellar.ts";

afterEach(() => vi.restoreAllMocks());

const realFetch = globalThis.fetch;

/** Puts `handle` between the Worker and a simulated node. The tests' own requests to the simulator pass it by. */
function intercept(node, handle) {
  const secret = node.url.split("/").at(-1);
  return vi.spyOn(globalThis, "fetch").mockImplementation((url, init) => {
    const isWorkers = String(url).includes(secret) && init?.redirect === "manual";
    return isWorkers ? handle(String(url), init) : realFetch(url, init);
  });
}

/** A reply that stops in the middle of its body. */
function hungReply({ signal }) {
  const { readable, writable } = new IdentityTransformStream();
  const writer = writable.getWriter();
  writer.write(new TextEncoder().encode('{"jsonrpc":')).catch(() => {});
  signal.addEventListener("abort", () => void writer.abort(signal.reason).catch(() => {}));
  return new Response(readable);
}

async function exchange() {
  const setUp = await deployExchange();
  await setUp.node.act("run", { ticks: 2 });
  return setUp;
}

const SOURCES = [
  ["chain", "RPC_URLS", () => indexer({ hours: 3 })],
  ["stellar", "STELLAR_RPC_URLS", () => start({ spec: { history: 3 } })],
  ["canton", "CANTON_URL", exchange],
  ["engine", "WAL_URL", exchange],
];

describe.each(SOURCES)("%s", (source, variable, deploy) => {
  const sync = (worker) => worker.cycle({ steps: ["index"], sources: [source] });

  test("obeys Retry-After through cycles and evictions, and counts its requests", { tags: "slow" }, async () => {
    const { worker, node } = await deploy();
    let requests = 0;
    const spy = intercept(
      node,
      () => new Response(`${++requests}`, { status: 429, headers: { "retry-after": "600" } }),
    );
    await sync(worker);
    await worker.kill();
    await advance(300);
    await sync(worker);
    expect(requests).toBe(1);
    expect(await worker.health(source)).toMatchObject({ status: 503, reason: expect.stringContaining("HTTP 429") });
    const metrics = await (await worker.fetch("/metrics")).text();
    for (const name of ["requests", "calls", "errors"]) {
      expect(metrics).toMatch(new RegExp(`rpc_${name}_total\\{endpoint="127.0.0.1:\\d+",source="${source}"\\} 1\n`));
    }

    spy.mockRestore();
    await advance(300);
    await sync(worker);
    expect((await worker.health(source)).status).toBe(200);
  });

  test("asks again for a reply that hangs in its body, without waiting for the timeout", { tags: "slow" }, async () => {
    const { worker, node } = await deploy();
    await worker.redeploy(worker.config, { RPC_TIMEOUT: "3600" });
    let requests = 0;
    intercept(node, (url, init) => (++requests === 2 - (source === "engine") ? hungReply(init) : realFetch(url, init)));
    await sync(worker);
    expect((await worker.health(source)).status).toBe(200);
    expect(await (await worker.fetch("/metrics")).text()).toMatch(/rpc_stalls_total/);
  });

  test("names the host when every reply hangs, but not a key in its name", async () => {
    const key = "9F3aC1be27d4e55Aa01";
    const logged = [];
    for (const level of ["debug", "info", "warn", "error"]) {
      vi.spyOn(console, level).mockImplementation((line) => void logged.push(line));
    }
    const { worker, node } = await deploy();
    const url = worker.variables[variable].replace("127.0.0.1", `${key}.rpc.localhost`);
    await worker.redeploy(worker.config, { [variable]: url, RPC_TIMEOUT: "0.05", LOG_LEVEL: "debug" });
    const seen = [];
    for (const [reason, reply] of [
      [/\*\.rpc\.localhost:\d+: no reply within/, (_, init) => hungReply(init)],
      [/cannot resolve \[redacted\]\.rpc/, (url) => Promise.reject(new Error(`cannot resolve ${new URL(url).host}`))],
    ]) {
      intercept(node, reply);
      await sync(worker);
      expect(await worker.health(source)).toMatchObject({ status: 503, reason: expect.stringMatching(reason) });
      for (const path of ["/health", "/metrics", "/v1/status", `/admin/sources/${source}`]) {
        seen.push(await (await worker.fetch(path, { headers: ADMIN })).text());
      }
      seen.push(
        await worker.query("SELECT * FROM tidemark_progress"),
        await worker.query("SELECT * FROM tidemark_runs"),
      );
    }
    expect(JSON.stringify([seen, logged]).toLowerCase()).not.toContain(key.toLowerCase());
  });
});

test("a back-fill is whole though a tenth of the replies hang", { tags: "slow" }, async () => {
  const { worker, node, chain } = await indexer({ hours: 300, variables: { RPC_TIMEOUT: "3600" } });
  let requests = 0;
  intercept(node, (url, init) => (++requests % 10 === 0 ? hungReply(init) : realFetch(url, init)));
  await worker.cycle({ steps: ["index"] });
  expect(requests).toBeGreaterThan(30);
  await expectWhole(worker, chain, 300);
});

test("a key in the host name of a webhook or of Dune reaches no run's record", { tags: "slow" }, async () => {
  const { worker } = await indexer({ hours: 2 });
  const url = (key) => `http://${key}.hooks.localhost/ping`;
  await worker.redeploy(worker.config, {
    HEARTBEAT_URL: url("heartbeatkey1"),
    DUNE_API_URL: url("dunehostkey22"),
    DUNE_API_KEY: "the-dune-key",
    DUNE_NAMESPACE: "team",
  });
  intercept({ url: "/hooks.localhost" }, (url) => Promise.reject(new Error(`cannot resolve ${new URL(url).host}`)));
  const { steps } = await worker.cycle();
  expect(JSON.stringify(steps).match(/cannot resolve [^.]+/g)).toEqual(Array(2).fill("cannot resolve [redacted]"));
});

test("an evicted object neither checks the network again nor fetches another OAuth token", async () => {
  const stellar = await start({ spec: { history: 3 } });
  await stellar.worker.cycle({ steps: ["index"] });
  await stellar.worker.kill();
  await stellar.worker.command({ name: "reread" });
  expect((await stellar.node.stats()).calls.getNetwork).toBe(1);

  const { worker, node } = await exchange();
  const tokens = [];
  intercept(node, (url, init) => {
    if (init.headers.authorization) tokens.push(init.headers.authorization.slice("Bearer ".length));
    return realFetch(url, init);
  });
  await worker.redeploy(worker.config, {
    CANTON_TOKEN: "",
    CANTON_OAUTH_TOKEN_URL: `${node.url}/oauth/token`,
    CANTON_OAUTH_CLIENT_ID: CREDENTIALS.clientId,
    CANTON_OAUTH_CLIENT_SECRET: CREDENTIALS.clientSecret,
  });
  async function grantsAfterColdStep(variables) {
    await worker.redeploy(worker.config, variables);
    expect((await worker.cycle({ steps: ["index"], sources: ["canton"] })).ok).toBe(true);
    return (await node.stats()).requests["/oauth/token"];
  }
  expect([await grantsAfterColdStep(), await grantsAfterColdStep()]).toEqual([1, 1]);
  expect(await grantsAfterColdStep({ CANTON_OAUTH_SCOPE: "another" })).toBe(2);

  const stored = await runInDurableObject(env.SOURCES.getByName("canton"), (_, { storage }) =>
    JSON.stringify([...storage.kv.list()], (_, value) => (value?.byteLength ? new TextDecoder().decode(value) : value)),
  );
  expect(stored).toContain("oauth");
  expect(stored).not.toContain(tokens.at(-1));
});

describe("a Stellar node that fails a simulation by itself", () => {
  async function deployWith(error, paths) {
    const { worker, node } = await deployLending({ spec: { history: 5 } });
    await worker.redeploy(worker.config, { STELLAR_RPC_URLS: paths.map((path) => `${node.url}/${path}`).join(",") });
    const refused = [];
    intercept(node, async (url, init) => {
      // The sound node is the slower, so that the other is asked first.
      if (!url.endsWith("/busy")) return scheduler.wait(20).then(() => realFetch(url, init));
      const reply = await realFetch(url, init);
      if (!init.body.includes("simulateTransaction")) return reply;
      refused.push(init.body);
      return Response.json({ id: 1, result: { latestLedger: (await reply.json()).result.latestLedger, error } });
    });
    await worker.cycle({ steps: ["index"] });
    return { worker, refused, watch: JSON.stringify(await worker.query("SELECT * FROM lending_watch")) };
  }

  test.each(["preflight queue full", "database is locked", "HostError: Error(Storage, InternalError)"])(
    "with %j is passed over for the next",
    async (error) => {
      const { worker, refused, watch } = await deployWith(error, ["busy", "sound"]);
      expect(await worker.health()).toMatchObject({ status: 200, reason: null });
      expect(watch).toContain("usd");
      expect(watch).not.toContain(error);
      expect(refused.length).toBeGreaterThan(0);
      expect(refused.length).toBeLessThan(12);
    },
  );

  test("is named as the node that it is, when there is no other", async () => {
    const { worker } = await deployWith("preflight queue full", ["busy"]);
    expect((await worker.health()).reason).toMatch(/127\.0\.0\.1:\d+: preflight queue full/);
  });
});

test("views and polls together keep to an RPC_CONCURRENCY of 1", { tags: "slow" }, async () => {
  const { worker, node } = await deployLending({ spec: { history: 5 }, variables: () => ({ RPC_CONCURRENCY: "1" }) });
  const seen = { now: 0, most: 0, views: 0 };
  intercept(node, async (url, init) => {
    seen.most = Math.max(seen.most, ++seen.now);
    // The first view lasts until a poll is due.
    if (init.body.includes("simulateTransaction") && ++seen.views === 1) await scheduler.wait(2_500);
    return realFetch(url, init).finally(() => seen.now--);
  });
  await worker.cycle({ steps: ["index"] });
  expect(seen.views).toBeGreaterThan(1);
  expect(seen.most).toBe(1);
});
