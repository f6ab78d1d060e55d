import { attempt } from "es-toolkit";
import * as fc from "fast-check";
import { encodeAbiParameters, parseAbiParameters } from "viem";
import { describe, expect, test } from "vitest";
import { decodeAggregate } from "../../src/chains/evm/calls/multicall.ts";
import { parseHeader } from "../../src/chains/evm/chain.ts";
import { findBlock, searchOrder } from "../../src/chains/evm/state/block-search.ts";
import { revertReading, selectOutput } from "../../src/chains/evm/state/output.ts";
import { Timeline } from "../../src/chains/evm/state/timeline.ts";

fc.configureGlobal({ seed: 2027, numRuns: 300 });

describe("the block search", () => {
  /** Runs of one block time each: equal timestamps, steady stretches and halts. */
  const timelines = (leastGap) => {
    const gap = fc.oneof(fc.nat(2), fc.nat(15), fc.nat(100_000)).map((seconds) => seconds + leastGap);
    return fc.array(fc.tuple(gap, fc.integer({ min: 1, max: 300 })), { minLength: 1, maxLength: 20 }).map((runs) => {
      let time = 1_700_000_000;
      const gaps = [0, ...runs.flatMap(([seconds, count]) => Array(count).fill(seconds)), leastGap + 1];
      return gaps.map((seconds) => {
        time += seconds;
        return time;
      });
    });
  };
  const instants = fc.array(fc.tuple(fc.nat(), fc.integer({ min: -2, max: 2 })), { minLength: 1, maxLength: 12 });

  async function agreesWithBruteForce(times, picks, spacing) {
    const timeline = new Timeline(spacing);
    timeline.add({ block: times.length - 1, time: times.at(-1) });
    const searches = picks.map(async ([pick, offset]) => {
      const instant = Math.max(times[0], Math.min(times.at(-1) - 1, times[pick % times.length] + offset));
      let probes = 0;
      const probe = async (block) => {
        expect(++probes).toBeLessThan(2 * Math.log2(times.length) + 10);
        expect(timeline.add({ block, time: times[block] })).toBe(true);
      };
      const { block } = await findBlock(timeline, instant, { header: probe, read: probe });
      expect(block).toBe(times.findLastIndex((time) => time <= instant));
    });
    await Promise.all(searches);
  }

  test("finds the last block of any instant, in few probes, on any monotonic timeline", () =>
    fc.assert(fc.asyncProperty(timelines(0), instants, (times, picks) => agreesWithBruteForce(times, picks, null))));

  test("does so with a spacing that holds from some block on", () =>
    fc.assert(
      fc.asyncProperty(timelines(0), timelines(12), instants, (early, late, picks) => {
        const times = [...early, ...late.map((time) => time - late[0] + early.at(-1))];
        return agreesWithBruteForce(times, picks, { seconds: 12, fromBlock: early.length });
      }),
    ));

  test("stops relying on a spacing that two blocks break", () => {
    const timeline = new Timeline({ seconds: 12, fromBlock: 0 });
    timeline.add({ block: 100, time: 1_000 });
    expect(timeline.rulesOutSuccessor({ block: 100, time: 1_000 }, 1_005)).toBe(true);
    timeline.add({ block: 200, time: 1_300 });
    expect(timeline.rulesOutSuccessor({ block: 100, time: 1_000 }, 1_005)).toBe(false);
  });

  test.each([
    [{ mixHash: "0x1c2" }, 16_450],
    [{ milliTimestamp: "0x4042" }, 16_450],
    [{ mixHash: `0x${"ab".repeat(32)}` }, undefined],
    [{ milliTimestamp: "0x10" }, undefined],
  ])("takes from a header with %o the milliseconds %s", (fields, timeMs) => {
    expect(parseHeader({ number: "0x1", timestamp: "0x10", ...fields }).timeMs).toBe(timeMs);
  });

  test("gives each point one turn, after those that it waits for", () =>
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 700 }), fc.integer({ min: 1, max: 200 }), (count, lanes) => {
        const begun = new Set();
        const turns = searchOrder(count, lanes);
        const inOrder = turns.every(({ index, after }) => after.every((guide) => begun.has(guide)) && begun.add(index));
        expect([inOrder, begun.size, turns.length]).toEqual([true, count, count]);
      }),
    ));
});

