import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { encodeAbiParameters, parseAbi, parseAbiParameters, stringToHex, toFunctionSelector } from "viem";
import { beforeAll, expect, test } from "vitest";
import { readAbi } from "../../src/cli/add/abi.ts";
import { toSnakeCase } from "../../src/cli/add/draft.ts";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import type { EvmNode } from "../../src/sim/client.ts";
import { networks, writeConfig } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { scratch } from "./support/process.ts";

const [VAULT, ASSET, NOTHING] = [1, 2, 3].map((digit) => `0x${String(digit).repeat(40)}`);
const DEPLOYED = 21_000_123;

const VIEWS = [
  "function totalSupply() view returns (uint256)",
  "function totalAssets() view returns (uint256)",
  "function config() view returns ((uint128 floor, address owner, bool paused) settings)",
];
const SIGNATURES = [
  ...VIEWS,
  "function balanceOf(address owner) view returns (uint256)",
  "function retired() view returns (uint256)",
  "function name() view returns (string)",
  "function deposit(uint256 assets) returns (uint256)",
  "event Deposit(uint256 assets)",
];
const ABI = parseAbi(SIGNATURES);

const answers = (values) =>
  Object.fromEntries(
    Object.entries(values).map(([name, [type, value]]) => [
      toFunctionSelector(`${name}()`),
      encodeAbiParameters([{ type }], [value]),
    ]),
  );

function file(content, folder = scratch()) {
  const isText = typeof content === "string" || Buffer.isBuffer(content);
  writeFileSync(join(folder, "abi.json"), isText ? content : JSON.stringify(content));
  return join(folder, "abi.json");
}

/** As JavaScript: bare keys and single quotes. */
const literal = (value) => inspect(value, { depth: null });

const readViews = (path, contract) => readAbi(path, contract).views;

const cwd = scratch();
let node: EvmNode;
const add = (line) => command(`add ${line} --print`, { cwd, env: { MAIN_RPC_URLS: node.url } });

beforeAll(async () => {
  writeConfig(cwd);
  const sharePrice = { call: "function convertToAssets(uint256) view returns (uint256)", args: [10n ** 18n] };
  node = await networks.evmNode({
    chainId: 1,
    series: [...VIEWS.map((call) => ({ call })), sharePrice].map((one, id) => ({
      ...one,
      id: `${id}`,
      address: VAULT,
      startBlock: DEPLOYED,
    })),
    contracts: [
      {
        address: VAULT,
        answers: answers({ decimals: ["uint8", 18], symbol: ["string", 'v"USD\u001b\n'], asset: ["address", ASSET] }),
      },
      {
        address: ASSET,
        answers: answers({ decimals: ["uint8", 6], symbol: ["bytes32", stringToHex("USD", { size: 32 })] }),
      },
    ],
  });
});

test("--erc4626 takes each scale from the token that it belongs to, and the start from the deployment", async () => {
  const { series } = JSON.parse((await add(`${VAULT} --erc4626 --json`)).stdout);
  expect(series).toMatchObject([
    { id: "v-usd.total_supply", decimals: 18, unit: 'v"USD', startBlock: DEPLOYED },
    { id: "v-usd.total_assets", decimals: 6, unit: "USD", startBlock: DEPLOYED },
    { id: "v-usd.share_price", decimals: 6, unit: "USD", args: ["1000000000000000000"] },
  ]);
});

test("--abi drafts each number that a view gives, and says what it left out", async () => {
  const { code, stdout, stderr } = await add(`${VAULT} --abi ${file({ abi: ABI }, cwd)} --name vault`);
  expect(code).toBe(0);
  expect(stderr).toContain('series of "main"');
  expect(stdout.match(/(?<=id: ").*(?=")/g)).toEqual([
    "vault.total_supply",
    "vault.total_assets",
    "vault.config.floor",
    "vault.config.paused",
  ]);
  expect(stdout).toContain("// Left out, as it needs args: function balanceOf(address owner)");
  expect(stdout).toContain("// Left out, as it reverts now: function retired()");
  expect(stdout).not.toContain("deposit");
});

