import type { BatchItem } from "drizzle-orm/batch";
import type { SQLiteColumn as Column } from "drizzle-orm/sqlite-core";
import type { z } from "zod";
import type { Coverage } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { Database } from "../../store/database.ts";
import type { PageRequest, Value } from "../../store/page.ts";
import type { Table } from "../../store/table.ts";

export type Queries = readonly BatchItem<"sqlite">[];

export type Results<Batch extends Queries> = { -readonly [Index in keyof Batch]: Batch[Index]["_"]["result"] };

export interface Filter {
  column: Column;
  /** From the parameter's text to the value, or the values, that the column may have. */
  schema: z.ZodType<Value | Value[] | undefined>;
}

/** Two parameters that bound the first sort column, both included. Their schemas give whole numbers. */
export interface RangeParameters {
  from: readonly [name: string, schema: z.ZodType<number | undefined>];
  to: readonly [name: string, schema: z.ZodType<number | undefined>];
  /**
   * Set if they are positions of the source, such as ledgers: a row's key is then its position times this, plus its
   * place in that position. An answer is complete if those positions are stored.
   */
  keysPerPosition?: number;
}

/** A table, served in pages as `{items, next, freshness}`. The server makes its route and its OpenAPI description. */
export interface List<T extends Table = Table, Related extends Queries = Queries> {
  /** Such as `/v1/markets/{id}/history`. A name in braces is one of `filters`. */
  path: string;
  summary: string;
  /** The id of the source that writes the table. If that source is private, the route needs a token. */
  source: string;
  /** Its primary key has one column. */
  table: T;
  /** Orders the rows ahead of the primary key. Each index that a filter uses must end with it. */
  sortBy?: Column;
  order: "asc" | "desc";
  /** Whether `order=` may choose the other. */
  reversible?: boolean;
  /** By parameter, the most selective first. Each needs an index. */
  filters: Record<string, Filter>;
  allValues?: PageRequest["allValues"];
  range?: RangeParameters;
  /** For a table that sources share: the keys of each begin at its number times this. It needs a `range`. */
  keysPerSource?: number;
  /** How many rows a request looks at for the filters that its index does not cover. Default 2,000. */
  maxScanned?: number;
  /** The table is the raw log, which stays whole while the tables derived from it are partial. */
  raw?: boolean;
  /** The coverage that an answer depends on, if the parameters ask for only part of the source's. */
  coverage?(view: SourceView, parameters: Record<string, unknown>): Coverage;
  /** Describes an item. */
  item: z.ZodType;
  /** Replaces the query for a page's rows, where a filter has to look in a second table. */
  select?(db: Database, request: PageRequest): BatchItem<"sqlite">;
  /** With `select`, for a stream's raw log: whether a row of the archive belongs to the page. By default the filters say. */
  matches?(row: T["$inferSelect"], request: PageRequest): boolean;
  /** What `present` needs besides the rows. It is read from the same snapshot. */
  related?(db: Database): Related;
  /** The items of a page. It may leave rows out. By default the items are the rows. */
  present?(
    rows: T["$inferSelect"][],
    context: { view: SourceView; related: Results<Related>; parameters: Record<string, unknown> },
  ): unknown[];
}

/**
 * Declares a list, for the `lists` of a source or a plugin.
 *
 * @example
 * defineList({
 *   path: "/v1/transfers",
 *   summary: "Transfers, newest first",
 *   source: "token",
 *   table: transfers,
 *   order: "desc",
 *   filters: { to: { column: transfers.to, schema: z.string().optional() } },
 *   item: z.object({ id: z.int(), to: z.string(), amount: z.string() }),
 * });
 */
export function defineList<T extends Table, const Related extends Queries = []>(list: List<T, Related>): List {
  return list as List;
}
