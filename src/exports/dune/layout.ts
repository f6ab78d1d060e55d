import type { Series } from "../../sync/grid/series.ts";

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
