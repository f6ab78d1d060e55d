/** Recognises Loop's series by their ids, and answers each from its market's books. */
import { groupBy } from "es-toolkit";
import { parseEther } from "viem";
import { type Model, type Moment, ok } from "../model.ts";
import type { SimSeries } from "../spec.ts";
import { type Books, createMarket } from "./market.ts";
import { createVault, type Vault } from "./vault.ts";

type LoopSeries = SimSeries & { market: string; entity: string; metric: string; startMs: number };

const LOOP_ID = /^([a-z0-9-]+)\.(pool|staking|vault\.[a-z0-9-]+)\.([a-z_]+)$/;

const MARKET_METRICS: Record<string, Exclude<keyof Books, "loans" | "exact">> = {
  "pool.total_supply": "supply",
  "pool.expected_liquidity": "expectedLiquidity",
  "pool.available_liquidity": "cash",
  "pool.total_borrowed": "principal",
  "pool.borrow_rate": "borrowRate",
  "pool.supply_rate": "supplyRate",
  "pool.locked_shares": "locked",
  "staking.total_supply": "stakedShares",
  "staking.total_assets": "stakedAssets",
};

const IN_UNDERLYING = /_(supply|liquidity|borrowed|shares|assets|ceiling)$/;

/** Models by series id, for those series that are Loop's. */
export function loopModels(
  series: SimSeries[],
  seed: number,
  startMsOf: (series: SimSeries) => number,
): Map<string, Model> {
  const recognised = series.flatMap((one): LoopSeries[] => {
    const [, market, entity, metric] = LOOP_ID.exec(one.id) ?? [];
    return market && entity && metric ? [{ ...one, market, entity, metric, startMs: startMsOf(one) }] : [];
  });
  const markets = Object.entries(groupBy(recognised, ({ market }) => market));
  return new Map(markets.flatMap(([id, members]) => marketModels(id, members, seed)));
}

function marketModels(id: string, series: LoopSeries[], seed: number): [string, Model][] {
  const startMsOf = (prefix: string): number =>
    Math.min(...series.filter((one) => one.id.startsWith(prefix)).map((one) => one.startMs));
  const vaultIds = [...new Set(series.map(({ entity }) => entity))]
    .filter((entity) => entity.startsWith("vault."))
    .sort();
  const vaults = vaultIds.map((entity) => createVault(`${id}.${entity}`, seed, startMsOf(`${id}.${entity}.`)));
  const decimals = series.find(({ metric }) => IN_UNDERLYING.test(metric))?.decimals ?? 18;
  const booksAt = createMarket({
    id,
    seed,
    decimals,
    vaults,
    poolStartMs: startMsOf(id),
    stakingStartMs: startMsOf(`${id}.staking.`),
    lockerStartMs: startMsOf(`${id}.pool.locked_shares`),
  });

  return series.flatMap((one): [string, Model][] => {
    const field = MARKET_METRICS[`${one.entity}.${one.metric}`];
    if (field) return [[one.id, (moment) => ok(booksAt(moment)[field])]];
    const index = vaultIds.indexOf(one.entity);
    const vault = vaults[index];
    const model = vault && vaultModel(one, { vault, index, booksAt, decimals });
    return model ? [[one.id, model]] : [];
  });
}

interface VaultContext {
  vault: Vault;
  index: number;
  booksAt(moment: Moment): Books;
  /** Of the market's underlying token. */
  decimals: number;
}

function vaultModel(series: LoopSeries, { vault, index, booksAt, decimals }: VaultContext): Model | undefined {
  const { story } = vault;
  const ownUnit = Number(`1e${series.decimals ?? 18}`);
  const loanAt = (moment: Moment): bigint => booksAt(moment).loans[index] ?? 0n;
  const underlyingUnit = 10n ** BigInt(decimals);

  switch (series.metric) {
    case "spot_price":
      if (story.price) return constant(BigInt(story.price) * 10n ** BigInt(series.decimals ?? 18));
      return (moment) => {
        const { ms } = moment;
        const revert = story.priceReverts?.find(({ fromMs, untilMs }) => fromMs <= ms && ms < untilMs);
        if (revert) return { status: "reverted", reason: revert.reason };
        return ok(booksAt(moment).exact(vault.price(ms) * ownUnit));
      };
    case "collateral_balance": {
      const unit = Number(underlyingUnit);
      return (moment) =>
        ok(booksAt(moment).exact(vault.collateral(moment.ms, Number(loanAt(moment)) / unit) * ownUnit));
    }
    case "total_debt": {
      // Vaults keep their books in 18 decimals, whatever the pool lends.
      const wad = parseEther("1");
      return (moment) => ok((loanAt(moment) * wad) / underlyingUnit);
    }
    case "pool_borrowed":
      return (moment) => ok(loanAt(moment));
    case "debt_ceiling": {
      const ceiling = story.rawCeiling ?? 100_000_000n * underlyingUnit;
      return ({ ms }) => ok(ms < vault.startMs ? 0n : ceiling);
    }
    case "liquidation_ratio":
      return constant(parseEther("0.05"), parseEther("1.1"));
    case "liquidation_penalty":
      return constant(parseEther("0.99"), parseEther("0.98"));
    default:
      return undefined;
  }
}

function constant(...outputs: bigint[]): Model {
  return () => ({ status: "ok", outputs });
}
