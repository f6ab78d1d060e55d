// @module-tag slow
import { expect, test } from "vitest";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { networks } from "./support/chain.ts";
import { lendingNode } from "./support/presets.ts";
import { scratch, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const CONFIG = ["--config", "examples/exchange.config.ts"];

test("rebuild succeeds while the upstream is down, and says that it is", async () => {
  const [node, flags] = [await networks.mount("exchange", {}), [...CONFIG, "--state", scratch()]];
  const { seq } = await node.act("run", { ticks: 3 });
  const [env, refusing] = await Promise.all([variablesFor(node), networks.mount("webhook", {})]);
  await tidemark(["run", ...flags], { env });
  const down = { ...env, WAL_URL: refusing.url, CANTON_URL: refusing.url };
  const { code, stdout, stderr } = await tidemark(["rebuild", ...flags], { env: down });
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining(`engine: rebuilt, now at ${seq}`) });
  expect(stderr).toContain("note [engine]");
});

test("rebuild without the source's settings is refused, and not left waiting", async () => {
  const { code, stderr } = await tidemark(["rebuild", ...CONFIG, "--state", scratch()]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("WAL_URL is not set") });
});

test("dev simulates private sources, and prints the token that opens them", async () => {
  const dev = start(["dev", ...CONFIG, "--state", scratch(), "--port", "0"]);
  const [[url], [, token]] = await Promise.all([dev.printed(URL_PRINTED), dev.printed(/READ_TOKEN=(\w+)/)]);
  await until(async () => (await fetch(`${url}/health`)).ok);
  const orders = `${url}/v1/exchange/orders`;
  expect((await fetch(orders)).status).toBe(401);
  expect((await fetch(orders, { headers: { Authorization: `Bearer ${token}` } })).status).toBe(200);
});

test("dev says before a first sync that the start ledger needs an archive", async () => {
  const node = await lendingNode({ history: 100 }, { retention: 10 });
  const args = ["dev", "--config", "examples/lending.config.ts", "--state", scratch(), "--port", "0", "--no-run-now"];
  const dev = start(args, { env: { STELLAR_RPC_URLS: node.url } });
  await dev.printed(/Dashboard/);
  expect(dev.output.stdout + dev.output.stderr).toMatch(/The nodes keep ledgers from \d+ on.*STELLAR_ARCHIVE_RPC_URLS/);
  await dev.killGroup();
});

test("a bare run --force keeps both mirrors when their upstreams have lost everything", async () => {
  const [node, emptied] = await Promise.all([networks.mount("exchange", {}), networks.mount("exchange", {})]);
  await node.act("run", { ticks: 10 });
  const flags = [...CONFIG, "--state", scratch(), "--json"];
  const stored = async (command, upstream) => {
    const { stdout } = await tidemark([...command, ...flags], { env: await variablesFor(upstream) });
    return JSON.parse(stdout);
  };
  const cursors = ({ sources }) => sources.map(({ cursor }) => cursor);
  const before = cursors(await stored(["run"], node));
  expect(Math.min(...before)).toBeGreaterThan(0);

  const forced = await stored(["run", "--force"], emptied);
  expect(forced.ok).toBe(false);
  expect(cursors(forced)).toEqual(before);
  expect((await stored(["audit"], node)).sources).toMatchObject([{ mismatches: [] }, { mismatches: [] }]);
});
