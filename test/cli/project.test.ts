import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bundleWorker } from "../../src/cli/local/bundle.ts";
import { command } from "./support/in-process.ts";
import { ROOT, scratch } from "./support/process.ts";

const contentsOf = (folder) =>
  Object.fromEntries(readdirSync(folder).map((file) => [file, readFileSync(join(folder, file), "utf8")]));

describe("init", () => {
  test("fills an empty folder, names the Worker after it, and changes nothing the second time", async () => {
    const cwd = join(scratch(), "My Café_Web3");
    mkdirSync(cwd);
    expect((await command("init", { cwd })).stdout).toMatch(/npm install\n +npm start/);
    const files = contentsOf(cwd);
    expect(files["wrangler.toml"].match(/name = "my-cafe-web3"/g)).toHaveLength(3);
    expect(files["wrangler.toml"]).not.toMatch(/src\/|\[build\]/);
    expect(files[".env.example"]).toMatch(/^BASE_RPC_URLS=$[\s\S]*^ADMIN_TOKEN=$/m);
    const { scripts, devDependencies } = JSON.parse(files["package.json"]);
    expect(scripts).toEqual({ start: "tidemark dev", deploy: "tidemark deploy", check: "tsc" });
    expect(Object.keys(devDependencies)).toEqual(["@cloudflare/workers-types", "typescript"]);

    expect((await command("init", { cwd })).stdout).not.toMatch(/created|extended/);
    expect(contentsOf(cwd)).toEqual(files);
  });

  test("overwrites nothing in another project, and only adds to its package.json", async () => {
    const cwd = scratch();
    const manifest = {
      name: "app",
      scripts: { start: "vite" },
      devDependencies: { tidemark: "1", typescript: "5" },
      allowScripts: { node: false },
    };
    const theirs = {
      "wrangler.toml": 'name = "app"',
      "tsconfig.json": "{}",
      ".gitignore": "out",
      "tidemark.config.ts": "// mine",
    };
    for (const [file, text] of Object.entries(theirs)) writeFileSync(join(cwd, file), text);
    writeFileSync(join(cwd, "package.json"), `\uFEFF${JSON.stringify(manifest, null, "\t").replaceAll("\n", "\r\n")}`);

    const { stdout } = await command("init", { cwd });
    const files = contentsOf(cwd);
    expect(files).toMatchObject({ ...theirs, "tidemark.wrangler.toml": expect.stringContaining("SourceObject") });
    expect(JSON.parse(files["package.json"])).toMatchObject({
      ...manifest,
      scripts: { start: "vite", "tidemark:start": "tidemark dev" },
    });
    expect(files["package.json"]).toContain('{\r\n\t"name"');
    expect(stdout).toMatch(/Add \.env to your \.gitignore[\s\S]*npm run tidemark:start/);
  });

  test("a template brings its test and its endpoint, and is not mixed with another config", async () => {
    const cwd = scratch();
    const scripts = { test: 'echo "Error: no test specified" && exit 1' };
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ scripts }));
    expect((await command("init --template erc20", { cwd })).stdout).toMatch(/npm start.*\n +npm test/);
    const files = contentsOf(cwd);
    expect(files["handlers.test.ts"]).toContain("Token:Transfer");
    expect(files[".env.example"]).toMatch(/^ETH_RPC_URLS=$/m);
    expect(JSON.parse(files["package.json"]).scripts.test).toBe("tidemark test");

    expect((await command("init --template erc20", { cwd })).code).toBe(0);
    expect((await command("init --template factory", { cwd })).code).toBe(2);
    expect((await command("init --template nft", { cwd })).stderr).toContain("erc20, factory");
    expect(contentsOf(cwd)).toEqual(files);
  });

  test("writes nothing beside a broken package.json", async () => {
    const cwd = scratch();
    writeFileSync(join(cwd, "package.json"), "{,");
    expect((await command("init", { cwd })).code).toBe(2);
    expect(contentsOf(cwd)).toEqual({ "package.json": "{," });
  });
});

describe("the Worker's bundle", () => {
  const PARTS = {
    evm: /^src\/chains\/evm\//,
    loop: /^src\/presets\/loop\//,
    soroban: /^src\/chains\/soroban\/|stellar-sdk/,
    lending: /^src\/presets\/lending\//,
    canton: /^src\/chains\/canton\//,
    wal: /^src\/chains\/wal\//,
    exchange: /^src\/presets\/exchange\//,
    tooling: /^src\/(sim|cli|dashboard)\//,
  };

  test.each([
    ["template/tidemark.config.ts", ["evm"]],
    ["tidemark.config.ts", ["evm", "loop"]],
    ["examples/lending.config.ts", ["soroban", "lending"]],
    ["examples/exchange.config.ts", ["canton", "wal", "exchange"]],
  ])("of %s holds only %j", async (config, expected) => {
    const { code } = await bundleWorker(join(ROOT, "src/main.ts"), join(ROOT, config));
    // esbuild heads what is left of each file with its path.
    const files = code.match(/(?<=^\/\/ )\S+$/gm);
    expect(Object.keys(PARTS).filter((part) => files.some((file) => PARTS[part].test(file)))).toEqual(expected);
  });
});
