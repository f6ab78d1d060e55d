import type { ApiContext } from "./context.ts";
import { csvText } from "./csv-text.ts";

export const csvContent = { "text/csv": { schema: { type: "string" } } } as const;

export const csvHeaders = (name: string) => ({
  "Content-Type": "text/csv; charset=utf-8",
  "Content-Disposition": `attachment; filename="${name.replace(/[^\w.-]/g, "_")}.csv"`,
});

/** A download with a header row. Null is an empty cell. */
export function answerCsv<Row extends object>(
  c: ApiContext,
  name: string,
  columns: readonly (keyof Row)[],
  rows: readonly Row[],
) {
  return c.body(csvText(columns, rows), 200, csvHeaders(name));
}
