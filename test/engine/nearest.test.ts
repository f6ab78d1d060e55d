import { expect, test } from "vitest";
import { nearest, suggest } from "../../src/core/nearest.ts";

const KNOWN = ["from", "to", "format", "account", "maxLag", "fromLedger"];

test.each([
  ["form", "from"],
  ["acount", "account"],
  ["max_lag", "maxLag"],
  ["FROM-LEDGER", "fromLedger"],
  ["fromat", "format"],
  ["block", undefined],
  ["", undefined],
  ["x".repeat(10_000), undefined],
])("the nearest name is found (%#)", (typed, meant) => {
  expect(nearest(typed, KNOWN)).toBe(meant);
});

test("a caller can allow fewer edits", () => {
  expect(nearest("ETH_RPC_URL", ["ETH_RPC_URLS"], 1)).toBe("ETH_RPC_URLS");
  expect(nearest("BNB_RPC_URLS", ["ETH_RPC_URLS"], 2)).toBeUndefined();
});

test("a suggestion is the nearest name, or else the choices", () => {
  expect(suggest("form", KNOWN)).toBe("Did you mean from?");
  expect(suggest("block", ["at", "maxLag"])).toBe("The choices: at, maxLag.");
  expect(suggest("block", [])).toBe("The choices: none.");
});
