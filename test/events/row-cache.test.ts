import { expect, test } from "vitest";
import { RowCache } from "../../src/store/row-cache.ts";
import { table } from "../../src/store/user-tables/table.ts";

const account = table("account", (t) => ({ id: t.text().primaryKey(), balance: t.bigint(), note: t.json() }));
const changed = { id: "a", balance: 2n, note: null };

function afterCommit({
  trusted = true,
  stored = [{ ...changed, balance: 1n }],
  row = changed,
  maxBytes = 10_000,
} = {}) {
  const cache = new RowCache(null);
  const accounts = cache.table(account);
  if (trusted) accounts.trustRows();
  accounts.receive(stored, ["a"]);
  accounts.put({ ...row });
  expect(cache.writes()).toHaveLength(1);
  cache.afterCommit(maxBytes);
  expect(cache.writes()).toEqual([]);
  return cache.table(account);
}

test("a reused table has its rows as committed, and does not write them again", () => {
  expect(afterCommit().get({ id: "a" })).toEqual(changed);
});

test.for([
  ["is not trusted", { trusted: false }],
  ["is only added to", { stored: [] }],
  ["is too large", { row: { ...changed, note: "x".repeat(10_000) } }],
  ["holds objects, whose size is unknown", { row: { ...changed, note: {} } }],
])("a table that %s is forgotten after a commit", ([, options]) => {
  expect(afterCommit(options).has({ id: "a" })).toBe(false);
});
