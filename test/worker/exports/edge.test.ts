import { env } from "cloudflare:workers";
import { csvParseRows } from "d3-dsv";
import { range, uniq } from "es-toolkit";
import { describe, expect, test, vi } from "vitest";
import { DAY, floorTo, nowSeconds } from "../../../src/core/time.ts";
import { defineConfig } from "../../../src/index.ts";
import { answerCsv } from "../../../src/server/csv.ts";
import { ADMIN, advance, deploy, until } from "../support/deployment.ts";
import { deployed } from "../support/entry.ts";
import { configOf, HOUR, indexer, tokenSeries } from "../support/evm.ts";
import { deployExchange, READER, sync } from "../support/exchange.ts";
import { connect, upgrade } from "../support/socket.ts";
import { call, everything, openRoutes, PUBLIC, routesOf } from "./route-table.ts";
import { beat, hub, synced } from "./stream-rig.ts";

const READ_TOKEN = "the-read-token";

const withRoutes = (config, routes) => defineConfig({ ...config, plugins: [...(config.plugins ?? []), { routes }] });

const codeOf = async (response) => [response.status, (await response.json()).error?.code];

describe("the route table", () => {
  const variables = { READ_TOKEN, ON_DEMAND: "only what is asked" };

  test("without a token, or with a wrong one, only the public routes answer", async () => {
    const worker = await deploy(everything, variables);
    expect(everything.sources.map(({ id }) => id)).toEqual(
      expect.arrayContaining(["ethereum", "stellar", "canton", "engine"]),
    );
    const wrong = [
      "Bearer wrong",
      "Bearer ",
      `Bearer ${READ_TOKEN}x`,
      "Bearer the-admin-toke",
      "Basic the-admin-token",
    ];
    for (const headers of [{}, ...wrong.map((Authorization) => ({ Authorization }))]) {
      expect(await openRoutes(worker, headers)).toEqual(PUBLIC.toSorted());
    }
  });

  test("READ_TOKEN opens all but /admin, ADMIN_TOKEN all, and an unset token nothing", async () => {
    const worker = await deploy(everything, variables);
    const all = routesOf(everything).toSorted();
    expect(await openRoutes(worker, READER)).toEqual(all.filter((route) => !route.includes(" /admin/")));
    expect(await openRoutes(worker, ADMIN)).toEqual(all);
    await worker.redeploy(everything, { ADMIN_TOKEN: " ", READ_TOKEN: undefined });
    for (const token of ["", " ", "undefined"]) {
      expect(await openRoutes(worker, { Authorization: `Bearer ${token}` })).toEqual(PUBLIC.toSorted());
    }
  });

  test("the walk finds a route that was left open", async () => {
    const careless = withRoutes(everything, (api) => {
      api.get("/v1/accounts/:id", (c) => c.text("open"));
      api.all("/debug/*", (c) => c.text("open"));
    });
    const open = await openRoutes(await deploy(careless, variables));
    expect(open.filter((route) => !PUBLIC.includes(route))).toEqual(["ALL /debug/*", "GET /v1/accounts/:id"]);
  });

  test("guarded routes say so in the description, are never cached, and have no other spelling", async () => {
    const worker = await deploy(everything, variables);
    const { paths } = await worker.json("/openapi.json");
    for (const route of routesOf(everything).filter((one) => !PUBLIC.includes(one))) {
      const [method, path] = route.split(" ");
      expect(paths[path.replace(/:(\w+)/g, "{$1}")][method.toLowerCase()]?.security, route).toEqual([{ bearer: [] }]);
      expect((await call(worker, route, ADMIN)).headers.get("Cache-Control"), route).toContain("no-store");
      for (const spelling of [`/${path}`, `${path}/`, path.replace("e", "%65"), `/health/..${path}`]) {
        expect([401, 404], spelling).toContain((await call(worker, `${method} ${spelling}`)).status);
      }
      if (method === "GET") expect((await call(worker, `HEAD ${path}`)).status, route).toBe(401);
    }
  });

  test("/v1/stream is the only socket, and without a token it offers no private source", async () => {
    const worker = await deploy(everything, variables);
    const sockets = [];
    for (const route of routesOf(everything)) {
      if ((await call(worker, route, { Upgrade: "websocket" })).webSocket) sockets.push(route);
    }
    expect(sockets).toEqual(["GET /v1/stream"]);
    const [stranger, reader] = await Promise.all([connect(worker), connect(worker, { token: READ_TOKEN })]);
    for (const source of everything.sources) {
      expect((await stranger.subscribe(source.id)).error?.code, source.id).toBe(
        source.private ? "unauthorized" : undefined,
      );
      expect((await reader.subscribe(source.id)).type, source.id).toBe("subscribed");
    }
  });

  test("no public route or file holds an account of the exchange", async () => {
    const { worker, node } = await deployExchange();
    await node.act("trade", { records: 200 });
    await worker.cycle();
    const [{ account }] = await worker.query("SELECT account FROM engine_orders LIMIT 1");
    const routes = routesOf(worker.config).filter((route) => PUBLIC.includes(route));
    const answers = await Promise.all(routes.map((route) => call(worker, route)));
    // The archive has the accounts, and asks for a token.
    const read = (key) => (key.startsWith("archive/") ? worker.fetch(`/${key}`) : env.FILES.get(key));
    const files = await Promise.all((await env.FILES.list()).objects.map(({ key }) => read(key)));
    for (const body of [...answers, ...files]) expect(await body.text()).not.toContain(account);
  });
});

