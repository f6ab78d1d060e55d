import { sortBy, uniq } from "es-toolkit";
import { asCall, type Catalogue, type DuneLayout, type DuneTable } from "../../exports/dune/layout.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import type { Registry } from "./registry.ts";
import { seriesOf } from "./series.ts";

// Dune cannot alter a table, so these keep the columns of loop-indexer's, whose tables and queries go on working.

const OBSERVATIONS: DuneTable = {
  name: "observations",
  description: "Loop's contract state at fixed instants. Keep the latest ingested_at of each series_id and ts.",
  columns: {
    ts: "timestamp",
    chain_id: "integer",
    block_number: "integer",
    market_id: "varchar",
    entity_type: "varchar",
    entity_id: "varchar",
    metric: "varchar",
    series_id: "varchar",
    unit: "varchar",
    value: "double",
    raw_value: "varchar",
    ingested_at: "timestamp",
  },
};

function marketsTable({ chains, markets }: Registry): Catalogue {
  return {
    name: "markets",
    description: "Loop's markets, each with its pool and staking contract.",
    columns: {
      market_id: "varchar",
      name: "varchar",
      chain: "varchar",
      chain_id: "integer",
      underlying_symbol: "varchar",
      underlying_address: "varchar",
      underlying_decimals: "integer",
      pool_address: "varchar",
      pool_symbol: "varchar",
      staking_address: "varchar?",
      staking_symbol: "varchar?",
      start_block: "integer",
    },
    rows: sortBy(markets, ["id"]).map(({ id, name, chain, underlying, pool, staking }) => ({
      market_id: id,
      name,
      chain,
      chain_id: chains.find((known) => known.id === chain)?.chainId ?? null,
      underlying_symbol: underlying.symbol,
      underlying_address: underlying.address,
      underlying_decimals: underlying.decimals,
      pool_address: pool.address,
      pool_symbol: pool.symbol,
      staking_address: staking?.address ?? null,
      staking_symbol: staking?.symbol ?? null,
      start_block: pool.deployBlock,
    })),
  };
}

function vaultsTable({ markets }: Registry): Catalogue {
  const rows = markets.flatMap((market) =>
    market.vaults.map(({ id, name, address, collateral, creditManager, deployBlock, note }) => ({
      market_id: market.id,
      vault_id: id,
      name,
      address,
      collateral_symbol: collateral.symbol,
      collateral_address: collateral.address,
      collateral_decimals: collateral.decimals,
      registered: creditManager,
      deployed_block: deployBlock,
      notes: note,
    })),
  );
  return {
    name: "vaults",
    description: "The vaults of each Loop market, and their collateral.",
    columns: {
      market_id: "varchar",
      vault_id: "varchar",
      name: "varchar",
      address: "varchar",
      collateral_symbol: "varchar",
      collateral_address: "varchar",
      collateral_decimals: "integer",
      registered: "boolean",
      deployed_block: "integer",
      notes: "varchar?",
    },
    rows: sortBy(rows, ["market_id", "vault_id"]),
  };
}

function seriesTable(series: readonly AnySeries[], labelsOf: DuneLayout["labelsOf"]): Catalogue {
  const rows = sortBy(series, ["id"]).map((one) => {
    const { source, contract, call, args, output, decimals, startBlock } = asCall(one);
    return {
      ...labelsOf(one),
      chain: source,
      contract_address: contract,
      function_signature: call,
      decimals,
      // The arguments and the output have no column of their own.
      description: `${one.description ?? one.id} (args: [${args.join(", ")}], output: ${output})`,
      active_from_block: startBlock ?? 0,
    };
  });
  return {
    name: "series",
    description: "The call behind each series.",
    columns: {
      series_id: "varchar",
      chain: "varchar",
      chain_id: "integer",
      market_id: "varchar",
      entity_type: "varchar",
      entity_id: "varchar",
      metric: "varchar",
      contract_address: "varchar",
      function_signature: "varchar",
      decimals: "integer",
      unit: "varchar",
      description: "varchar",
      active_from_block: "integer",
    },
    rows,
  };
}

/** Zero for a series that is not of exactly one EVM chain. */
function chainIdOf({ sources }: AnySeries): number {
  const networks = uniq(sources.map(({ identity }) => identity));
  return Number(/^evm:(\d+)$/.exec(networks.join())?.[1] ?? 0);
}

/** Loop's four tables. Series that a config has besides Loop's go in too, with their source as the market. */
export function loopLayout(registry: Registry, all: readonly AnySeries[]): DuneLayout {
  const own = new Map(registry.markets.flatMap(seriesOf).map((series) => [series.config.id, series]));
  const labelsOf = (series: AnySeries) => {
    const { id, unit } = series;
    const { source, contract } = asCall(series);
    const { market, entity, metric } = own.get(id) ?? {};
    return {
      series_id: id,
      chain_id: chainIdOf(series),
      market_id: market?.id ?? source,
      entity_type: entity?.type ?? "contract",
      entity_id: entity?.id ?? contract,
      metric: metric ?? id,
      unit: unit || "none",
    };
  };
  return {
    prefix: "loop",
    inherits: true,
    observations: OBSERVATIONS,
    labelsOf,
    catalogues: [marketsTable(registry), vaultsTable(registry), seriesTable(all, labelsOf)],
  };
}
