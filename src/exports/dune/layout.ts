import type { AnySeries } from "../../sync/series/model.ts";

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
  labelsOf(series: AnySeries): Row;
  catalogues: Catalogue[];
}

/** Fills a column that takes no null, for a kind of series that has no such thing. */
export const NOT_APPLICABLE = "n/a";

/** What the columns that describe a call say of a series of any kind. */
export function asCall(series: AnySeries) {
  if (series.kind === "sampled") return series;
  const isDerived = series.kind === "derived";
  return {
    source: series.sources.map(({ id }) => id).join(),
    contract: NOT_APPLICABLE,
    call: isDerived ? "derived" : series.event,
    args: isDerived ? series.inputs.map((input) => input.series.id) : [],
    output: NOT_APPLICABLE,
    decimals: series.decimals ?? 0,
    startBlock: null,
    endBlock: null,
  };
}