describe("requests and answers", () => {
  const plain = () => configOf(tokenSeries(1));

  test("a body over 64 KB is refused, whether or not it states its length", async () => {
    const worker = await deploy(plain());
    const post = (body, more) =>
      worker.fetch("/admin/run", {
        method: "POST",
        body,
        headers: { ...ADMIN, "Content-Type": "application/json", ...more },
      });
    const padded = (length) => '{"steps":[]}'.padEnd(length);
    expect((await post(padded(65_536))).status).toBe(202);
    expect(await codeOf(await post(padded(65_537), { "Content-Length": "65537" }))).toEqual([413, "too_large"]);
    expect(await codeOf(await post(new Blob([padded(65_537)]).stream()))).toEqual([413, "too_large"]);
    expect(await codeOf(await post("{"))).toEqual([400, "bad_parameter"]);
  });

  test("in CSV a formula stays text, and a negative number a number", async () => {
    const formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t1", "\r1", '=A1&",x"'];
    const harmless = ["-1.5", -2e-7, "a=b", 'say "hi",\nbye', 0, false];
    const rows = [...formulas, ...harmless].map((cell) => ({ "=name": cell, none: null }));
    const routes = (api) => api.get("/sheet", (c) => answerCsv(c, 'a"\r\nb', ["=name", "none"], rows));
    const response = await (await deploy(withRoutes(plain(), routes))).fetch("/sheet");
    expect(response.headers.get("Content-Disposition")).toBe('attachment; filename="a___b.csv"');
    expect(csvParseRows(await response.text())).toEqual([
      ["'=name", "none"],
      ...formulas.map((text) => [`'${text}`, ""]),
      ...harmless.map((value) => [String(value), ""]),
    ]);
  });

  test("whatever is thrown, a client gets a code, and neither the cause nor a stack", async () => {
    const { stack } = new Error("an inner detail");
    const throwing = withRoutes(everything, (api) => {
      api.get("/error", () => Promise.reject(new Error(stack)));
      api.get("/text", () => Promise.reject(stack));
    });
    const worker = await deploy(throwing, { READ_TOKEN, ON_DEMAND: "only what is asked", LOG_LEVEL: "error" });
    for (const path of ["/error", "/text"]) {
      const response = await worker.fetch(path);
      expect(await response.clone().text()).not.toContain("inner detail");
      expect(await codeOf(response)).toEqual([503, "unavailable"]);
    }
    worker.d1.before = worker.r2.before = () => Promise.reject(new Error("It is down"));
    for (const route of routesOf(everything)) {
      expect(await (await call(worker, route, ADMIN)).text(), route).not.toMatch(/\bat .*\.[jt]s:\d+/);
    }
  });
});

