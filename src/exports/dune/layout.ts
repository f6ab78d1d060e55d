import { type Config, pluginsOf, publicGrids } from "../../config.ts";
import type { Variables } from "../../core/settings.ts";
import type { GridSource, Series } from "../../sync/grid/series.ts";
import { accountOf, fullName } from "./account.ts";

type ColumnType = "varchar" | "boolean" | "double" | "integer" | "bigint" | "timestamp";

export type Row = Record<string, string | number | boolean | null>;

export interface DuneTable {
  /** What follows the prefix. */
  name: string;
  description: string;
  /** In order. A `?` allows null. */
  columns: Record<string, `${ColumnType}${"" | "?"}`>;
}

export interface Catalogue extends DuneTable {
  rows: Row[];
}

/** The tables that a config has on Dune. */
export interface DuneLayout {
  /** The default of `DUNE_TABLE_PREFIX`. */
  prefix: string;
  /** Tables of these names that exist already hold the same series, from a predecessor, and are carried on. */
  inherits?: boolean;
  /**
   * Takes any of `ts`, `block_number`, `status`, `value`, `raw_value` and `ingested_at`, and a series' labels.
   * Without `status` it has no row for a call that failed.
   */
  observations: DuneTable;
  labelsOf(series: Series): Row;
  catalogues: Catalogue[];
}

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

export function layoutOf(config: Config): DuneLayout {
  return (pluginsOf(config).find(({ dune }) => dune)?.dune ?? generalLayout)(publicGrids(config));
}

/** The observations' table, as SQL names it. Throws a `ConfigError` unless Dune is set up. */
export function duneTableName(config: Config, env: Variables): string {
  const layout = layoutOf(config);
  return fullName(accountOf(layout.prefix, env), layout.observations);
}
