// @module-tag slow
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch, tidemark } from "./support/process.ts";

async function librariesLoadedBy(line) {
  const hook = `import { registerHooks } from "node:module";
    registerHooks({ load: (url, context, next) => (url.startsWith("file:") && console.error(url), next(url, context)) });`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(hook)}` };
  const { code, stderr } = await tidemark(line, { env });
  expect(code).toBe(0);
  return [...new Set(stderr.match(/(?<=node_modules\/)[^/]+/g))];
}

test("help loads no library but the parser", async () => {
  expect(await librariesLoadedBy("run --help")).toEqual(["commander"]);
});

test("a command that starts a Worker loads neither wrangler nor viem, once it knows the project", async () => {
  const line = `gaps list --state ${scratch()}`;
  expect(await librariesLoadedBy(line)).toContain("wrangler");
  const libraries = await librariesLoadedBy(line);
  expect(libraries.filter((name) => ["miniflare", "wrangler", "viem"].includes(name))).toEqual(["miniflare"]);
});

test("a config without a default export is told what it lacks", async () => {
  const config = join(scratch(), "bare.ts");
  writeFileSync(config, "export const sources = [];");
  const { code, stderr } = await tidemark(["status", "--config", config, "--state", scratch()]);
  expect([code, stderr]).toEqual([2, "error: bare.ts must end with: export default defineConfig({ … })\n"]);
});

test("as a process, a refusal exits 2 and prints no stack trace", async () => {
  const { code, stdout, stderr } = await tidemark("run --concurrency 33", { cwd: scratch() });
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(/^error: --concurrency is "33".*\n$/);
});