describe("readers without a token", () => {
  const from = (address, more) => ({ headers: { "CF-Connecting-IP": address, ...more } });

  /** As if many clients had each read a few rows. */
  const spend = (rows) =>
    env.METER.getByName("anonymous").add({ day: floorTo(nowSeconds(), DAY), rows, clients: new Map() });

  const spentToday = async () => (await spend(0)).rows;

  test("get 3,000 requests a minute from one address; /health and tokens are not limited", {
    tags: "slow",
  }, async () => {
    const { worker } = await indexer({ hours: 2, variables: { READ_TOKEN } });
    await sync(worker);
    // The binding's minute follows the clock, and may turn.
    let granted = 0;
    const refused = await until(async () => {
      const some = await Promise.all(range(100).map((host) => worker.fetch("/v1/series", from(`2001:db8::${host}`))));
      granted += some.filter(({ ok }) => ok).length;
      const [first] = some.filter(({ ok }) => !ok);
      return first;
    });
    expect(granted).toBeGreaterThanOrEqual(3_000);
    expect(refused.headers.get("Retry-After")).toBe("60");
    expect(refused.headers.get("Access-Control-Allow-Origin")).toBe("*");
    expect(await codeOf(refused)).toEqual([429, "rate_limited"]);
    for (const [path, init] of [
      ["/health", from("2001:db8::1")],
      ["/health/chain", from("2001:db8::1")],
      ["/v1/series", from("2001:db8::1", READER)],
      ["/v1/series", from("2001:db8:0:1::1")],
    ]) {
      expect((await worker.fetch(path, init)).status).toBe(200);
    }
  });

  test("on loopback meet no rate limit, and no allowance but one that is set", async () => {
    const { worker } = await indexer({ hours: 2 });
    await sync(worker);
    const limit = async () => ({ success: false });
    await spend(1e9);
    await worker.redeploy(worker.config, { RATE_LIMIT: { limit } });
    const answer = async (address) => codeOf(await worker.fetch("/v1/coverage", from(address)));
    for (const address of ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
      expect(await answer(address)).toEqual([200, undefined]);
    expect(await answer("192.0.2.127")).toEqual([429, "rate_limited"]);
    await worker.redeploy(worker.config, { RATE_LIMIT: { limit }, ANONYMOUS_ROWS_PER_DAY: "5000" });
    expect(await answer("127.0.0.1")).toEqual([429, "allowance_spent"]);
  });

  test("behind a proxy on this machine are told apart by the address that it adds", async () => {
    const { worker } = await indexer({ hours: 2 });
    const keys = [];
    await worker.redeploy(worker.config, {
      RATE_LIMIT: { limit: async ({ key }) => ({ success: keys.push(key) > 0 }) },
    });
    for (const [peer, forwarded] of [
      ["127.0.0.1", "192.0.2.1"],
      ["::1", "127.0.0.1, 192.0.2.2"],
      ["::ffff:127.0.0.1", "::ffff:192.0.2.3"],
      ["192.0.2.4", "127.0.0.1"],
      ["127.0.0.1", "127.0.0.1"],
    ]) {
      await worker.fetch("/v1/series", { headers: { "CF-Connecting-IP": peer, "X-Forwarded-For": forwarded } });
    }
    expect(keys).toEqual(["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"]);
  });

  test("are charged at least the rows that D1 reads for them", async () => {
    const { worker } = await indexer({ hours: 300, variables: { ANONYMOUS_ROWS_PER_DAY: "9999" } });
    await sync(worker);
    const paths = [
      "/v1/series/price",
      "/v1/series/price?interval=1d",
      "/v1/snapshots/chain",
      "/v1/coverage",
      "/v1/status",
      "/metrics?series=price",
    ];
    for (const path of [...paths, "/health"]) {
      const before = await spentToday();
      worker.d1.reset();
      expect((await worker.fetch(path)).status).toBe(200);
      expect(worker.d1.rowsRead, path).toBeGreaterThan(0);
      expect((await spentToday()) - before, path).toBeGreaterThanOrEqual(worker.d1.rowsRead);
    }
  });

  test("cannot read past their share of the day's allowance, even all at once; indexing, /health and the files go on", async () => {
    const { worker } = await indexer({ hours: 300, variables: { ANONYMOUS_ROWS_PER_DAY: "5000", READ_TOKEN } });
    await worker.cycle({ steps: ["index", "files"] });
    const listener = await connect(worker);
    await listener.subscribe("chain");
    worker.d1.reset();
    // Each differs, since an answer that is kept would read no point.
    const burst = await Promise.all(range(60).map((index) => worker.fetch(`/v1/series/price?limit=${1_000 + index}`)));
    expect(uniq(burst.map(({ status }) => status)).toSorted()).toEqual([200, 429]);
    expect(worker.d1.rowsRead).toBeLessThan(5_000);

    // A new isolate learns of it from the meter.
    const config = worker.config;
    await worker.redeploy(config);
    worker.d1.reset();
    for (const path of ["/v1/series/price", "/v1/status", "/metrics?series=price", "/v1/snapshots/chain?at=latest"]) {
      const refused = await worker.fetch(path);
      expect(Number(refused.headers.get("Retry-After"))).toBeGreaterThan(11 * HOUR);
      expect(await codeOf(refused)).toEqual([429, "allowance_spent"]);
    }
    expect(await codeOf(await upgrade(worker))).toEqual([429, "allowance_spent"]);
    expect(worker.d1.queries).toBe(0);

    await advance(HOUR);
    expect((await worker.cycle()).ok).toBe(true);
    for (const path of ["/health", "/metrics", "/data/catalogue.json", "/v1/series"])
      expect((await worker.fetch(path)).status).toBe(200);
    expect((await worker.fetch("/v1/series/price", { headers: READER })).status).toBe(200);
    await advance(11 * HOUR);
    expect((await worker.fetch("/v1/series/price")).status).toBe(200);
  });

  test("cannot spend the objects' calls through /health, which then answers from D1 alone", async () => {
    const { worker } = await indexer({ hours: 2, variables: { ANONYMOUS_ROWS_PER_DAY: "5000" } });
    expect(await worker.health()).toMatchObject({ status: 503, state: "stopped" });
    for (const _ of range(100)) await worker.health();
    const asked = vi.spyOn(deployed.env.SOURCES, "getByName");
    expect(await worker.health()).toMatchObject({ status: 503, reason: "The first sync has not finished." });
    expect(asked).not.toHaveBeenCalled();
    expect((await worker.json("/health", { headers: ADMIN })).sources[0].state).toBe("stopped");
  });

  test("are charged for each call that their sockets cost the hub", async () => {
    const { worker } = await synced({ variables: { ANONYMOUS_ROWS_PER_DAY: "9999" } });
    await (await connect(worker)).subscribe("chain");
    for (const wake of [() => beat(), () => hub().committed("chain")]) {
      const before = await spentToday();
      await wake();
      expect((await spentToday()) - before).toBeGreaterThan(50);
    }
  });

  test("replaying the stream draws on the same allowance", async () => {
    const { worker } = await indexer({ hours: 600, variables: { ANONYMOUS_ROWS_PER_DAY: "4000" } });
    const client = await connect(worker);
    const { cursor } = await client.subscribe("chain", { topics: ["changes"] });
    await sync(worker);
    await until(() => {
      if (!client.closed) client.send({ type: "subscribe", source: "chain", cursor });
      return scheduler.wait(200).then(() => client.closed);
    });
    expect(client.closed.code).toBe(4029);
    expect(await spentToday()).toBeGreaterThanOrEqual(2_000);
  });

  test.each([
    ["requests", (worker, init) => Promise.all(range(40).map(() => worker.fetch("/v1/series/price", init)))],
    ["/health", (worker, init) => Promise.all(range(40).map(() => worker.fetch("/health", init)))],
    ["/metrics", (worker, init) => Promise.all(range(40).map(() => worker.fetch("/metrics", init)))],
    [
      "replays of the stream",
      async (worker, init, cursor) => {
        const client = await connect(worker, init).catch(() => ({ closed: true }));
        await until(() => {
          if (!client.closed) client.send({ type: "subscribe", source: "chain", cursor });
          return scheduler.wait(50).then(() => client.closed);
        });
      },
    ],
  ])("cannot close the API for each other by %s", async (_, waste) => {
    const { worker } = await indexer({ hours: 100, variables: { ANONYMOUS_ROWS_PER_DAY: "6000" } });
    const [greedy, other] = [from("192.0.2.1"), from("192.0.2.2")];
    const listener = await connect(worker, other);
    const { cursor } = await listener.subscribe("chain", { topics: ["changes"] });
    await sync(worker);
    for (const _round of range(3)) await waste(worker, greedy, cursor);
    await beat();
    expect(listener.closed).toBeNull();
    expect(await spentToday()).toBeLessThan(4_500);
    await worker.redeploy(worker.config);
    expect((await worker.fetch("/v1/series/price", other)).status).toBe(200);
    await connect(worker, other);
  });

  test("may scrape /metrics whatever is spent, and under a quota share one collection for 30 s", async () => {
    const { worker } = await indexer({ hours: 2, variables: { ANONYMOUS_ROWS_PER_DAY: "5000" } });
    await sync(worker);
    await spend(1e9);
    expect(await (await worker.fetch("/metrics")).text()).toContain('tidemark_object_up{source="chain"} 1');
    await advance(10);
    worker.d1.reset();
    const again = await worker.fetch("/metrics");
    expect([again.status, worker.d1.queries]).toEqual([200, 0]);
    expect(Number(again.headers.get("Age"))).toBeGreaterThanOrEqual(10);
    await advance(20);
    expect((await worker.fetch("/metrics")).headers.get("Age")).toBe("0");
  });

  test("meet no meter on the Paid plan, which has no daily quota", async () => {
    const { worker } = await synced({ variables: { CLOUDFLARE_PLAN: "paid" } });
    const asked = vi.spyOn(deployed.env.METER, "getByName");
    expect((await worker.fetch("/v1/series/price", from("192.0.2.1"))).status).toBe(200);
    await (await connect(worker, from("192.0.2.1"))).subscribe("chain");
    expect(asked).not.toHaveBeenCalled();
  });

  test("on the Free plan the allowance is two million rows, and a bad setting is named", async () => {
    const { worker } = await indexer({ hours: 2, variables: { CLOUDFLARE_PLAN: "free" } });
    await worker.cycle();
    const statusAfter = async (rows) => {
      await spend(rows);
      await worker.redeploy(worker.config);
      return (await worker.fetch("/v1/coverage")).status;
    };
    expect([await statusAfter(1_999_000), await statusAfter(1_000)]).toEqual([200, 429]);
    await worker.redeploy(worker.config, { ANONYMOUS_ROWS_PER_DAY: "lots" });
    expect((await worker.json("/v1/coverage")).error.message).toMatch(/^ANONYMOUS_ROWS_PER_DAY is "lots"/);
    expect((await worker.fetch("/data/catalogue.json")).status).toBe(200);
  });
});
