import * as fc from "fast-check";
import { formatUnits } from "viem";
import { describe, expect, test } from "vitest";
import { instant, isoTime } from "../../src/core/time.ts";
import { defineConfig, evm, sharePriceApy, uniswapV2Price, uniswapV3Price } from "../../src/index.ts";
import { buildCatalogue } from "../../src/sync/series/catalogue.ts";
import { applyFormula, derivedCoverage, evaluate } from "../../src/sync/series/evaluate.ts";
import { periodsSchema } from "../../src/sync/series/periods.ts";
import { decimalText, valueText } from "../../src/sync/series/values.ts";

const [HOUR, DAY] = [3_600, 86_400];

const grid = (id, interval, decimals = 0) =>
  evm({
    id,
    chainId: 1,
    rpcUrlsVar: "RPC_URLS",
    interval,
    series: [{ id, address: `0x${"1".repeat(40)}`, call: "function f() view returns (uint256)", decimals }],
  });

const sources = [
  grid("hourly", "1h"),
  grid("daily", "1d"),
  grid("odd", "7m"),
  grid("usdc", "1h", 6),
  grid("weth", "1h", 18),
];
const one = (inputs, more) => ({ id: "x", inputs, value: () => 1, ...more });
const resolved = (...derived) => buildCatalogue({ sources, derived }).get(derived.at(-1).id);

test.each([
  [[one({ a: "hourli" })], /derived\[0\] \(x\).inputs.a: there is no series hourli. Did you mean hourly/],
  [[one({ a: "x" })], /cycle: x needs x/],
  [[one({ a: "y" }), one({ a: "z" }, { id: "y" }), one({ a: "x" }, { id: "z" })], /cycle: x needs y needs z needs x/],
  [[one({ a: { series: "x", ago: "1h" }, b: "hourly" })], /cycle/],
  [[one({ a: "hourly" }), one({ a: "hourly" })], /derived\[1\].id is "x": derived\[0\].id has that id/],
  [[one({ a: "daily" }, { id: "Hourly" })], /sources\[0\].series\[0\].id has that id/],
  [[one({ a: { series: "hourly", ago: "90m" } })], /ago is 90m, but hourly has a point every 1h/],
  [[one({ a: { series: "hourly", ago: "-1h" } })], /inputs.a.ago is "-1h": expected/],
  [[one({ a: "hourly", b: "odd" })], /inputs.b: the grids do not meet/],
  [[one({ price: "hourly" }, { value: ({ prize }) => 2 * prize })], /value uses prize, .* Did you mean price/],
  [[one({})], /at least one input/],
  [[one({ a: "hourly" }, { value: async () => 1 })], /not async/],
  [[one({ a: "hourly" }, { value: "a * 2" })], /expected a function/],
  [[one({ a: "hourly" }, { id: "a,b" })], /derived\[0\].id is "a,b"/],
  [[one({ a: "hourly" }, { units: "USD" })], /has no option units. Did you mean unit/],
  [[one({ a: "hourly" }), one({ a: { series: "x", raw: true } }, { id: "y" })], /x has no raw integers/],
  [{ x: one({ a: "hourly" }) }, /expected a list/],
])("a config is refused: %#", (derived, message) => {
  expect(() => defineConfig({ sources, derived })).toThrow(message);
});

test("a series is derived in up to 100 steps, in whatever order they are listed", () => {
  const steps = (length) =>
    Array.from({ length }, (_, index) => one({ a: index ? `s${index - 1}` : "hourly" }, { id: `s${index}` }));
  for (const arrange of [(list) => list, (list) => list.toReversed()]) {
    expect(() => defineConfig({ sources, derived: arrange(steps(100)) })).not.toThrow();
    for (const length of [101, 10_000]) {
      expect(() => defineConfig({ sources, derived: arrange(steps(length)) })).toThrow(/derived in over 100 steps/);
    }
  }
});

test("a derived series may come before its inputs, and has the longest of their intervals", () => {
  const catalogue = buildCatalogue({
    sources,
    derived: [one({ a: "y", b: "daily" }), one({ a: "hourly" }, { id: "y" })],
  });
  expect(catalogue.get("x")).toMatchObject({ interval: DAY, sources: [{ id: "hourly" }, { id: "daily" }] });
});

test.each([
  [() => 0, 0],
  [({ a }) => a / 0, "no-value"],
  [() => Number.NaN, "no-value"],
  [() => null, "no-value"],
  [() => undefined, "no-value"],
  [() => "", "no-value"],
  [({ a }) => a.b.c, "error"],
])("a formula's result: %s", (value, result) => {
  expect(applyFormula(resolved(one({ a: "hourly" }, { value })), ["5"])).toBe(result);
});

