import { csvFormatRows } from "d3-dsv";

export type Cell = string | number | boolean | null | undefined;

/** A spreadsheet would run text that begins like a formula. */
function asText(cell: Cell): string {
  const text = String(cell ?? "");
  return /^[=+\-@\t\r]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
}

/** Made in the browser, so that it works from an exported folder too. The first row is the header. */
export function downloadCsv(name: string, rows: readonly (readonly Cell[])[]): void {
  const text = `${csvFormatRows(rows.map((row) => row.map(asText)))}\n`;
  const url = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: url, download: `${name}.csv` }).click();
  URL.revokeObjectURL(url);
}
