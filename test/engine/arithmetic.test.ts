import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { contains, intersect, size, subtract, union } from "../../src/core/ranges.ts";
import { countPoints, newestFirst, oldestFirst, pointsWithin, samplePoints } from "../../src/sync/grid/grid.ts";
import { scaled } from "../../src/sync/grid/reading.ts";

fc.configureGlobal({ seed: 20_270_103, numRuns: 500 });

const POSITIONS = Array.from({ length: 64 }, (_, index) => index);
const loose = fc.array(fc.tuple(fc.nat(60), fc.nat(60)), { maxLength: 8 });
const ranges = loose.map((some) => union(some));
const members = (some) => POSITIONS.filter((position) => contains(some, position));

function expectTidy(some) {
  const edges = some.flat();
  expect(edges).toEqual([...new Set(edges)].sort((a, b) => a - b));
}

describe("ranges agree with sets of positions", () => {
  test.each([
    ["union", union, (inA, inB) => inA || inB],
    ["subtract", subtract, (inA, inB) => inA && !inB],
    ["intersect", intersect, (inA, inB) => inA && inB],
  ])("%s", (_, operation, keeps) => {
    fc.assert(
      fc.property(ranges, ranges, (a, b) => {
        const result = operation(a, b);
        expectTidy(result);
        expect(members(result)).toEqual(
          POSITIONS.filter((position) => keeps(contains(a, position), contains(b, position))),
        );
        expect(size(result)).toBe(members(result).length);
      }),
    );
  });

  test("union takes them in any order, overlapping or empty", () => {
    fc.assert(fc.property(loose, (some) => void expect(members(union(some))).toEqual(members(some))));
  });

  test("a grid's points are the multiples within them, and a sample is so many of those", () => {
    fc.assert(
      fc.property(ranges, fc.integer({ min: 1, max: 9 }), fc.nat(9), (some, interval, count) => {
        const points = pointsWithin(some, interval);
        const multiples = members(some).filter((position) => position % interval === 0);
        expect([...oldestFirst(points, interval)]).toEqual(multiples);
        expect([...newestFirst(points, interval)]).toEqual(multiples.toReversed());

        const sample = samplePoints(points, interval, count);
        expect([countPoints(sample, interval), subtract(sample, points)]).toEqual([
          Math.min(count, multiples.length),
          [],
        ]);
      }),
    );
  });
});

test("scaling moves the point and loses no digit, over all of int256 and uint256", () => {
  fc.assert(
    fc.property(fc.bigInt(-(2n ** 255n), 2n ** 256n - 1n), fc.nat(77), (raw, decimals) => {
      const text = scaled(String(raw), decimals);
      expect(text).toMatch(/^-?(0|[1-9]\d*)(\.\d*[1-9])?$/);
      const [whole, fraction = ""] = text.split(".");
      expect(BigInt(whole + fraction.padEnd(decimals, "0"))).toBe(raw);
    }),
  );
  expect(["reverted:1", "no-code", "undecodable", undefined].map((reading) => scaled(reading, 0))).toEqual(
    Array(4).fill(null),
  );
});
