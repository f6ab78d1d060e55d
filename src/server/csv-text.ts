// The dashboard bundles this file too, so it imports nothing of the server.
import { csvFormatRows } from "d3-dsv";

const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const NUMBER = /^-\d+(\.\d+)?(e[-+]?\d+)?$/i;

/** A spreadsheet would run text that begins like a formula. An apostrophe keeps it text; a negative number needs none. */
function formatCell(value: unknown): string {
  const text = String(value ?? "");
  return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
}

/** With a header row. Null is an empty cell. */
export function csvText<Row extends object>(columns: readonly (keyof Row)[], rows: readonly Row[]): string {
  const lines = [columns.map(formatCell), ...rows.map((row) => columns.map((column) => formatCell(row[column])))];
  return `${csvFormatRows(lines)}\n`;
}
