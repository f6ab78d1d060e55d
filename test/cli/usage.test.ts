import { globSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { command } from "./support/in-process.ts";
import { launch, scratch } from "./support/process.ts";

const ADDRESS = "0x1000000000000000000000000000000000000001";

test.each([
  ["run --fast", /unknown option '--fast'/],
  ["statsu", /Did you mean status/],
  ["run --concurrency 33", /--concurrency is "33": expected a whole number from 1 to 32/],
  ["run --force --chain=", /--chain <id>' argument '' is invalid/],
  ["run --max-points=", /--max-points is empty/],
  ["run --interval 1h30m", /--interval is "1h30m": expected a whole number and one unit/],
  ["health --max-lag 0m", /--max-lag is "0m": expected a duration above zero/],
  ["health --url ftp://127.0.0.1", /--url is not usable/],
  ["health --url http://127.0.0.1:1 --state here", /'--url <url>' cannot be used with option '--state <dir>'/],
  ["export dune --batch-size 500001", /--batch-size is "500001"/],
  ["schedule --every 10m --offset 10m", /--offset must be shorter than --every/],
  ["dev --port http", /--port is "http"/],
  ["gaps accept --from 2026-01-01 --to 2026-01-02", /required option '--reason <text>'/],
  ["gaps accept --from 2026-01-01 --reason pruned", /both --from and --to/],
  ["bootstrap --reason=", /--reason is empty/],
  ["registry show", /There is no tidemark.config.ts/],
  [`add ${ADDRESS}`, /--abi FILE, --erc20 or --erc4626/],
  ["add 0x123 --erc20", /The address is "0x123"/],
  [`add ${ADDRESS} --abi absent.json`, /--abi names absent.json, which does not exist/],
])("%s exits 2, and says why without a stack trace", async (line, message) => {
  const { code, stdout, stderr } = await command(line, { cwd: scratch() });
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("a config that does not parse is refused with its line", async () => {
  const cwd = scratch();
  writeFileSync(join(cwd, "tidemark.config.ts"), "export default {\n  sources: [,,}\n");
  expect((await command("registry show", { cwd })).stderr).toMatch(/^error: tidemark.config.ts:2:\d+: /);
});

test("loop-indexer's own registry file is refused, not passed over", async () => {
  const { code, stderr } = await command("registry show", { env: { LOOP_REGISTRY_PATH: "markets.yaml" } });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("LOOP_REGISTRY_PATH is not read") });
});

test("registry show lists Loop's markets and series as loop-indexer did", async () => {
  const [table, json] = await Promise.all([command("registry show"), command("registry show --json")]);
  expect(table.stdout).toMatch(/^eth +Loop ETH +ethereum +9 vaults +72 series\n(.*\n){3}total: 146 series\n$/);
  const series = JSON.parse(json.stdout);
  expect(series).toHaveLength(146);
  expect(Object.keys(series[0]).join()).toBe("series_id,chain,contract,call,args,decimals,unit,description");
});

// Vitest can import what plain Node cannot, such as a .sql file, so no test in this process would notice.
test("every command and simulator loads in plain Node", async () => {
  const files = globSync(["src/cli/commands/*.ts", "src/sim/*/demo.ts", "src/index.ts", "src/kit.ts"]);
  const script = files.map((file) => `await import("./${file}");`).join("\n");
  const { code, stderr } = await launch(process.execPath, ["--input-type=module", "-e", script]).ended;
  expect(code, stderr).toBe(0);
});
