import { describe, expect, it } from "vitest";
import { address, i128, struct, u32, u64, vec } from "../../../src/sim/stellar/scval.ts";
import { auditOf, CONTRACTS, deployLending, lendingConfig, sync } from "../support/stellar.ts";
import { ALICE, BOB, batch, deposit, event, liquidation, listed, loan, nft, ray, states, USDC, XLM } from "./wire.ts";

const [SUPPLY, BORROW, WITHDRAW, LIQ_REPAY, LIQ_SEIZE, LIQ_CREDIT] = [0, 1, 2, 4, 5, 15];

/** Account 7 holds 8,000 XLM shares at an index of 1.25, and owes 800 USDC. Then each list of events is a transaction. */
async function publish(...transactions) {
  // The simulated contracts know nothing of these events, so they must not be asked about accounts.
  const options = { brokenViews: ["get_account_positions"] };
  const { node, worker } = await deployLending({ spec: { history: 2, traffic: undefined }, options });
  const opening = [
    ...[listed(XLM), listed(USDC), nft("mint", 7, ALICE)],
    states(
      { asset: XLM, index: 1.25, cash: 10_000, supplied: 8_000 },
      { asset: USDC, cash: 200, supplied: 1_000, borrowed: 800 },
    ),
    batch(1, BOB, [deposit(SUPPLY, USDC, 1_000, 1_000)]),
    batch(7, ALICE, [deposit(SUPPLY, XLM, 8_000, 10_000)], [loan(BORROW, USDC, 800, 800)]),
  ];
  await node.act("publish", [{ events: opening }]);
  const ledger = await node.act(
    "publish",
    transactions.map((events) => ({ events })),
  );
  await sync(worker);
  return { node, worker, ledger, get: (path) => worker.json(`/v1/lending/${path}`) };
}

const SEIZED = batch(7, ALICE, [deposit(LIQ_SEIZE, XLM, 7_064, 1_170)], [loan(LIQ_REPAY, USDC, 700, 100)]);

/** 100 USDC are repaid with Credit(0), in a revision that has no NFT to announce account 12. */
const CREDIT_ZERO = [
  states({ asset: USDC, cash: 300, supplied: 1_000, borrowed: 700 }),
  states({ asset: XLM, index: 1.25, cash: 10_000, supplied: 8_000, revenue: 13.6 }),
  ...[liquidation(7), SEIZED, batch(12, BOB, [deposit(LIQ_CREDIT, XLM, 922.4, 1_153)])],
];

const value = (text) => ({ value: text });

describe("the four traps", () => {
  it("market state comes from the pool", async () => {
    const { get } = await publish(CREDIT_ZERO);
    const state = Object.fromEntries((await get("markets")).items.map(({ asset, state }) => [asset, state]));
    expect(state[USDC]).toMatchObject({ cash: { raw: "3000000000", value: "300" }, borrowed: value("700") });
    // The legs say 9, as a projected index may.
    expect(state[XLM]).toMatchObject({ revenue: value("17"), supplyIndex: value("1.25") });
    expect(() => lendingConfig({ pool: undefined })).toThrow(
      "lending().pool is missing: expected the pool's contract id",
    );
    expect(() => lendingConfig({ pool: CONTRACTS.controller })).toThrow("not the controller");
  });

  it("one liquidation can publish two batches", async () => {
    const { worker, get } = await publish(CREDIT_ZERO);
    expect(await get("accounts/7")).toMatchObject({
      supply: [{ shares: value("7064") }],
      debt: [{ shares: value("700") }],
    });
    expect(await get("accounts/12")).toMatchObject({ supply: [{ shares: value("922.4"), amount: value("1153") }] });
    expect((await auditOf(worker)).mismatches).toEqual([]);
  });

  it("Credit(0) creates an account with no creation event", async () => {
    const { get } = await publish(CREDIT_ZERO);
    expect((await get(`accounts?owner=${BOB}`)).items).toMatchObject([
      { id: "1" },
      { id: "12", spoke: 1, mode: "normal" },
    ]);
  });

  it("seized is gross, credited is net, and the fee lies between", async () => {
    const { get } = await publish(CREDIT_ZERO);
    expect((await get("liquidations")).items).toMatchObject([
      {
        account: "7",
        receiver: "12",
        mode: "credit",
        bonusBps: 1700,
        repaidUsd: value("100"),
        repaid: [{ market: `1:${USDC}`, amount: value("100") }],
        seized: [{ gross: value("1170"), net: value("1153"), fee: value("17"), feeShares: { raw: `${ray(13.6)}` } }],
      },
    ]);
  });
});

