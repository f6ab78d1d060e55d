import { csvFormatRows } from "d3-dsv";
import type { ApiContext } from "./context.ts";

export const csvContent = { "text/csv": { schema: { type: "string" } } } as const;

const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const NUMBER = /^-\d+(\.\d+)?(e[-+]?\d+)?$/i;

/** A spreadsheet would run text that begins like a formula. An apostrophe keeps it text; a negative number needs none. */
function cellOf(value: unknown): string {
  const text = String(value ?? "");
  return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
}

/** A download with a header row. Null is an empty cell. */
export function answerCsv<Row extends object>(
  c: ApiContext,
  name: string,
  columns: readonly (keyof Row)[],
  rows: readonly Row[],
) {
  c.header("Content-Disposition", `attachment; filename="${name.replace(/[^\w.-]/g, "_")}.csv"`);
  const lines = [columns.map(cellOf), ...rows.map((row) => columns.map((column) => cellOf(row[column])))];
  return c.body(`${csvFormatRows(lines)}\n`, 200, { "Content-Type": "text/csv; charset=utf-8" });
}
