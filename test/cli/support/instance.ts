import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { supplyNode, writeConfig } from "./chain.ts";
import { project, tidemark, until } from "./process.ts";

/** The JSON of an answer, or null if no whole answer came. */
export const get = (url, init) =>
  fetch(url, init)
    .then((response) => response.json())
    .catch(() => null);

/** Asks until a whole answer comes. The proxy in `wrangler dev` drops a connection now and then, also in mid-answer. */
export const getWithRetries = (url, init) => until(() => get(url, init));

export const isHealthy = async (url) => (await get(`${url}/health`))?.ok;

export const holderOf = (state) => JSON.parse(readFileSync(join(state, "instance.json"), "utf8"));

/** With these flags the cron ticks every second. */
export const EVERY_SECOND = ["--every", "1s"];

/** Waits for a cycle that the cron began. */
export const untilTicked = (url) =>
  until(async () => (await get(`${url}/v1/status`))?.runs?.some(({ trigger }) => trigger === "schedule"));

export async function realProject(options) {
  const [cwd, node] = await Promise.all([project(), supplyNode(options)]);
  writeConfig(cwd);
  writeFileSync(join(cwd, ".env"), `MAIN_RPC_URLS=${node.url}\n`);
  const json = async (line) => JSON.parse((await tidemark(`${line} --json`, { cwd })).stdout);
  return { cwd, state: join(cwd, ".tidemark"), node, json };
}
