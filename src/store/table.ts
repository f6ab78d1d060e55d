import { getTableColumns, getTableName } from "drizzle-orm";
import { getTableConfig, type SQLiteTable, sqliteTable, sqliteTableCreator } from "drizzle-orm/sqlite-core";
import { memoize } from "es-toolkit";

/** Tables are defined with Drizzle's `sqliteTable`, whichever store holds them. */
export type Table = SQLiteTable;

/** By field: the names in the table's definition, not those in SQL. */
export type Row = Record<string, unknown>;

/** The fields of the table's primary key, in its order. */
export const primaryKeyFields: (table: Table) => string[] = memoize(
  (table: Table) => {
    const { columns, primaryKeys } = getTableConfig(table);
    const key = primaryKeys[0]?.columns ?? columns.filter(({ primary }) => primary);
    const fields = Object.entries(getTableColumns(table));
    return key.flatMap(({ name }) => fields.filter(([, column]) => column.name === name).map(([field]) => field));
  },
  // The cache is weak, since a route may make a table for one query.
  { cache: new WeakMap() as Map<Table, string[]> },
);

/** Begins the name of every table of the engine's own, and of no other. */
export const RESERVED_PREFIX = "tidemark_";

export const RESERVED_NAME = new RegExp(`^(${RESERVED_PREFIX}|sqlite_|_cf_|d1_migrations$|observations$)`, "i");

/** `sqliteTable` for a table of the engine's own. */
export const engineTable = sqliteTableCreator((name) => RESERVED_PREFIX + name);

export const isEngineTable = (table: Table): boolean =>
  getTableName(table) === RESERVED_PREFIX + Reflect.get(table, Symbol.for("drizzle:BaseName"));

/** A table that is known only by its name. Its rows can be counted and removed. */
export const tableNamed = (name: string): Table => sqliteTable(name, {});

export const stagedName = (table: Table): string => `${RESERVED_PREFIX}staged_${getTableName(table)}`;

/** How a row tells which source it belongs to. `column` is the name in SQL. */
export type Ownership =
  | { column: string; holds: "id" | "number" }
  /** A source's rows have the keys from `number * keysPerSource` up to the next source's. */
  | { column: string; holds: "key"; keysPerSource: number };

const ownerships = new WeakMap<Table, Ownership>();

/**
 * Marks a table that holds the rows of several sources, so that `tidemark drop` can tell them apart.
 *
 * @example const undo = shared(engineTable("undo", { source: integer(), … }), { column: "source", holds: "number" });
 */
export function shared<T extends Table>(table: T, ownership: Ownership): T {
  ownerships.set(table, ownership);
  return table;
}

export const ownershipOf = (table: Table): Ownership | null => ownerships.get(table) ?? null;

/**
 * A table that holds one source's rows of a view, which joins the parts of all sources under the name that users know.
 */
export interface Part {
  view: string;
  /** The same table, as a source with another id has it. */
  underId(source: string): Table;
}

const parts = new WeakMap<Table, Part>();

export function markPart(table: Table, part: Part): Table {
  parts.set(table, part);
  return table;
}

export const asPart = (table: Table): Part | undefined => parts.get(table);

/**
 * An engine table of which each source has its own, so that a rebuild can swap it. The view `tidemark_<name>` joins them.
 *
 * @param build Makes the table under the name that it is given.
 */
export function tablePerSource<T extends Table>(name: string, build: (name: string) => T): (source: string) => T {
  const tableOf: (source: string) => T = memoize(
    (source: string) => markPart(build(`${name}_${source}`), { view: RESERVED_PREFIX + name, underId: tableOf }) as T,
  );
  return tableOf;
}
