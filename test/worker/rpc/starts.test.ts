import { beforeAll, describe, expect, test } from "vitest";
import { advance } from "../support/deployment.ts";
import {
  address,
  blockHoursAgo,
  blocks,
  configOf,
  expectTruth,
  HOUR,
  hoursAgo,
  lastHours,
  lateSeries,
  tokenSeries,
  withHole,
} from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";
import { INDEX_ONLY, indexed, survives } from "./support.ts";

beforeAll(() => hastenTimers(1_000));

const deployed = (hours, contract) => ({
  overrides: { late: { deployBlock: blockHoursAgo(hours) } },
  contracts: [{ address: address(3), ...contract }],
});
const statuses = async (worker) => (await worker.json("/v1/series/late")).points.map(({ status }) => status);
const repeat = (count, status) => Array(count).fill(status);

describe("what cannot be squared with the present", () => {
  const recent = lateSeries(blockHoursAgo(3));

  test.each([
    ["a start with a digit too many", [lateSeries(blockHoursAgo(3) * 10)], {}, /startBlock of late.*beyond the head/],
    ["a start weeks ahead", [lateSeries(blockHoursAgo(-500))], {}, /startBlock of late.*beyond the head/],
    ["an end before the deployment", [{ ...lateSeries(), endBlock: blockHoursAgo(9) }], {}, /no code.*endBlock/],
    [
      "blocks between two points",
      [{ ...lateSeries(recent.startBlock + 1), endBlock: recent.startBlock + 9 }],
      {},
      /No point/,
    ],
    ["a clock in milliseconds", [recent], { millisecondTimestamps: true }, /milliseconds/],
    ["a clock days ahead", [recent], { clockOffsetSeconds: 400 * 24 * HOUR }, /ahead of this clock/],
    ["a clock years behind", [recent], { frozenAt: 1_700_000_000 }, /frozen|beyond the head/],
  ])("fails health: %s", async (_, series, options, reason) => {
    const { worker, node } = await indexed({ series, chain: deployed(3), nodes: [{ down: "http-401" }] });
    // The harness sets the node's clock before each cycle, so this one is started directly.
    await node.set({ down: null, ...options });
    await worker.post("/admin/run", INDEX_ONLY);
    await expect.poll(async () => (await worker.health()).reason, { timeout: 8_000 }).toMatch(reason);
    expect((await worker.health()).status).toBe(503);
  });

  test("fails health at once in a series that is added later, and holds back no other", async () => {
    const late = lateSeries(blockHoursAgo(3) * 10);
    const { worker, series } = await survives({ hours: 3, onChain: [recent] });
    await worker.redeploy(configOf([...series, late]));
    await advance(HOUR);
    await worker.cycle(INDEX_ONLY);
    expect((await worker.health()).status).toBe(503);
    expect((await worker.json("/v1/series/late")).freshness).toMatchObject({ stale: true, complete: false });
    expect((await worker.json("/v1/series/supply")).freshness).toMatchObject({ stale: false, through: hoursAgo(-1) });

    await worker.redeploy(configOf([...series, recent]));
    await worker.cycle(INDEX_ONLY);
    expect(await worker.health()).toMatchObject({ status: 200, reason: null });
    expect((await worker.json("/v1/series/late")).freshness.complete).toBe(true);
  });
});

describe.each([
  ["with", {}],
  ["without", { multicallBlock: null }],
])("%s Multicall3, a series without a start block", (_, more) => {
  test.each([
    ["a precompile", { precompile: true }, repeat(30, "ok")],
    [
      "a contract with two lives",
      { destroyed: [blocks(25, 3)] },
      [...repeat(4, "ok"), ...repeat(23, "no-code"), ...repeat(3, "ok")],
    ],
    [
      "a contract that is gone",
      { destroyed: [{ from: blockHoursAgo(19) }] },
      [...repeat(10, "ok"), ...repeat(20, "no-code")],
    ],
  ])("has the whole history of %s", async (_, contract, expected) => {
    const { worker } = await indexed({ series: [lateSeries()], chain: { ...deployed(29, contract), ...more } });
    expect(await statuses(worker)).toEqual(expected);
    expect(await worker.health()).toMatchObject({ status: 200, missing: 0 });
  });
});

test("scattered unreadable points leave every other point stored, and are filled later", { tags: "slow" }, async () => {
  const { worker, node, chain } = await indexed({
    hours: 1_500,
    nodes: [{ prunedEvery: 7 }],
    variables: { RPC_MAX_RETRIES: "0" },
  });
  expect(await expectTruth(worker, chain)).toEqual(lastHours(1_500).filter((ts) => chain.blockAt(ts) % 7 !== 0));
  await node.set({ prunedEvery: null });
  await worker.cycle(INDEX_ONLY);
  expect(await expectTruth(worker, chain)).toEqual(lastHours(1_500));
});

test("moving a start block past missing points records them as lost, until it is moved back", async () => {
  const { worker, node, chain } = await indexed({ hours: 20, ...withHole(16, 14) });
  const coverage = async () => (await worker.json("/v1/coverage")).sources[0];
  await worker.redeploy(configOf(tokenSeries(blockHoursAgo(10))));
  await worker.cycle(INDEX_ONLY);
  expect((await worker.health()).status).toBe(200);
  expect(await coverage()).toMatchObject({ missing: [], lost: [{ from: hoursAgo(16), to: hoursAgo(14), count: 3 }] });
  expect((await worker.json("/v1/series/supply")).freshness.complete).toBe(false);

  await node.set({ brokenBlocks: null });
  await worker.redeploy(configOf(tokenSeries(blockHoursAgo(19))));
  await worker.cycle(INDEX_ONLY);
  expect(await expectTruth(worker, chain)).toEqual(lastHours(20));
  await worker.redeploy(configOf(tokenSeries(blockHoursAgo(10))));
  await worker.cycle(INDEX_ONLY);
  expect(await coverage()).toMatchObject({ missing: [], lost: [] });
});
