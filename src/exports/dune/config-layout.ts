import type { Variables } from "../../core/settings.ts";
import { publicSeries } from "../../sync/series/catalogue.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import { allPlugins, type ExportConfig } from "../plugin.ts";
import { fullName, readAccount } from "./account.ts";
import { asCall, type DuneLayout } from "./layout.ts";

function generalLayout(series: readonly AnySeries[]): DuneLayout {
  const rows = series.map((one) => {
    const { source, contract, call, args, output, decimals, startBlock, endBlock } = asCall(one);
    return {
      series_id: one.id,
      source,
      network: one.sources.map(({ identity }) => identity).join(),
      contract_address: contract,
      function_signature: call,
      args: JSON.stringify(args),
      output,
      decimals,
      unit: one.unit,
      description: one.description,
      start_block: startBlock,
      end_block: endBlock,
    };
  });
  return {
    prefix: "tidemark",
    labelsOf: (one) => ({ series_id: one.id, source: asCall(one).source }),
    observations: {
      name: "observations",
      description: "Contract state at fixed instants. Keep the latest ingested_at of each series_id and ts.",
      columns: {
        ts: "timestamp",
        source: "varchar",
        block_number: "bigint",
        series_id: "varchar",
        status: "varchar",
        value: "double?",
        raw_value: "varchar?",
        ingested_at: "timestamp",
      },
    },
    catalogues: [
      {
        name: "series",
        description: "The call behind each series.",
        columns: {
          series_id: "varchar",
          source: "varchar",
          network: "varchar",
          contract_address: "varchar",
          function_signature: "varchar",
          args: "varchar",
          output: "varchar",
          decimals: "integer",
          unit: "varchar?",
          description: "varchar?",
          start_block: "bigint?",
          end_block: "bigint?",
        },
        rows,
      },
    ],
  };
}

/** A plugin's tables, or else the general two. */
export function duneLayout(config: ExportConfig): DuneLayout {
  const series = publicSeries(config);
  return (
    allPlugins(config)
      .find(({ dune }) => dune)
      ?.dune?.(series) ?? generalLayout(series)
  );
}

/** The observations' table, as SQL names it. Throws a `ConfigError` unless Dune is set up. */
export function duneTableName(config: ExportConfig, env: Variables): string {
  const layout = duneLayout(config);
  return fullName(readAccount(layout.prefix, env), layout.observations);
}
