// @module-tag slow
import { existsSync, globSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { configText, networks, SUPPLY, supplyNode, writeConfig } from "./support/chain.ts";
import { get, realProject } from "./support/instance.ts";
import { launch, project, ROOT, scratch, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const edit = (file, from, to) => writeFileSync(file, readFileSync(file, "utf8").replace(from, to));

test("npm start takes --port, --state and --config, simulates, calls nobody, and stops with npm", async () => {
  const folder = scratch();
  const [config, state] = [join(folder, "my.config.ts"), join(folder, "state")];
  writeFileSync(config, configText());
  const heartbeat = await networks.mount("webhook", {});
  const args = ["start", "--", "--port", "0", "--state", state, "--config", config];
  const npm = launch("npm", args, { env: { HEARTBEAT_URL: heartbeat.url } });

  const [url] = await npm.printed(URL_PRINTED);
  expect(npm.output.stdout).toContain("SIMULATED");
  await until(async () => (await get(`${url}/v1/status`)).runs?.length);
  expect(await get(`${url}/health`)).toMatchObject({ ok: true, simulated: true, sources: [{ id: "main" }] });
  expect(await (await fetch(url)).text()).toContain("assets/main.js");
  expect((await fetch(`${url}/admin/run`, { method: "POST" })).status).toBe(401);
  expect(await heartbeat.stats()).toEqual({ requests: 0 });
  expect(await tidemark(["health", "--state", state])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("SIMULATED"),
  });

  const second = await tidemark(["dev", "--port", new URL(url).port, "--state", scratch(), "--config", config]);
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining("Choose another with --port") });

  npm.child.kill("SIGTERM");
  await npm.ended;
  expect(await get(url)).toBeNull();
  expect(readdirSync(state)).toEqual([".gitignore", "lock", "simulated"]);
});

test("dev reloads on a change, outlives a broken config, and turns real when .env names a node", async () => {
  const [cwd, node] = await Promise.all([project(), supplyNode()]);
  writeConfig(cwd);
  const dev = start(["dev", "--port", "0"], { cwd });
  const [url] = await dev.printed(URL_PRINTED);

  writeConfig(cwd, [{ ...SUPPLY, decimals: "six" }]);
  await dev.printed(/not taken up[\s\S]*series\[0\]\.decimals/);
  expect((await get(`${url}/v1/series`)).series).toMatchObject([{ id: "supply" }]);

  writeConfig(cwd, [{ ...SUPPLY, id: "renamed" }]);
  writeFileSync(join(cwd, ".env"), `MAIN_RPC_URLS=${node.url}\n`);
  await until(async () => {
    const health = await get(`${url}/health`);
    return health?.ok && !health.simulated;
  });
  expect((await get(`${url}/v1/series`)).series).toMatchObject([{ id: "renamed" }]);
  expect((await node.stats()).calls).toBeGreaterThan(200);

  // As Ctrl-C does, to every process at once.
  expect(await dev.killGroup("SIGINT")).toMatchObject({ code: 0, stderr: "" });
});

