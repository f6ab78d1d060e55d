// @module-tag slow
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import WebSocket from "ws";
import { networks, supplyNode, writeConfig } from "./support/chain.ts";
import { EVERY_SECOND, get, holderOf, isHealthy, realProject, untilTicked } from "./support/instance.ts";
import { launch, scratch, start, URL_PRINTED, until } from "./support/process.ts";

/** Freezes workerd until a tick is waiting for it, and gives its address and process id. */
async function frozenInATick(server, state) {
  const [url] = await server.printed(URL_PRINTED);
  await untilTicked(url);
  const { workerdPid } = holderOf(state);
  process.kill(workerdPid, "SIGSTOP");
  await sleep(1_500);
  return { url, workerdPid };
}

// It goes to every process of the group at once: to esbuild and workerd too.
describe.each(["dev", "schedule"])("Ctrl-C ends %s with 0 and no error", (command) => {
  const QUIET = { code: 0, stderr: "" };

  const serve = (cwd, ...flags) => start([command, "--port", "0", ...flags], { cwd });

  test("while it builds", async () => {
    const { cwd } = await realProject();
    const pipe = join(cwd, "pipe.config.ts");
    execFileSync("mkfifo", [pipe]);
    const server = serve(cwd, "--config", pipe);
    // It opens once esbuild is reading, which then waits for the text.
    await using _ = await open(pipe, "w");
    expect(await server.killGroup("SIGINT")).toMatchObject(QUIET);
  });

  test("while it migrates", async () => {
    const { cwd, state } = await realProject();
    const server = serve(cwd);
    await vi.waitUntil(() => existsSync(join(state, "instance.json")), { timeout: 100_000, interval: 2 });
    expect(await server.killGroup("SIGINT")).toMatchObject(QUIET);
  });

  test("during a tick of the cron", async () => {
    const { cwd, state } = await realProject();
    const server = serve(cwd, ...EVERY_SECOND);
    const { workerdPid } = await frozenInATick(server, state);
    const ended = server.killGroup("SIGINT");
    process.kill(workerdPid, "SIGCONT");
    expect(await ended).toMatchObject(QUIET);
  });

  test("while it waits for another command", async () => {
    const { cwd, node } = await realProject({ latencyMs: 60_000 });
    start(["run"], { cwd });
    await until(async () => (await node.stats()).requests > 0);
    const server = serve(cwd);
    await server.printed(/Waiting for another tidemark command/);
    expect(await server.killGroup("SIGINT")).toMatchObject({ code: 0, stdout: "" });
  });
});

test("a tick that fails with no signal is reported, and a workerd that crashed is replaced", async () => {
  const { cwd, state } = await realProject();
  const server = start(["schedule", "--port", "0", ...EVERY_SECOND], { cwd });
  const { url, workerdPid } = await frozenInATick(server, state);
  process.kill(workerdPid, "SIGKILL");
  await server.printed(/The cron tick failed/);
  await server.printed(/workerd crashed, and was started again/);

  const lastCycle = async () => (await get(`${url}/v1/status`))?.runs?.[0].number;
  const afterCrash = await until(lastCycle);
  await until(async () => (await lastCycle()) > afterCrash + 2);
  // The next holder ends a workerd that was left behind by this number.
  const replacement = holderOf(state).workerdPid;
  expect(replacement).not.toBe(workerdPid);
  expect(process.kill(replacement, 0)).toBe(true);
  await server.killGroup();
});

test("SIGTERM lets the step under way commit, and sends no heartbeat for the cycle that it cut short", async () => {
  const { cwd, node, json } = await realProject({ latencyMs: 300 });
  const heartbeat = await networks.mount("webhook", {});
  const server = start(["schedule", "--port", "0"], { cwd, env: { HEARTBEAT_URL: heartbeat.url } });
  await until(async () => (await node.stats()).requests > 0);
  server.child.kill("SIGTERM");
  expect((await server.ended).code).toBe(0);

  const [{ coverage }] = (await json("status")).sources;
  expect(coverage.stored).not.toEqual([]);
  expect(coverage.missing).not.toEqual([]);
  expect(await heartbeat.stats()).toEqual({ requests: 0 });
});

test("npm start on real endpoints can be started again at once, however it was ended", async () => {
  const [folder, node] = [scratch(), await supplyNode()];
  writeConfig(folder);
  const flags = ["--state", join(folder, "state"), "--config", join(folder, "tidemark.config.ts")];
  const npmStart = (port, ...more) =>
    launch("npm", ["start", "--", "--port", port, ...flags, ...more], { env: { MAIN_RPC_URLS: node.url } });
  const holder = () => holderOf(join(folder, "state"));

  // npm exits at once, while the step under way is held up.
  const first = npmStart("0", ...EVERY_SECOND);
  const [url] = await first.printed(URL_PRINTED);
  // Miniflare makes its first call of the handler synchronously, so a frozen workerd would freeze us too.
  await untilTicked(url);
  const { port } = new URL(url);
  const { pid, workerdPid } = holder();
  process.kill(workerdPid, "SIGSTOP");
  first.child.kill("SIGTERM");
  // Frozen as well, or it would give up on workerd before the second has started.
  await until(() => holder().stopping);
  process.kill(pid, "SIGSTOP");
  const second = npmStart(port);
  await second.printed(/Waiting for another tidemark command/);
  process.kill(pid, "SIGCONT");
  process.kill(workerdPid, "SIGCONT");
  await second.printed(/Dashboard/);
  await until(() => isHealthy(url));

  // This signal is not handed on, so the end of npm has to be noticed.
  second.child.kill("SIGKILL");
  await second.ended;
  const third = npmStart(port);
  await third.printed(/Dashboard/);

  // Its workerd is left, and holds the port.
  process.kill(holder().pid, "SIGKILL");
  const fourth = npmStart(port, "--interval", "12h");
  await fourth.printed(/Dashboard/);
  await until(() => isHealthy(url));
  expect(await get(`${url}/v1/status`)).toMatchObject({ simulated: false, sources: [{ interval: 43_200 }] });
  await fourth.killGroup();
});

test.each(["127.0.0.1", "localhost"])(
  "SIGTERM to the whole group, with a WebSocket open at %s, exits and frees the port",
  async (host) => {
    const { cwd, state } = await realProject();
    const server = start(["dev", "--port", "0", "--host", host], { cwd });
    const [, url] = await server.printed(/Dashboard +(\S+)\//);
    await until(() => isHealthy(url));
    const socket = new WebSocket(`${url}/v1/stream`);
    const closed = once(socket, "close");
    await once(socket, "open");

    // The order that used to hang: workerd has stopped accepting by the time that it is asked to pause.
    process.kill(holderOf(state).workerdPid, "SIGTERM");
    await sleep(200);
    const ended = server.killGroup("SIGTERM");
    await until(() => server.child.exitCode !== null);
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
    await closed;
    const { hostname, port } = new URL(url);
    const next = createServer().listen(port, hostname);
    await once(next, "listening");
    next.close();
  },
);

test("Ctrl-C, which ends the step under way, does not promise to finish it", async () => {
  const { cwd, node } = await realProject({ latencyMs: 60_000 });
  const run = start(["run"], { cwd });
  await until(async () => (await node.stats()).requests > 0);
  const { code, stderr } = await run.killGroup("SIGINT");
  expect(code).toBe(130);
  expect(stderr).toMatch(/^Stopping\. What is stored stays/m);
});
