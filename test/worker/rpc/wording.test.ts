import { range } from "es-toolkit";
import { beforeAll, describe, expect, test } from "vitest";
import { blockHoursAgo, lateSeries, tokenSeries } from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";
import { indexed, survives } from "./support.ts";

beforeAll(() => hastenTimers(1_000));

const hours = 20;
const UNDATED = {
  overrides: { supply: { deployBlock: blockHoursAgo(19) }, price: { deployBlock: blockHoursAgo(19) } },
};

test("revert data that comes as a call's result is a revert", () => {
  const overrides = { supply: { reverts: [{ from: blockHoursAgo(9), reason: "stale" }] } };
  return survives({ hours, chain: { multicallBlock: null, overrides }, nodes: [{ revertsAsResults: true }] });
});

describe("a failure in unknown words", () => {
  const series = range(12).map((index) => ({
    ...lateSeries(blockHoursAgo(19)),
    id: `s${index}`,
    call: `f${index}() view returns (uint256)`,
  }));
  const chain = { overrides: { s1: { reverts: [{ from: 0 }] } } };

  test.each([
    [900, "erigon"],
    [400, "erigon"],
    [900, "unheard-of"],
    [400, "unheard-of"],
    [1_400, "http-502"],
    [1_400, "reverted"],
    [1_400, "null"],
  ])("of results over %d bytes, as %s, is met with smaller calls", { tags: "slow" }, (bytes, style) =>
    survives({ hours, series, chain, nodes: [{ resultLimit: { bytes, style } }] }, 2),
  );

  test("of old blocks is learned to be missing history", async () => {
    const pruned = { prunedBelow: { block: blockHoursAgo(10), style: "unheard-of" } };
    const { stats } = await survives({ hours: 1_000, nodes: [pruned, { latencyMs: 5 }] });
    expect(stats[0].callsByMethod.eth_call).toBeLessThan(500);
  });

  test("before the deployment does not stop the search for it", () => {
    const nodes = [{ prunedBelow: { block: blockHoursAgo(200), style: "unheard-of" } }];
    return survives({ hours, series: tokenSeries(undefined), chain: UNDATED, nodes });
  });
});

test("a chain whose Multicall3 lies elsewhere is told of the option", async () => {
  const { worker } = await indexed({ hours: 2, chain: { multicallBlock: null }, nodes: [{ noCreationCalls: true }] });
  expect((await worker.health()).reason).toContain("set `multicall` to its address");
});

describe("heights without a block", () => {
  // At an hour's own height, just after it, on both sides of it, and wherever a search may look.
  const around = (ago, ...offsets) => offsets.map((offset) => blockHoursAgo(ago) + offset);
  const emptyHeights = [
    ...around(3, 0),
    ...around(4, 1),
    ...around(5, ...range(-12, 12)),
    ...around(19, -1, -2, -4, -8, 2, 4, 8),
  ];

  test.each([[{}], [{ minBlockSpacing: { seconds: 12 } }]])("are stepped over with %o", (source) =>
    survives({ hours, source, chain: { emptyHeights } }),
  );

  test("are stepped over in the search for a deployment", () =>
    survives({ hours, series: tokenSeries(undefined), chain: { ...UNDATED, emptyHeights } }));
});
