// @module-tag slow
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAbi } from "viem";
import { beforeAll, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { networks, writeConfig } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { scratch } from "./support/process.ts";

const DEPLOYED = 21_000_123;
const NAMELESS = `0x${"2".repeat(40)}`;
const SIGNATURES = [
  "event Filled(address indexed maker, (uint128 size, bytes32[] tags) order, bool)",
  "event Paused()",
  "function paused() view returns (bool)",
];
const ABI = parseAbi(SIGNATURES);

const cwd = scratch();
let env;
const add = (line, folder = cwd) => command(`add ${line} --print`, { cwd: folder, env });

function file(content) {
  const path = join(scratch(), "abi.json");
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
  return path;
}

/** Makes a config of what was printed. */
async function paste(printed, folder = scratch()) {
  const config = join(folder, "tidemark.config.ts");
  const imports = 'import { defineConfig, evmEvents } from "tidemark";';
  writeFileSync(config, `${imports} export default defineConfig({ sources: [${printed}] });`);
  return (await loadConfig(config)).sources[0].eventsConfig;
}

const names = ({ subscriptions }) => subscriptions.map(({ name }) => name);

beforeAll(async () => {
  writeConfig(cwd);
  const node = await networks.evmNode({
    chainId: 1,
    series: [],
    contracts: [{ address: NAMELESS, deployBlock: DEPLOYED, answers: { "0x95d89b41": "0x" } }],
    activity: { firstBlock: DEPLOYED, history: [{ blocks: 500, transfers: 5 }] },
  });
  env = { MAIN_RPC_URLS: node.url };
});

test("--erc20 gives a source named after the token, from its deployment", async () => {
  const config = await paste((await add(`${TOKEN} --events --erc20`)).stdout);
  expect(config).toMatchObject({ id: "sim01-events", chainId: 1, rpcUrlsVar: "MAIN_RPC_URLS", handlers: null });
  expect(names(config)).toEqual(["Sim01:Approval", "Sim01:Transfer"]);
  expect(config.subscriptions[0].filters[0]).toMatchObject({ addresses: [TOKEN], startBlock: DEPLOYED });
});

test.each([
  ["a plain ABI", ABI],
  ["signatures", SIGNATURES.join(";\n")],
  ["an explorer's reply", { status: "1", message: "OK", result: JSON.stringify(ABI) }],
  ["TypeScript", `export const bookAbi = ${JSON.stringify(ABI)} as const;`],
  ["solc's output", { contracts: { "a.sol": { Book: { abi: ABI }, Lens: { abi: [ABI[2]] } } } }],
])("%s gives its events", async (_, content) => {
  const config = await paste((await add(`${TOKEN} --events --name 1inch.book --abi ${file(content)}`)).stdout);
  expect(config.id).toBe("contract-1inch-book-events");
  expect(config.subscriptions.map(({ event }) => event)).toEqual(ABI.slice(0, 2));
});

test("a contract without a symbol is named by its artifact, and anonymous events are left out", async () => {
  const abi = [...ABI, { type: "event", name: "Note", inputs: [], anonymous: true }];
  const { stdout, stderr } = await add(`${NAMELESS} --events --abi ${file({ contractName: "OrderBook", abi })}`);
  expect(names(await paste(stdout))).toEqual(["OrderBook:Filled", "OrderBook:Paused"]);
  expect(stderr).toContain("Note is left out");
});

test("an events source lends its endpoints, and its id is not used again", async () => {
  const folder = scratch();
  await paste((await add(`${TOKEN} --events --erc20`)).stdout, folder);
  expect(JSON.parse((await add(`${TOKEN} --events --erc20 --json`, folder)).stdout).id).toBe("sim01-2-events");
  expect((await add(`${TOKEN} --erc20`, folder)).stdout).toMatch(/^evm\(\{\n.*"chain-1"[\s\S]*"MAIN_RPC_URLS"/);
});

test.each([
  [() => `${TOKEN} --events`, 2, "Say what the contract is"],
  [() => `${TOKEN} --events --abi ${file([ABI[2]])}`, 2, "has no event to index"],
  [() => `${TOKEN} --events --abi ${file([{ type: "event", name: "A", inputs: [{ type: "what" }] }])}`, 2, "Entry 1"],
  [() => `0x${"3".repeat(40)} --events --erc20`, 1, "There is no contract"],
])("refusal %#", async (line, code, words) => {
  expect(await add(line())).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(words) });
});
