import { csvText } from "../../server/csv-text.ts";

/** Made in the browser, so that it works from an exported folder too. */
export function downloadCsv<Row extends object>(
  name: string,
  columns: readonly (keyof Row)[],
  rows: readonly Row[],
): void {
  const url = URL.createObjectURL(new Blob([csvText(columns, rows)], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: url, download: `${name}.csv` }).click();
  URL.revokeObjectURL(url);
}