test("commands start an instance in turn, and it does only what they ask", async () => {
  const { cwd, node, json } = await realProject();
  expect((await tidemark("run", { cwd, env: { MAIN_RPC_URLS: "" } })).stderr).toMatch(
    /^error: MAIN_RPC_URLS is not set/,
  );
  const both = await Promise.all([1, 2].map(() => json("run --from 2026-06-11 --to 2026-06-20")));
  expect(both.map(({ sources }) => sources[0].points).sort()).toEqual([0, 10]);

  await node.resetStats();
  expect(await tidemark("export dune", { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("DUNE_API_KEY"),
  });
  expect((await node.stats()).requests).toBe(0);
  expect(existsSync(join(cwd, ".tidemark/instance.json"))).toBe(false);

  await json("gaps accept --from 2026-06-02 --to 2026-06-03 --reason pruned");
  expect((await json("status")).sources).toMatchObject([
    { coverage: { stored: [{ count: 10 }], lost: [{ count: 2 }] } },
  ]);
});

test("the documented wrangler command queries a local instance's data", async () => {
  const { cwd, json } = await realProject();
  await json("run --from 2026-06-11 --to 2026-06-20");
  const [, documented] = /npx wrangler (d1 .* --local .* --command)/.exec(readFileSync("docs/api.md", "utf8"));
  const args = [...documented.split(" "), "SELECT count(*) AS n FROM observations", "--json"];
  const wrangler = join(ROOT, "node_modules/wrangler/bin/wrangler.js");
  const env = { CLOUDFLARE_CF_FETCH_ENABLED: "false" };
  const { stdout } = await launch(process.execPath, [wrangler, ...args], { cwd, env }).ended;
  expect(JSON.parse(stdout)).toMatchObject([{ results: [{ n: 10 }] }]);
});

test("an instance that is started for a command starts no cycle when one falls due", async () => {
  const { cwd } = await realProject({ latencyMs: 500 });
  const heartbeat = await networks.mount("webhook", {});
  const env = { CYCLE_EVERY: "1s", HEARTBEAT_URL: heartbeat.url };
  const { stdout } = await tidemark("run --from 2026-06-11 --to 2026-06-12 --json", { cwd, env });
  expect(JSON.parse(stdout).sources).toMatchObject([{ points: 2 }]);
  expect(await heartbeat.stats()).toEqual({ requests: 0 });
});

test("a finer --interval leaves the grid whole for part of history, and becomes the grid for all of it", async () => {
  const { json } = await realProject();
  await json("run");
  const part = await json("run --interval 6h --from 2026-06-11 --to 2026-06-12");
  expect(part).toMatchObject({ ok: true, sources: [{ points: 3, missing: 0 }] });

  await json("run --interval 12h");
  expect((await json("status")).sources).toMatchObject([{ ok: true, interval: 43_200, missing: 0 }]);
});

test("schedule keeps cycling at --every, whatever fails, and --no-dune leaves Dune alone", async () => {
  const { cwd } = await realProject({ down: "http-401" });
  const [heartbeat, dune] = await Promise.all([networks.mount("webhook", {}), networks.mount("webhook", {})]);
  const env = { HEARTBEAT_URL: heartbeat.url, DUNE_API_URL: dune.url, DUNE_API_KEY: "key", DUNE_NAMESPACE: "team" };
  const server = start("schedule --port 0 --every 2s --offset 1s --no-dune".split(" "), { cwd, env });
  await until(async () => (await heartbeat.stats()).requests >= 3);
  await server.killGroup();
  const [, , third] = await heartbeat.act("requests");
  expect(third).toMatchObject({ path: "/fail", body: expect.stringMatching(/^failed: index, health /) });
  expect(await dune.stats()).toEqual({ requests: 0 });
});

test.each([
  [
    "corrupt",
    ({ state }) => {
      for (const file of globSync(join(state, "real/v3/d1/*/*.sqlite*"))) {
        if (!file.includes("metadata")) writeFileSync(file, "not a database ".repeat(1_000));
      }
    },
  ],
  ["unbound", ({ cwd }) => edit(join(cwd, "wrangler.toml"), /\[\[d1_databases\]\][^[]*/, "")],
])("with a database that is %s, dev says so and goes on serving the files", async (_, damage) => {
  const instance = await realProject();
  await instance.json("run --from 2026-06-11 --to 2026-06-12");
  damage(instance);
  const dev = start(["dev", "--port", "0"], { cwd: instance.cwd });
  const [, url] = await dev.printed(/Dashboard +(\S+)\//);
  await dev.printed(/The database cannot be used/);
  expect((await fetch(`${url}/data/catalogue.json`)).status).toBe(200);
  expect((await fetch(`${url}/health`)).status).toBe(503);
  await dev.killGroup();
});

test("registry verify checks the config as it is now, and other commands say that the instance's is older", async () => {
  const { cwd } = await realProject();
  const server = start("schedule --port 0 --every 36500d --no-run-now".split(" "), { cwd });
  await server.printed(URL_PRINTED);
  expect(await tidemark("registry verify", { cwd })).toMatchObject({ code: 0, stderr: "" });

  writeConfig(cwd, [{ ...SUPPLY, address: `0x${"9".repeat(40)}` }]);
  expect(await tidemark("registry verify", { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("FAIL [main] supply"),
  });
  expect((await tidemark("status", { cwd })).stderr).toMatch(/tidemark\.config\.ts has changed since/);
  await server.killGroup();
});

test("dev refuses to simulate when an endpoint variable is misspelt", async () => {
  const { cwd, node } = await realProject();
  writeFileSync(join(cwd, ".env"), `MAIN_RPC_URL=${node.url}\n`);
  const dev = start(["dev", "--port", "0"], { cwd });
  await dev.printed(/MAIN_RPC_URL is set, but the config reads MAIN_RPC_URLS|Dashboard/);
  expect(dev.output.stdout).toBe("");
  expect((await dev.ended).code).toBe(2);
});
