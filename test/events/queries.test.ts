import { erc20Abi, pad } from "viem";
import { describe, expect, test } from "vitest";
import { KnownChildren } from "../../src/chains/evm/events/children.ts";
import { parseEventsConfig } from "../../src/chains/evm/events/config.ts";
import { bound, planFilters } from "../../src/chains/evm/events/filters.ts";
import { mergeLogs } from "../../src/chains/evm/events/order.ts";
import { planQueries } from "../../src/chains/evm/events/queries.ts";
import { readRefusal, statedCap } from "../../src/chains/evm/events/refusal.ts";
import { RULES } from "../../src/chains/evm/rpc/faults.ts";
import { readError } from "../../src/net/json-rpc.ts";

const [A, B, ME] = ["aa", "bb", "cc"].map((byte) => `0x${byte.repeat(20)}`);

/** For each query, how many values each of its lists has. */
function shapes(contracts, events) {
  const on = Object.fromEntries(events.map((name) => [name, () => {}]));
  const { subscriptions } = parseEventsConfig({ id: "a", chainId: 1, rpcUrlsVar: "URLS", contracts, on });
  const filters = bound(planFilters(subscriptions), { deployments: {} });
  const queries = planQueries(filters, { from: 0, to: 99 }, new KnownChildren(), 10);
  return queries.map(({ lists }) => lists.map((list) => list?.length ?? "*").join("")).sort();
}

describe("filters share a query only where that fetches nothing unwanted", () => {
  const [One, Two] = [A, B].map((address) => ({ abi: erc20Abi, address }));
  const Mine = { ...Two, filter: { event: "Transfer", args: { to: ME } } };

  test.each([
    [{ One, Two }, ["One:Transfer", "One:Approval", "Two:Transfer", "Two:Approval"], ["22***"]],
    [{ One, Two }, ["One:Transfer", "Two:Approval"], ["11***", "11***"]],
    [{ One, Mine }, ["One:Transfer", "Mine:Transfer"], ["11***", "11*1*"]],
    [{ One, Any: { abi: erc20Abi } }, ["One:Transfer", "Any:Transfer"], ["*1***"]],
    [{ One, Later: { ...Two, startBlock: 100 } }, ["One:Transfer", "Later:Transfer"], ["11***"]],
  ])("case %#", (contracts, events, expected) => expect(shapes(contracts, events)).toEqual(expected));
});

test.each([
  [
    "You can make eth_getLogs requests with up to a 10 block range. This block range should work: [0x1, 0xa]",
    "blocks",
    10,
  ],
  ["ranges over 10000 blocks are not supported on freetier", "blocks", 10_000],
  ["eth_getLogs is limited to a 10,000 range", "blocks", 10_000],
  ["query exceeds max block range 50", "blocks", 50],
  ["block range too large (19999), maximum allowed is 1000 blocks", "blocks", 1_000],
  ["Too many filters. The current limit is 5000", "values", 5_000],
  ["backend response too large", "size", undefined],
  ["Please specify an address in your request", "no-address", undefined],
  ["pruned history unavailable", "history", undefined],
])("a refusal is read: %s", (message, of, cap) => {
  const refusal = readRefusal(readError({ code: -32000, message }, { status: 200 }, RULES, "unknown"));
  expect([refusal.of, statedCap(refusal, 20_000)]).toEqual([of, cap]);
});

test("a log that an added filter matches too is stored once, with both filters", () => {
  const log = (logIndex, ...filters) => ({
    block: 1,
    transactionIndex: 0,
    logIndex,
    address: A,
    topics: [pad(ME)],
    data: "0x",
    filters,
    included: null,
  });
  const merged = mergeLogs([log(0, "old"), log(2, "old"), log(3, "new")], [log(1, "new"), log(2, "new")], ["new"]);
  expect(merged).toEqual([log(0, "old"), log(1, "new"), log(2, "new", "old")]);
});
