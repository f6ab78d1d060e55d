// Loop's figures at one grid point. Amounts are in the market's underlying token, and rates are fractions.

/** Null where an input is missing, or a divisor is not above zero. */
export type Figure = number | null;

/** An entity's readings in whole units, by metric. */
export type Read = (metric: string) => Figure;

export const times = (a: Figure, b: Figure): Figure => (a === null || b === null ? null : a * b);

export const over = (a: Figure, b: Figure): Figure => (a === null || b === null || b <= 0 ? null : a / b);

/** Of the figures that are known; null if none is. */
export function sum(figures: readonly Figure[]): Figure {
  return figures.reduce<Figure>((total, figure) => (figure === null ? total : (total ?? 0) + figure), null);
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
  };
}

export type VaultFigures = ReturnType<typeof vaultFigures>;

export function marketFigures(pool: Read, staking: Read, vaults: readonly VaultFigures[]) {
  const tvl = pool("expected_liquidity");
  const total_borrowed = pool("total_borrowed");
  const lp_supply = pool("total_supply");
  const lp_price = over(tvl, lp_supply);
  return {
    tvl,
    available_liquidity: pool("available_liquidity"),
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
  };
}

export type MarketFigures = ReturnType<typeof marketFigures>;

const nothing: Read = () => null;

export const MARKET_COLUMNS = Object.keys(marketFigures(nothing, nothing, [])) as (keyof MarketFigures)[];
