import { execFileSync } from "node:child_process";
import { range } from "es-toolkit";
import { erc20Abi, erc721Abi, getAddress, keccak256, pad, parseAbi, parseAbiItem, toEventSelector, toHex } from "viem";
import { expect, test } from "vitest";
import { parseEventsConfig } from "../../src/chains/evm/events/config.ts";
import { eventTables } from "../../src/chains/evm/events/event-tables.ts";
import { addressesAt, factory } from "../../src/chains/evm/events/factory.ts";
import { planFilters } from "../../src/chains/evm/events/filters.ts";
import { table, tableDefinition } from "../../src/store/user-tables/table.ts";

const address = (number) => toHex(0xabc000 + number, { size: 20 });
const [A, B] = [address(1), address(2)];
const TRANSFER = toEventSelector("Transfer(address,address,uint256)");
const created = parseAbiItem(
  "event Created(address indexed owner, address pool, address[] vaults, (address a, uint8 n)[] parts, address)",
);
const handler = () => {};

const parse = (Token, more = {}) =>
  parseEventsConfig({
    id: "x",
    chainId: 1,
    rpcUrlsVar: "URLS",
    contracts: { Token: { abi: erc20Abi, ...Token } },
    on: { "Token:Transfer": handler },
    ...more,
  });

const filtersOf = (...input) => planFilters(parse(...input).subscriptions);
const ids = (config) => planFilters(config.subscriptions).map(({ id }) => id);
const children = (options) => ({ address: factory({ address: A, event: created, parameter: "pool", ...options }) });

test("only events that have a handler are fetched, and without `on` all are", () => {
  const filters = filtersOf({ address: getAddress(A), startBlock: 5n, endBlock: 9 });
  expect(filters).toMatchObject([
    { id: expect.any(String), addresses: [A], topics: [[TRANSFER]], include: null, startBlock: 5, endBlock: 9 },
  ]);
  expect(parse({}, { on: undefined }).subscriptions.map(({ name }) => name)).toEqual([
    "Token:Approval",
    "Token:Transfer",
  ]);
});

test("a filter's id is stored, and so is fixed; blocks, names, case and order do not change it", () => {
  expect(ids(parse({ address: A }))).toMatchInlineSnapshot(`
    [
      "50caa00d6968",
    ]
  `);
  const renamed = {
    contracts: { Coin: { abi: erc20Abi, address: [B, getAddress(A), A], startBlock: 7 } },
    on: { "Coin:Transfer": handler },
  };
  expect(ids(parse({}, renamed))).toEqual(ids(parse({ address: [A, B] })));
});

test.each([3, 1_000])("an address that is added to a list of %i adds one filter, and there are never many", (count) => {
  const before = ids(parse({ address: range(count).map(address) }));
  const after = ids(parse({ address: range(count + 1).map(address) }));
  expect(after.filter((id) => !before.includes(id))).toHaveLength(1);
  expect(after.length).toBeLessThanOrEqual(64);
});

test("a filter that two contracts share is fetched once, over the blocks of both", () => {
  const contracts = {
    One: { abi: erc20Abi, address: A, startBlock: 5, endBlock: 9 },
    Two: { abi: erc20Abi, address: A, startBlock: 8 },
  };
  const filters = filtersOf({}, { contracts, on: { "One:Transfer": handler, "Two:Transfer": handler } });
  expect(filters).toMatchObject([{ startBlock: 5, endBlock: null }]);
});

test("filters on indexed arguments become topics", () => {
  const filter = [
    { event: "Transfer", args: { to: [B, A] } },
    { event: "Transfer", args: { from: A, to: null } },
  ];
  expect(
    filtersOf({ filter })
      .map(({ topics }) => topics)
      .sort(),
  ).toEqual([
    [[TRANSFER], null, [pad(A), pad(B)]],
    [[TRANSFER], [pad(A)]],
  ]);
  const abi = parseAbi(["event Transfer(string indexed name, int8 indexed n)"]);
  const [{ topics }] = filtersOf({ abi, filter: { event: "Transfer", args: { name: "0xab", n: -1 } } });
  expect(topics.slice(1)).toEqual([[keccak256(toHex("0xab"))], [`0x${"f".repeat(64)}`]]);
});

test("a factory's factory comes first, and where children are looked for is part of their filter's id", () => {
  const filters = filtersOf({ ...children(children({ startBlock: 3 })), startBlock: 10 });
  expect(filters.map(({ addresses, parent, startBlock }) => [parent?.filter.id ?? addresses, startBlock])).toEqual([
    [[A], 3],
    [filters[0].id, 10],
    [filters[1].id, 10],
  ]);
  const childId = (options) => ids(parse(children(options))).at(-1);
  expect(new Set([{}, { startBlock: 1 }, { endBlock: 1 }, { parameter: "owner" }].map(childId)).size).toBe(4);
});

test("children come from several arguments, arrays, tuples and unnamed arguments", () => {
  const { parameters } = parse(children({ parameter: ["pool", "vaults", "parts.a", "4"] })).subscriptions[0].filters[0]
    .addresses;
  const args = [address(0), address(1), [address(2), address(3)], [{ a: address(4), n: 1 }], address(5)];
  expect(parameters.flatMap((path) => addressesAt(created, args, path))).toEqual(range(1, 6).map(address));
});

