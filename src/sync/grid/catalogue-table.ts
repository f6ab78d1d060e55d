import { eq, sql } from "drizzle-orm";
import { chunk } from "es-toolkit";
import type { Database, Statement } from "../../store/database.ts";
import { series as seriesTable } from "../../store/schema.ts";
import type { GridSource } from "./series.ts";

const ROWS_PER_INSERT = 1_000;

/** The source's rows of the `series` table, in column order. */
export function catalogueRows({ series }: GridSource): unknown[][] {
  return series.map((s) => [s.id, s.source, s.key, s.contract, s.call, s.decimals, s.unit, s.startBlock, s.endBlock]);
}

export function replaceCatalogue(db: Database, source: GridSource): Statement[] {
  const rows = catalogueRows(source);
  const columns = sql.raw((rows[0] ?? []).map((_, index) => `value ->> ${index}`).join(", "));
  return [
    db.delete(seriesTable).where(eq(seriesTable.source, source.id)),
    // REPLACE, because a series may have moved here from another source.
    ...chunk(rows, ROWS_PER_INSERT).map(
      (some) => sql`REPLACE INTO series SELECT ${columns} FROM json_each(${JSON.stringify(some)})`,
    ),
  ];
}
