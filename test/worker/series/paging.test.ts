import * as fc from "fast-check";
import { expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { hoursAgo, indexer, withHole } from "../support/evm.ts";

const change = {
  id: "change",
  inputs: { now: "supply", before: { series: "supply", ago: "5h" } },
  value: ({ now, before }) => now - before,
};

const optional = (values) => fc.option(values, { nil: undefined, freq: 3 });
const time = (min, max) => optional(fc.integer({ min: 2 * min, max: 2 * max }).map((halves) => hoursAgo(halves / 2)));

const queries = fc.record({
  series: fc.subarray(["supply", "price", "change"], { minLength: 1 }),
  from: time(45, 110),
  to: time(-3, 45),
  interval: optional(fc.constantFrom("1h", "2h", "7h", "1d", "week", "month")),
  agg: optional(fc.constantFrom("last", "first", "min", "max", "avg", "sum")),
});

async function check(numRuns) {
  const { worker } = await indexer(withHole(70, 58));
  await worker.redeploy(defineConfig({ ...worker.config, derived: [change] }));
  await worker.cycle({ steps: ["index", "pieces"] });

  async function pages(path, parameters) {
    const all = [];
    for (let cursor; cursor !== null; ) {
      const given = Object.entries({ ...parameters, cursor }).filter(([, value]) => value !== undefined);
      const { rows, points, next, error } = await worker.json(`${path}?${new URLSearchParams(given)}`);
      expect(error).toBeUndefined();
      all.push(rows ?? points);
      cursor = next;
    }
    return all;
  }

  let pageCount = 0;
  const property = fc.asyncProperty(queries, fc.integer({ min: 2, max: 6 }), async ({ series, ...query }, parts) => {
    for (const [path, asked] of [
      ["/v1/query", { ...query, series }],
      [`/v1/series/${series.at(-1)}`, query],
    ]) {
      const [whole, ...more] = await pages(path, asked);
      const times = whole.map(({ ts }) => ts);
      expect([times, more]).toEqual([[...new Set(times)].sort(), []]);
      const limit = Math.ceil(whole.length / parts) || 1;
      const ascending = await pages(path, { ...asked, limit });
      expect(ascending.flat()).toEqual(whole);
      expect((await pages(path, { ...asked, limit, order: "desc" })).flat()).toEqual(whole.toReversed());
      pageCount += ascending.length;
    }
  });
  await fc.assert(property, { seed: 2027, numRuns, endOnFailure: true });
  expect(pageCount).toBeGreaterThan(3 * numRuns);
}

test("pages give each row of any query once, in either order", () => check(6));
test("and of many queries", { tags: "slow" }, () => check(60));