const overloaded = parseAbi(["event Set(uint256 a)", "event Set(address indexed a, (uint8 x, bool y)[] b)"]);

test("an overloaded event goes by either form of its signature", () => {
  const on = { "Token:Set(uint256)": handler, "Token:Set(address indexed a, (uint8 x, bool y)[] b)": handler };
  expect(parse({ abi: [...overloaded, ...overloaded] }, { on }).subscriptions).toHaveLength(2);
});

const anonymous = [{ ...parseAbiItem("event Transfer(uint8 a)"), anonymous: true }];
const thing = table("thing", (t) => ({ id: t.text().primaryKey() }));

test.each([
  [
    {},
    { on: { "Token:Tranfser": handler } },
    'on["Token:Tranfser"]: the ABI has no event Tranfser. Did you mean Transfer?',
  ],
  [{}, { on: { "token:Transfer": handler } }, "there is no contract token. Did you mean Token?"],
  [{}, { on: { Transfer: handler } }, 'such as "Token:Transfer"'],
  [{}, { on: { "Token:Transfer": 1 } }, "expected a function"],
  [{}, { on: {} }, "has nothing to index"],
  [{}, { on: undefined, tables: { thing } }, "has tables, but no `on`"],
  [{}, { tables: { thing: {} } }, "tables.thing is {}: expected what table() gives"],
  [{}, { finality: "final" }, 'finality is "final": expected "finalized"'],
  [{}, { maxlag: "1m" }, "has no option maxlag. Did you mean maxLag?"],
  [{ startblock: 1 }, {}, "contracts.Token has no option startblock. Did you mean startBlock?"],
  [{ startBlock: 2, endBlock: 1 }, {}, "endBlock is 1: expected startBlock or later"],
  [{ address: undefined }, {}, "address is missing: expected an address"],
  [{ address: [] }, {}, "address is []: expected at least one"],
  [{ address: [A, "0x12"] }, {}, 'address[1] is "0x12": expected 0x and 40 hex digits'],
  [{ abi: { abi: erc20Abi } }, {}, "expected the artifact's `abi`"],
  [{ abi: undefined }, {}, "abi is missing"],
  [{ abi: [{ type: "event", name: "Transfer", inputs: [{ type: "uint[]" }] }] }, {}, "full names, such as uint256"],
  [{ abi: [{ type: "event", name: "Transfer", inputs: [{ type: "bytes33" }] }] }, {}, "expected Solidity's types"],
  [{ abi: ["event A()"] }, {}, "parseAbi"],
  [{ abi: overloaded }, { on: { "Token:Set": handler } }, 'write "Set(uint256 a)" or "Set(address indexed a,'],
  [{ abi: [...erc20Abi, ...erc721Abi] }, {}, "several such events"],
  [{ abi: anonymous }, {}, "an anonymous event can only be found by an address"],
  [{ filter: { event: "Transfer", args: { value: 1n } } }, {}, "Transfer has no indexed argument value"],
  [{ filter: { event: "Transfer", args: { to: "me" } } }, {}, "me does not fit address to"],
  [{ filter: { event: "Transfer", args: { to: undefined } } }, {}, "undefined does not fit address to"],
  [{ filter: { event: "Transfer", args: { to: [] } } }, {}, "matches no log"],
  [{ include: { transaction: ["form"] } }, {}, "Did you mean from?"],
  [
    children({ parameter: "pol" }),
    {},
    'address.parameter is "pol": Created has no address under that name. Did you mean pool?',
  ],
  [children({ event: "Created" }), {}, "expected one event of an ABI"],
  [children({ startblock: 1 }), {}, "address has no option startblock. Did you mean startBlock?"],
  [children({ address: "0x1" }), {}, 'address.address is "0x1": expected 0x and 40'],
])("a mistake is named (%#)", (contract, more, message) => {
  expect(() => parse(contract, more)).toThrow(message);
});

test("a URL in place of a variable's name is refused without being repeated", () => {
  expect(() => parse({}, { rpcUrlsVar: "https://node.test/key" })).toThrow(
    /^(?!.*node\.test).*is not a variable's name/,
  );
});

test("events' own tables get names that are free", () => {
  const abi = parseAbi([
    "event Set(uint256 indexed id, address Address, uint24 block, string, bool _x, bytes source, uint8[] fooBar, int256 foo_bar)",
    "event Set(string indexed limit)",
    "event OwnerChanged()",
  ]);
  const tables = eventTables("test", parse({ abi }, { on: undefined }).subscriptions).tables.map(tableDefinition);
  expect(tables.map(({ name }) => name)).toEqual(["token_set", "token_set_2", "token_owner_changed"]);
  const argumentsOf = ({ columns }) =>
    Object.entries(columns)
      .slice(5)
      .map(([field, { type }]) => `${field} ${type}`)
      .join(", ");
  expect(tables.map(argumentsOf)).toEqual([
    "id bigint, argAddress hex, argBlock integer, arg3 text, _x boolean, argSource hex, fooBar json, foo_bar_2 bigint",
    "argLimit hex",
    "",
  ]);
});

test("a mistake in a handler is a compiler error", { tags: "slow" }, () => {
  expect(execFileSync("node_modules/.bin/tsc", ["-p", "test/events/typed"], { encoding: "utf8" })).toBe("");
});
