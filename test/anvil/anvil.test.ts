// @module-tag slow
import { expect, inject, test } from "vitest";
import { clock } from "../worker/support/clock.ts";
import { deploy } from "../worker/support/deployment.ts";
import { address, configOf } from "../worker/support/evm.ts";

const { url, contracts, blocks } = inject("anvil");
const { gauge, latecomer, multicall } = contracts;

const ok = (raw) => ({ status: "ok", raw: String(raw) });
const failed = (status) => ({ status, raw: null });
const costly = (gas) => ({
  call: "costly(uint256) view returns (uint256)",
  args: [gas],
  truth: ({ level }) => ok(level + gas),
});
const visit = (tag) => ({ call: "visit(uint256) returns (uint256)", args: [tag], truth: () => ok(1) });
const balance = (of, wei) => ({ address: undefined, balance: of, truth: ({ level }) => ok(wei(level)) });
/** Each level is set with 100 wei. From the tenth on, the contract passes 99 of them to an account without code. */
const PAYEE = `0x${"beef".padStart(40, "0")}`;
const paidOut = (level) => 99 * Math.max(0, level - 9);
const REPORT = "report() view returns ((string label, (int24 low, int24 high) band, uint256[] history))";

// In this order the burner comes early, and starves all that follow it.
const CASES = {
  level: { call: "level() view returns (uint256)", truth: ({ level }) => ok(level) },
  burner: { call: "burner() pure returns (uint256)", truth: () => failed("reverted") },
  costlyA: costly(19_000_000),
  costlyB: costly(19_000_001),
  costlyC: costly(19_000_002),
  huge: { call: "huge() view returns (uint256)", truth: ({ level }) => ok(2n ** 256n - 1n - BigInt(level)) },
  signed: { call: "drift() view returns (int128)", truth: ({ level }) => ok(3 - level) },
  bool: { call: "isOdd() view returns (bool)", truth: ({ level }) => ok(level % 2) },
  inTuple: {
    call: "slot() view returns (uint160 price, (int24 low, int24 high) band)",
    output: "band.low",
    truth: ({ level }) => ok(-level),
  },
  inDynamicTuple: { call: REPORT, output: "band.low", truth: ({ level }) => ok(-7 * level) },
  inArray: { call: REPORT, output: "history[1]", truth: ({ level }) => ok(11 * level) },
  pastArrayEnd: { call: REPORT, output: "history[2]", truth: () => failed("undecodable") },
  sometimes: {
    call: "evenOnly() view returns (uint256)",
    truth: ({ level }) => (level % 2 ? failed("reverted") : ok(level)),
  },
  customError: { call: "paused() view returns (uint256)", truth: () => failed("reverted") },
  bareRevert: { call: "bare() pure returns (uint256)", truth: () => failed("reverted") },
  noSuchFunction: { call: "absent() view returns (uint256)", truth: () => failed("reverted") },
  returnsNothing: { call: "nothing() view returns (uint256)", truth: () => failed("undecodable") },
  wrongWidth: { call: "huge() view returns (uint64)", truth: () => failed("undecodable") },
  arrayLength: { call: "names() view returns (string[])", output: "length", truth: ({ level }) => ok(level % 4) },
  innerLength: { call: REPORT, output: "history.length", truth: () => ok(2) },
  slot: { slot: 0, truth: ({ level }) => ok(level) },
  emptySlot: { slot: 2n ** 255n, truth: () => ok(0) },
  packedLow: { slot: 2, type: "uint160", truth: () => ok(2n ** 160n - 1n) },
  packedSigned: { slot: 2, offset: 20, type: "int24", truth: ({ level }) => ok(-level) },
  packedBool: { slot: 2, offset: 23, type: "bool", truth: ({ level }) => ok(level % 2) },
  slotWithoutCode: { address: address(404), slot: 0, truth: () => failed("no-code") },
  contractBalance: balance(gauge.address, (level) => 100 * level - paidOut(level)),
  accountBalance: balance(PAYEE, paidOut),
  unusedBalance: balance(address(404), () => 0),
  writerA: visit(1),
  writerB: visit(2),
  noCode: { address: address(404), call: "level() view returns (uint256)", truth: () => failed("no-code") },
  notYetDeployed: {
    address: latecomer.address,
    call: "level() view returns (uint256)",
    truth: ({ block }) => (block < latecomer.block ? failed("no-code") : ok(0)),
  },
};

