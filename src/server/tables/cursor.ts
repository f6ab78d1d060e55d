// A cursor holds the name of its order, so that it is not taken for a place in another, and the last row's source and
// sort values. A chain's text can be too long for a URL: the cursor then holds that row's key, to look them up by.
import { and, eq, getTableColumns } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import type { SortValue } from "../../store/page-merge.ts";
import type { ApiContext } from "../context.ts";
import { badParameter } from "../errors.ts";
import { readCursor, writeCursor } from "../paging.ts";
import type { ServedTable } from "./served.ts";

/** A row as it is stored, by field. */
export type Cells = Record<string, SortValue>;

interface Ordering {
  table: ServedTable;
  sortFields: readonly string[];
  order: "asc" | "desc";
}

const MAX_CURSOR_LENGTH = 2_000;

const orderName = ({ order, sortFields }: Ordering): string => `${order} ${sortFields}`;

const valuesAt = (cells: Cells, fields: readonly string[]): SortValue[] => fields.map((field) => cells[field] ?? null);

export function writeTableCursor(ordering: Ordering, cells: Cells, source: string): string {
  const cursor = writeCursor([orderName(ordering), source, { after: valuesAt(cells, ordering.sortFields) }]);
  if (cursor.length <= MAX_CURSOR_LENGTH) return cursor;
  return writeCursor([orderName(ordering), source, { key: valuesAt(cells, ordering.table.key) }]);
}

export async function readTableCursor(
  c: ApiContext,
  ordering: Ordering,
  cursor: string | undefined,
): Promise<{ after?: SortValue[]; source?: string }> {
  if (cursor === undefined) return {};
  const { table, sortFields } = ordering;
  const values = ({ length }: readonly string[]) => z.array(z.union([z.string(), z.number(), z.null()])).length(length);
  const place = z.union([z.object({ after: values(sortFields) }), z.object({ key: values(table.key) })]);
  const [, source, held] = readCursor(cursor, z.tuple([z.literal(orderName(ordering)), z.string(), place])) ?? [];
  if (!held || "after" in held) return { source, ...held };

  const part = table.parts.find((one) => one.source.id === source);
  const columns = part && getTableColumns(part.cells);
  const hasKey = columns && and(...table.key.map((field, at) => eq(columns[field] as SQLiteColumn, held.key[at])));
  const [row] = part ? await c.var.db.select().from(part.cells).where(hasKey) : [];
  if (!row) throw badParameter("cursor", "the row that it follows has been deleted, so start again without it");
  return { source, after: valuesAt(row as Cells, sortFields) };
}
