import type { ApiContext } from "./context.ts";
import { csvText } from "./csv-text.ts";

export const csvContent = { "text/csv": { schema: { type: "string" } } } as const;

/** A download with a header row. Null is an empty cell. */
export function answerCsv<Row extends object>(
  c: ApiContext,
  name: string,
  columns: readonly (keyof Row)[],
  rows: readonly Row[],
) {
  c.header("Content-Disposition", `attachment; filename="${name.replace(/[^\w.-]/g, "_")}.csv"`);
  return c.body(csvText(columns, rows), 200, { "Content-Type": "text/csv; charset=utf-8" });
}
