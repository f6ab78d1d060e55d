// The command line's own code, on workerd's file system in memory, against the Worker under test.
import { expect } from "vitest";
import { readManifest } from "../../../src/cli/backup/folder.ts";
import { restoreBackup, verifyFiles } from "../../../src/cli/backup/restore.ts";
import { takeBackup } from "../../../src/cli/backup/take.ts";
import { Client } from "../../../src/cli/client.ts";
import { answersAt, withUpstreamsGone } from "../stored/scenarios.ts";
import { deploy } from "../support/deployment.ts";

const HOST = "http://worker.test";

let current;

const realFetch = globalThis.fetch;

globalThis.fetch = async (url, init) => {
  if (!String(url).startsWith(HOST)) return realFetch(url, init);
  const { worker, before, after } = current;
  const [path, body] = [url.slice(HOST.length), typeof init.body === "string" ? JSON.parse(init.body) : undefined];
  await before?.(path, body);
  const response = await worker.fetch(path, init);
  await after?.(path, body, response);
  return response;
};

/** The hooks get each request's path and body. One that throws is a lost connection. */
function connect(worker, hooks) {
  current = { worker, ...hooks };
  return new Client(HOST, worker.variables.ADMIN_TOKEN);
}

export const newFolder = () => `/tmp/${crypto.randomUUID()}`;

export async function backup(worker, { folder = newFolder(), onProgress = () => {}, ...hooks } = {}) {
  await takeBackup(connect(worker, hooks), folder, "0.0.0", onProgress);
  return folder;
}

export async function restore(worker, folder, { replace = false, onProgress = () => {}, ...hooks } = {}) {
  const manifest = readManifest(folder);
  await verifyFiles(folder, manifest, () => {});
  await restoreBackup(connect(worker, hooks), folder, manifest, replace, onProgress);
}

/** An `onProgress` that ends the command after so many rows, as Ctrl-C does. */
export function stopAfter(limit) {
  let done = 0;
  return (_, { rows = 0 } = {}) => {
    done += rows;
    if (done >= limit) throw new Error("Stopped");
  };
}

/** The config on D1, even in a run on Postgres. */
export const onD1 = (config) => ({ ...config, store: undefined });

/**
 * Moves a deployment to the store under test and then to D1, and each time calls `check` with the new one. In a run on
 * Postgres that goes both ways, since `worker` is first moved to D1.
 */
export async function moveAround(worker, check, { config = worker.config, variables = worker.variables } = {}) {
  let from = worker;
  for (const target of [onD1(config), config]) {
    const folder = await backup(from);
    from = await deploy(target, variables);
    await restore(from, folder);
    await check(from);
  }
  return from;
}

/** After each move, with every upstream gone, the routes answer exactly as they did. */
export async function expectSameAnswers(worker, routes) {
  await worker.post("/admin/pause", {});
  const atMs = Date.now();
  const before = await answersAt(worker, routes, atMs);
  for (const [route, { status }] of Object.entries(before)) expect(status, route).toBe(200);
  const check = async (moved) => expect(await answersAt(moved, routes, atMs)).toEqual(before);
  return moveAround(worker, check, { variables: withUpstreamsGone(worker.variables) });
}
