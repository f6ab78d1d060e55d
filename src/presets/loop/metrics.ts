// Loop's figures at one grid point. Amounts are in the market's underlying token, and rates are fractions.
// The dashboard bundles this file and the others that hold formulas, so they import nothing of the server.

/** Null where an input is missing, or a divisor is not above zero. */
export type Figure = number | null;

/** An entity's readings in whole units, by metric. */
export type Read = (metric: string) => Figure;

export const times = (a: Figure, b: Figure): Figure => (a === null || b === null ? null : a * b);

export const plus = (a: Figure, b: Figure): Figure => (a === null || b === null ? null : a + b);

export const minus = (a: Figure, b: Figure): Figure => (a === null || b === null ? null : a - b);

export const over = (a: Figure, b: Figure): Figure => (a === null || b === null || b <= 0 ? null : a / b);

/** Of the figures that are known; null if none is. */
export function sum(figures: readonly Figure[]): Figure {
  return figures.reduce<Figure>((total, figure) => (figure === null ? total : (total ?? 0) + figure), null);
}

/** The collateral's value. A balance of zero is worth zero at any price, even when the oracle gives none. */
export function backingOf(vault: { collateral_balance: Figure; collateral_value: Figure }): Figure {
  return vault.collateral_balance === 0 ? 0 : vault.collateral_value;
}

/** Null when that cannot be told. Unlike `ltv > 1`, it also holds of debt against no collateral. */
function exceeds(debt: Figure, backing: Figure): boolean | null {
  if (debt === 0) return false;
  return debt === null || backing === null ? null : debt > backing;
}

export function vaultFigures(vault: Read) {
  const collateral_balance = vault("collateral_balance");
  const spot_price = vault("spot_price");
  const collateral_value = times(collateral_balance, spot_price);
  const total_debt = vault("total_debt");
  const ltv = over(total_debt, collateral_value);
  const liquidation_ratio = vault("liquidation_ratio");
  const capacity_used = times(ltv, liquidation_ratio);
  return {
    collateral_balance,
    spot_price,
    collateral_value,
    total_debt,
    debt_ceiling: vault("debt_ceiling"),
    pool_borrowed: vault("pool_borrowed"),
    ltv,
    liquidation_ratio,
    liquidation_penalty: vault("liquidation_penalty"),
    max_ltv: over(1, liquidation_ratio),
    capacity_used,
    drop_to_liquidation: capacity_used !== null && capacity_used > 0 ? Math.max(0, 1 - capacity_used) : null,
    under_collateralised: exceeds(total_debt, backingOf({ collateral_balance, collateral_value })),
  };
}

export type VaultFigures = ReturnType<typeof vaultFigures>;

/** `vaults` are those that exist at the point, whether or not their calls gave values. */
export function marketFigures(pool: Read, staking: Read, vaults: readonly VaultFigures[]) {
  const tvl = pool("expected_liquidity");
  const available_liquidity = pool("available_liquidity");
  const total_borrowed = pool("total_borrowed");
  const lp_supply = pool("total_supply");
  const lp_price = over(tvl, lp_supply);
  return {
    tvl,
    available_liquidity,
    total_borrowed,
    utilization: over(total_borrowed, tvl),
    borrow_apr: pool("borrow_rate"),
    supply_apr: pool("supply_rate"),
    lp_supply,
    lp_price,
    slp_supply: staking("total_supply"),
    slp_price: over(staking("total_assets"), staking("total_supply")),
    staked_tvl: times(staking("total_assets"), lp_price),
    locked_tvl: times(pool("locked_shares"), lp_price),
    collateral_value: sum(vaults.map((vault) => vault.collateral_value)),
    vault_debt: sum(vaults.map((vault) => vault.total_debt)),
    active_vaults: vaults.filter((vault) => (vault.collateral_balance ?? 0) > 0).length,
    // Unpaid interest swells `tvl`, so `utilization` can stay well below 1 in a pool that has no cash.
    cash_utilization: over(total_borrowed, plus(total_borrowed, available_liquidity)),
    collateral_value_partial: vaults.some((vault) => backingOf(vault) === null),
    vault_debt_partial: vaults.some((vault) => vault.total_debt === null),
  };
}

export type MarketFigures = ReturnType<typeof marketFigures>;

/** Each vault with its part of the totals of all. */
export function withShares<Vault extends VaultFigures>(vaults: readonly Vault[]) {
  const debt = sum(vaults.map((vault) => vault.total_debt));
  const collateral = sum(vaults.map((vault) => vault.collateral_value));
  return vaults.map((vault) => ({
    ...vault,
    debt_share: over(vault.total_debt, debt),
    collateral_share: over(vault.collateral_value, collateral),
  }));
}

const nothing: Read = () => null;

export const MARKET_COLUMNS = Object.keys(marketFigures(nothing, nothing, [])) as (keyof MarketFigures)[];

export const VAULT_COLUMNS = Object.keys(vaultFigures(nothing)) as (keyof VaultFigures)[];