test("with --rpc-url and no config it prints a whole source, which loads as it is", async () => {
  const folder = scratch();
  const { stdout } = await command(`add ${VAULT} --erc4626 --abi ${file(ABI)} --rpc-url ${node.url}`, { cwd: folder });
  const config = join(folder, "pasted.ts");
  writeFileSync(
    config,
    `import { defineConfig, evm } from "tidemark"; export default defineConfig({ sources: [${stdout}] });`,
  );
  const [source] = (await loadConfig(config)).sources;
  expect(source).toMatchObject({ id: "chain-1", chainId: 1 });
  expect(source.series).toHaveLength(5);
  expect(stdout).not.toContain(node.url);
});

test("an address without code, and a token that is no vault, are refused", async () => {
  expect(await add(`${NOTHING} --erc20`)).toMatchObject({ code: 1, stderr: expect.stringContaining("no contract at") });
  expect(await add(`${ASSET} --erc4626`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no ERC-4626 vault"),
  });
});

test("a node without history leaves the start block out, rather than give a late one", async () => {
  await node.set({ prunedBelow: { block: -128, style: "missing-trie-node" } });
  const { stdout, stderr } = await add(`${VAULT} --erc20`);
  expect(stdout).toContain("decimals: 18");
  expect(stdout).not.toContain("startBlock");
  expect(stderr).toContain("archive node");
});

test.each([
  ["a Hardhat artifact", { _format: "hh-sol-artifact-1", abi: ABI, bytecode: "0x" }],
  ["solc's metadata", { output: { abi: ABI } }],
  ["an explorer's reply", { status: "1", result: JSON.stringify(ABI) }],
  ["a Foundry artifact", { abi: ABI, bytecode: { object: "0x" }, metadata: { output: { abi: ABI } } }],
  ["getsourcecode's reply", { status: "1", result: [{ ABI: JSON.stringify(ABI), ContractName: "V", Proxy: "0" }] }],
  ["solc's standard JSON", { contracts: { "v.sol": { V: { abi: ABI }, Lib: { abi: [] } } }, sources: {} }],
  ["a Hardhat build info", { input: { sources: {} }, output: { contracts: { "v.sol": { V: { abi: ABI } } } } }],
  ["solc's combined JSON", { contracts: { "v.sol:V": { abi: JSON.stringify(ABI) } }, version: "0.7.6" }],
  [
    "TypeScript, which is not run,",
    `import type { Abi } from "viem";\nthrow new Error("ran [");\n// It's [the] ABI\nconst peers = ["${ASSET}"];
    export const vaultAbi = ${literal(ABI)} as const satisfies Abi;`,
  ],
  ["TypeScript with signatures", `export default parseAbi(${literal(SIGNATURES)});`],
  ["JSON with a comment and a trailing comma", `// The vault\n${JSON.stringify(ABI).replace(/]$/, ",]")}`],
  [
    "an explorer's reply with a comment and a trailing comma",
    `/* saved */ {"url": "https://a.test/,]", "result": [{"ABI": ${JSON.stringify(JSON.stringify(ABI))},},]} // end`,
  ],
  ["a Markdown code block", `\`\`\`json\n${JSON.stringify(ABI)}\n\`\`\`\n`],
  ["a literal from a console", literal(ABI)],
  ["signatures one to a line", SIGNATURES.join("\n")],
  [
    "lines copied from Solidity",
    `// The vault\r\n${SIGNATURES.map((line) => `  ${line.replace(" view", " external view override")};`).join("\r\n\r\n")}`,
  ],
  [
    "a Solidity interface",
    `// SPDX-License-Identifier: MIT\npragma solidity ^0.8.4;\n\ninterface IVault is IERC20 {
      struct Settings {\n uint128 floor;\n address owner;\n bool paused;\n }
      function totalSupply () view external returns(uint256);
      function totalAssets()\n external\n view\n returns (\n uint256\n );
      function config() external view returns (Settings memory settings);
      ${SIGNATURES.slice(3).join(";\n")};\n}`,
  ],
  ["what Windows PowerShell's > writes", Buffer.from(`\uFEFF${JSON.stringify(ABI)}\r\n`, "utf16le")],
  ["lines without the keyword", SIGNATURES.join("\n").replaceAll("function ", "")],
  ["a list of signatures", SIGNATURES],
  ["signatures pasted with stray spaces", SIGNATURES.map((signature) => ` ${signature.replace(" ", "\u00A0")} `)],
  ["a file from Windows", `\uFEFF${JSON.stringify(ABI, null, 2).replaceAll("\n", "\r\n")}`],
  [
    "an old compiler's ABI",
    ABI.map(({ stateMutability, ...rest }) => ({ ...rest, constant: stateMutability === "view" })),
  ],
])("%s gives the same views as the plain ABI", (_, content) => {
  expect(readViews(file(content))).toEqual(readViews(file(ABI)));
  expect(readViews(file(content))).toHaveLength(6);
});

