// @module-tag slow
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeConfig } from "./support/chain.ts";
import { ROOT, scratch, tidemark } from "./support/process.ts";

/** A project whose entry is the checkout's source, since a checkout has no built package to import. */
async function deployable() {
  const cwd = scratch();
  await tidemark("init", { cwd });
  writeConfig(cwd);
  const toml = readFileSync(join(cwd, "wrangler.toml"), "utf8")
    .replaceAll("node_modules/tidemark", ROOT)
    .replace("tidemark.worker.ts", join(ROOT, "src/main.ts"))
    .replace(/global_fetch\w+/, "nodejs_als");
  writeFileSync(join(cwd, "wrangler.toml"), toml);
  writeFileSync(join(cwd, ".env"), "MAIN_RPC_URLS=https://rpc.example\nHEARTBEAT_URL=https://ping.example\n");
  writeFileSync(join(cwd, ".env.staging"), "MAIN_RPC_URLS=https://rpc.example/staging\n");
  return cwd;
}

test("wrangler's dry run binds every resource, for production and for a named environment", async () => {
  const cwd = await deployable();
  const production = await tidemark("deploy --dry-run", { cwd });
  expect(production.code, production.stderr).toBe(0);
  expect(production.stdout).toContain("env.HEARTBEAT_URL");
  expect(production.stdout).not.toContain("-staging");

  const { code, stdout, stderr } = await tidemark("deploy --dry-run -- --env staging", { cwd });
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/env\.DB \(\S+-staging\)[\s\S]*env\.FILES \(\S+-staging\)/);
  const bindings = (text) => text.match(/(?<=^env\.)\w+/gm).filter((name) => name !== "HEARTBEAT_URL");
  expect(bindings(stdout)).toEqual(bindings(production.stdout));
  expect(stdout).not.toContain("HEARTBEAT_URL");
  expect(production.stderr + stderr).not.toContain("WARNING");
});