const HOURS = Array.from({ length: 12 }, (_, hour) => {
  const ts = `2026-01-01T${String(hour + 1).padStart(2, "0")}:00:00Z`;
  return { ts, ...blocks.findLast(({ time }) => time * 1000 <= Date.parse(ts)) };
});

async function index(series, more) {
  clock.set("2026-01-01T12:30:00Z");
  const worker = await deploy(configOf(series, { chainId: 31_337, multicall: multicall.address, ...more }), {
    RPC_URLS: url,
  });
  expect((await worker.cycle()).steps.filter((step) => !step.ok)).toEqual([]);
  return worker;
}

const seriesOf = (id) => {
  const { truth, ...config } = CASES[id];
  return { id, address: gauge.address, decimals: 0, startBlock: gauge.block, ...config };
};

async function expectCase(worker, id) {
  const { points } = await worker.json(`/v1/series/${id}`);
  expect(points, id).toMatchObject(HOURS.map((hour) => ({ ts: hour.ts, block: hour.block, ...CASES[id].truth(hour) })));
}

test("the history has equal timestamps on the hour, and hours before Multicall3", () => {
  const onTheHour = blocks.filter(({ time }) => time * 1000 === Date.parse(HOURS[5].ts));
  expect(onTheHour).toHaveLength(3);
  expect(HOURS[5].block).toBe(onTheHour[2].block);
  expect(HOURS.filter(({ block }) => block < multicall.block)).toHaveLength(3);
});

test("every kind of answer is stored as what it is", async () => {
  const worker = await index(Object.keys(CASES).map(seriesOf));
  for (const id of Object.keys(CASES)) await expectCase(worker, id);

  const odd = HOURS.filter(({ level }) => level % 2 === 1);
  for (const { ts } of [odd[0], odd.at(-1)]) {
    const { failures } = await worker.json(`/v1/snapshots/chain?at=${ts}`);
    expect(failures.sometimes).toEqual({ status: "reverted", reason: "level is odd" });
    expect(failures.customError.reason).toMatch(/^0x[0-9a-f]{8}$/);
    expect(failures.bareRevert.reason).toBeNull();
  }
});

test("a call starved by costly neighbours is not taken for a revert", async () => {
  const ids = ["costlyA", "costlyB", "costlyC", "level"];
  const worker = await index(ids.map(seriesOf));
  for (const id of ids) await expectCase(worker, id);
});

test("a series without a start block begins at its deployment", async () => {
  const worker = await index([
    { ...seriesOf("level"), startBlock: undefined },
    { ...seriesOf("notYetDeployed"), startBlock: undefined },
  ]);
  await expectCase(worker, "level");
  const { points } = await worker.json("/v1/series/notYetDeployed");
  expect(points.map(({ ts }) => ts)).toEqual(HOURS.slice(6).map(({ ts }) => ts));
});

test("a balance without a start block begins when its account is first paid", async () => {
  const worker = await index([{ ...seriesOf("accountBalance"), startBlock: undefined }]);
  const paid = HOURS.filter(({ level }) => paidOut(level) > 0);
  expect(paid.length).toBeLessThan(HOURS.length);
  const { points } = await worker.json("/v1/series/accountBalance");
  expect(points).toMatchObject(paid.map(({ ts, level }) => ({ ts, ...ok(paidOut(level)) })));
});

test("a precompile without a start block has its whole history", async () => {
  const sha256 = { id: "hash", address: `0x${"2".padStart(40, "0")}`, call: "f() view returns (uint256)", decimals: 0 };
  const { points } = await (await index([sha256])).json("/v1/series/hash");
  expect(points).toMatchObject(HOURS.map(({ ts, block }) => ({ ts, block, status: "ok" })));
});

test("a chain with no Multicall3 at all is read call by call", async () => {
  const ids = ["level", "sometimes", "burner", "noCode", "arrayLength", "packedSigned", "accountBalance"];
  const worker = await index(ids.map(seriesOf), { multicall: undefined });
  for (const id of ids) await expectCase(worker, id);
});
