import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, vi } from "vitest";
import { Client } from "../../../src/cli/client.ts";
import { bundleWorker } from "../../../src/cli/local/bundle.ts";
import { readWorker } from "../../../src/cli/local/project.ts";
import { runWorkerd } from "../../../src/cli/local/workerd.ts";

const ADMIN_TOKEN = "the-admin-token";

const until = (check) => vi.waitUntil(check, { timeout: 170_000, interval: 250 });

const cleanUps = [];

afterAll(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
});

export const atTheEnd = (cleanUp) => cleanUps.push(cleanUp);

export async function temporaryFolder() {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-browser-"));
  atTheEnd(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** The Worker of `wrangler.toml`, with its assets, in workerd. No cron ticks: it works when `cycle` is called. */
export async function deploy(configFile, variables) {
  const [worker, stateDirectory] = await Promise.all([readWorker(), temporaryFolder()]);
  const { code } = await bundleWorker(worker.main, configFile);
  const start = (options, port) =>
    runWorkerd({ ...worker, options: { ...worker.options, ...options } }, code, {
      stateDirectory,
      port,
      variables: { ...variables, ADMIN_TOKEN, SIMULATED: "true" },
      onLog() {},
    });
  let workerd = await start({}, 0);
  atTheEnd(() => workerd.stop());
  const { url } = workerd;
  const client = new Client(url, ADMIN_TOKEN);

  return {
    url,
    client,
    async cycle(request) {
      const { cycle } = await client.post("/admin/run", request);
      await until(async () => (await client.status()).runs[0]?.number >= cycle);
    },
    async command(source, command) {
      const { run } = await client.post(`/admin/sources/${source}/commands`, { command });
      await until(async () => (await client.get(`/admin/sources/${source}`)).runsSettled >= run);
    },
    /** The same storage at the same address, with some of the bindings replaced. */
    async restart(options = {}) {
      await workerd.stop();
      workerd = await start(options, Number(new URL(url).port));
    },
    async exportSite() {
      const out = await temporaryFolder();
      const command = ["src/cli/main.ts", "export", "static", "--site", "--out", out, "--url", url];
      await promisify(execFile)(process.execPath, command, { env: { ...process.env, ADMIN_TOKEN } });
      return out;
    },
  };
}

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

/** The plainest of static hosts, with the folder under a sub-path. */
export async function host(folder) {
  const base = "/some/where/";
  const server = createServer(async ({ url }, response) => {
    const name = url.startsWith(base) ? decodeURIComponent(url.slice(base.length)) || "index.html" : "absent";
    const body = await readFile(join(folder, name)).catch(() => null);
    response
      .writeHead(body ? 200 : 404, { "Content-Type": TYPES[extname(name)] ?? "application/octet-stream" })
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atTheEnd(() => server.close());
  return `http://127.0.0.1:${server.address().port}${base}`;
}
