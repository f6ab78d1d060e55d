import { describe, expect, test } from "vitest";
import { analyticsOf, apy } from "../../src/presets/loop/analytics.ts";
import { addDays, mondayOf } from "../../src/presets/loop/days.ts";
import { marketFigures, vaultFigures, withShares } from "../../src/presets/loop/metrics.ts";
import { indebted, stressTest, underCollateralised, weeklyDebt } from "../../src/presets/loop/risk.ts";
import { meaningfulYields, peakOf, rateModel, runningTotal, weeklyFlows } from "../../src/presets/loop/trends.ts";
import { marketRow, rawReader, vaultRow } from "./readers.ts";

const WAD = 10n ** 18n;
const MONDAY = "2025-06-02";
const day = (number) => addDays(MONDAY, number);
const near = (value) => expect.closeTo(value, 10);

const owing = (number, total_debt, collateral_balance = 100, spot_price = 1) =>
  vaultRow(day(number), { total_debt, collateral_balance, spot_price });

describe("at one point", () => {
  test("a vault's and a market's columns", () => {
    const vault = owing(0, 50, 40, 2.5);
    expect(vault).toMatchObject({
      collateral_value: 100,
      ltv: 0.5,
      max_ltv: near(1 / 1.1),
      capacity_used: near(0.55),
      drop_to_liquidation: near(0.45),
      under_collateralised: false,
    });
    const pool = {
      expected_liquidity: 110,
      available_liquidity: 20,
      total_borrowed: 80,
      total_supply: 100,
      locked_shares: 10,
    };
    expect(marketRow(MONDAY, pool, { total_supply: 40, total_assets: 50 }, [vault, owing(0, 0, 0)])).toMatchObject({
      tvl: 110,
      utilization: near(80 / 110),
      cash_utilization: 0.8,
      lp_price: 1.1,
      slp_price: 1.25,
      staked_tvl: near(55),
      locked_tvl: near(11),
      collateral_value: 100,
      vault_debt: 50,
      active_vaults: 1,
      collateral_value_partial: false,
      vault_debt_partial: false,
    });
  });

  test("what fills or empties a pool is a flow, and a supply that could not be read leaves it unknown", () => {
    const pools = [
      [0, 0],
      [100, 100],
      [110, 100],
      [0, 0],
      [50, 50],
      [60, null],
    ];
    const daily = pools.map(([expected_liquidity, total_supply], number) =>
      marketRow(day(number), { expected_liquidity, total_supply }),
    );
    expect(analyticsOf(daily, {}).flows.map(({ net_flow, interest }) => [net_flow, interest])).toEqual([
      [100, 0],
      [0, near(10)],
      [-110, 0],
      [50, 0],
      [null, null],
    ]);
  });

  test("an empty pool has no utilization and no share prices", () => {
    const zeros = {
      expected_liquidity: 0,
      available_liquidity: 0,
      total_borrowed: 0,
      total_supply: 0,
      total_assets: 0,
    };
    const row = marketFigures(rawReader("btc.pool", zeros), rawReader("btc.staking", zeros), []);
    expect(row).toMatchObject({ tvl: 0, utilization: null, cash_utilization: null, lp_price: null, slp_price: null });
    expect(row).toMatchObject({ staked_tvl: null, collateral_value: null, active_vaults: 0 });

    const daily = [0, 1, 7].map((number) => ({ day: day(number), ...row }));
    const { yield: yields, flows } = analyticsOf(daily, {});
    expect(new Set(Object.values(yields[2]))).toEqual(new Set([day(7), null]));
    expect(flows).toEqual([{ day: day(1), tvl_change: 0, interest: 0, net_flow: 0, borrow_change: 0 }]);
    expect(peakOf(daily)).toEqual({ day: MONDAY, value: 0, drawdown: null });
    expect(rateModel(daily)).toMatchObject({ days: [], medianUtilization: null, hotShare: null, curve: [] });
  });

  test("a pool with no cash is full by cash, however much unpaid interest swells its books", () => {
    const row = marketRow(MONDAY, { expected_liquidity: 116, available_liquidity: 0, total_borrowed: 100 });
    expect(row).toMatchObject({ cash_utilization: 1, utilization: expect.closeTo(0.86, 2) });
  });

  test("a price of 30 decimals, and a debt of 18 in a pool of 6", () => {
    const raw = {
      spot_price: 2n * 10n ** 30n,
      collateral_balance: 59n * 10n ** 9n,
      total_debt: 120_010n * WAD,
      pool_borrowed: 120_010n * 10n ** 6n,
      liquidation_ratio: (11n * WAD) / 10n,
    };
    const vault = vaultFigures(rawReader("usd.vault.pendle-syrupusdc-aug25", raw));
    expect(vault).toMatchObject({ spot_price: 2, total_debt: 120_010, pool_borrowed: 120_010 });
    expect(vault).toMatchObject({ drop_to_liquidation: 0, under_collateralised: true });
    expect(vault.ltv / 1e12).toBeCloseTo(1.017, 3);
  });

  test("a ceiling of 2^256 − 1 is a finite number, which JSON keeps", () => {
    const { debt_ceiling } = vaultFigures(rawReader("eth.vault.spectra-ynethx", { debt_ceiling: 2n ** 256n - 1n }));
    expect(JSON.parse(JSON.stringify(debt_ceiling))).toBe(1.157920892373162e59);
  });

  test("a total that lacks a vault is partial, unless that vault holds nothing", () => {
    const totals = (...vaults) => marketRow(MONDAY, {}, {}, [owing(0, 10), ...vaults]);
    expect(totals(owing(0, 5, 3, null))).toMatchObject({
      collateral_value: 100,
      collateral_value_partial: true,
      vault_debt: 15,
      vault_debt_partial: false,
    });
    expect(totals(owing(0, 0, 0, null)).collateral_value_partial).toBe(false);
    expect(totals(owing(0, null)).vault_debt_partial).toBe(true);
  });

  test.each([
    ["debt against no tokens", owing(0, 5, 0), true],
    ["debt against no tokens and no price", owing(0, 5, 0, null), true],
    ["debt against worthless tokens", owing(0, 5, 9, 0), true],
    ["debt equal to its collateral", owing(0, 100), false],
    ["no debt and no tokens", owing(0, 0, 0), false],
    ["debt against tokens with no price", owing(0, 5, 9, null), null],
  ])("under-collateralised: %s", (_, row, expected) => expect(row.under_collateralised).toBe(expected));

  test("shares are of the totals that are known", () => {
    expect(withShares([owing(0, 30), owing(0, 10, 5, null)])).toMatchObject([
      { debt_share: 0.75, collateral_share: 1 },
      { debt_share: 0.25, collateral_share: null },
    ]);
  });
});

