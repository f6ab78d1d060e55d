import { eq } from "drizzle-orm";
import { series as seriesTable } from "../../store/grid.ts";
import { remove, upsert, type Write } from "../../store/write.ts";
import type { GridSource } from "./series.ts";

/** The source's rows of the `series` table, in column order. */
export function catalogueRows({ series }: GridSource): unknown[][] {
  return series.map((s) => [s.id, s.source, s.key, s.contract, s.call, s.decimals, s.unit, s.startBlock, s.endBlock]);
}

export function replaceCatalogue({ id, series }: GridSource): Write[] {
  const rows = series.map((one) => ({ ...one, callKey: one.key }));
  // An upsert, because a series may have moved here from another source.
  return [remove(seriesTable, eq(seriesTable.source, id)), upsert(seriesTable, rows)];
}