test("a flow on a finer grid is added up over the whole interval, and only if all of it is stored", () => {
  const flow = one({ a: "hourly" }, { id: "flow", agg: "sum" });
  const ratio = resolved(flow, one({ flow: "flow", level: "daily" }, { value: ({ flow, level }) => flow / level }));
  const coverage = derivedCoverage(ratio, [
    {
      stored: [
        [HOUR, 2 * DAY + HOUR],
        [2 * DAY + 2 * HOUR, 3 * DAY + HOUR],
      ],
      missing: [[2 * DAY + HOUR, 2 * DAY + 2 * HOUR]],
      lost: [],
    },
    { stored: [[0, 4 * DAY]], missing: [], lost: [] },
  ]);
  expect(coverage).toEqual({ stored: [[DAY, 2 * DAY]], missing: [[2 * DAY, 3 * DAY]], lost: [] });

  const hours = Array.from({ length: 24 }, (_, hour) => ({ ts: DAY + hour * HOUR, reading: 2 }));
  const level = [{ ts: DAY, reading: "4" }];
  expect(evaluate(ratio, coverage.stored, [hours, level])).toEqual([{ ts: DAY, block: null, reading: 12 }]);
  expect(evaluate(ratio, coverage.stored, [hours.toSpliced(5, 1), level])).toEqual([]);
});

describe("the helpers", () => {
  const run = (helper, ...readings) => applyFormula(resolved(helper), readings);

  test("price either token of a v2 pair, and neither of an empty one", () => {
    const pair = { id: "x", reserve0: "usdc", reserve1: "weth" };
    const [usdc, weth] = ["6000000000", "2000000000000000000"];
    expect(run(uniswapV2Price({ ...pair, of: "token1" }), weth, usdc)).toBe(3_000);
    expect(run(uniswapV2Price({ ...pair, of: "token0" }), usdc, weth)).toBe(1 / 3_000);
    expect(run(uniswapV2Price({ ...pair, of: "token0" }), "0", "0")).toBe("no-value");
    expect(() => uniswapV2Price(pair)).toThrow(/of is missing/);
  });

  test.each(["hourly", "weth"])(
    "price either token of a v3 pool, whatever decimals the root has (%s)",
    (sqrtPriceX96) => {
      const pool = { id: "x", sqrtPriceX96, decimals0: 6, decimals1: 18 };
      // At 2,500 USDC an ether, a unit of USDC is worth 20,000 squared wei.
      const root = String(20_000n * 2n ** 96n);
      expect(run(uniswapV3Price({ ...pool, of: "token1" }), root)).toBeCloseTo(2_500, 9);
      expect(run(uniswapV3Price({ ...pool, of: "token0" }), root)).toBeCloseTo(0.0004, 15);
      expect(run(uniswapV3Price({ ...pool, of: "token0" }), "0")).toBe("no-value");
    },
  );

  test("compound a share price to a year", () => {
    const apy = sharePriceApy({ id: "x", sharePrice: "usdc", over: "73d" });
    expect(resolved(apy).inputs.map(({ ago }) => ago)).toEqual([0, 73 * DAY]);
    expect(run(apy, "1010000", "1000000")).toBeCloseTo(0.0510100501, 12);
    expect(run(apy, "1010000", "0")).toBe("no-value");
  });
});

test("a number is written without an exponent, and reads back the same", () => {
  fc.assert(
    fc.property(fc.double({ noNaN: true, noDefaultInfinity: true }), (value) => {
      expect(decimalText(value)).toMatch(/^-?\d+(\.\d+)?$/);
      expect(Number(decimalText(value))).toBe(value || 0);
    }),
  );
});

test("an integer is scaled as viem does it, and a time written as Date does", () => {
  const integers = fc.oneof(fc.bigInt(), fc.bigInt(-1_000n, 1_000n));
  fc.assert(
    fc.property(integers, fc.nat(77), fc.nat(4e9), (raw, decimals, time) => {
      expect(valueText(String(raw), { decimals })).toBe(formatUnits(raw, decimals));
      expect(isoTime(time)).toBe(new Date(time * 1000).toISOString().replace(".000", ""));
    }),
  );
});

test.each([
  [["week", "1w"], "2028-02-28", "2028-03-06"],
  [["month", "1M"], "2028-02-01", "2028-03-01"],
  [["3M"], "2028-01-01", "2028-04-01"],
  [["1y"], "2028-01-01", "2029-01-01"],
  [["1d", "day", "24h", "86400s", "86400000", "86400000ms"], "2028-02-29", "2028-03-01"],
])("the period of %s", (spellings, ...range) => {
  const time = instant.parse(String(Date.parse("2028-02-29T23:59:59.999Z")));
  for (const text of spellings)
    expect(periodsSchema.parse(text).around(time)).toEqual(range.map((day) => instant.parse(day)));
});

test.each(["0w", "500ms", "3600", "1.5h", "99999999M", "constructor", ""])("%j is no interval", (text) => {
  expect(periodsSchema.safeParse(text).success).toBe(false);
});

test("a formula may have a default for a name that is no input", () => {
  const derived = resolved(one({ a: "hourly" }, { value: ({ a, factor = 3 }) => a * factor }));
  expect(applyFormula(derived, ["2"])).toBe(6);
});
