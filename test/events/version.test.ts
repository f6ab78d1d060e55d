import { resolve } from "node:path";
import { build } from "esbuild";
import { afterEach, expect, test, vi } from "vitest";

afterEach(() => vi.restoreAllMocks());

/** Bundles a module that exports `on`, and gives its version as a Worker would that can read these files. */
async function version(
  code,
  { files = (text) => ({ "worker.js": text }), env = {}, given = {}, memory = new Map() } = {},
) {
  const contents = `export { codeVersion } from "./src/runtime/code/version.ts"; ${code}`;
  const stdin = { contents, resolveDir: resolve(import.meta.dirname, "../..") };
  const [{ text }] = (await build({ stdin, bundle: true, format: "esm", write: false })).outputFiles;
  const module = await import(
    `data:text/javascript;base64,${Buffer.from(`${text}// ${Math.random()}`).toString("base64")}`
  );
  const readable = files(text);
  const fs = {
    statSync: (path) => ({ isDirectory: () => path === "/bundle" }),
    readdirSync: () => Object.keys(readable),
    readFileSync: (path) => readable[path.slice("/bundle/".length)],
  };
  vi.spyOn(process, "getBuiltinModule").mockReturnValue(readable && fs);
  const host = { env, memory: { get: (key) => memory.get(key), put: (key, value) => memory.set(key, value) } };
  return JSON.stringify(await module.codeVersion(module.on, host, { property: "on", library: {}, given }));
}

const handler = (body) => `export const on = { A: (context) => ${body} };`;

test.each([
  ["a variable that is read", "process.env.FEE", (n) => ({ env: { FEE: n } }), false],
  ["another variable", "process.env.FEE", (n) => ({ env: { URLS: n } }), true],
  ["contracts that are read", "context.contracts", (n) => ({ given: { contracts: n } }), false],
  ["contracts that are not", "context.db", (n) => ({ given: { contracts: n } }), true],
  ["a deploy", "1", (n) => ({ env: { CF_VERSION_METADATA: { id: n } } }), true],
  [
    "a deploy without node:fs",
    "1",
    (n) => ({ files: () => undefined, env: { CF_VERSION_METADATA: { id: n } } }),
    false,
  ],
  [
    "a restart without node:fs",
    "1",
    () => ({ files: () => undefined, env: { CF_VERSION_METADATA: { id: "a" } } }),
    true,
  ],
  ["a restart with nothing to go by", "1", () => ({ files: () => undefined }), false],
  ["a restart outside the bundle", "1", () => ({ files: () => ({ "runner.js": "export {}" }) }), false],
  ["a bundle that does not parse", "1", (n) => ({ files: (text) => ({ "worker.js": `${text} @@ ${n}` }) }), false],
])("%s", { tags: "slow" }, async (_, body, options, isSame) => {
  expect((await version(handler(body), options("1"))) === (await version(handler(body), options("2")))).toBe(isSame);
});

test("a bound function changes with the bundle, and only with it", async () => {
  const bound = (n) => `export const on = { A: ((n) => n).bind(null, ${n}) };`;
  const [first, again, second] = [await version(bound(1)), await version(bound(1)), await version(bound(2))];
  expect([first === again, first === second]).toEqual([true, false]);
});

test("a bundle is analysed once, and the next one anew", async () => {
  const memory = new Map();
  const writes = vi.spyOn(memory, "set");
  const first = await version(handler("1"), { memory });
  expect(await version(handler("1"), { memory })).toBe(first);
  expect(writes).toHaveBeenCalledTimes(1);
  expect(await version(handler("2"), { memory })).not.toBe(first);
});