describe("from day to day", () => {
  test("stakers' yield follows slp_price, and needs a row exactly so many days before", () => {
    const staked = (number, assets) =>
      marketRow(
        day(number),
        { expected_liquidity: 100, total_supply: 100 },
        { total_supply: 100, total_assets: assets },
      );
    const yields = analyticsOf(
      [staked(0, 100), staked(60, 101), staked(83, 102), staked(90, 103), staked(91, 103)],
      {},
    ).yield;
    expect(yields[3]).toMatchObject({
      staker_apy_7d: near((103 / 102) ** (365 / 7) - 1),
      staker_apy_30d: near((103 / 101) ** (365 / 30) - 1),
      staker_apy_90d: near(1.03 ** (365 / 90) - 1),
      realized_apy_30d: 0,
    });
    expect(yields[4]).toMatchObject({ staker_apy_7d: null, staker_apy_30d: null, staker_apy_90d: null });
  });

  test("a yield from or to zero, or beyond any number, is unknown", () => {
    expect([apy(0, 1, 7), apy(1, 0, 7), apy(1e-9, 1e9, 7)]).toEqual([null, null, null]);
  });

  test("flows need the day before, and are summed by weeks from Monday", () => {
    const pool = (number, tvl, supply) =>
      marketRow(day(number), { expected_liquidity: tvl, total_supply: supply, total_borrowed: number });
    const { flows } = analyticsOf([pool(5, 100, 100), pool(6, 132, 120), pool(7, 110, 100), pool(9, 1, 1)], {});
    expect(flows).toEqual([
      { day: day(6), tvl_change: 32, interest: near(10), net_flow: near(22), borrow_change: 1 },
      { day: day(7), tvl_change: -22, interest: 0, net_flow: near(-22), borrow_change: 1 },
    ]);
    expect(weeklyFlows(flows).map((week) => week.day)).toEqual([MONDAY, day(7)]);
    expect(mondayOf("2025-01-01")).toBe("2024-12-30");
    expect(runningTotal([1, null, 2])).toEqual([1, null, 3]);
  });

  test("concentration is unknown without debt", () => {
    const vaults = { late: [owing(1, 10)], early: [owing(0, 0), owing(1, 30)] };
    expect(analyticsOf([], vaults).concentration).toEqual([
      { day: day(0), debt_hhi: null, top_vault_share: null, borrowing_vaults: 0 },
      { day: day(1), debt_hhi: 0.625, top_vault_share: 0.75, borrowing_vaults: 2 },
    ]);
  });

  test("an oracle's move of a fifth and its first revert are events, by day and then vault", () => {
    const priced = (...prices) => prices.map((price, number) => owing(number, 0, 1, price));
    expect(analyticsOf([], { b: priced(2.09, 0.209, null, null, 5), a: priced(1, 1.2, 1.43) }).oracleEvents).toEqual([
      { vault: "a", day: day(1), kind: "move", from: 1, to: 1.2, change: near(0.2) },
      { vault: "b", day: day(1), kind: "move", from: 2.09, to: 0.209, change: near(-0.9) },
      { vault: "b", day: day(2), kind: "reverted", from: 0.209, to: null, change: null },
    ]);
  });

  test("the peak is the earliest highest day, and yields are hidden under a hundredth of it", () => {
    const rates = { total_borrowed: 1, borrow_rate: 0.1, supply_rate: 0.1 };
    const daily = [9, 1_000, 1_000, 10].map((tvl, number) =>
      marketRow(day(number), { expected_liquidity: tvl, ...rates }),
    );
    expect(peakOf(daily)).toEqual({ day: day(1), value: 1_000, drawdown: 0.99 });
    const shown = meaningfulYields(daily, analyticsOf(daily, {}).yield);
    expect(shown.map(({ pass_through }) => pass_through !== null)).toEqual([false, true, true, true]);
  });

  test("the rate model takes medians by bucket, and clamps the ends", () => {
    const daily = [
      [41, 1],
      [42, 2],
      [44, 9],
      [50, 4],
      [90, 20],
      [130, 40],
    ].map(([total_borrowed, borrow_rate], number) =>
      marketRow(day(number), { expected_liquidity: 100, total_borrowed, borrow_rate }),
    );
    const model = rateModel(daily);
    expect(model).toMatchObject({ medianUtilization: near(0.47), hotShare: 2 / 6, hotRate: 30, lowRate: 2 });
    expect(model.curve.map(Object.values)).toEqual([
      [0.425, 2],
      [0.525, 4],
      [0.925, 20],
      [0.975, 40],
    ]);
    expect(model.histogram.map(({ days }) => days)).toEqual([0, 0, 0, 0, 3, 1, 0, 0, 0, 2]);
  });
});

