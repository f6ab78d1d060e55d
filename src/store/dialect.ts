import type { Column } from "drizzle-orm";
import { SQLiteAsyncDialect } from "drizzle-orm/sqlite-core";

/** Compiles Drizzle's queries. Each store extends it with its own way of writing parameters. */
export class BaseDialect extends SQLiteAsyncDialect {
  /** Drizzle's own remembers columns by their table's name, and fails on a second table of that name. */
  readonly casing = { getColumnCasing: ({ name }: Column): string => name };
}
