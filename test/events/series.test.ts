import { erc20Abi } from "viem";
import { describe, expect, test } from "vitest";
import { planFilters } from "../../src/chains/evm/events/filters.ts";
import { SumsCoverage } from "../../src/chains/evm/events/series/coverage.ts";
import { defineConfig, evmEvents } from "../../src/index.ts";

const Token = { abi: erc20Abi, address: `0x${"11".repeat(20)}`, startBlock: 100 };
const count = { id: "count", event: "Token:Transfer" };
const source = (options) =>
  evmEvents({ id: "t", chainId: 1, rpcUrlsVar: "RPC", contracts: { Token }, on: {}, interval: "1m", ...options });

test.each([
  [{ series: [{ ...count, event: "Token:Transfre" }] }, /series\[0\].event: .*Transfer/],
  [{ series: [{ ...count, value: () => 1n }] }, /series\[0\].decimals is missing/],
  [{ series: [{ ...count, decimals: 18 }] }, /a count has no decimals/],
  [{ series: [{ ...count, value: async () => 1n, decimals: 0 }] }, /not async/],
  [{ series: [count], interval: "5s" }, /interval is "5s": expected 1m to 1d/],
  [{ series: [count], interval: "7h" }, /interval is "7h": .*divides a day/],
  [{ series: [count, count] }, /series\[1\].id is "count"/],
])("a wrong series is refused on loading: %#", (options, message) => {
  expect(() => defineConfig({ sources: [source(options)] })).toThrow(message);
});

describe("whole intervals", () => {
  const made = source({ series: [count] });
  const filters = planFilters(made.eventsConfig.subscriptions);
  const coverage = new SumsCoverage(made.eventsConfig, filters);

  /** Block n is dated 10 n seconds, and has its time stored if the coverage asks for that. */
  function stateWith({ stored = [[100, 201]], ...fields } = {}) {
    const tablesVersion = { outputs: { count: coverage.recipeOf("count") } };
    const own = { cursor: 200, through: 2_000, coverage: { [filters[0].id]: stored }, tablesVersion, ...fields };
    const { state } = made.view(own, 1);
    return { ...state, blockTimes: Object.fromEntries(coverage.edges(state).map((block) => [block, 10 * block])) };
  }

  test("those that touch lost blocks are lost, and not zero", () => {
    const stored = [
      [100, 130],
      [150, 201],
    ];
    const { whole, lost } = coverage.intervals(count, stateWith({ stored, lost: [{ range: [130, 150] }] }));
    expect({ whole, lost }).toEqual({
      whole: [
        [960, 1_260],
        [1_560, 1_980],
      ],
      lost: [[1_260, 1_560]],
    });
  });

  test("none is whole while blocks behind the cursor are missing", () => {
    expect(coverage.intervals(count, stateWith({ stored: [[150, 201]] })).whole).toEqual([]);
  });

  test("they stop where outdated tables did, though the cursor moves on", () => {
    expect(coverage.intervals(count, stateWith({ tables: "outdated", outdatedAt: 150 })).whole).toEqual([[960, 1_500]]);
  });

  test("none is whole between a repair and the rebuild that takes it in", () => {
    const state = stateWith({ tables: "outdated", outdatedAt: 200 });
    state.tablesVersion.filters = [filters[0].id];
    expect(coverage.intervals(count, state).whole).toEqual([]);
  });

  test("a commit is logged only if it completes an interval or takes one back", () => {
    const at = (cursor) => stateWith({ cursor, through: 10 * cursor });
    expect(coverage.changedTimes(at(198), at(200))).toEqual([]);
    expect(coverage.changedTimes(at(197), at(200))).toEqual([[1_920, 1_980]]);
    expect(coverage.changedTimes(at(200), at(190))).toEqual([[1_860, 1_980]]);
  });
});
