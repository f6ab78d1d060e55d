// Keyset paging: a cursor is the sort key of the last item sent, so a page costs the same however deep it lies.
import { and, asc, desc, gt, lt, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteSelect } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import { wholeNumber } from "../core/settings.ts";
import type { ApiContext } from "./context.ts";
import { badParameter, parseInput } from "./errors.ts";

/** The query parameters that every list takes. */
export const pageQuery = z.object({
  limit: wholeNumber(1, 1_000).default(100),
  cursor: z.string().max(2_000).optional().meta({ description: "The `next` of the previous page." }),
});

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

/** What a cursor may hold for this column. */
export const cursorValue = (column: SQLiteColumn) => (column.dataType === "number" ? z.number() : z.string());

/** The name that a column has in the rows of a selection, or of a table. */
export function fieldName(fields: Record<string, unknown>, column: SQLiteColumn): string {
  const name = Object.keys(fields).find((field) => fields[field] === column);
  if (!name) throw new Error(`The query has to select ${column.name}, by which it is paged.`);
  return name;
}

export interface PageOptions {
  /** A column of text or numbers that is unique and among those selected, such as the primary key. */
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
  const after = readCursor(cursor, cursorValue(key));
  const [direction, beyond] = order === "asc" ? [asc, gt] : [desc, lt];
  const select = query.$dynamic() as SQLiteSelect;
  const field = fieldName(select._.selectedFields, key);
  // Drizzle's `where` replaces an earlier one, which would widen the answer.
  const conditions = [select._.config.where, where].map((condition) => condition && sql`(${condition})`);
  const rows = await select
    .where(and(...conditions, after === undefined ? undefined : beyond(key, after)))
    .orderBy(direction(key))
    .limit(limit + 1);
  const next = rows.length > limit ? writeCursor(rows[limit - 1]?.[field]) : null;
  return { items: rows.slice(0, limit) as Row[], next };
}
