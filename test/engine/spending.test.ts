import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { addSpending, NOTHING_SPENT, rowsLeft } from "../../src/server/anonymous/spending.ts";

const ALLOWED = 1_000_000;

const spend = (spent, client, rows, day = 1) => addSpending(spent, { day, rows, clients: new Map([[client, rows]]) });

function spendAll(start, client) {
  let spent = start;
  while (rowsLeft(spent, ALLOWED, client) > 0) spent = spend(spent, client, 100);
  return spent;
}

test("each client leaves the others as much as it takes", () => {
  const first = spendAll(NOTHING_SPENT, "a");
  expect([first.rows, rowsLeft(first, ALLOWED, "b")]).toEqual([500_000, 250_000]);
  expect(rowsLeft(spendAll(first, "b"), ALLOWED, "c")).toBe(125_000);
});

test("a last request that overdraws a client's share costs the others nothing", () => {
  const spent = spend(NOTHING_SPENT, "a", 3 * ALLOWED);
  expect(rowsLeft(spent, ALLOWED, "a")).toBeLessThan(0);
  expect(rowsLeft(spent, ALLOWED, "b")).toBe(250_000);
});

test("a client cannot hide among many by spending a little at a time", () => {
  const crowded = range(1_000).reduce((spent, index) => spend(spent, `${index}`, 200), NOTHING_SPENT);
  const spent = spendAll(crowded, "a");
  expect(spent.clients.size).toBe(200);
  expect(rowsLeft(spent, ALLOWED, "b")).toBeGreaterThan(190_000);
});

test("a new day starts afresh, and a late report does not bring back the old one", () => {
  const spent = spend(spend(spendAll(NOTHING_SPENT, "a"), "b", 1, 2), "b", 1, 1);
  expect(spent).toEqual({ day: 2, rows: 2, clients: new Map([["b", 2]]) });
});
