import { getTableName, type InferInsertModel, type SQL } from "drizzle-orm";
import type { ColumnShape, IndexShape } from "./shape.ts";
import { ownershipOf, primaryKeyFields, type Row, type Table } from "./table.ts";

type Field<T extends Table> = Table extends T ? string : keyof InferInsertModel<T> & string;

/**
 * A change to the rows of one table. With `staged`, it changes the table's staged copy. With `checked`, the rows are
 * whole rows of a user's table, have passed its `rowChecks`, and differ in their keys.
 */
export type RowWrite = { table: Table; staged?: boolean } & (
  | { type: "insert"; rows: readonly Row[]; checked?: boolean }
  | { type: "upsert" | "update"; rows: readonly Row[]; key: readonly string[]; checked?: boolean }
  | { type: "remove"; where?: SQL; limit?: number }
);

export type WriteOfRows = Extract<RowWrite, { rows: unknown }>;

export interface SourcePart {
  source: string;
  table: Table;
}

/** A change to a table itself. Sources only stage and swap; the rest is for `applySchema`. */
export type TableWrite = { table: Table } & (
  | { type: "stage" | "unstage" | "swap" | "create" }
  /** Makes the views and triggers that the store keeps on this table, if any. */
  | { type: "attach" }
  /** The view has the rows of all the parts, and the column `source` unless they have one. */
  | { type: "create-view"; parts: readonly SourcePart[] }
  /**
   * Makes or replaces a view whose columns never change. With `keep`, a view of that name may be a user's, and stays.
   */
  | { type: "define-view"; query: SQL; keep?: boolean }
  | { type: "drop-view" }
  /** Gives this table's name to another, which replaces it. */
  | { type: "take-over"; from: Table }
  /** Fails if the table has a row. */
  | { type: "drop-empty" }
  | { type: "add-column"; column: ColumnShape }
  | { type: "add-index" | "drop-index"; index: IndexShape }
  /** Gives the table its declared shape, keeping these columns of every row. */
  | { type: "recreate"; keep: readonly string[] }
);

/** A change to the database, as data. The writes of a commit take effect in their order, all or none. */
export type Write = RowWrite | TableWrite;

/**
 * Adds rows. A row whose key is taken fails the commit.
 *
 * @example insert(entries, [{ seq: 1, text: "first" }])
 */
export function insert<T extends Table>(table: T, rows: Iterable<InferInsertModel<T>>): RowWrite {
  return { type: "insert", table, rows: [...rows] };
}

/**
 * Adds rows, each replacing the whole of the row that has its key. A field that is left out gets its default, or null.
 * Of rows with the same key the last counts. A clash on any other unique index fails the commit.
 *
 * @param options.key The fields of a unique index, to match on in place of the primary key.
 * @example upsert(accounts, [{ address, balance: "5" }])
 */
export function upsert<T extends Table>(
  table: T,
  rows: Iterable<InferInsertModel<T>>,
  options: { key?: readonly Field<T>[] } = {},
): RowWrite {
  return { type: "upsert", table, rows: [...rows], key: options.key ?? primaryKeyFields(table) };
}

/**
 * Sets the given fields of the rows that have the given key. A key that no row has is passed over.
 *
 * @example update(orders, "id", [{ id: 7, status: "filled" }])
 */
export function update<T extends Table>(
  table: T,
  key: Field<T> | readonly Field<T>[],
  rows: Iterable<Partial<InferInsertModel<T>>>,
): RowWrite {
  return { type: "update", table, rows: [...rows], key: typeof key === "string" ? [key] : key };
}

/**
 * Deletes the rows that match, or all. Give a `limit` where they may be many, since a commit has only seconds.
 *
 * @example remove(orders, eq(orders.status, "cancelled"), 10_000)
 */
export function remove(table: Table, where?: SQL, limit?: number): RowWrite {
  return { type: "remove", table, where, limit };
}

/**
 * Creates an empty copy of each table, in its declared shape, in place of any earlier copy. A rebuild fills the copies
 * while the tables go on answering.
 *
 * @example
 * await step.commit({ state, writes: stage(tables) });
 * await step.commit({ state, writes: staged([upsert(accounts, rows)]) });
 * await step.commit({ state, writes: swap(tables) });
 */
export function stage(tables: readonly Table[]): Write[] {
  const common = tables.find(ownershipOf);
  if (common) throw new Error(`${getTableName(common)} holds other sources' rows too, which a swap would delete.`);
  return tables.map((table) => ({ type: "stage", table }));
}

/** The same changes of rows, made to the staged copies. */
export function staged(writes: readonly Write[]): Write[] {
  return writes.map((write) => ({ ...write, staged: true }));
}

/**
 * Replaces each table with its staged copy. Views of it survive; indexes and triggers that were added by hand do not.
 */
export function swap(tables: readonly Table[]): Write[] {
  return tables.map((table) => ({ type: "swap", table }));
}

/** Discards the staged copies, if there are any. */
export function unstage(tables: readonly Table[]): Write[] {
  return tables.map((table) => ({ type: "unstage", table }));
}

/** False if each of the writes was given no rows, so that a commit can be saved. */
export function hasEffect(writes: readonly Write[] = []): boolean {
  return writes.some((write) => !("rows" in write) || write.rows.length > 0);
}
