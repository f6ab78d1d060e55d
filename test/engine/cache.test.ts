import { expect, test } from "vitest";
import { IsolateCache, MAX_CACHED_BYTES } from "../../src/core/cache.ts";

const [apples, pears] = ["apple", "pear"].map((kind) => new IsolateCache(kind, (share) => share * MAX_CACHED_BYTES));

test("all kinds share one bound, and the least recently used value goes first", () => {
  apples.set("a", 0.3);
  pears.set("a", 0.31);
  apples.set("b", 0.32);
  apples.set("b", 0.33);
  expect(apples.get("a")).toBe(0.3);
  pears.set("c", 0.2);
  expect([apples.get("a"), pears.get("a"), apples.get("b"), pears.get("c")]).toEqual([0.3, undefined, 0.33, 0.2]);
});

test("a value that would push most others out is not kept", () => {
  apples.set("small", 0.3);
  expect(apples.set("large", 0.9)).toBe(0.9);
  expect([apples.get("small"), apples.get("large")]).toEqual([0.3, undefined]);
});
