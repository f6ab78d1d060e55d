import { describe, expect, test } from "vitest";
import { nowSeconds } from "../../../src/core/time.ts";
import { call, everything, routesOf } from "../exports/route-table.ts";
import { seconds } from "../support/clock.ts";
import { ADMIN, advance, deploy } from "../support/deployment.ts";
import { indexer, NEWEST } from "../support/evm.ts";
import { deployExchange, READER, sync } from "../support/exchange.ts";
import { connect } from "../support/socket.ts";
import { deployLending } from "../support/stellar.ts";

const IDLE = { ON_DEMAND: "only what is asked" };

const GRID_ROUTES = [
  "/v1/series/supply",
  "/v1/series/supply?format=csv",
  "/v1/snapshots/chain",
  "/v1/coverage",
  "/v1/status",
  "/data/series.supply.json",
  "/data/catalogue.json",
];

const withQuery = (path, query) => `${path}${path.includes("?") ? "&" : "?"}${query}`;

async function published(variables) {
  const { worker } = await indexer({ hours: 3, variables });
  await worker.cycle({ steps: ["index", "files", "archive"] });
  return worker;
}

describe("an unknown name", () => {
  test("is a 400 as a parameter of every /v1 and /admin route, and is ignored elsewhere", async () => {
    const worker = await deploy(everything, IDLE);
    // This one is the 404 for a table that does not exist. Each table that does has a route of its own.
    const routes = routesOf(everything).filter((route) => route !== "GET /v1/tables/:name");
    expect(routes.filter((route) => route.includes(" /v1/")).length).toBeGreaterThan(25);
    for (const route of routes) {
      const response = await call(worker, `${route}?nonsense=1`, ADMIN);
      const isRefused = response.status === 400 && /^nonsense: no such/.test((await response.json()).error.message);
      expect(isRefused, route).toBe(/ \/(v1|admin)\//.test(route));
    }
    expect((await worker.fetch("/v1/exchange/orders?nonsense=1")).status).toBe(401);
    expect((await worker.fetch("/v1/coverage?nonsense", { method: "HEAD" })).status).toBe(400);

    for (const [path, message] of [
      ["series/supply?form=1", "form: no such parameter. Did you mean from?"],
      ["series/supply?max_lag=1m", "max_lag: no such parameter. Did you mean maxLag?"],
      ["snapshots/ethereum?block=100", "block: no such parameter. The choices: maxLag, at."],
      ["lending/activity?acount=5", "acount: no such parameter. Did you mean account?"],
      ["lending/activity?account=5&account=6", "account: expected it only once"],
      ["coverage?maxLag=1m&maxLag=1h", "maxLag: expected it only once"],
      ["lending/accounts?__proto__=1", expect.stringMatching(/^__proto__: no such/)],
    ]) {
      expect((await worker.json(`/v1/${path}`)).error).toEqual({ code: "bad_parameter", message });
    }
  });

  test("is a 400 in an admin body, whatever its content type, and starts nothing", async () => {
    const worker = await deploy(everything, IDLE);
    const commands = "sources/ethereum/commands";
    for (const [path, body, message] of [
      ["run", { steps: ["indx"] }, "steps: there is no indx. Did you mean index?"],
      ["run", { steps: ["nope"] }, expect.stringMatching(/^steps: there is no nope. The choices: index, files, /)],
      ["run", { sources: ["etherium"] }, "sources: there is no etherium. Did you mean ethereum?"],
      ["run", { step: ["index"] }, "step: no such parameter. Did you mean steps?"],
      ["run", { scope: { maxpoints: 1 } }, "scope.maxpoints: no such parameter. Did you mean maxPoints?"],
      ["verify", { source: ["ethereum"] }, "source: no such parameter. Did you mean sources?"],
      ["verify", { sources: ["stelar"] }, "sources: there is no stelar. Did you mean stellar?"],
      [commands, { command: { name: "audt" } }, "command.name: not a known one. Did you mean audit?"],
      [commands, { command: { name: "reread", rang: [1, 2] } }, "command.rang: no such parameter. Did you mean range?"],
      ["pause", { sources: ["ethereum"] }, "sources: no such parameter. The choices: none."],
      ["migrate", { dryRun: true }, "dryRun: no such parameter. The choices: none."],
    ]) {
      const response = await worker.fetch(`/admin/${path}`, {
        method: "POST",
        headers: ADMIN,
        body: JSON.stringify(body),
      });
      expect([response.status, (await response.json()).error.message]).toEqual([400, message]);
    }
    expect((await worker.fetch("/admin/cycles/1", { headers: ADMIN })).status).toBe(404);
  });
});

describe("maxLag", () => {
  async function expectRefused(worker, paths) {
    for (const path of paths) {
      const response = await worker.fetch(withQuery(path, "maxLag=30d"), { headers: READER });
      const { error } = await response.json();
      expect([response.status, error?.code, response.headers.get("Tidemark-Stale")], path).toEqual([
        503,
        "stale",
        "true",
      ]);
      expect(response.headers.get("Content-Type"), path).toMatch(/^application\/json/);
      expect(response.headers.get("Content-Disposition"), path).toBeNull();
    }
  }

  const halt = (worker) => worker.query("UPDATE tidemark_progress SET halted = true, problem = 'It has halted.'");

  test.each([
    ["halted", halt],
    [
      "mismatch",
      async (worker) => {
        await worker.query(`UPDATE tidemark_points SET block = block - 1`);
        await worker.command({ name: "audit", sample: 3 });
      },
    ],
    ["unconfigured", (worker) => worker.redeploy(worker.config, { RPC_URLS: "" })],
  ])("is refused for a grid in the state %s, in files published before that too", async (state, spoil) => {
    const worker = await published();
    const paths = [...GRID_ROUTES, "/archive/manifest.json"];
    for (const path of paths) expect((await worker.fetch(withQuery(path, "maxLag=30d"))).status, path).toBe(200);
    await spoil(worker);
    expect(await worker.health()).toMatchObject({ state, lagSeconds: 0 });
    await expectRefused(worker, paths);
    for (const path of paths) expect((await worker.fetch(path)).status, path).toBe(200);
  });

  test("is met by the files while the database is down", async () => {
    const worker = await published();
    worker.d1.before = () => Promise.reject(new Error("It is down"));
    expect((await worker.fetch("/data/series.supply.json?maxLag=1h")).status).toBe(200);
    expect((await worker.fetch("/archive/manifest.json?maxLag=1h")).status).toBe(200);
  });

  test("is refused for a halted stream, also where the answer would be a 404", async () => {
    const { worker } = await deployLending({ spec: { history: 2 } });
    await sync(worker);
    await worker.post("/admin/pause");
    await halt(worker);
    const lists = ["markets", "accounts", "accounts/1", "accounts/999", "activity", "liquidations"];
    const paths = [...lists, "candidates?allowStale=true"].map((name) => `/v1/lending/${name}`);
    await expectRefused(worker, [...paths, "/v1/soroban/stellar/events"]);

    const exchange = await deployExchange();
    await sync(exchange.worker);
    await halt(exchange.worker);
    await expectRefused(exchange.worker, ["/v1/exchange/orders", "/v1/exchange/vaults"]);
  });
});

test("every answer says how old its data is, which no ETag follows", async () => {
  const worker = await published();
  const tags = await Promise.all(GRID_ROUTES.map(async (path) => (await worker.fetch(path)).headers.get("ETag")));
  await advance(100);
  const age = nowSeconds() - seconds(NEWEST);
  const expectAge = (value) =>
    expect(value - age).toSatisfy((later) => later >= 0 && later <= nowSeconds() - seconds(NEWEST) - age);

  for (const [index, path] of GRID_ROUTES.entries()) {
    const response = await worker.fetch(path, { headers: { "If-None-Match": tags[index] } });
    expect([response.status, response.headers.get("Tidemark-Lag-Seconds")], path).toEqual([304, "0"]);
    expectAge(Number(response.headers.get("Tidemark-Age-Seconds")));
    if (!path.includes("csv")) expectAge((await worker.json(path)).freshness.ageSeconds);
  }
  expectAge((await worker.health()).ageSeconds);
  const client = await connect(worker);
  client.send({ type: "subscribe", source: "chain" });
  expectAge((await client.next("freshness")).freshness.ageSeconds);
  const { components, paths } = await worker.json("/openapi.json");
  expect(components.schemas.Freshness.required).toContain("ageSeconds");
  expect(paths["/v1/coverage"].get.responses[200].headers).toHaveProperty("Tidemark-Age-Seconds");
});

test.each([true, false])("with SIMULATED=%s, every answer says so if it is true", async (isSimulated) => {
  const { worker } = await indexer({ hours: 3, variables: { SIMULATED: String(isSimulated) } });
  const client = await connect(worker);
  client.send({ type: "subscribe", source: "chain" });
  const frames = [await client.next("hello"), await client.next("subscribed"), await client.next("freshness")];
  client.socket.addEventListener("message", ({ data }) => frames.push(JSON.parse(data)));
  await worker.cycle({ steps: ["index", "files"] });
  expect(frames.map(({ type }) => type)).toContain("events");
  for (const frame of frames) expect(frame.simulated, frame.type).toBe(isSimulated || undefined);

  for (const path of [...GRID_ROUTES, "/v1/series", "/v1/catalogue", "/health", "/metrics", "/v1/series/none"]) {
    const response = await worker.fetch(path);
    expect(response.headers.get("Tidemark-Simulated"), path).toBe(isSimulated ? "true" : null);
    const text = await response.text();
    if (path === "/metrics") expect(text).toContain(`\ntidemark_simulated ${Number(isSimulated)}\n`);
    else if (response.ok && !path.includes("csv"))
      expect(text.match(/"simulated":true/g)?.length, path).toBe(isSimulated ? 1 : undefined);
  }
});

test("on simulated networks, every route of every preset says so", async () => {
  const worker = await deploy(everything, { ...IDLE, SIMULATED: "true" });
  const paths = routesOf(everything).filter((route) => /^GET \/(v1|api)\//.test(route));
  let answered = 0;
  for (const route of [...paths, "GET /api/markets/eth?interval=1h"]) {
    const response = await call(worker, route, ADMIN);
    expect(response.headers.get("Tidemark-Simulated"), route).toBe("true");
    if (!response.ok) continue;
    expect((await response.json()).simulated, route).toBe(true);
    answered++;
  }
  expect(answered).toBeGreaterThan(20);
});