test("an artifact is read whatever else it holds, and a file beyond the limits is refused", () => {
  const tree = `${"[".repeat(50_000)}${"]".repeat(50_000)}`;
  const source = JSON.stringify("\n".repeat(4_000_000));
  const artifact = `{"source":${source},"ast":${tree},"abi":${JSON.stringify(SIGNATURES)}}`;
  expect(readViews(file(artifact))).toEqual(readViews(file(SIGNATURES)));
  expect(() => readViews(file(artifact.slice(0, -1)))).toThrow("Over 5 MB, it has to be plain JSON");
  const huge = file("");
  truncateSync(huge, 200_000_001);
  expect(() => readViews(huge)).toThrow("has over 200 MB");
});

test("a signature that does not parse is named", () => {
  expect(() => readViews(file([...SIGNATURES, "funktion fee()"]))).toThrow("funktion fee()");
});

test.each(["", "contract Vault {}", '{"bytecode":"0x"}', '[{"type":"function"}]', '[{"type":"Function","name":"a"}]'])(
  "%j is no ABI",
  (content) => {
    expect(() => readViews(file(content))).toThrow(/--abi names .* which is not an ABI/);
  },
);

test("--abi drafts each element of an array, and keeps the contract's names readable", async () => {
  const returns = {
    get_balances: ["uint256[2]", [[11n, 12n]]],
    rates: ["uint256[]", [[21n, 22n, 23n]]],
    none: ["uint256[]", [[]]],
    grid: [
      "uint8[2][2]",
      [
        [
          [1, 2],
          [3, 4],
        ],
      ],
    ],
    slot0: ["uint160 sqrtPriceX96, int24[2] _ticks", [31n, [-32, 33]]],
    pools: ["(address at, uint256 weight)[]", [[{ at: ASSET, weight: 41n }]]],
    long: ["uint8[40]", [Array(40).fill(5)]],
  };
  const abi = Object.entries(returns).map(([name, [outputs]]) => `function ${name}() view returns (${outputs})`);
  const replies = Object.entries(returns).map(([name, [outputs, values]]) => [
    toFunctionSelector(`${name}()`),
    encodeAbiParameters(parseAbiParameters(outputs), values),
  ]);
  const contracts = [{ address: VAULT, answers: Object.fromEntries(replies) }];
  const { url } = await networks.evmNode({ chainId: 1, series: [], contracts });

  const { stdout } = await add(`${VAULT} --abi ${file(abi)} --name p --rpc-url ${url}`);
  const drafted = [...stdout.matchAll(/Now (-?\d+)\..*\n.*\n +id: "(.*)"/g)].map(([, now, id]) => `${id} ${now}`);
  expect(drafted).toEqual([
    ...["p.get_balances.0 11", "p.get_balances.1 12", "p.rates.0 21", "p.rates.1 22", "p.rates.2 23"],
    ...["p.grid.0.0 1", "p.grid.0.1 2", "p.grid.1.0 3", "p.grid.1.1 4"],
    ...["p.slot0.sqrt_price_x96 31", "p.slot0.ticks.0 -32", "p.slot0.ticks.1 33", "p.pools.0.weight 41"],
    ...Array.from({ length: 32 }, (_, index) => `p.long.${index} 5`),
  ]);
  expect(stdout).toMatch(/Left out, as its list is empty now.*function none/);
  expect(stdout).toMatch(/Left out, as only a list's first 32 elements.*function long/);
});

test.each([
  ["feeGrowthGlobal0X128", "fee_growth_global0_x128"],
  ["price0CumulativeLast", "price0_cumulative_last"],
  ["totalNFTs", "total_nfts"],
  ["getLPTokenPrice", "get_lp_token_price"],
  ["MAX_UINT256", "max_uint256"],
])("%s is named %s", (name, id) => {
  expect(toSnakeCase(name)).toBe(id);
});

const OTHER = parseAbi(["function fee() view returns (uint24)"]);

test.each([
  [
    "standard JSON",
    { contracts: { "a.sol": { Vault: { abi: ABI }, Lib: { abi: [] } }, "b.sol": { Pool: { abi: OTHER } } } },
  ],
  ["combined JSON", { contracts: { "a.sol:Vault": { abi: ABI }, "b.sol:Pool": { abi: JSON.stringify(OTHER) } } }],
  [
    "solc's text",
    `======= a.sol:Vault =======\nContract JSON ABI\n${JSON.stringify(ABI)}\n\n======= b.sol:Pool =======\nContract JSON ABI\n${JSON.stringify(OTHER)}`,
  ],
  ["constants", `export const Vault = ${literal(ABI)} as const;\nexport const Pool = ${literal(OTHER)} as const;`],
  ["an object", `export default ${literal({ Vault: { address: VAULT, abi: ABI }, Pool: { abi: OTHER } })} as const;`],
])("among several contracts in %s, --contract chooses", (_, content) => {
  const path = file(content);
  expect(() => readViews(path)).toThrow(/Choose one with --contract: (a\.sol:)?Vault, (b\.sol:)?Pool\.$/);
  expect(readViews(path, "Vault")).toEqual(readViews(file(ABI)));
  expect(readViews(path, "Pool")).toMatchObject([{ name: "fee" }]);
  expect(() => readViews(path, "ault")).toThrow(/--contract is "ault", but .*Vault/);
});

test("contracts of the same name are told apart by their file", async () => {
  const path = file({ contracts: { "a.sol": { Vault: { abi: OTHER } }, "b.sol": { Vault: { abi: ABI } } } });
  expect(() => readViews(path, "Vault")).toThrow("a.sol:Vault, b.sol:Vault");
  expect((await add(`${VAULT} --abi ${path} --contract b.sol:Vault`)).stdout).toContain("total_assets");
});

const UNVERIFIED = "Contract source code not verified";

test.each([
  [{ status: "0", message: "NOTOK", result: UNVERIFIED }, `The explorer says: ${UNVERIFIED}`],
  [{ status: "1", message: "OK", result: [{ SourceCode: "", ABI: UNVERIFIED }] }, `The explorer says: ${UNVERIFIED}`],
  [{ status: "0", message: UNVERIFIED, result: null }, `The explorer says: ${UNVERIFIED}`],
  [{ status: "0", message: "NOTOK", result: "Missing/Invalid API Key" }, "The explorer says: Missing/Invalid API Key"],
  [{ errors: [{ severity: "error", formattedMessage: "ParserError: no" }] }, "The compiler says: ParserError: no"],
  ["export const abi = [\n{ name: 'a' oops }]", "which is not an ABI. Line 2: Expected"],
  [{ contracts: { "a.sol:Vault": { bin: "00" } } }, "have no `abi`"],
  [`export const abi = [...erc20Abi, ${literal(OTHER[0])}] as const;`, "abi is computed from other values"],
])("%j is refused with its cause", (content, message) => {
  expect(() => readViews(file(content))).toThrow(message);
});

test("a proxy's own ABI gets a hint at its implementation, and the implementation's gets none", async () => {
  const upgrades = ["event Upgraded(address indexed implementation)", "function upgradeTo(address)"];
  const proxy = parseAbi([...upgrades, "fallback() external payable"]);
  expect(await add(`${VAULT} --abi ${file(proxy)}`)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/proxy's own ABI.*its implementation/),
  });
  const reply = { result: [{ ABI: JSON.stringify(proxy), Proxy: "1", Implementation: ASSET }] };
  expect(readAbi(file(reply)).proxyHint).toContain(ASSET);
  expect(readAbi(file([...SIGNATURES, ...upgrades])).proxyHint).toBeUndefined();
});
