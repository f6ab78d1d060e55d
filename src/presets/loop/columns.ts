// A market's days column by column, for the dashboard: the same figures without their names on every row.
import { mapValues } from "es-toolkit";
import { analyticsOf, type MarketFile } from "./analytics.ts";
import type { Dated, MarketDay, VaultDay } from "./days.ts";

/** Empty when there are no rows. */
type Columns<Row> = { [Name in keyof Row]?: Row[Name][] };

export interface ColumnsFile {
  market: string;
  daily: Columns<MarketDay>;
  vaults: Record<string, Columns<VaultDay>>;
}

export const columnsFileOf = (market: string): string => `loop.columns.${market}`;

function columnsOf<Row extends Dated>(rows: readonly Row[]): Columns<Row> {
  return mapValues(rows[0] ?? ({} as Row), (_, name) => rows.map((row) => row[name])) as Columns<Row>;
}

function rowsOf<Row extends Dated>(columns: Columns<Row>): Row[] {
  return (columns.day ?? []).map((_, index) => mapValues(columns, (column) => column?.[index]) as Row);
}

export function toColumns({ market, daily, vaults }: MarketFile): ColumnsFile {
  return { market, daily: columnsOf(daily), vaults: mapValues(vaults, columnsOf<VaultDay>) };
}

export function fromColumns(file: ColumnsFile): MarketFile {
  const [daily, vaults] = [rowsOf(file.daily), mapValues(file.vaults, rowsOf<VaultDay>)];
  return { market: file.market, daily, vaults, analytics: analyticsOf(daily, vaults) };
}
