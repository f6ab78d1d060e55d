import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { createChain } from "../../src/sim/evm/chain.ts";
import { loopMarket, seconds, USD_CHAIN, USD_VAULTS } from "./fixtures.ts";

const ETH_VAULTS = ["spectra-yneth-v1", "spectra-yneth", "spectra-ynethx"];
const chain = createChain({
  chainId: 1,
  series: [
    ...USD_CHAIN.series,
    ...loopMarket("eth", 18, 20_936_531, ETH_VAULTS, 100),
    ...loopMarket("btc", 18, 21_000_000, ["yncobtck"], 200),
  ],
});
const blocks = range(22_300_000, 28_000_000, 20_011);
const on = (iso: string): number => chain.blockAt(seconds(iso));

function read(id: string, block: number): bigint {
  const truth = chain.truth(id, block);
  if (truth.status !== "ok") throw new Error(`${id} is ${truth.status} at ${block}`);
  return BigInt(truth.outputs.at(-1) ?? 0);
}

test.each([
  ["usd", USD_VAULTS, 10n ** 12n],
  ["eth", ETH_VAULTS, 1n],
])("the %s books balance to the last unit", (market, vaults, toWad) => {
  for (const block of blocks) {
    const pool = (metric: string) => read(`${market}.pool.${metric}`, block);
    const sum = (metric: string) =>
      vaults.reduce((total, vault) => total + read(`${market}.vault.${vault}.${metric}`, block), 0n);
    expect(pool("available_liquidity")).toBeGreaterThan(0n);
    expect(pool("available_liquidity") + pool("total_borrowed")).toBe(pool("total_supply"));
    expect(sum("pool_borrowed")).toBe(pool("total_borrowed"));
    expect(sum("total_debt")).toBe(pool("total_borrowed") * toWad);
    expect(pool("supply_rate")).toBe((pool("borrow_rate") * pool("total_borrowed")) / pool("expected_liquidity"));
    expect(pool("locked_shares") + read(`${market}.staking.total_assets`, block)).toBeLessThan(pool("total_supply"));
  }
});

test("an ordinary vault stays clear of liquidation", () => {
  for (const block of blocks) {
    const vault = (metric: string) => read(`eth.vault.spectra-yneth.${metric}`, block);
    expect(vault("collateral_balance") * vault("spot_price")).toBeGreaterThan(
      vault("total_debt") * vault("liquidation_ratio"),
    );
  }
});

test("the staking share's price only steps up", () => {
  const prices = blocks.map((block) =>
    Number((read("eth.staking.total_assets", block) * 10n ** 9n) / read("eth.staking.total_supply", block)),
  );
  expect(prices).toEqual(prices.toSorted((a, b) => a - b));
  expect(new Set(prices).size).toBeGreaterThan(20);
});

test("most series differ between neighbouring blocks", () => {
  const changed = USD_CHAIN.series.filter(({ id }) => read(id, 22_500_000) !== read(id, 22_500_001));
  expect(changed.length).toBeGreaterThan(USD_CHAIN.series.length / 2);
});

test("the sdeUSD oracle falls tenfold, then reverts for good", () => {
  const id = "usd.vault.spectra-sdeusd.spot_price";
  expect(Number(read(id, on("2025-11-06T12:00Z"))) / Number(read(id, on("2025-11-07T12:00Z")))).toBeCloseTo(10, 0);
  for (const day of ["2025-11-08T01:00Z", "2027-01-01"]) {
    expect(chain.truth(id, on(day))).toEqual({ status: "reverted", reason: "oracle: invalid price" });
  }
});

test("the other oddities are there", () => {
  const block = on("2026-06-01");
  expect(read("usd.vault.pendle-syrupusdc-aug25.spot_price", block) / 10n ** 30n).toBe(2n);
  expect(read("eth.vault.spectra-ynethx.debt_ceiling", block)).toBe(2n ** 256n - 1n);
  expect(read("btc.pool.total_supply", block)).toBe(0n);
});

test("a contract has no code before its first series starts", () => {
  expect(chain.truth("usd.pool.total_supply", 21_974_999).status).toBe("no-code");
  expect(chain.truth("usd.pool.total_supply", 21_975_000).status).toBe("ok");
});
