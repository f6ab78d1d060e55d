import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { defineConfig, evm } from "../../src/index.ts";

const USDC = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";
const SERIES = { id: "supply", address: USDC, call: "function totalSupply() view returns (uint256)", decimals: 6 };
const BALANCE = "function balanceOf(address) view returns (uint256)";
const SLOT = "function slot() view returns (uint160 price, (int24 low, int24 high) band, string name)";

const source = (more) => evm({ id: "eth", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS", series: [SERIES], ...more });
const series = (more) => source({ series: [{ ...SERIES, ...more }] }).series[0];

describe("a bad config is refused with the path, the value and the fix", () => {
  test.each([
    [{ chainId: "1" }, 'chainId is "1": expected a chain id, such as 1'],
    [{ interval: "30s" }, 'interval is "30s": expected 1m to 1d'],
    [{ interval: "2d" }, 'interval is "2d": expected 1m to 1d'],
    [{ interval: "hourly" }, 'interval is "hourly": expected a whole number and one unit'],
    [{ multicall: "0x12" }, 'multicall is "0x12": expected 0x and 40 hex digits'],
    [{ blockCheck: "off" }, 'blockCheck is "off": expected "number-and-time", "number" or "none"'],
    [{ minBlockSpacing: { seconds: 0.45 } }, "minBlockSpacing.seconds is 0.45: expected whole seconds"],
    [{ series: [] }, "series is []: expected at least one series"],
  ])("of a source: %j", (more, message) => {
    expect(() => source(more)).toThrow(`evm("eth").${message}`);
  });

  test.each([
    [{ id: "a b" }, '.id is "a b": expected up to 128 letters'],
    [{ address: USDC.slice(0, -1) }, `.address is "${USDC.slice(0, -1)}": expected 0x and 40 hex digits`],
    [{ address: USDC.replace("A0b", "a0b") }, `.address is "${USDC.replace("A0b", "a0b")}": the checksum is wrong`],
    [{ call: "totalSupply()" }, '.call is "totalSupply()": expected a signature with outputs, such as'],
    [{ call: BALANCE }, ".args is missing: balanceOf takes (address)"],
    [{ args: [1] }, ".args is [1]: totalSupply takes no arguments"],
    [{ call: BALANCE, args: ["me"] }, '.args is ["me"]: balanceOf takes (address). Address "me" is invalid'],
    [
      { call: "f(uint256) view returns (uint256)", args: [1e18] },
      ".args is [1000000000000000000]: f takes (uint256). 1000000000000000000 is not an exact integer: write large",
    ],
    [
      { call: "f(uint256) view returns (uint256)", args: [""] },
      '.args is [""]: f takes (uint256). "" is not an integer',
    ],
    [
      { call: "f(uint8[]) view returns (uint256)", args: [[true]] },
      ".args is [[true]]: f takes (uint8[]). true is not",
    ],
    [{ call: "f(string) view returns (uint256)", args: [5] }, ".args is [5]: f takes (string). 5 is not a string"],
    [
      { call: "f(bytes) view returns (uint256)", args: ["abcd"] },
      '.args is ["abcd"]: f takes (bytes). "abcd" is not hex',
    ],
    [{ call: SLOT }, '.output is missing: choose one of "price" (uint160), "band" (tuple), "name" (string)'],
    [{ call: SLOT, output: "band.mid" }, '.output is "band.mid": choose one of "low" (int24), "high" (int24)'],
    [{ call: SLOT, output: "name" }, '.output is "name": expected an integer or a bool, but this output is a string'],
    [{ output: 1 }, ".output is 1: choose one of 0 (uint256)"],
    [
      { call: "all() view returns (address[])" },
      '.output is missing: expected an integer or a bool, but this output is a address[]: add an index, or "length"',
    ],
    [{ call: undefined }, ".call is missing: expected a signature"],
    [{ address: undefined }, ".address is missing: expected 0x and 40 hex digits"],
    [{ slot: 1 }, `.call is "${SERIES.call}": a series of a slot has no such option`],
    [{ offset: 0 }, ".offset is 0: a series of a call has no such option"],
    [{ call: undefined, balance: USDC }, `.address is "${USDC}": a series of a balance has no such option`],
    [{ call: undefined, slot: -1 }, ".slot is -1: expected a whole number, a bigint, or up to 32 bytes of hex"],
    [{ call: undefined, slot: 2 ** 60 }, ".slot is 1152921504606847000: expected a whole number, a bigint"],
    [{ call: undefined, slot: "" }, '.slot is "": expected a whole number, a bigint'],
    [{ call: undefined, slot: 0, type: "uint7" }, '.type is "uint7": expected "bool" or an integer type'],
    [{ call: undefined, slot: 0, offset: 160, type: "int24" }, ".offset is 160: expected 0 to 31"],
    [{ call: undefined, slot: 0, offset: 20 }, ".type is missing: expected a type that fits the slot's 12 bytes"],
    [{ decimals: undefined }, ".decimals is missing: expected a whole number from 0 to 77"],
    [{ startBlock: -1 }, ".startBlock is -1: expected a block number"],
    [{ startBlock: 9, endBlock: 8 }, ".endBlock is 8: expected startBlock or later"],
    [{ startblock: 1 }, " has no option startblock. Did you mean startBlock?"],
  ])("of a series: %j", (more, message) => {
    expect(() => series(more)).toThrow(`evm("eth").series[0]${message}`);
  });

  test("of two series with one id", () => {
    const sources = [source({ series: [SERIES, { ...SERIES, id: "Supply" }] })];
    expect(() => defineConfig({ sources })).toThrow('sources[0].series[1].id is "Supply": sources[0].series[0].id has');
  });

  test.each([["https://node.test/secret"], [["https://node.test/secret"]]])("but a URL is not repeated: %j", (url) => {
    const unsaid = expect.objectContaining({ message: expect.stringMatching(/^(?!.*secret).*rpcUrlsVar.*\.env$/s) });
    expect(() => source({ rpcUrlsVar: url })).toThrow(unsaid);
    expect(() => source().rpcUrls({ ETH_RPC_URLS: "http://a.test, wss://node.test/secret" })).toThrow(
      /^Entry 2 of ETH_RPC_URLS is not an http or https URL\.$/,
    );
  });
});

test("the sample source makes way for another, unless the user has made it their own", async () => {
  const { sources } = await loadConfig("template/tidemark.config.ts");
  const idsWith = (sample) => defineConfig({ sources: [sample, source()] }).sources.map(({ id }) => id);
  expect(sources).toMatchObject([{ id: "base" }]);
  expect(idsWith(sources[0])).toEqual(["eth"]);

  const series = sources[0].series.map(({ id, contract }) => ({ ...SERIES, id, address: contract }));
  const edited = (more) => source({ id: "base", sample: true, series, ...more });
  expect(idsWith(edited())).toEqual(["eth"]);
  expect(idsWith(edited({ sample: undefined }))).toEqual(["base", "eth"]);
  expect(idsWith(edited({ series: [...series, { ...SERIES, id: "mine" }] }))).toEqual(["base", "eth"]);
});

describe("a series' key", () => {
  test.each([
    { call: "totalSupply() external view returns (uint256 supply);" },
    { call: "function  totalSupply()\n    public view virtual override\n    returns (uint)" },
    { call: "function totalSupply ( ) view returns(uint256)" },
    { address: ` ${USDC.toLowerCase()} ` },
    { id: "other", decimals: 18, unit: "USDC", output: 0, startBlock: 5 },
  ])("is the same for %j", (more) => {
    expect(series(more).key).toBe(series({}).key);
  });

  test("is the same however an integer argument is written", () => {
    const keys = [10, 10n, "10", "0x0a"].map(
      (one) => series({ call: "f(uint256) view returns (bool)", args: [one] }).key,
    );
    expect(new Set(keys).size).toBe(1);
  });

  test("is the same however a slot is written", () => {
    const slots = [10, 10n, "10", "0xa", `0x${"A".padStart(64, "0")}`].map((slot) => ({ slot }));
    const keys = [...slots, { slot: 10, offset: 0, type: "uint" }].map(
      (one) => series({ call: undefined, ...one }).key,
    );
    expect(new Set(keys).size).toBe(1);
  });

  test("differs with the address, the call, an argument, the output or its type", () => {
    const variants = [
      {},
      { address: `0x${"1".repeat(40)}` },
      { call: "totalSupply() view returns (int256)" },
      { call: BALANCE, args: [USDC] },
      { call: BALANCE, args: [`0x${"1".repeat(40)}`] },
      { call: SLOT, output: "band.low" },
      { call: SLOT, output: "band.high" },
      { call: "all() view returns (uint256[])", output: "[0]" },
      { call: "all() view returns (uint256[])", output: "length" },
      { call: undefined, address: undefined, balance: USDC },
      { call: undefined, slot: 0 },
      { call: undefined, slot: 1 },
      { call: undefined, slot: 0, type: "int24" },
      { call: undefined, slot: 0, type: "int24", offset: 3 },
    ];
    expect(new Set(variants.map((more) => series(more).key)).size).toBe(variants.length);
  });
});

test("the compiler catches arguments that do not fit the signature", () => {
  expect(execFileSync("node_modules/.bin/tsc", ["-p", "test/evm/typed"], { encoding: "utf8" })).toBe("");
});
