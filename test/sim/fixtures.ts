import type { ChainSpec, SimSeries } from "../../src/sim/evm/spec.ts";

export const seconds = (iso: string): number => Date.parse(iso) / 1000;
export const address = (n: number): `0x${string}` => `0x${(0xa000 + n).toString(16).padStart(40, "0")}`;
export const view = (signature: string, outputs = "uint256"): string =>
  `function ${signature} view returns (${outputs})`;

export const USD_VAULTS = ["spectra-sdeusd", "pendle-eusde-aug25", "pendle-syrupusdc-aug25"];

/** A market shaped like one of Loop's, at made-up addresses counted from `base`. */
export function loopMarket(id: string, decimals: number, start: number, vaults: string[], base = 0): SimSeries[] {
  const [pool, staking, locker] = [address(base), address(base + 1), address(base + 2)];
  type Row = [metric: string, address: string, call: string, decimals: number, ...args: string[]];
  const entity = (name: string, startBlock: number, rows: Row[]): SimSeries[] =>
    rows.map(([metric, address, call, decimals, ...args]) => {
      return { id: `${id}.${name}.${metric}`, address, call, decimals, args, startBlock };
    });

  return [
    ...entity("pool", start, [
      ["total_supply", pool, view("totalSupply()"), decimals],
      ["expected_liquidity", pool, view("expectedLiquidity()"), decimals],
      ["available_liquidity", pool, view("availableLiquidity()"), decimals],
      ["total_borrowed", pool, view("totalBorrowed()"), decimals],
      ["borrow_rate", pool, view("baseInterestRate()"), 27],
      ["supply_rate", pool, view("supplyRate()"), 27],
      ["locked_shares", pool, view("balanceOf(address)"), decimals, locker],
    ]),
    ...entity("staking", start + 90_000, [
      ["total_supply", staking, view("totalSupply()"), decimals],
      ["total_assets", staking, view("totalAssets()"), decimals],
    ]),
    ...vaults.flatMap((name, index) => {
      const [vault, token] = [address(base + 10 + index), address(base + 50 + index)];
      return entity(`vault.${name}`, start + 100_000 * (index + 1), [
        ["spot_price", vault, view("spotPrice()"), name.includes("syrup") ? 30 : 18],
        ["total_debt", vault, view("totalDebt()"), 18],
        ["collateral_balance", token, view("balanceOf(address)"), 18, vault],
        ["liquidation_ratio", vault, view("vaultConfig()", "uint128 debtFloor, uint64 liquidationRatio"), 18],
        ["liquidation_penalty", vault, view("liquidationConfig()", "uint64 penalty, uint64 discount"), 18],
        ["debt_ceiling", pool, view("creditManagerDebtLimit(address)"), decimals, vault],
        ["pool_borrowed", pool, view("creditManagerBorrowed(address)"), decimals, vault],
      ]);
    }),
  ];
}

export const USD_CHAIN: ChainSpec = { chainId: 1, series: loopMarket("usd", 6, 21_975_000, USD_VAULTS) };
