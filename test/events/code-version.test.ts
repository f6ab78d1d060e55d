// @module-tag slow
import { resolve } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { fingerprint } from "../../src/runtime/code/fingerprint.ts";

const ROOT = resolve(import.meta.dirname, "../..");

/** Handlers that reach deep into the packages which Tidemark itself uses. */
const APP = `
import { chunk } from "es-toolkit";
import { decodeAbiParameters, erc20Abi, formatUnits, getAddress, keccak256, parseAbi, toHex, zeroAddress } from "viem";
import { createWorker } from "./src/worker.ts";
import { defineConfig, evmEvents, factory, table } from "./src/index.ts";
export { evmEvents, factory, table };
const abi = parseAbi(["function f() view returns (uint256)"]);
const TOKEN = getAddress("0x70c0000000000000000000000000000000000001");
const account = table("account", (t) => ({ id: t.text().primaryKey() }));
export const on = {
  "Token:Transfer": async ({ event, context }) => {
    const value = await context.client.readContract({ address: TOKEN, abi, functionName: "f" });
    const id = [keccak256(toHex(value)), formatUnits(value, 6), getAddress(zeroAddress), decodeAbiParameters([], event.data)];
    await context.db.insert(account).values({ id: String([chunk(id, 2), erc20Abi]) });
  },
};
const contracts = { Token: { abi: erc20Abi, address: TOKEN } };
const token = evmEvents({ id: "token", chainId: 1, rpcUrlsVar: "URLS", contracts, tables: { account }, on });
`;

const RUNTIME = "data:text/javascript,export const env = {}; export class DurableObject {}";

async function print(rest, options) {
  const { outputFiles } = await build({
    stdin: { contents: APP + rest, resolveDir: ROOT },
    bundle: true,
    format: "esm",
    write: false,
    loader: { ".sql": "text" },
    external: ["cloudflare:*", "node:*"],
    conditions: ["workerd", "worker", "browser"],
    ...options,
  });
  const [{ text }] = outputFiles;
  const runnable = text.replaceAll('"cloudflare:workers"', JSON.stringify(RUNTIME));
  const module = await import(`data:text/javascript;base64,${Buffer.from(runnable).toString("base64")}`);
  const library = new Map(["evmEvents", "factory", "table"].map((name) => [String(module[name]), name]));
  const handlers = { transfer: String(module.on["Token:Transfer"]) };
  return fingerprint(new Map([["worker.js", text]]), handlers, { property: "on", library });
}

const ALONE = "export default createWorker(defineConfig({ sources: [token] }));";
const AMONG_PRESETS = `
import { loop } from "./src/index.ts";
export * as lending from "./src/presets/lending/index.ts";
export * as exchange from "./src/presets/exchange/index.ts";
const preset = loop();
export default createWorker(defineConfig({ ...preset, sources: [...preset.sources, token] }));`;

test.each([{}, { minify: true }])("the rest of a real Worker makes no difference, built with %o", async (options) => {
  const alone = await print(ALONE, options);
  const among = await print(AMONG_PRESETS, options);
  expect(alone.length).toBeGreaterThan(10_000);
  expect(among === alone).toBe(true);
});
