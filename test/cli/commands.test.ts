// @module-tag slow
// One Worker, started by `schedule` with no cycle due, is driven through a life in the order of these tests.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { blocksBetween, networks, SUPPLY, supplyNode, writeConfig } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { project, scratch, start, URL_PRINTED } from "./support/process.ts";

const TOKEN = "t0k$en#with-$HOME-in-it";
const DUNE = { apiKey: "dune-key-for-tests", namespace: "team" };

const [cwd, node, dune] = await Promise.all([project(), supplyNode(), networks.mount("dune", DUNE)]);
let server: ReturnType<typeof start>;
let url: string;

const run = (line) => command(line, { cwd });
const json = async (line) => JSON.parse((await run(`${line} --json`)).stdout);
const remote = (line, env) => command(`${line} --url ${url}`, { cwd: scratch(), env });
const healthStatus = async () => (await fetch(`${url}/health`)).status;

beforeAll(async () => {
  writeConfig(cwd);
  const lines = [
    `\uFEFFMAIN_RPC_URLS = " ${node.url} , "`,
    `ADMIN_TOKEN='${TOKEN}' # quoted`,
    `export DUNE_API_KEY=${DUNE.apiKey}`,
    `DUNE_NAMESPACE=${DUNE.namespace}`,
    `DUNE_API_URL=${dune.url}`,
  ];
  writeFileSync(join(cwd, ".env"), lines.join("\r\n"));
  server = start("schedule --port 0 --every 36500d --no-run-now --no-migrate".split(" "), { cwd });
  [url] = await server.printed(URL_PRINTED);
});

test("db migrate applies what --no-migrate left, once", async () => {
  expect(await run("status")).toMatchObject({ code: 1, stderr: expect.stringContaining("tidemark db migrate") });
  expect((await run("db migrate")).stdout).toMatch(/^applied \d+ migrations?: 0000_/);
  expect(await json("db migrate")).toEqual({ applied: [] });
});

test("registry show gives the same from the config as from a Worker", async () => {
  const [here, there] = await Promise.all([run("registry show"), remote("registry show", { ADMIN_TOKEN: TOKEN })]);
  expect(here.stdout).toBe(`supply  main  ${SUPPLY.address}  totalSupply()\ntotal: 1 series\n`);
  expect(there.stdout).toBe(here.stdout);
});

test("registry verify passes on the right chain and names a wrong one", async () => {
  expect(await run("registry verify -c main")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^registry OK/),
  });
  await node.set({ chainId: 56 });
  expect(await run("registry verify")).toMatchObject({ code: 1, stderr: expect.stringMatching(/FAIL \[main\] .*56/) });
  await node.set({ chainId: null });
});

test("run keeps to its range, its interval and its limit", async () => {
  const ranged = await run("run --from 2026-06-11 --to 2026-06-20 --concurrency 2");
  expect(ranged.code).toBe(0);
  expect(ranged.stdout).toMatch(
    /^main: 10\/10 points, 0 back-filled, 10 observations, 0 reverted calls, 0 failed points/,
  );
  expect((await json("run --from 2026-07-01 --to 2026-07-10 --interval 2d")).sources[0].points).toBe(5);
  expect((await json("run --from 2026-08-01 --max-points 3 --no-force")).sources[0].points).toBe(3);
});

test("the progress of a narrowed run counts only its own points", async () => {
  await node.set({ latencyMs: 700 });
  const totalOf = async (flags) => /^main +\d+ of (\d+) done/m.exec((await run(`run ${flags}`)).stderr)[1];
  expect(await totalOf("--from 2026-06-18 --to 2026-06-24")).toBe("4");
  expect(await totalOf("--from 2026-07-11 --to 2026-07-16 --interval 2d")).toBe("3");
  expect(await totalOf("--from 2026-08-01 --max-points 2")).toBe("2");
  await node.set({ latencyMs: null });
});

test("what lies before --from still fails health", async () => {
  await node.set({ brokenBlocks: [{ ...blocksBetween("2026-06-03", "2026-06-04"), style: "missing-trie-node" }] });
  expect((await run("run --from 2026-06-11")).code).toBe(0);
  expect(await run("health")).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/^STALE main/) });
  expect(await healthStatus()).toBe(503);
  expect((await run("health --max-lag 36500d")).code).toBe(0);
});

test("a point that no node serves fails the run, and shows in status", async () => {
  const { code, stdout, stderr } = await run("run");
  expect(code).toBe(1);
  expect(stdout).toContain("2 still missing");
  expect(stderr).toMatch(/FAIL \[main\] 2 points could not be read/);
  const status = await run("status");
  expect(status.code).toBe(0);
  expect(status.stdout).toMatch(/tidemark +2026-06-02T00:00:00Z/);
  expect(status.stdout).toMatch(/gaps +2026-06-03T00:00:00Z to 2026-06-04T00:00:00Z \(2\)/);
  expect(status.stdout).toMatch(/Recent runs[\s\S]*FAILED[\s\S]*Last error/);
});

