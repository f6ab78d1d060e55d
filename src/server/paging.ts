// Keyset paging: a cursor is the sort key of the last item sent, so a page costs the same however deep it lies.
import { and, asc, desc, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteSelect } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import { wholeNumber } from "../core/settings.ts";
import { compareCells } from "../store/page.ts";
import type { ApiContext } from "./context.ts";
import { badParameter, parseInput } from "./errors.ts";
import { uniqueOrder } from "./tables/own-routes.ts";

/** The query parameters that every list takes. */
export const pageQuery = z.object({
  limit: wholeNumber(1, 1_000).default(100),
  cursor: z.string().max(2_000).optional().meta({ description: "The `next` of the previous page." }),
});

export const PAGING_ADVICE = "Follow `next` until it is null: a page can be short, or empty, and still have one.";

export const pageSchema = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable() });

export const writeCursor = (key: unknown): string =>
  z.util.uint8ArrayToBase64url(new TextEncoder().encode(JSON.stringify(key)));

export function readCursor<Key extends z.ZodType>(cursor: string | undefined, key: Key): z.output<Key> | undefined {
  if (cursor === undefined) return undefined;
  try {
    return key.parse(JSON.parse(new TextDecoder().decode(z.util.base64urlToUint8Array(cursor))));
  } catch {
    throw badParameter("cursor", "expected the `next` of the previous page");
  }
}

/** A cursor holds the stored value of each sort column: a list of them, or the only one by itself. */
export function readSortValues(cursor: string | undefined, sort: readonly SQLiteColumn[]) {
  const values: z.ZodType<string | number>[] = sort.map((column) =>
    /^(int|real)/i.test(column.getSQLType()) ? z.number() : z.string(),
  );
  const [first] = values as [z.ZodType<string | number>];
  return readCursor(cursor, sort.length > 1 ? z.tuple(values as [typeof first]) : first.transform((value) => [value]));
}

export const writeSortValues = (values: readonly unknown[]): string =>
  writeCursor(values.length > 1 ? values : values[0]);

/** The name that a column has in the rows of a selection, or of a table. */
export function fieldName(fields: Record<string, unknown>, column: SQLiteColumn): string {
  const name = Object.keys(fields).find((field) => fields[field] === column);
  if (!name) throw new Error(`The query has to select ${column.name}, by which it is paged.`);
  return name;
}

export interface PageOptions {
  /**
   * A column of text or numbers that is unique and among those selected, such as the primary key. One of a table that
   * `table` declares need not be unique: its primary key, and `source` if it is shared, must then be selected too.
   */
  key: SQLiteColumn;
  /** Default `"asc"`. */
  order?: "asc" | "desc";
  where?: SQL;
}

/**
 * One page of a query, by the request's `limit` and `cursor`.
 *
 * @example
 * const page = await paginate(c, c.var.db.select().from(orders), { key: orders.seq, where: eq(orders.status, "open") });
 * return c.json(page); // { items, next, freshness }
 */
export async function paginate<Row>(
  c: ApiContext,
  query: PromiseLike<Row[]> & { $dynamic(): unknown },
  { key, order = "asc", where }: PageOptions,
): Promise<{ items: Row[]; next: string | null }> {
  const { limit, cursor } = parseInput(pageQuery, { limit: c.req.query("limit"), cursor: c.req.query("cursor") });
  const sort = uniqueOrder(key, c.var.runtime.sources);
  const after = readSortValues(cursor, sort);
  const select = query.$dynamic() as SQLiteSelect;
  const fields = sort.map((column) => ({ column, field: fieldName(select._.selectedFields, column) }));
  // Drizzle's `where` replaces an earlier one, which would widen the answer.
  const conditions = [select._.config.where, where].map((condition) => condition && sql`(${condition})`);
  const rows = await select
    .where(and(...conditions, after && compareCells(sort, order === "asc" ? ">" : "<", after)))
    .orderBy(...sort.map(order === "asc" ? asc : desc))
    .limit(limit + 1);
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  const next = last ? writeSortValues(fields.map(({ column, field }) => column.mapToDriverValue(last[field]))) : null;
  return { items: rows.slice(0, limit) as Row[], next };
}
