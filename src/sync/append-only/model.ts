// Projected tables that only gain rows. Their final rows are archived, and with `retain` the old ones leave the store.
import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { suggest } from "../../core/nearest.ts";
import { duration } from "../../core/time.ts";
import type { PrunedRows } from "../../runtime/source.ts";
import type { RowCache } from "../../store/row-cache.ts";
import type { Row, Table } from "../../store/table.ts";
import type { Journal } from "./journal.ts";

/** For a table whose rows say where in the stream they come from. */
export interface KeyOrder {
  /** The first field of the primary key: an integer that is the row's position times `keysPerPosition`, plus less. */
  key: string;
  /** Default 1. */
  keysPerPosition?: number;
  /** In Unix seconds. */
  time(row: Row): number;
}

export interface AppendOnlyTable {
  /** As the archive lists it, and as `retain` names it. */
  name: string;
  table: Table;
  /** A table with a journal may turn out to be updated, and then leaves the archive. */
  order: KeyOrder | { journal: Journal };
  /** In seconds. Rows that are this much older than the stream's newest position leave the store. */
  retain?: number;
  /** Adds to the commit that deletes these rows whatever the projection must still know of them. */
  onPrune?(pruned: readonly Row[], rows: RowCache): void;
}

export interface TableProgress {
  /** The archive holds the rows of all positions before this. */
  until: number;
  /** A row has been updated or deleted. */
  updated?: true;
  pruned?: PrunedRows;
  /** The `retain` by which rows were last pruned. */
  retain?: number;
}

/** One making of the tables, which lasts until a rebuild replaces them. */
export interface Build {
  /** The archive's note has it too, so that files of another build are never taken for this one's. */
  id: string;
  tables: Record<string, TableProgress>;
}

export interface AppendOnlyState {
  live: Build;
  /** Of the rebuild under way. */
  staged?: Build;
  /** The archive holds rows that the tables no longer do, which must not wait for the next cycle. */
  isOutdated?: boolean;
  /** Tables that keep all their rows despite `retain`, since this version of the projection needs old ones. */
  kept?: { version: string | undefined; tables: string[] };
}

export const newBuild = (): Build => ({ id: crypto.randomUUID(), tables: {} });

/** The projection has looked for a row that may have left the store. */
export class PrunedRowError extends Error {
  override name = "PrunedRowError";
  readonly table: string;

  constructor(table: string) {
    super(`A row of ${table} was looked for that may have left the store.`);
    this.table = table;
  }
}

/** A source's option `retain`: by table, how long its rows stay in the store. */
export const retainSchema = z
  .record(z.string(), duration, 'expected a duration for each table, such as { transfer: "30d" }')
  .default({});

export function withRetain(tables: readonly AppendOnlyTable[], retain: Record<string, number>): AppendOnlyTable[] {
  const names = tables.map(({ name }) => name);
  const unknown = Object.keys(retain).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    throw new ConfigError(
      `retain names ${unknown}, which is no table that is only appended to. ${suggest(unknown, names)}`,
    );
  }
  const seconds = new Map(Object.entries(retain));
  return tables.map((table) => ({ ...table, retain: seconds.get(table.name) }));
}