describe("an output", () => {
  // Each is a parameter with a value for it, and the numbers within it by path.
  const number = (type, value) => ({ parameter: { type }, value, numbers: [[[], `${BigInt(value)}`]] });
  const integers = fc.tuple(fc.integer({ min: 1, max: 32 }), fc.boolean()).chain(([bytes, signed]) => {
    const limit = 1n << BigInt(8 * bytes - Number(signed));
    const [min, max] = [signed ? -limit : 0n, limit - 1n];
    const values = fc.oneof(fc.constantFrom(min, max), fc.bigInt({ min, max }));
    return values.map((value) => number(`${signed ? "int" : "uint"}${8 * bytes}`, value));
  });
  const others = fc.constantFrom(
    ...[
      ["string", "text"],
      ["bytes", "0x0102"],
      ["bytes4", "0x01020304"],
      ["address", `0x${"12".repeat(20)}`],
    ].map(([type, value]) => ({ parameter: { type }, value, numbers: [] })),
  );
  const holding = (parameter, members) => ({
    parameter,
    value: members.map(({ value }) => value),
    numbers: members.flatMap(({ numbers }, index) => numbers.map(([path, raw]) => [[index, ...path], raw])),
  });
  const { tuple: outputs } = fc.letrec((tie) => ({
    any: fc.oneof(
      { maxDepth: 3 },
      integers,
      fc.boolean().map((value) => number("bool", value)),
      others,
      tie("tuple"),
      tie("array"),
    ),
    tuple: fc
      .array(tie("any"), { minLength: 1, maxLength: 4 })
      .map((members) => holding({ type: "tuple", components: members.map(({ parameter }) => parameter) }, members)),
    array: fc.tuple(tie("any"), fc.integer({ min: 1, max: 3 }), fc.boolean()).map(([member, length, fixed]) => {
      const type = `${member.parameter.type}[${fixed ? length : ""}]`;
      return holding({ ...member.parameter, type }, Array(length).fill(member));
    }),
  }));

  test("is read at any path as viem encoded it, and not from an answer that is cut short", () =>
    fc.assert(
      fc.property(outputs, ({ parameter: { components }, value, numbers }) => {
        const data = encodeAbiParameters(components, value);
        for (const [path, raw] of numbers) {
          const { decode } = selectOutput(components, path.join("."));
          expect(decode(data)).toBe(raw);
          expect(decode(data.slice(0, 2 + 64 * (components.length - 1)))).toBe("undecodable");
        }
      }),
    ));

  test.each([
    ["uint256[]", [7n, 8n], { "[0]": "7", 0: "7", "[1]": "8", "0.0": "7", "0[1]": "8" }],
    ["uint256[2]", [7n, 8n], { "[0]": "7", 0: "7", "[1]": "8" }],
    ["uint256[][2]", [[7n, 8n], [9n]], { "[0][0]": "7", "[0][1]": "8", "[1][0]": "9" }],
    ["(uint8 a, uint8 b)[]", [[7, 8]], { "[0].a": "7", "[0].b": "8", "[0][1]": "8" }],
    ["(uint8 a, uint8 b)", [7, 8], { 0: "7", 1: "8", "0.1": "8" }],
  ])("that is a lone %s needs no index of its own", (type, value, expected) => {
    const outputs = parseAbiParameters(type);
    const data = encodeAbiParameters(outputs, [value]);
    for (const [path, raw] of Object.entries(expected))
      expect(selectOutput(outputs, path).decode(data), path).toBe(raw);
  });

  test("that does not fit its type is undecodable, and never cut to size", () =>
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 31 }), fc.bigInt({ min: 0n, max: 2n ** 200n }), (bytes, excess) => {
        const read = (type, value) =>
          selectOutput([{ type: type + 8 * bytes }], 0).decode(encodeAbiParameters([{ type: "int256" }], [value]));
        const limit = 1n << BigInt(8 * bytes);
        const readings = [
          read("uint", limit + excess),
          read("int", limit / 2n + excess),
          read("int", -limit / 2n - 1n - excess),
        ];
        expect(readings).toEqual(Array(3).fill("undecodable"));
      }),
    ));

  test("of a revert is a short, well-formed reason, whatever the data", () =>
    fc.assert(
      fc.property(fc.string({ unit: "binary", maxLength: 200, size: "max" }), fc.nat(), (reason, cut) => {
        const data = `0x08c379a0${encodeAbiParameters([{ type: "string" }], [reason]).slice(2)}`;
        for (const reading of [data, data.slice(0, 2 + 2 * (cut % (data.length / 2)))].map(revertReading)) {
          expect(reading).toMatch(/^reverted(:.{0,120})?$/s);
          expect(reading.isWellFormed()).toBe(true);
        }
      }),
    ));
});

describe("a multicall's answer", () => {
  const RESULTS = parseAbiParameters("(bool success, bytes data)[]");
  const hex = fc.uint8Array({ maxLength: 100, size: "max" }).map((bytes) => `0x${Buffer.from(bytes).toString("hex")}`);
  const results = fc.array(fc.record({ success: fc.boolean(), data: hex }), { maxLength: 6 });
  const word = (value) => ({ success: true, data: encodeAbiParameters([{ type: "uint256" }], [value]) });
  const encode = (own) => encodeAbiParameters(RESULTS, [[word(7n), word(9n), ...own]]);

  test("is read as viem encoded it", () =>
    fc.assert(
      fc.property(results, (own) => {
        expect(decodeAggregate(encode(own), own.length)).toEqual({ clock: { block: 7, time: 9 }, results: own });
      }),
    ));

  test("with any digit changed, dropped or added is refused, unless it is again just what Solidity would write", () =>
    fc.assert(
      fc.property(results, fc.noBias(fc.nat()), fc.constantFrom(..."012fg ", "", "000"), (own, pick, digits) => {
        const whole = encode(own);
        const at = 2 + (pick % (whole.length - 2));
        const damaged = whole.slice(0, at) + digits + whole.slice(at + 1);
        const [error, decoded] = attempt(() => decodeAggregate(damaged, own.length));
        if (error) return error.name === "Fault";
        const sameClock = decoded.clock.block === 7 && decoded.clock.time === 9;
        return /^0x[0-9a-f]*$/.test(damaged) && (!sameClock || encode(decoded.results) === damaged);
      }),
      { numRuns: 2_000 },
    ));
});
