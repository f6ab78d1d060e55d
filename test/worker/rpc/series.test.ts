import { describe, expect, test } from "vitest";
import { advance } from "../support/deployment.ts";
import {
  address,
  blockHoursAgo,
  configOf,
  expectTruth,
  expectWhole,
  HOUR,
  lastHours,
  NO_AUDIT,
  storedPoints,
  tokenSeries,
} from "../support/evm.ts";
import { hour, INDEX_ONLY, indexed, survives } from "./support.ts";

const counter = (id, more) => ({
  id,
  address: address(1),
  call: `function ${id}() view returns (uint256)`,
  decimals: 0,
  startBlock: blockHoursAgo(19),
  ...more,
});
const counters = (count) => Array.from({ length: count }, (_, index) => counter(`c${index}`));
const hoursOf = async (worker, id) =>
  (await worker.json(`/v1/series/${id}`)).points.map(({ ts }) => Date.parse(ts) / 1000);

describe("gas", () => {
  const costing = (gas, ...ids) => ({ overrides: Object.fromEntries(ids.map((id) => [id, { gas }])) });

  test.each([19e6, 24.9e6])("that neighbours of %d each use up is no revert", (gas) =>
    survives({ hours: 20, series: counters(40), chain: costing(gas, "c0", "c1", "c2") }),
  );

  test("is not blamed for a bare revert, which costs one call to confirm", async () => {
    const chain = { overrides: { c1: { reverts: [{ from: 0 }] } } };
    const [clean, reverting] = [
      await survives({ hours: 20, series: counters(3), variables: NO_AUDIT }),
      await survives({ hours: 20, series: counters(3), chain, variables: NO_AUDIT }),
    ];
    expect(reverting.stats[0].calls - clean.stats[0].calls).toBe(20);
  });

  test.each([
    ["in a multicall", {}],
    ["in a plain call", { multicallBlock: null }],
  ])("that one node caps too low is found on another, %s", (_, more) => {
    const nodes = [{ gasCap: 10e6 }, { latencyMs: 20 }];
    return survives({ hours: 20, series: counters(3), chain: { ...costing(30e6, "c1"), ...more }, nodes });
  });

  test("that no node has enough of is the reason stored, and costs the other series nothing", async () => {
    const { worker, chain } = await indexed({
      hours: 20,
      series: counters(60),
      chain: costing(1e12, "c0"),
      nodes: [{}, {}],
    });
    const [burner, ...others] = worker.config.sources[0].series;
    expect(await expectTruth(worker, chain, { id: "chain", series: others })).toEqual(lastHours(20));
    const readings = (await storedPoints(worker)).map(({ readings }) => readings[burner.key]);
    expect(readings).toEqual(Array(20).fill("reverted:out of gas"));
  });
});

test("a multicall that takes too long is split, and the split is remembered", async () => {
  const series = counters(100).map((one) => ({ ...one, startBlock: blockHoursAgo(299) }));
  const { stats } = await survives({ hours: 300, series, nodes: [{ timeoutAfterSubCalls: 30 }] });
  // Four parts for each of 1.8 reads. Finding the split anew each time would take seven.
  expect(stats[0].calls / 300).toBeLessThan(8);
});

test("1,500 series take eight multicalls a point, and one for a wrong guess", { tags: "slow" }, async () => {
  const { stats } = await survives({ hours: 20, series: counters(1_500) });
  expect(stats[0].callsByMethod.eth_call / 20).toBeLessThan(9.5);
});

test("every kind of output is stored exactly, and outputs of one call share it", async () => {
  const call = "function state() view returns (uint256 big, int256 low, int8 small, bool flag)";
  const raws = { big: `${2n ** 256n - 1n}`, low: `${-(2n ** 255n)}`, small: "-128", flag: "1" };
  const series = Object.keys(raws).map((output) => counter(output, { call, output }));
  const chain = { overrides: { big: { readings: [[0, Object.values(raws)]] } } };
  const { worker, stats } = await survives({ hours: 20, series, chain });
  expect((await worker.json("/v1/snapshots/chain")).values).toEqual(raws);
  expect(stats[0].subCalls / stats[0].callsByMethod.eth_call).toBeLessThanOrEqual(3);
});

test("a revert with a reason, one without, a short answer and missing code stay apart", async () => {
  const overrides = {
    reason: { reverts: [{ from: 0, reason: 'stale "price"' }] },
    bare: { reverts: [{ from: 0 }] },
    short: { undecodable: [{ from: 0 }] },
    absent: { deployBlock: 2 ** 35 },
  };
  const series = [counter("reason"), counter("bare"), counter("short"), counter("absent", { address: address(2) })];
  // The first node shows no code in history, and must not be believed about what the second answered.
  const nodes = [{ prunedBelow: { block: -128, style: "empty-result" } }, {}];
  const { worker } = await survives({ hours: 20, series, chain: { overrides }, nodes });
  expect((await worker.json("/v1/snapshots/chain")).failures).toEqual({
    reason: { status: "reverted", reason: 'stale "price"' },
    bare: { status: "reverted", reason: null },
    short: { status: "undecodable", reason: null },
    absent: { status: "no-code", reason: null },
  });
});

describe("start and end blocks", () => {
  test("include the blocks named, and no others", async () => {
    const series = [
      counter("whole"),
      counter("exact", { startBlock: blockHoursAgo(10), endBlock: blockHoursAgo(5) }),
      counter("within", { startBlock: blockHoursAgo(10) + 1, endBlock: blockHoursAgo(5) - 1 }),
    ];
    const { worker } = await survives({ hours: 20, series });
    expect(await hoursOf(worker, "exact")).toEqual(lastHours(6, hour(5)));
    expect(await hoursOf(worker, "within")).toEqual(lastHours(4, hour(6)));
  });

  test("that lie ahead take effect when the chain gets there, and then nothing is due", async () => {
    const series = [counter("later", { startBlock: blockHoursAgo(-2), endBlock: blockHoursAgo(-4) })];
    const { worker, node, chain } = await survives({ hours: 0, series, variables: NO_AUDIT });
    for (const hours of [1, 2, 6]) {
      await advance(hours * HOUR);
      await worker.cycle(INDEX_ONLY);
      expect(await worker.health()).toMatchObject({ status: 200, missing: 0 });
    }
    expect(await expectTruth(worker, chain)).toEqual(lastHours(3, hour(-4)));
    await advance(HOUR);
    await node.resetStats();
    await worker.cycle(INDEX_ONLY);
    expect((await node.stats()).calls).toBe(0);
  });

  test("may be left out for a contract that is not deployed yet", async () => {
    const chain = { overrides: { soon: { deployBlock: blockHoursAgo(-2) } } };
    const { worker } = await indexed({ series: [counter("soon", { startBlock: undefined })], chain });
    await advance(3 * HOUR);
    await worker.cycle(INDEX_ONLY);
    const { points } = await worker.json("/v1/series/soon");
    expect(points.map(({ status }) => status)).toEqual(["no-code", "no-code", "ok", "ok"]);
  });
});

test("an added series costs one call a point, and no header", async () => {
  const startBlock = blockHoursAgo(99);
  const added = counter("added", { startBlock });
  const { worker, node, chain } = await survives({ onChain: [added], variables: NO_AUDIT });
  await worker.redeploy(configOf([...tokenSeries(startBlock), added]));
  await node.resetStats();
  await worker.cycle(INDEX_ONLY);
  await expectWhole(worker, chain);
  expect((await node.stats()).callsByMethod).toEqual({
    eth_chainId: 1,
    eth_call: expect.toSatisfy((calls) => calls <= 101),
  });
});
