// A user's table. Each source that lists it stores its rows in a table of its own, so that it is rebuilt and rolled back
// alone. The declared table is the view that joins those.
import { type BuildColumns, getTableColumns } from "drizzle-orm";
import * as sqlite from "drizzle-orm/sqlite-core";
import { mapValues, memoize, uniq, uniqBy } from "es-toolkit";
import { engineTable, markPart, type Table } from "../table.ts";
import { type ColumnBuilders, columnBuilders } from "./columns.ts";
import { type ColumnDefinition, readDefinition, type TableDefinition } from "./definition.ts";
import { type ColumnRef, columnRef, type IndexDefinition, type KeyDefinition } from "./indexes.ts";

type Builders = Record<string, sqlite.SQLiteColumnBuilderBase>;
type Extra = IndexDefinition | KeyDefinition;
type Extras = Record<string, Extra> | readonly Extra[];
type Flat<T> = { [Field in keyof T]: T[Field] } & {};

type FieldsOfKey<Member> = Member extends KeyDefinition<infer Field> ? Field : never;
type KeyFields<Columns extends Builders, Given extends Extras> =
  | {
      [Field in keyof Columns & string]: Columns[Field]["_"] extends { isPrimaryKey: true } ? Field : never;
    }[keyof Columns & string]
  | FieldsOfKey<Given extends readonly Extra[] ? Given[number] : Given[keyof Given]>;

type WithKeyNotNull<Columns extends Builders, Key> = {
  [Field in keyof Columns]: Field extends Key ? Columns[Field] & { _: { notNull: true } } : Columns[Field];
};

/** Any table that `table` made. */
export type UserTable = Table & { readonly $key: string };

export type DeclaredTable<
  Name extends string,
  Columns extends Builders,
  Key extends string,
> = sqlite.SQLiteTableWithColumns<{
  name: Name;
  schema: undefined;
  columns: BuildColumns<Name, WithKeyNotNull<Columns, Key>, "sqlite">;
  dialect: "sqlite";
}> & {
  /** Only a type: the fields of the primary key. */
  readonly $key: Key;
} & ("source" extends keyof Columns ? unknown : { readonly source: SourceColumn<Name> });

type SourceColumn<Name extends string> = BuildColumns<
  Name,
  { source: ReturnType<ColumnBuilders["text"]> & { _: { notNull: true } } },
  "sqlite"
>["source"];

/** A row as it is read. */
export type TableRow<T extends UserTable> = T["$inferSelect"];

/** A row to insert, which may leave out a column that can be null or has a default. */
export type TableInsert<T extends UserTable> = T["$inferInsert"];

export type TableKey<T extends UserTable> = Flat<Pick<TableRow<T>, T["$key"] & keyof TableRow<T>>>;

/** Any fields but those of the key. */
export type TableUpdate<T extends UserTable> = Flat<Partial<Omit<TableRow<T>, T["$key"]>>>;

const definitions = new WeakMap<object, TableDefinition>();

export const isUserTable = (value: unknown): value is UserTable => definitions.has(value as object);

/** Of a declared table, or of a stored one. */
export const tableDefinition = (table: Table): TableDefinition => definitions.get(table) as TableDefinition;

function buildColumn({ type, sqlName, notNull, default: fallback }: ColumnDefinition) {
  const builder = columnBuilders()[type](sqlName);
  if (notNull) builder.notNull();
  if (fallback !== undefined) builder.default(fallback as never);
  return builder;
}

/** Each index ends with the key, so that it gives the rows of a page in one order. The key's own needs no twin. */
export function storedIndexes({ key, indexes }: TableDefinition): string[][] {
  return uniqBy([key, ...indexes.map((fields) => uniq([...fields, ...key]))], String).slice(1);
}

function build(create: typeof engineTable, name: string, definition: TableDefinition): Table {
  const built: Table = create(name, mapValues(definition.columns, buildColumn), (columns) => {
    const on = (fields: string[]) => fields.map((field) => columns[field]) as unknown as [sqlite.SQLiteColumn];
    return [
      sqlite.primaryKey({ columns: on(definition.key) }),
      ...storedIndexes(definition).map((fields) => sqlite.index([name, ...fields].join("_")).on(...on(fields))),
    ];
  });
  definitions.set(built, definition);
  return built;
}

/**
 * Declares a table for handlers to write. It is a Drizzle table, so your own routes can select from it.
 *
 * @example
 * const account = table(
 *   "account",
 *   (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
 *   (c) => ({ byBalance: index().on(c.balance) }),
 * );
 */
export function table<Name extends string, Columns extends Builders, const Given extends Extras = []>(
  name: Name,
  columns: (t: ColumnBuilders) => Columns,
  indexes?: (c: { [Field in keyof Columns & string]: ColumnRef<Field> }) => Given,
): DeclaredTable<Name, Columns, KeyFields<Columns, Given>> {
  const builders: Builders = (typeof columns === "function" ? columns(columnBuilders()) : columns) ?? {};
  const extras = indexes?.(mapValues(builders, (_, field) => columnRef(field)) as never) ?? [];
  const definition = readDefinition(
    name,
    builders,
    "kind" in extras && "columns" in extras ? [extras as never] : Object.values(extras),
  );
  const declared = build(sqlite.sqliteTable, definition.sqlName, definition);
  // It is not among the columns that Drizzle knows of, so that rows have the same type in handlers and in routes.
  const { source } = sqlite.sqliteTable(definition.sqlName, { source: columnBuilders().text().notNull() });
  return Object.assign(declared, { source }, getTableColumns(declared)) as never;
}

const storedTables = memoize((declared: UserTable) =>
  memoize((source: string) => {
    const definition = tableDefinition(declared);
    // A source's id has no underscore, so no two pairs give the same name.
    const nameFor = (id: string) => `rows_${id}_${definition.sqlName}`;
    const stored = build(engineTable, nameFor(source), definition);
    return markPart(stored, { view: definition.sqlName, underId: (id) => storedTable(declared, id) });
  }),
);

/** The table that holds one source's rows of a declared table. It has the same fields, and is always the same object. */
export function storedTable<T extends UserTable>(declared: T, source: string): T {
  return storedTables(declared)(source) as T;
}
