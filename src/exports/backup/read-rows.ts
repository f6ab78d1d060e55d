// Reads any table in pages of bounded size, in the order of its key.
import { and, eq, gte, lt, type SQL, sql } from "drizzle-orm";
import { clamp, takeWhile } from "es-toolkit";
import { z } from "zod";
import { openDatabase, type Reader } from "../../store/database.ts";
import type { ColumnShape, TableShape } from "../../store/shape.ts";
import { writableColumns } from "../../store/shaped-table.ts";
import type { Fence } from "../../store/store.ts";
import { type Ownership, tableNamed } from "../../store/table.ts";
import { textLength, totalLength } from "../../store/text-length.ts";
import { fenced } from "../../store/wrappers.ts";
import { opaque, type Value } from "./format.ts";
import { toCell, toValue } from "./values.ts";

const cursorSchema = z.object({
  /** The key of an earlier row. One that has a null, or a table without a key, cannot be sought. */
  after: z.array(z.union([z.string(), z.number()])).nullable(),
  /** How many rows after that one have been read too. */
  skip: z.int().min(0),
  limit: z.int().min(1),
});

export const pageRequestSchema = z.strictObject({
  shape: opaque<TableShape>(),
  /** Narrows a table of several sources to the rows of one. */
  share: z.object({ ownership: opaque<Ownership>(), source: z.string(), number: z.int() }).optional(),
  /** The page is read only while these sources are at these revisions. */
  fences: z.array(opaque<Fence>()),
  cursor: cursorSchema.optional(),
  /** The digest of the rows that the caller has for this page. */
  known: z.string().optional(),
});

export type PageRequest = z.infer<typeof pageRequestSchema>;
export type Cursor = z.infer<typeof cursorSchema>;

/** Pages begin small and grow, since nothing tells beforehand how large a table's rows are. */
const FIRST_PAGE: Cursor = { after: null, skip: 0, limit: 64 };
const MAX_GROWTH = 4;
const MAX_ROWS = 10_000;

/** After a page that was full. Every row up to the limit is read for its size, whether it then fits or not. */
const MIN_GROWTH = 1.1;

/** What a cell that is not text is counted as. */
const BYTES_PER_CELL = 8;

const list = (parts: readonly unknown[], separator = ", "): SQL =>
  sql.join(
    parts.map((part) => sql`${part}`),
    sql.raw(separator),
  );

/** Qualified, since ORDER BY would take a bare name for one of the result's. */
const named = ({ name }: ColumnShape): SQL => sql`t.${sql.identifier(name)}`;

/** Postgres has no order for JSON. */
const sortable = (column: ColumnShape): SQL =>
  column.holds === "json" ? sql`CAST(${named(column)} AS text)` : named(column);

/** A key's text stays as the store gave it, since that is what the store compares. */
function asBound(column: ColumnShape, cell: string | number): unknown {
  // Postgres compares a boolean with a string, but not with a number.
  if (column.holds === "boolean") return String(cell);
  return column.type === "blob" ? toCell(column, cell) : cell;
}

function rowSize(columns: readonly ColumnShape[]): SQL {
  const lengths = columns
    .filter(({ type }) => type === "text" || type === "blob")
    .map((column) => (column.type === "blob" ? sql`length(${named(column)})` : textLength(named(column))));
  return sql`${sql.raw(String(columns.length * BYTES_PER_CELL))} + ${totalLength(lengths)}`;
}

/** The conditions for a source's own rows. SQLite seeks by one lower bound only, which must be the cursor's. */
function ownRows({ share }: PageRequest, soughtBy: string | undefined): SQL | undefined {
  if (!share) return undefined;
  const { ownership, source, number } = share;
  const column = sql.identifier(ownership.column);
  if (ownership.holds !== "key") return eq(column, ownership.holds === "id" ? source : number);
  const from = soughtBy === ownership.column ? undefined : gte(column, number * ownership.keysPerSource);
  return and(from, lt(column, (number + 1) * ownership.keysPerSource));
}

/** Gives at least one row if any is left, and beyond that about `maxBytes`. Throws a `FencedError` for a stale fence. */
export async function readPage(store: Reader, request: PageRequest, maxBytes: number) {
  const { shape, share, fences, cursor: { after, skip, limit } = FIRST_PAGE } = request;
  const db = openDatabase(fences.reduce((reader: Reader, fence) => fenced(reader, () => fence), store));
  const columns = writableColumns(shape);
  const isConstant = (name: string) => share?.ownership.holds !== "key" && share?.ownership.column === name;
  const key = shape.primaryKey
    .filter((name) => !isConstant(name))
    .map((name) => columns.find((column) => column.name === name) as ColumnShape);

  const bounds = after?.map((cell, at) => asBound(key[at] as ColumnShape, cell));
  const beyond = bounds && sql`(${list(key.map(named))}) > (${list(bounds)})`;
  const where = and(ownRows(request, beyond && key[0]?.name), beyond) ?? sql`true`;
  const order = list(key.length > 0 ? key.map(named) : columns.map(sortable));
  const select = (what: SQL, count: number) =>
    db.values<unknown[]>(
      sql`SELECT ${what} FROM ${tableNamed(shape.name)} AS t WHERE ${where} ORDER BY ${order} LIMIT ${count} OFFSET ${skip}`,
    );

  const sizes = await select(sql`${rowSize(columns)} AS size`, limit);
  let bytes = 0;
  const fitting = takeWhile(sizes, ([size], at) => {
    bytes += Number(size);
    return at === 0 || bytes <= maxBytes;
  });
  const selected = list(columns.map((column, at) => sql`${named(column)} AS ${sql.raw(`c${at}`)}`));
  const cells = fitting.length > 0 ? await select(selected, fitting.length) : [];
  const rows: Value[][] = cells.map((row) => columns.map((column, at) => toValue(column, row[at])));
  if (cells.length === 0 || (cells.length === sizes.length && sizes.length < limit)) return { rows, next: null };

  const last = key.map((column) => {
    const cell = cells.at(-1)?.[columns.indexOf(column)];
    return typeof cell === "string" ? cell : toValue(column, cell);
  });
  const canSeek = last.length > 0 && last.every((cell) => cell !== null);
  const place = canSeek ? { after: last as (string | number)[], skip: 0 } : { after, skip: skip + rows.length };
  const growth = clamp(maxBytes / bytes, MIN_GROWTH, MAX_GROWTH);
  return { rows, next: { ...place, limit: Math.min(MAX_ROWS, Math.ceil(rows.length * growth)) } satisfies Cursor };
}
