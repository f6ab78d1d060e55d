import { lstatSync, readdirSync, readFileSync, renameSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { encodeAbiParameters, toFunctionSelector } from "viem";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { configText, networks, SUPPLY } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { project, scratch } from "./support/process.ts";

const FILE = "tidemark.config.ts";
const TOKEN = `0x${"2".repeat(40)}`;
const SYMBOL = "\"'}); `x` */";
const answers = {
  [toFunctionSelector("symbol()")]: encodeAbiParameters([{ type: "string" }], [SYMBOL]),
  [toFunctionSelector("decimals()")]: encodeAbiParameters([{ type: "uint8" }], [6]),
};
const series = [SUPPLY, { ...SUPPLY, id: "other", address: TOKEN }];
const node = await networks.evmNode({ chainId: 1, series, contracts: [{ address: TOKEN, answers }] });

function folderWith(text, options) {
  const cwd = scratch();
  writeFileSync(join(cwd, FILE), text, options);
  return cwd;
}

const add = (cwd, line) => command(`add ${line}`, { cwd, env: { MAIN_RPC_URLS: node.url } });
const textIn = (cwd) => readFileSync(join(cwd, FILE), "utf8");
const sourcesIn = async (cwd) => (await loadConfig(join(cwd, FILE))).sources;

test("series are written into the chain's source, once, and a symbol stays text", async () => {
  const cwd = folderWith(`\uFEFF${configText().replaceAll("\n", "\r\n").replace('"tidemark"', "'tidemark'")}`);
  const { code, stdout } = await add(cwd, `${TOKEN} --erc20`);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^Added to tidemark.config.ts:\n +x.total_supply +now \d/)]);
  expect(await sourcesIn(cwd)).toMatchObject([
    { series: [{ id: "supply" }, { id: "x.total_supply", unit: SYMBOL, decimals: 6, startBlock: SUPPLY.startBlock }] },
  ]);
  const written = textIn(cwd);
  expect(written).toMatch(/^\uFEFF([^\n]*\r\n)+$/);

  const again = await add(cwd, `${TOKEN} --erc20 --name again`);
  expect(again).toMatchObject({ code: 2, stderr: expect.stringContaining("has x.total_supply already") });
  expect([textIn(cwd), readdirSync(cwd)]).toEqual([written, [FILE]]);
});

describe("add", { tags: "slow" }, () => {
  test.each(["--print", "--json"])("with %s changes nothing", async (flag) => {
    const cwd = folderWith(configText());
    expect((await add(cwd, `${TOKEN} --erc20 ${flag}`)).stdout).toContain('"x.total_supply"');
    expect(textIn(cwd)).toBe(configText());
  });

  test("refuses an id that another series has", async () => {
    const cwd = folderWith(configText([{ ...SUPPLY, id: "X.total_supply" }]));
    expect(await add(cwd, `${TOKEN} --erc20`)).toMatchObject({ code: 2, stderr: expect.stringContaining("--name") });
  });

  test("writes a source of events, with its import, once", async () => {
    const cwd = folderWith(configText());
    await add(cwd, `${TOKEN} --events --erc20`);
    expect(await sourcesIn(cwd)).toMatchObject([{ id: "main" }, { id: "x-events" }]);
    const again = await add(cwd, `${TOKEN} --events --erc20`);
    expect(again).toMatchObject({ code: 2, stderr: expect.stringContaining('in the source "x-events"') });
  });

  test("gives a new project a source that takes the sample's place, and adds to that one next", async () => {
    const cwd = await project();
    const { stderr } = await add(cwd, `${TOKEN} --erc20 --rpc-url ${node.url}`);
    expect(stderr).toMatch(/the sample source, "base", is left out[\s\S]*Set CHAIN_1_RPC_URLS/);
    await add(cwd, `${SUPPLY.address} --erc20 --rpc-url ${node.url}`);
    expect(await sourcesIn(cwd)).toMatchObject([{ id: "chain-1", series: { length: 2 } }]);
    expect(textIn(cwd)).not.toContain(node.url);
  });

  test("keeps a link a link, and the file's permissions", async () => {
    const cwd = folderWith(configText(), { mode: 0o600 });
    renameSync(join(cwd, FILE), join(cwd, "real.ts"));
    symlinkSync("real.ts", join(cwd, FILE));
    await add(cwd, `${TOKEN} --erc20`);
    expect(textIn(cwd)).toContain("x.total_supply");
    expect([lstatSync(join(cwd, FILE)).isSymbolicLink(), statSync(join(cwd, FILE)).mode & 0o777]).toEqual([
      true,
      0o600,
    ]);
  });

  test.each([
    [configText().replace("}] })", "}].slice() })"), "--erc20", "its series are not a list"],
    [configText().replace("}] })", `}], ...{ series: [${JSON.stringify(SUPPLY)}] } })`), "--erc20", "would then lack"],
    [`const evmEvents = 1;\n${configText()}`, "--events --erc20", "would no longer load"],
    [Buffer.from(`// café\n${configText()}`, "latin1"), "--erc20", "not UTF-8"],
  ])("prints what it cannot write: %#", async (text, flags, why) => {
    const cwd = folderWith(text);
    const { code, stdout, stderr } = await add(cwd, `${TOKEN} ${flags}`);
    expect([code, stdout]).toEqual([0, expect.stringContaining(TOKEN)]);
    expect(stderr).toMatch(new RegExp(`was not changed: .*${why}[\\s\\S]*Paste this`));
    expect([readFileSync(join(cwd, FILE)), readdirSync(cwd)]).toEqual([Buffer.from(text), [FILE]]);
  });
});
