// @module-tag slow
// Runs the recipes of docs/archive.md on a mirror, and compares their results with the API's.
import { execFileSync } from "node:child_process";
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { sortBy } from "es-toolkit";
import { encodeEventTopics, erc20Abi, maxUint256, numberToHex } from "viem";
import { beforeAll, expect, test } from "vitest";
import { holder, TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { networks, SUPPLY, supplyNode } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { project, ROOT, scratch, start, tidemark, URL_PRINTED } from "./support/process.ts";

const START = 21_000_000;
const topics = encodeEventTopics({ abi: erc20Abi, eventName: "Transfer", args: { from: holder(1), to: holder(2) } });
const largest = { logs: [{ address: TOKEN, topics, data: numberToHex(maxUint256) }], repeat: 3 };
const history = [{ transactions: [largest] }, { blocks: 500, transfers: 6_000 }, { blocks: 100 }];

const [cwd, grid, events] = await Promise.all([
  project(),
  supplyNode(),
  networks.evmNode({
    chainId: 1,
    series: [],
    contracts: [{ address: TOKEN, deployBlock: START }],
    activity: { firstBlock: START, history },
  }),
]);

const CONFIG = `import { defineConfig, evm, evmEvents } from "tidemark";
const Token = { abi: ${JSON.stringify(erc20Abi)}, address: "${TOKEN}", startBlock: ${START}, endBlock: ${START + 500} };
export default defineConfig({
  sources: [
    evm({ id: "main", chainId: 1, rpcUrlsVar: "MAIN_RPC_URLS", interval: "1d", series: [${JSON.stringify(SUPPLY)}] }),
    evmEvents({ id: "token", chainId: 1, rpcUrlsVar: "TOKEN_RPC_URLS", contracts: { Token } }),
  ],
  derived: [{ id: "third", inputs: { supply: "supply" }, value: ({ supply }) => supply / 3 }],
});
`;

const recipe = (language) =>
  new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(readFileSync(join(ROOT, "docs/archive.md"), "utf8"))[1];

let url: string;
const fromApi = { received: [], newest: [] };
const json = async (path) => (await fetch(url + path)).json();

beforeAll(async () => {
  writeFileSync(join(cwd, "tidemark.config.ts"), CONFIG);
  writeFileSync(join(cwd, ".env"), `MAIN_RPC_URLS=${grid.url}\nTOKEN_RPC_URLS=${events.url}\n`);
  expect(await tidemark("export parquet archive", { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("tidemark run"),
  });
  expect(await tidemark("run", { cwd })).toMatchObject({ code: 0 });
  expect(await tidemark("export parquet archive", { cwd })).toMatchObject({ code: 0, stderr: "" });
  [url] = await start("schedule --port 0 --every 36500d --no-run-now".split(" "), { cwd }).printed(URL_PRINTED);

  const transfers = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await json(`/v1/tables/token_transfer?limit=1000${cursor && `&cursor=${cursor}`}`);
    transfers.push(...page.items);
    cursor = page.next;
  }
  expect(transfers).toHaveLength(6_003);
  for (const [to, some] of Map.groupBy(sortBy(transfers, ["to"]), ({ to }) => to)) {
    fromApi.received.push([to, String(some.length), String(some.reduce((sum, { value }) => sum + BigInt(value), 0n))]);
  }
  expect(fromApi.received.some(([, , sum]) => BigInt(sum) > 2n * maxUint256)).toBe(true);
  for (const id of ["supply", "third"]) {
    const [{ ts, value }] = (await json(`/v1/series/${id}?order=desc&limit=1`)).points;
    fromApi.newest.push([id, String(Date.parse(ts) / 1000), value]);
  }
}, 240_000);

test("DuckDB's recipe gives the API's figures exactly", async () => {
  const duck = await (await DuckDBInstance.create(":memory:", { file_search_path: cwd })).connect();
  const results = [];
  for (const query of recipe("sql").split(";").slice(0, -1))
    results.push((await duck.runAndReadAll(query)).getRowsJson());
  expect(results).toEqual([fromApi.received, fromApi.newest]);
  const logs = await duck.runAndReadAll(
    "SELECT count(DISTINCT (block_number, log_index, address)) FROM 'archive/token_logs/*/*.parquet'",
  );
  expect(logs.getRowsJson()).toEqual([["6003"]]);
});

test.runIf(process.env.PYSPARK_PYTHON)("Spark's recipe gives the API's figures exactly", { timeout: 240_000 }, () => {
  const print = `import json
print(json.dumps([[[to, str(received[to])] for to in sorted(received)], sorted([str(cell) for cell in row] for row in newest)]))`;
  const output = execFileSync(process.env.PYSPARK_PYTHON, ["-c", recipe("python") + print], { cwd, encoding: "utf8" });
  const received = fromApi.received.map(([to, , sum]) => [to, sum]);
  expect(JSON.parse(output.trim().split("\n").at(-1))).toEqual([received, fromApi.newest]);
});

test("a mirror by --url needs no token, and its second run fetches nothing", async () => {
  const elsewhere = scratch();
  const mirror = async () =>
    JSON.parse((await command(`export parquet copy --url ${url} --json`, { cwd: elsewhere })).stdout);
  const files = globSync("**/*.parquet", { cwd: join(cwd, "archive") }).sort();
  expect(await mirror()).toMatchObject({ fetched: files.length, freshness: { stale: false, complete: true } });
  expect(await mirror()).toMatchObject({ fetched: 0, removed: 0 });
  expect(globSync("**/*.parquet", { cwd: join(elsewhere, "copy") }).sort()).toEqual(files);
});

test("a running Worker answers HEAD with the file's length", async () => {
  const [file] = (await json("/archive/manifest.json")).tables.token_transfer.files;
  const { headers } = await fetch(url + file.url, { method: "HEAD" });
  expect(headers.get("Content-Length")).toBe(String(file.bytes));
});
