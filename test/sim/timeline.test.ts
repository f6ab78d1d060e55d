import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { createChain } from "../../src/sim/evm/chain.ts";
import type { Anchor, ChainSpec } from "../../src/sim/evm/spec.ts";
import { seconds } from "./fixtures.ts";

const chainOf = (spec: Omit<ChainSpec, "series">) => createChain({ ...spec, series: [] });
const ethereum = chainOf({ chainId: 1 });
const bnb = chainOf({ chainId: 56 });
const unruly = chainOf({
  chainId: 7,
  timeline: {
    genesis: { time: 1_700_000_000 },
    eras: [
      { firstBlock: 0, blockMs: 5000 },
      { firstBlock: 1000, blockMs: 250 },
    ],
    missedSlotShare: 0.05,
    lateBlocks: { perHour: 40, meanDelayMs: 900 },
    bursts: [{ block: 200, count: 50 }],
    halts: [{ block: 1500, seconds: 7200 }],
  },
});
const gapsOf = (blocks: number[], timeOf: (block: number) => number) => blocks.map((n) => timeOf(n + 1) - timeOf(n));

describe.each([
  ["Ethereum at genesis", ethereum, 0],
  ["Ethereum across its fixed block", ethereum, 20_935_000],
  ["BNB Chain across Maxwell", bnb, 52_336_000],
  ["BNB Chain beyond 2^32", bnb, 2 ** 32 - 1000],
  ["a steady chain", chainOf({ chainId: 8453 }), 30_000_000],
  ["an unruly chain", unruly, 0],
])("%s", (_, chain, first) => {
  const times = range(first, first + 3000).map(chain.timeOf);

  test("never runs backwards", () => {
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test("finds the same block for a time as a scan does", () => {
    const probes = times.slice(10, -10).flatMap((time) => [time - 1, time]);
    const scanned = probes.map((probe) => first + times.findLastIndex((time) => time <= probe));
    expect(probes.map(chain.blockAt)).toEqual(scanned);
  });
});

test("real blocks fall on their real dates", () => {
  const dayOf = (time: number) => new Date(time * 1000).toISOString().slice(0, 10);
  expect(dayOf(ethereum.timeOf(20_936_531))).toBe("2024-10-10");
  expect(dayOf(bnb.timeOf(44_650_147))).toBe("2024-12-07");
  expect(bnb.timeOf(48_773_576)).toBe(seconds("2025-04-29T05:05Z"));
  expect(bnb.timeOf(52_337_091)).toBe(seconds("2025-06-30T02:30Z"));
  expect(bnb.timeOf(75_140_593)).toBe(seconds("2026-01-14T02:30Z"));
});

test.each([0.007, 0.05])("Ethereum keeps to its slots and misses %s of them", (missedSlotShare) => {
  const { timeOf } = chainOf({ chainId: 1, timeline: { missedSlotShare } });
  const blocks = range(0, 30_000_000, 99_991);
  expect(blocks.filter((block) => (timeOf(block) - 1_606_824_023) % 12 !== 0)).toEqual([]);
  expect(1 - (12 * 1_000_000) / (timeOf(23_000_000) - timeOf(22_000_000))).toBeCloseTo(missedSlotShare, 3);
});

test("a few BNB Chain blocks an hour are late, and none is early", () => {
  const gaps = gapsOf(range(90_000_000, 90_080_000), bnb.millisOf);
  const late = gaps.filter((gap) => gap !== 450);
  expect(Math.min(...late)).toBeGreaterThan(450);
  expect(new Set(late).size).toBeGreaterThan(10);
  expect(late.length).toBeLessThan(60);
});

test("bursts and halts happen where they are asked for", () => {
  expect(unruly.timeOf(250)).toBe(unruly.timeOf(200));
  expect(unruly.millisOf(1501) - unruly.millisOf(1500)).toBe(7_200_250);
});

test("the timeline passes through anchors, whether early, late or adjacent", () => {
  const anchors: Anchor[] = [
    [48_000_000, 1_743_580_000],
    [48_000_001, 1_743_580_003],
    [48_010_000, 1_743_609_000],
    [48_800_000, 1_745_942_800],
  ];
  const { timeOf } = chainOf({ chainId: 56, anchors });
  expect(anchors.map(([block]) => [block, timeOf(block)])).toEqual(anchors);
  expect(Math.min(...gapsOf(range(47_999_000, 48_011_000), timeOf))).toBeGreaterThan(0);
});

test("an era's own start time is enough to date a chain", () => {
  const { timeOf } = chainOf({ chainId: 7, timeline: { eras: [{ firstBlock: 0, blockMs: 250, startTime: 1000 }] } });
  expect([timeOf(0), timeOf(400)]).toEqual([1000, 1100]);
});

test("the seed decides the timeline", () => {
  expect(chainOf({ chainId: 1 }).timeOf(22_000_000)).toBe(ethereum.timeOf(22_000_000));
  expect(chainOf({ chainId: 1, seed: 1 }).timeOf(22_000_000)).not.toBe(ethereum.timeOf(22_000_000));
});
