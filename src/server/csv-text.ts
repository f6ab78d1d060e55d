// The dashboard bundles this file too, so it imports nothing of the server.
import { csvFormatRows } from "d3-dsv";

const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const NUMBER = /^-\d+(\.\d+)?(e[-+]?\d+)?$/i;

/** A spreadsheet would run text that begins like a formula. An apostrophe keeps it text; a negative number needs none. */
function formatCell(value: unknown): string {
  const text = String(value ?? "");
  return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
}

/** Null is an empty cell. */
export const csvLines = (lines: readonly (readonly unknown[])[]): string =>
  `${csvFormatRows(lines.map((cells) => cells.map(formatCell)))}\n`;

/** With a header row. */
export function csvText<Row extends object>(columns: readonly (keyof Row)[], rows: readonly Row[]): string {
  return csvLines([columns, ...rows.map((row) => columns.map((column) => row[column]))]);
}
