import { expect, test } from "vitest";
import { compareAnswers } from "../../src/chains/evm/events/checks/cross-check.ts";

/** Each letter is a log. `A` is an endpoint's receipts, and `a` its `eth_getLogs`. */
test.each([
  ["everyone agrees", "xy", { A: "xy", a: "xy" }, "right"],
  ["only the same index agrees", "xy", { a: "xy" }, "unconfirmed"],
  ["two indexes agree", "xy", { a: "xy", b: "yx" }, "right"],
  ["receipts have more", "x", { A: "xy", a: "x" }, "A"],
  ["receipts have a twin", "x", { A: "xx", a: "x" }, "A"],
  ["receipts have another order", "xy", { A: "yx", a: "xy" }, "A"],
  ["the second endpoint has more", "x", { A: "x", a: "x", B: "xy", b: "xy" }, "B"],
  ["an endpoint without receipts has more", "x", { A: "x", a: "x", b: "xy" }, "b"],
  ["an index has a log that its own receipts lack", "x", { A: "x", a: "xy" }, "right"],
  ["the index has a log that no receipt ever has", "xy", { A: "x", a: "xy" }, "unconfirmed"],
  ["one endpoint has lost a log", "xy", { A: "x", a: "x", B: "xy" }, "right"],
  ["the only endpoint has lost a log", "xy", { A: "x", a: "x" }, "disputed"],
  ["the only endpoint has nothing", "xy", { a: "" }, "unknown"],
  ["two endpoints have nothing", "xy", { a: "", b: "" }, "unknown"],
  ["two endpoints' receipts lack a log", "xy", { A: "x", a: "x", B: "x", b: "x" }, "A"],
  ["the only endpoint has other content", "x", { A: "y", a: "y" }, "A"],
  ["one against one", "x", { A: "x", B: "y" }, "disputed"],
  ["two against one", "x", { A: "x", B: "y", C: "x" }, "right"],
  ["one against two", "x", { A: "x", B: "y", C: "y" }, "B"],
  ["each has another log more", "x", { A: "xy", B: "xz" }, "disputed"],
])("%s", (_, stored, answers, expected) => {
  const witnesses = Object.entries(answers).map(([name, logs]) => ({
    via: { endpoint: name.toLowerCase(), receipts: name < "a" },
    logs: [...logs],
  }));
  const { kind, via, confirmed } = compareAnswers([...stored], witnesses);
  const repairedFrom = via && (via.receipts ? via.endpoint.toUpperCase() : via.endpoint);
  expect(repairedFrom ?? (confirmed === false ? "unconfirmed" : kind)).toBe(expected);
});
