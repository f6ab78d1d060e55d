// @module-tag slow
import { expect, test } from "vitest";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { networks } from "./support/chain.ts";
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