describe("risk", () => {
  test("the stress test takes latest rows, is strict at the ratio, and lists what it leaves out", () => {
    const debtors = indebted({
      edge: [vaultRow(MONDAY, { total_debt: 40, collateral_balance: 100, spot_price: 1, liquidation_ratio: 1.25 })],
      repaid: [owing(0, 99), owing(1, 0)],
      unpriced: [owing(0, 7), owing(1, 7, 9, null)],
      bare: [owing(0, 3, 0, null)],
      new: [],
    });
    expect(stressTest(debtors, 0.5)).toMatchObject({
      debt: 43,
      debtAtRisk: 3,
      uncovered: 3,
      leftOut: [{ vault: "unpriced" }],
    });
    expect(stressTest(debtors, 0.51)).toMatchObject({ debtAtRisk: 43, uncovered: 3 });
    expect(stressTest(debtors, 0.75)).toMatchObject({ debtAtRisk: 43, uncovered: 18 });
  });

  test("a shortfall has its first day, its days and its largest debt", () => {
    const vaults = {
      sound: [owing(0, 50)],
      short: [owing(0, 50), owing(1, 101), owing(2, 300), owing(3, 4, 0), owing(4, 0)],
    };
    expect(underCollateralised(vaults)).toMatchObject([
      {
        vault: "short",
        firstDay: day(1),
        days: 3,
        worst: { total_debt: 300 },
        latest: { under_collateralised: false },
      },
    ]);
  });

  test("weekly debt names five borrowers, or four and the rest", () => {
    const borrowers = (count) =>
      Object.fromEntries(Array.from({ length: count + 1 }, (_, debt) => [`v${debt}`, [owing(0, 99), owing(6, debt)]]));
    expect(weeklyDebt(borrowers(5), [MONDAY]).map(({ vault }) => vault)).toEqual(["v5", "v4", "v3", "v2", "v1"]);
    expect(weeklyDebt(borrowers(6), [MONDAY]).slice(3)).toEqual([
      { vault: "v3", debts: [3] },
      { vault: null, debts: [3] },
    ]);
  });
});
