import { z } from "zod";
import { badParameter } from "./errors.ts";
import { freshnessQuery, freshnessSchema } from "./freshness.ts";

// Keyset paging: a cursor is the sort key of the last item sent, so a page costs the same however deep it lies.

const DEFAULT_ITEMS = 100;
const MAX_ITEMS = 1_000;
const LIMIT_HINT = `expected a whole number from 1 to ${MAX_ITEMS}`;

/** The query parameters that every list takes. */
export const listQuery = {
  ...freshnessQuery,
  limit: z.coerce
    .number(LIMIT_HINT)
    .int(LIMIT_HINT)
    .min(1, LIMIT_HINT)
    .max(MAX_ITEMS, LIMIT_HINT)
    .default(DEFAULT_ITEMS),
  cursor: z.string().max(2_000).optional().meta({ description: "The `next` of the previous page." }),
};

export const listSchema = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable(), freshness: freshnessSchema });

export function readCursor<Key extends z.ZodType>(cursor: string | undefined, key: Key): z.output<Key> | undefined {
  if (cursor === undefined) return undefined;
  try {
    return key.parse(JSON.parse(new TextDecoder().decode(z.util.base64urlToUint8Array(cursor))));
  } catch {
    throw badParameter("cursor", "expected the `next` of the previous page");
  }
}

/** Takes up to `limit + 1` rows; the extra one only shows that there is a next page. */
export function pageOf<Row>(rows: readonly Row[], limit: number, keyOf: (row: Row) => unknown) {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  const next = last && z.util.uint8ArrayToBase64url(new TextEncoder().encode(JSON.stringify(keyOf(last))));
  return { rows: rows.slice(0, limit), next: next || null };
}
