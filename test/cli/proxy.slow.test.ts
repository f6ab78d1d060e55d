// @module-tag slow
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { SUPPLY, writeConfig } from "./support/chain.ts";
import { get, holderOf, isHealthy, realProject } from "./support/instance.ts";
import { scratch, start, tidemark, until } from "./support/process.ts";

const DASHBOARD = /Dashboard +(\S+)\//;

test.each(["127.0.0.1", "localhost"])("at --host %s no header of its own lifts a visitor's limit", async (host) => {
  const { cwd } = await realProject();
  const wrangler = join(cwd, "wrangler.toml");
  writeFileSync(wrangler, readFileSync(wrangler, "utf8").replace("limit = 3000", "limit = 2"));
  const dev = start(["dev", "--port", "0", "--host", host], { cwd });
  const [, url] = await dev.printed(DASHBOARD);

  const statuses = [];
  for (const claimed of range(8)) {
    const headers = { "X-Forwarded-For": "192.0.2.1", "CF-Connecting-IP": `198.51.100.${claimed}` };
    statuses.push((await fetch(`${url}/v1/series`, { headers })).status);
  }
  // The limit's minute may turn once.
  expect(statuses.filter((status) => status === 429).length).toBeGreaterThanOrEqual(4);
  expect((await fetch(`${url}/v1/series`)).status).toBe(200);
  await dev.killGroup();
});

test("another --host serves pages, posts and sockets, and keeps its address through a reload", async () => {
  const { cwd, state } = await realProject();
  const dev = start(["dev", "--port", "0", "--host", "localhost"], { cwd });
  const [, url] = await dev.printed(DASHBOARD);
  await until(() => isHealthy(url));
  expect(await (await fetch(url)).text()).toContain("assets/main.js");
  expect((await fetch(`${url}/health`, { headers: { "MF-CF-Blob": "{" } })).status).toBe(200);
  const headers = { Authorization: `Bearer ${holderOf(state).token}`, "Content-Type": "application/json" };
  expect((await fetch(`${url}/admin/run`, { method: "POST", headers, body: "{}" })).status).toBe(202);

  const socket = new WebSocket(`${url}/v1/stream`);
  const closed = once(socket, "close");
  await once(socket, "open");
  socket.send(JSON.stringify({ type: "subscribe", source: "main" }));
  const frames = [];
  socket.on("message", (text) => frames.push(JSON.parse(text)));
  await until(() => frames.some(({ type }) => type === "subscribed"));

  const taken = ["dev", "--port", new URL(url).port, "--host", "localhost", "--state", scratch()];
  expect(await tidemark(taken, { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining("is in use") });

  writeConfig(cwd, [{ ...SUPPLY, id: "renamed" }]);
  await closed;
  await until(async () => (await get(`${url}/v1/series`))?.series[0].id === "renamed");
  expect(await dev.killGroup("SIGINT")).toMatchObject({ code: 0, stderr: "" });
});

test("a --host that is not this machine's is refused", async () => {
  const { cwd } = await realProject();
  expect(await tidemark("schedule --port 0 --host 203.0.113.251", { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Cannot listen at --host 203.0.113.251"),
  });
});
