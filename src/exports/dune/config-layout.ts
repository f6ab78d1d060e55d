import type { Variables } from "../../core/settings.ts";
import type { GridSource } from "../../sync/grid/series.ts";
import { allPlugins, type ExportConfig, publicGrids } from "../plugin.ts";
import { fullName, readAccount } from "./account.ts";
import type { DuneLayout } from "./layout.ts";

function generalLayout(sources: readonly GridSource[]): DuneLayout {
  const rows = sources.flatMap(({ identity, series }) =>
    series.map((one) => ({
      series_id: one.id,
      source: one.source,
      network: identity,
      contract_address: one.contract,
      function_signature: one.call,
      args: JSON.stringify(one.args),
      output: one.output,
      decimals: one.decimals,
      unit: one.unit,
      description: one.description,
      start_block: one.startBlock,
      end_block: one.endBlock,
    })),
  );
  return {
    prefix: "tidemark",
    labelsOf: ({ id, source }) => ({ series_id: id, source }),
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
  return (allPlugins(config).find(({ dune }) => dune)?.dune ?? generalLayout)(publicGrids(config));
}

/** The observations' table, as SQL names it. Throws a `ConfigError` unless Dune is set up. */
export function duneTableName(config: ExportConfig, env: Variables): string {
  const layout = duneLayout(config);
  return fullName(readAccount(layout.prefix, env), layout.observations);
}
