import type { SeriesConfig } from "../../chains/evm/state/series.ts";
import type { Market, Vault } from "./registry.ts";

/** A pool, a staking contract or a vault, and what is read of it, by metric. */
export interface Entity<Metric extends string = string> {
  type: "pool" | "staking" | "vault";
  id: string;
  series: { [Name in Metric]?: SeriesConfig };
}

type Template = Omit<SeriesConfig, "id">;

/** Rates are in ray, and the vaults' own figures in wad, whatever the token's decimals. */
const RAY = { decimals: 27, unit: "ratio" };
const WAD = { decimals: 18, unit: "ratio" };

const amountOf = ({ decimals, symbol }: { decimals: number; symbol: string }) => ({ decimals, unit: symbol });

const view = (name: string, parameters = ""): string => `function ${name}(${parameters}) view returns (uint256)`;

function entity<Metric extends string>(
  market: Market,
  type: Entity["type"],
  id: string,
  templates: Record<Metric, Template | false | null | undefined>,
): Entity<Metric> {
  const prefix = type === "vault" ? `${market.id}.vault.${id}` : `${market.id}.${type}`;
  const entries = Object.entries<Template | false | null | undefined>(templates).flatMap(([metric, template]) =>
    template ? [[metric, { id: `${prefix}.${metric}`, ...template }]] : [],
  );
  return { type, id, series: Object.fromEntries(entries) };
}

function poolEntity(market: Market) {
  const { pool, locker } = market;
  const at = { address: pool.address, startBlock: pool.deployBlock };
  const shares = { ...at, ...amountOf(pool) };
  const assets = { ...at, ...amountOf(market.underlying) };
  return entity(market, "pool", "pool", {
    total_supply: { ...shares, call: view("totalSupply"), description: "Pool shares outstanding" },
    expected_liquidity: {
      ...assets,
      call: view("expectedLiquidity"),
      description: "Cash plus loans plus interest owed",
    },
    available_liquidity: {
      ...assets,
      call: view("availableLiquidity"),
      description: "Cash that can be withdrawn or lent",
    },
    total_borrowed: { ...assets, call: view("totalBorrowed"), description: "Principal lent out" },
    borrow_rate: { ...at, ...RAY, call: view("baseInterestRate"), description: "What borrowers pay a year" },
    supply_rate: { ...at, ...RAY, call: view("supplyRate"), description: "What lenders are quoted a year" },
    locked_shares: locker && {
      ...shares,
      call: view("balanceOf", "address"),
      args: [locker.address],
      startBlock: Math.max(pool.deployBlock, locker.deployBlock),
      description: "Pool shares under a time lock",
    },
  });
}

function stakingEntity(market: Market, staking: NonNullable<Market["staking"]>) {
  const at = { address: staking.address, startBlock: staking.deployBlock };
  return entity(market, "staking", "staking", {
    total_supply: { ...at, ...amountOf(staking), call: view("totalSupply"), description: "Staking shares outstanding" },
    total_assets: { ...at, ...amountOf(market.pool), call: view("totalAssets"), description: "Pool shares staked" },
  });
}

function vaultEntity(market: Market, vault: Vault) {
  const { underlying, pool } = market;
  const { collateral } = vault;
  const at = { address: vault.address, startBlock: vault.deployBlock };
  const aboutVault = { args: [vault.address], startBlock: vault.deployBlock };
  const onPoolBooks = { ...aboutVault, address: pool.address, ...amountOf(underlying) };
  return entity(market, "vault", vault.id, {
    spot_price: {
      ...at,
      call: view("spotPrice"),
      decimals: vault.priceDecimals,
      unit: `${underlying.symbol}/${collateral.symbol}`,
      description: "The oracle's price for one collateral token",
    },
    total_debt: {
      ...at,
      ...WAD,
      unit: underlying.symbol,
      call: view("totalDebt"),
      description: "Debt as the vault counts it",
    },
    collateral_balance: {
      ...aboutVault,
      ...amountOf(collateral),
      address: collateral.address,
      call: view("balanceOf", "address"),
      description: "Collateral in the vault",
    },
    liquidation_ratio: {
      ...at,
      ...WAD,
      call: "function vaultConfig() view returns (uint128 debtFloor, uint64 liquidationRatio)",
      output: "liquidationRatio",
      description: "Collateral value needed for each unit of debt",
    },
    liquidation_penalty: {
      ...at,
      ...WAD,
      call: "function liquidationConfig() view returns (uint64 liquidationPenalty, uint64 liquidationDiscount)",
      output: "liquidationPenalty",
      description: "The share of a repayment that counts in a liquidation: 0.99 is a 1% penalty",
    },
    debt_ceiling: vault.creditManager && {
      ...onPoolBooks,
      call: view("creditManagerDebtLimit", "address"),
      description: "The most that the pool will lend the vault",
    },
    pool_borrowed: vault.creditManager && {
      ...onPoolBooks,
      call: view("creditManagerBorrowed", "address"),
      description: "The vault's principal as the pool counts it",
    },
  });
}

export function entitiesOf(market: Market) {
  return {
    pool: poolEntity(market),
    staking: market.staking ? stakingEntity(market, market.staking) : null,
    vaults: market.vaults.map((vault) => vaultEntity(market, vault)),
  };
}

export interface LoopSeries {
  market: Market;
  entity: Entity;
  metric: string;
  config: SeriesConfig;
}

/** In catalogue order: the pool, staking, then vault by vault. */
export function seriesOf(market: Market): LoopSeries[] {
  const { pool, staking, vaults } = entitiesOf(market);
  return [pool, ...(staking ? [staking] : []), ...vaults].flatMap((entity: Entity) =>
    Object.entries(entity.series).map(([metric, config]) => ({
      market,
      entity,
      metric,
      config: config as SeriesConfig,
    })),
  );
}