describe("accounts", () => {
  it("pairs liquidations in one transaction by their order, and leaves Transfer mode's fee unknown", async () => {
    const again = batch(7, ALICE, [deposit(LIQ_SEIZE, XLM, 6_128, 1_170)], [loan(LIQ_REPAY, USDC, 600, 100)]);
    const { get } = await publish([...CREDIT_ZERO, liquidation(7), again]);
    expect((await get("liquidations")).items).toMatchObject([
      { mode: "transfer", receiver: null, seized: [{ gross: value("1170"), net: null, fee: null, feeShares: null }] },
      { mode: "credit", seized: [{ gross: value("1170"), fee: value("17") }] },
    ]);
  });

  it("a burn before the final batch leaves the account closed", async () => {
    const { get } = await publish([nft("burn", 1, BOB), batch(1, BOB, [deposit(WITHDRAW, USDC, 0, 1_000)])]);
    expect(await get("accounts/1")).toMatchObject({ closed: true, supply: [] });
    expect((await get("accounts")).items).toMatchObject([{ id: "7" }]);
    expect((await get("activity?account=1")).items).toMatchObject([
      { kind: "Withdraw", sharesChange: value("-1000") },
      { kind: "Close" },
      {},
    ]);
  });

  it("a cleanup without a batch removes the positions on both sides", async () => {
    const totals = struct({ account_id: u64(7), total_borrow_usd_wad: i128(5), total_collateral_usd_wad: i128(3) });
    const { get } = await publish([event("controller", ["debt", "bad_debt"], totals), nft("burn", 7, ALICE)]);
    expect(await get("accounts/7")).toMatchObject({ closed: true, supply: [], debt: [] });
    expect((await get("activity?kind=WriteOff&account=7")).items).toMatchObject([
      { side: "debt", sharesChange: value("-800") },
      { side: "supply", sharesChange: value("-8000") },
    ]);
  });

  it("follows a transfer that only the NFT tells of, and applies an action it has no name for", async () => {
    const { get } = await publish(
      [batch(7, ALICE, [], [loan(17, USDC, 5, 1), loan(BORROW, USDC, 6, 1)])],
      [nft("transfer", 7, ALICE, BOB)],
    );
    expect(await get("accounts/7")).toMatchObject({ owner: BOB, debt: [{ shares: value("6") }] });
    expect((await get("activity?kind=Action17")).items).toHaveLength(1);
  });
});

describe("events that it does not understand", () => {
  it("keeps an unknown one", async () => {
    const { worker } = await publish([
      event("controller", ["market", "batch_state_update"], u32(5)),
      event("nft", ["constructor"], u32(6)),
    ]);
    expect((await worker.health()).status).toBe(200);
    expect((await worker.json("/v1/soroban/stellar/events")).items.slice(-2)).toMatchObject([
      { value: 5 },
      { value: 6 },
    ]);
  });

  it("halts before the ledger of a known one in another shape, cycle after cycle", async () => {
    const oldRow = vec(address(XLM), u64(1), ...[1, 1, 1, 1, 1, 1, 1].map(i128));
    const { worker, ledger, get } = await publish(
      [nft("transfer", 7, ALICE, BOB)],
      [event("pool", ["market", "batch_state_update"], vec(oldRow))],
    );
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "halted",
      cursor: ledger - 1,
      reason: expect.stringMatching(/market\/batch_state_update.*data\[0\]\[0\] is address where u32 was expected/),
    });
    expect(await get("accounts/7")).toMatchObject({ owner: ALICE, freshness: { stale: true } });
  });

  it("halts when the controller's markets are in another pool", async () => {
    const { worker } = await deployLending({ spec: { history: 3 }, config: { pool: XLM } });
    await sync(worker);
    expect((await worker.health()).reason).toContain(`markets are in the pool ${CONTRACTS.pool}`);
  });
});
