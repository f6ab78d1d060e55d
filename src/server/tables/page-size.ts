// Anyone can emit a log of a megabyte, and a hundred such rows would not fit a Worker's memory. So the database weighs
// each row of a page, and holds back the text of a large one. That page is then read again, with as many rows as fit.
import { getTableColumns, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { mapValues } from "es-toolkit";
import type { PageRequest } from "../../store/page.ts";
import type { Table } from "../../store/table.ts";
import { textLength, totalLength } from "../../store/text-length.ts";
import type { Cells } from "./cursor.ts";
import type { ServedTable } from "./served.ts";

export const MAX_PAGE_CHARACTERS = 8_000_000;

/** No column can have this name. */
const SIZE = "row size";

const TEXT_TYPES = ["text", "hex", "json"];

/** Selects a row's cells, but for texts that are longer than `maxLength`, and its size. */
export function weighedFields({ columns }: ServedTable, table: Table, maxLength: number): PageRequest["fields"] {
  const isText = (field: string) => TEXT_TYPES.includes(columns[field]?.type ?? "");
  const most = sql.raw(String(maxLength));
  return (inQuery) => {
    const all = mapValues(getTableColumns(table), inQuery);
    const texts = Object.entries(all).flatMap(([field, column]) => (isText(field) ? column : []));
    if (texts.length === 0) return all;
    const unlessLong = (column: SQLiteColumn, field: string) =>
      sql`CASE WHEN ${textLength(column)} <= ${most} THEN ${column} END`.as(`cell ${Object.keys(all).indexOf(field)}`);
    const cells = mapValues(all, (column, field) => (isText(field) ? unlessLong(column, field) : column));
    return { ...cells, [SIZE]: totalLength(texts.map(textLength)).as(SIZE) };
  };
}

export const sizeOf = (cells: Cells): number => Number(cells[SIZE] ?? 0);

/** The highest limit at which no search finds more than so many characters. A page has at least one row. */
export function fittingLimit(searches: readonly (readonly Cells[])[], characters: number, limit: number): number {
  const counts = searches.map((rows) => {
    let total = 0;
    const firstBeyond = rows.findIndex((cells) => {
      total += sizeOf(cells);
      return total > characters;
    });
    return firstBeyond < 0 ? limit : firstBeyond;
  });
  return Math.max(1, Math.min(limit, ...counts));
}