test("a gap can be accepted, with a reason, and wanted again", async () => {
  const range = "--from 2026-06-03 --to 2026-06-04";
  expect((await run(`gaps accept ${range} --reason pruned`)).stdout).toMatch(/^main +lost +2026-06-03/);
  expect(await run("health")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ok +main/) });
  expect((await run("status")).stdout).toMatch(/main +accept +pruned/);

  await run(`gaps unaccept ${range}`);
  expect((await json("gaps list")).sources).toMatchObject([{ missing: [{ count: 2 }], lost: [] }]);
  await node.set({ brokenBlocks: null });
  expect((await run("run")).code).toBe(0);
  expect(await healthStatus()).toBe(200);
});

test("audit finds what a lying node stored, and run --force repairs it", async () => {
  const range = "--from 2026-06-11 --to 2026-06-25";
  await node.set({ lying: true });
  await run(`run --force ${range}`);
  await node.set({ lying: null });

  const found = await run(`audit ${range}`);
  expect(found).toMatchObject({ code: 1, stderr: expect.stringContaining("MISMATCH [main]") });
  expect(found.stdout).toBe("main: 15 checked, some differ\n");
  expect((await run("health --max-lag 36500d")).code).toBe(1);
  expect((await json(`run --force ${range}`)).sources[0].points).toBe(15);
  expect((await run(`run --force ${range}`)).stdout).toMatch(/^main: 15\/15 points/);
  expect(await json("audit")).toMatchObject({ ok: true, sources: [{ checked: 24, mismatches: [] }] });
});

test("export dune sends each row once, and all again with --full", async () => {
  const { points } = await (await fetch(`${url}/v1/series/supply`)).json();
  const first = await json("export dune --batch-size 100");
  expect(first.rows).toBeGreaterThanOrEqual(points.length);
  expect((await dune.stats()).largestInsert).toBeLessThanOrEqual(100);
  expect((await run("export dune")).stdout).toMatch(/^sent 0 rows to dune\.team\.tidemark_observations in 0 batches/);
  expect(await json("export dune --full --no-catalogue")).toMatchObject({ rows: points.length, catalogues: 0 });
  await dune.set({ down: 401 });
  expect((await run("export dune --full")).code).toBe(1);
});

test("export static writes the files, and with --site the dashboard around them", async () => {
  const out = scratch();
  writeFileSync(join(out, "mine.txt"), "");
  expect((await run(`export static --out ${out}`)).stdout).toMatch(/^wrote \d+ files to /);
  expect(readdirSync(out)).toEqual(expect.arrayContaining(["mine.txt", "catalogue.json", "series.supply.json"]));

  await remote(`export static --site --out ${out}/site`, { ADMIN_TOKEN: TOKEN });
  const file = JSON.parse(readFileSync(join(out, "site/data/series.supply.json"), "utf8"));
  expect(file).toMatchObject({ freshness: { complete: true }, staleAt: expect.any(String) });
  expect(readdirSync(join(out, "site"))).toEqual(expect.arrayContaining(["index.html", "assets", "data"]));
});

test("with --url, reading needs no token and writing the right one", async () => {
  expect((await remote("health")).code).toBe(0);
  expect((await command(`health --url ${new URL(url).host}`, { cwd: scratch() })).code).toBe(0);
  expect(await remote("run")).toMatchObject({ code: 2, stderr: expect.stringContaining("needs ADMIN_TOKEN") });
  const wrong = await remote("db migrate", { ADMIN_TOKEN: "not-the-token" });
  expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining("refused ADMIN_TOKEN") });
});

test.each([
  ["run --chain polygon", /--chain is "polygon": expected one of main/],
  ["run --from 30/06/2026", /--from is "30\/06\/2026"/],
  ["run --from 21000000", /--from .* blocks are not taken/],
  ["audit --from 2026-07-02 --to 2026-07-01", /--to .* before --from/],
  ["run --interval 1h", /--interval is "1h", but main samples every 1d/],
  ["gaps accept --from 2026-07-01 --to 2026-07-02 --reason none", /Nothing is known to be missing/],
  ["rebuild", /rebuild is for streams/],
  ["status --config other.ts", /not this --config/],
  ["dev --port 0", /\.tidemark is in use by http/],
])("%s is refused", async (line, message) => {
  expect(await run(line)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
});

test("schedule logs one JSON object a line and no secret, and exits 0 on SIGTERM", async () => {
  server.child.kill("SIGTERM");
  const { code, stdout, stderr } = await server.ended;
  expect(code).toBe(0);
  const logged = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).message);
  expect(logged).toEqual(expect.arrayContaining(["Schedule started", "Cycle finished"]));
  for (const secret of [TOKEN, DUNE.apiKey, node.url.split("/").at(-1)]) expect(stdout + stderr).not.toContain(secret);
  expect(await remote("health")).toMatchObject({ code: 1, stderr: expect.stringContaining("does not answer") });
});
