import { zeroAddress } from "viem";
import { beforeAll, describe, expect, test } from "vitest";
import { address, blockHoursAgo, configOf, expectWhole, NO_AUDIT, tokenSeries } from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";
import { expectPartial, hour, INDEX_ONLY, indexed, none, survives } from "./support.ts";

const hours = 20;
const startBlock = blockHoursAgo(hours - 1);
const common = { decimals: 0, startBlock };
const BALANCE = { id: "eth", balance: address(7), ...common };
const SLOT = { id: "slot", address: address(1), slot: 3, ...common };
const PACKED = [
  { id: "low", address: address(1), slot: 8, type: "uint160", ...common },
  { id: "tick", address: address(1), slot: "0x08", offset: 20, type: "int24", ...common },
  { id: "open", address: address(1), slot: 8n, offset: 23, type: "bool", ...common },
];
const LENGTH = {
  id: "count",
  address: address(1),
  call: "all() view returns (address[])",
  output: "length",
  ...common,
};
const ALL = [BALANCE, SLOT, ...PACKED];

const CHAINS = [
  ["with Multicall3", {}],
  ["without it", { multicallBlock: null }],
  ["that got it later", { multicallBlock: blockHoursAgo(8) }],
];

const zero = (...ids) => Object.fromEntries(ids.map((id) => [id, { readings: [[0, "0"]] }]));
const callsOf = async (series) => (await survives({ hours, series, variables: NO_AUDIT })).stats[0].callsByMethod;

beforeAll(() => hastenTimers(1_000));

test.each(CHAINS)("balances and slots are read on a chain %s", async (_, chain) => {
  await survives({ hours, series: ALL, chain });
});

test("a balance costs no call, and a slot one, however many series share it", async () => {
  const before = await callsOf(tokenSeries(startBlock));
  expect(await callsOf([...tokenSeries(startBlock), BALANCE, ...PACKED])).toEqual({
    ...before,
    eth_getStorageAt: hours,
  });
});

test("an array's length is a series", async () => {
  const { worker, chain } = await indexed({ hours, series: [LENGTH] });
  const { points } = await worker.json("/v1/series/count");
  expect(points).toHaveLength(hours);
  expect(points.map(({ raw }) => raw)).toEqual(points.map(({ block }) => `${chain.truth("count", block).outputs[0]}`));
});

describe("at the edges of history", { tags: "slow" }, () => {
  const overrides = { eth: { deployBlock: blockHoursAgo(5) }, slot: { deployBlock: blockHoursAgo(5) } };

  test.each(CHAINS)("on a chain %s, a balance is zero at first, and a slot has no code", async (_, chain) => {
    const { worker } = await indexed({ hours, series: [BALANCE, SLOT], chain: { ...chain, overrides } });
    const [eth, slot] = await Promise.all(["eth", "slot"].map((id) => worker.json(`/v1/series/${id}`)));
    expect(eth.points.slice(0, -6)).toMatchObject(Array(hours - 6).fill({ status: "ok", raw: "0" }));
    expect(slot.points.map(({ status }) => status)).toEqual([
      ...Array(hours - 6).fill("no-code"),
      ...Array(6).fill("ok"),
    ]);
  });

  test("without a startBlock, an account that has no code starts at its first use", async () => {
    const series = [BALANCE, SLOT].map((one) => ({ ...one, startBlock: undefined }));
    await survives({ hours: 6, series, chain: { overrides } });
  });

  test("series that are added later are back-filled", async () => {
    const { worker, chain } = await survives({ hours, onChain: ALL });
    await worker.redeploy(configOf([...tokenSeries(startBlock), ...ALL]));
    await worker.cycle(INDEX_ONLY);
    await expectWhole(worker, chain, hours);
  });
});

describe.each([BALANCE, SLOT])("the series $id", { tags: "slow" }, (one) => {
  const series = [one];

  test.each(CHAINS)("keeps a true zero on a chain %s", async (_, chain) => {
    await survives({ hours, series, chain: { ...chain, overrides: zero(one.id) } });
  });

  test.each(CHAINS)("takes no zero from a pruned node on a chain %s", async (_, chain) => {
    const nodes = [{ prunedBelow: { block: blockHoursAgo(5), style: "empty-result" } }];
    await expectPartial(await indexed({ hours, series, chain, nodes }), /could not be/, (ts) => ts >= hour(5), hours);
    await survives({ hours, series, chain, nodes: [...nodes, { latencyMs: 5 }] });
  });

  test.each(CHAINS)("takes nothing from a node that ignores the block, on a chain %s", async (_, chain) => {
    const nodes = [{ answersFromLatest: true }];
    await expectPartial(await indexed({ hours, series, chain, nodes }), /could not be/, none, hours);
    await survives({ hours, series, chain, nodes: [...nodes, { latencyMs: 5 }] });
  });

  test.each([{ callsByHash: "refused" }, { callsByHash: "ignored" }, { stray: { block: blockHoursAgo(3) } }])(
    "is read from the right block of a node with %j",
    (node) => survives({ hours, series, nodes: [node] }),
  );

  test("is audited", async () => {
    const { worker, node } = await survives({ hours, series });
    await node.set({ lying: true });
    await worker.cycle(INDEX_ONLY);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining(`says ${one.id} is`) });
  });
});

test("the balance of the zero address, which sends every call, is read by itself", async () => {
  expect(await callsOf([{ ...BALANCE, balance: zeroAddress }])).toMatchObject({ eth_getBalance: hours });
});
