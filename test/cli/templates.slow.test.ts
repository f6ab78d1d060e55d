import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { get, isHealthy } from "./support/instance.ts";
import { project, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const SLOW = { tags: "slow", timeout: 300_000 };

function edit(cwd, from, to) {
  const config = join(cwd, "tidemark.config.ts");
  writeFileSync(config, readFileSync(config, "utf8").replace(from, to));
}

test.each([
  ["erc20", "account?order=-balance", "row.balance + amount"],
  ["factory", "pool?order=-swaps", "row.swaps + 1"],
])("the %s template passes its test, and runs with no key", SLOW, async (template, query, sum) => {
  const cwd = await project(`init --template ${template}`);
  expect(await tidemark("test", { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining("pass 1") });

  const dev = start(["dev", "--port", "0"], { cwd });
  const [url] = await dev.printed(URL_PRINTED);
  await dev.printed(/up to date/);
  expect(dev.output.stdout).toMatch(/SIMULATED[\s\S]* of [\d,]+ done/);
  const page = await get(`${url}/v1/tables/${query}&limit=10`);
  expect(page).toMatchObject({ simulated: true, items: { length: 10 } });
  await until(async () => (await get(`${url}/v1/tables/${query}&limit=1`)).block > page.block);
  expect(await isHealthy(url)).toBe(true);
  await dev.killGroup("SIGINT");

  // A new simulator has the same chain, with which the stored logs and rows agree.
  expect(await tidemark("run --simulated", { cwd })).toMatchObject({ code: 0 });
  expect(await tidemark("audit --simulated", { cwd })).toMatchObject({ code: 0 });

  edit(cwd, sum, sum.replace("+", "-"));
  expect(await tidemark("test", { cwd })).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/handlers.test.ts:\d+/),
  });
});

test("any ABI runs on the simulator, beside series on the same endpoint", SLOW, async () => {
  const cwd = await project();
  edit(cwd, "sample: true,", "");
  edit(cwd, "{ defineConfig, evm }", "{ defineConfig, evm, evmEvents, parseAbi, table }");
  edit(
    cwd,
    "export default defineConfig({\n  sources: [",
    `const abi = parseAbi(["event Bid(uint256 indexed lotId, address by)", "function title(uint256) view returns (string)"]);
    const lot = table("lot", (t) => ({ id: t.bigint().primaryKey(), title: t.text() }));
    export default defineConfig({ sources: [evmEvents({
      id: "lots", chainId: 8453, rpcUrlsVar: "BASE_RPC_URLS", tables: { lot },
      contracts: { House: { abi, address: "0x${"1".repeat(40)}", startBlock: 53_000_000, endBlock: 53_000_010 } },
      on: { "House:Bid": async ({ event: { args, log }, context: { client, db } }) => {
        const title = await client.readContract({ abi, address: log.address, functionName: "title", args: [args.lotId] });
        await db.insert(lot).values({ id: args.lotId, title }).onConflictDoNothing();
      } },
    }),`,
  );
  const dev = start(["dev", "--port", "0"], { cwd });
  const [url] = await dev.printed(URL_PRINTED);
  await until(() => isHealthy(url));
  expect((await get(`${url}/v1/tables/lot`)).items[0].title).toMatch(/^simulated/);
  expect((await get(`${url}/v1/series/usdc.supply`)).points.length).toBeGreaterThan(100);
  await dev.killGroup("SIGINT");
});
