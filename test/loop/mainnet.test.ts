// Readings of Ethereum and BNB Chain, collected by github.com/guilyx/loop-dune. They are kept outside the repository.
import { existsSync, readFileSync } from "node:fs";
import { csvParse } from "d3-dsv";
import { describe, expect, test } from "vitest";
import { analyticsOf } from "../../src/presets/loop/analytics.ts";
import { addDays, byDay } from "../../src/presets/loop/days.ts";
import { marketFigures, vaultFigures } from "../../src/presets/loop/metrics.ts";
import { peakOf, weeklyFlows } from "../../src/presets/loop/trends.ts";
import { rawReader } from "./readers.ts";

const FOLDER = new URL("../../../shared/data/loop-mainnet/", import.meta.url);
const isPresent = existsSync(FOLDER);
if (!isPresent) console.warn("Skipping the tests on Loop's mainnet readings: ../shared/data/loop-mainnet is absent.");

/** The files' times are UTC+4. */
function readings(name) {
  return csvParse(readFileSync(new URL(name, FOLDER), "utf8")).map((row) => ({
    ...row,
    day: new Date(`${row.timestamp.replace(" ", "T")}+04:00`).toISOString().slice(0, 10),
  }));
}

/** Integer division to 30 places: an answer that shares no arithmetic with the formulas. */
const quotient = (a, b) => Number((BigInt(a) * 10n ** 30n) / BigInt(b)) / 1e30;

function poolRows() {
  return readings("lp_eth_pool.csv").map((raw) => {
    const pool = { ...raw, borrow_rate: raw.base_interest_rate, locked_shares: raw.locked_lp_eth_balance };
    return { raw, day: raw.day, ...marketFigures(rawReader("eth.pool", pool), () => null, []) };
  });
}

const endOfDays = (rows) => [...byDay(rows).values()];

describe.skipIf(!isPresent)("on mainnet's readings", () => {
  test("the pool's figures agree with integer arithmetic in every row", () => {
    const rows = poolRows();
    expect(rows).toHaveLength(438);
    for (const { raw, ...row } of rows) {
      expect(row.lp_price).toBeCloseTo(quotient(raw.expected_liquidity, raw.total_supply), 14);
      expect(row.utilization).toBeCloseTo(quotient(raw.total_borrowed, raw.expected_liquidity), 14);
      // Cash and principal add up to the share supply, to the wei.
      expect(row.cash_utilization).toBeCloseTo(quotient(raw.total_borrowed, raw.total_supply), 14);
      expect(row.borrow_apr).toBeCloseTo(quotient(raw.base_interest_rate, 10n ** 27n), 14);
      const locked = BigInt(raw.locked_lp_eth_balance) * BigInt(raw.expected_liquidity);
      expect(row.locked_tvl).toBeCloseTo(quotient(locked, BigInt(raw.total_supply) * 10n ** 18n), 9);
    }
  });

  test("the supply rate passes on all interest, and flows add up to the change in TVL", () => {
    const daily = endOfDays(poolRows());
    const { yield: yields, flows } = analyticsOf(daily, {});
    expect(flows.length).toBeGreaterThan(150);
    for (const { pass_through } of yields) expect(pass_through).toBeCloseTo(1, 9);
    for (const { interest, net_flow, tvl_change } of flows) expect(interest + net_flow).toBeCloseTo(tvl_change, 9);
    const total = (rows) => rows.reduce((sum, row) => sum + row.net_flow, 0);
    expect(total(weeklyFlows(flows))).toBeCloseTo(total(flows), 9);
    expect(peakOf(daily).value).toBeCloseTo(
      Math.max(...daily.map(({ raw }) => Number(raw.expected_liquidity) / 1e18)),
      9,
    );
  });

  test("the payment of interest on 2025-02-05 reads as a loss at book value", () => {
    const daily = endOfDays(poolRows());
    const { yield: yields, flows } = analyticsOf(daily, {});
    const rows = byDay(daily);
    expect(rows.get("2025-02-04").lp_price).toBeCloseTo(1.0155, 3);
    expect(rows.get("2025-02-05").lp_price).toBeCloseTo(1.007, 3);
    expect(byDay(flows).get("2025-02-05").interest).toBeLessThan(0);

    const { realized_apy_7d } = byDay(yields).get("2025-02-05");
    expect(realized_apy_7d).toBeLessThan(0);
    const regrown = rows.get(addDays("2025-02-05", -7)).lp_price * (1 + realized_apy_7d) ** (7 / 365);
    expect(regrown).toBeCloseTo(rows.get("2025-02-05").lp_price, 12);
  });

  test("a vault's collateral is valued at its oracle's price", () => {
    const prices = new Map(readings("bnb_cdp_vault.csv").map((row) => [row.block_number, row.spot_price]));
    const shared = readings("loop_clisbnb_cdp_balance.csv").filter((row) => prices.has(row.block_number));
    expect(shared).toHaveLength(133);
    for (const { block_number, balance } of shared) {
      const raw = { collateral_balance: balance, spot_price: prices.get(block_number) };
      const { collateral_value } = vaultFigures(rawReader("bnb.vault.pendle-clisbnb-apr25", raw));
      expect(collateral_value).toBeCloseTo(quotient(BigInt(balance) * BigInt(raw.spot_price), 10n ** 36n), 8);
    }
  });

  test("an oracle that only drifts raises no event", () => {
    const rows = readings("eth_yneth_cdp_vault.csv").map((raw) => ({
      day: raw.day,
      ...vaultFigures(rawReader("eth.vault.spectra-yneth", raw)),
    }));
    expect(rows[0].spot_price).toBeCloseTo(2.002884, 6);
    expect(analyticsOf([], { yneth: endOfDays(rows) }).oracleEvents).toEqual([]);
  });
});
