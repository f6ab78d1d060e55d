// Checks what was given to `table`.
import { is, SQL } from "drizzle-orm";
import { SQLiteColumnBuilder } from "drizzle-orm/sqlite-core";
import { mapValues, uniq } from "es-toolkit";
import { ConfigError } from "../../core/errors.ts";
import { RESERVED_NAME } from "../table.ts";
import { COLUMN_TYPES, type ColumnType, type ColumnTypeName } from "./column-types.ts";
import type { IndexDefinition, KeyDefinition } from "./indexes.ts";

export interface ColumnDefinition {
  sqlName: string;
  type: ColumnTypeName;
  notNull: boolean;
  default?: unknown;
}

/** Plain data, so that two tables can be compared. */
export interface TableDefinition {
  /** As declared, and as the API has it. */
  name: string;
  sqlName: string;
  columns: Record<string, ColumnDefinition>;
  /** Fields, like those of each index. */
  key: string[];
  indexes: string[][];
}

/** D1 allows 100, and readers get `source` too. */
const MAX_COLUMNS = 99;

const TABLE_NAME = /^[a-z]\w{0,62}$/i;
const COLUMN_NAME = /^[a-z_$][\w$]{0,62}$/i;

/** Every row has these already, in SQLite or in Postgres. Both stores refuse all, so that a deployment can move. */
export const SYSTEM_COLUMNS = ["rowid", "tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"] as const;

/** Drizzle's tables or JavaScript's objects have the others. */
const RESERVED_FIELDS = [...SYSTEM_COLUMNS, "_", "getsql", "constructor", "__proto__", "$inferselect", "$inferinsert"];

/** Unlike es-toolkit's, it keeps underscores and leaves digits with their word: `_amount0In` is `_amount0_in`. */
export const snakeCase = (name: string): string =>
  name.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "_").toLowerCase();

function readColumn(table: string, field: string, builder: unknown): ColumnDefinition & { isKey: boolean } {
  const problem = (text: string) => new ConfigError(`The column ${table}.${field} ${text}.`);
  const config = is(builder, SQLiteColumnBuilder) ? Reflect.get(builder, "config") : undefined;
  const typeName = config?.dataType as ColumnTypeName;
  const type: ColumnType | undefined = COLUMN_TYPES[typeName];
  if (!type || config.columnType !== "SQLiteCustomColumn") {
    throw problem(`is not one of t.${Object.keys(COLUMN_TYPES).join("(), t.")}()`);
  }
  const sqlName: string = config.name || snakeCase(field);
  if (![field, sqlName].every((name) => COLUMN_NAME.test(name) && !RESERVED_FIELDS.includes(name.toLowerCase()))) {
    throw problem(
      "needs another name: up to 63 letters, digits and underscores, no digit first, and not a reserved word",
    );
  }
  if (config.defaultFn || config.onUpdateFn || config.generated || is(config.default, SQL)) {
    throw problem("is computed, which a replay might do differently: give it a fixed default, or set it in a handler");
  }
  if (config.isUnique) throw problem("is unique(), which only the primary key can be");
  const fallback = config.default == null ? undefined : type.accept(config.default);
  if (config.default != null && fallback === undefined) throw problem(`has a default that is not ${type.expected}`);
  return { sqlName, type: typeName, notNull: config.notNull, default: fallback, isKey: config.primaryKey };
}

export function readDefinition(
  name: string,
  builders: Record<string, unknown>,
  extras: readonly (IndexDefinition | KeyDefinition)[],
): TableDefinition {
  const problem = (text: string) => new ConfigError(`The table ${JSON.stringify(name)} ${text}.`);
  if (typeof name !== "string" || !TABLE_NAME.test(name)) {
    throw problem("needs another name: a letter, and then up to 62 letters, digits and underscores");
  }
  const sqlName = snakeCase(name);
  if (RESERVED_NAME.test(sqlName)) throw problem("has a name that is reserved: choose another");

  const columns = mapValues(builders, (builder, field) => readColumn(name, field, builder));
  const entries = Object.entries(columns);
  if (entries.length > MAX_COLUMNS) throw problem(`has ${entries.length} columns, and the limit is ${MAX_COLUMNS}`);
  for (const [inSql, same] of Map.groupBy(entries, ([, column]) => column.sqlName.toLowerCase())) {
    if (same.length > 1)
      throw problem(`has ${same.map(([field]) => field).join(" and ")}, both ${inSql} in SQL: rename one`);
  }

  if (!extras.every((extra) => Array.isArray(extra?.columns) && extra.columns.length > 0)) {
    throw problem("has something in its third argument that is neither index().on(c.a) nor primaryKey({ columns })");
  }
  if (extras.some((extra) => extra.columns.some((ref) => !columns[ref?.field]))) {
    throw problem(
      `has an index or key on something that is not one of its columns: ${Object.keys(columns).join(", ")}`,
    );
  }
  const listed = (kind: string) =>
    extras.filter((extra) => extra.kind === kind).map((extra) => uniq(extra.columns.map(({ field }) => field)));
  const keys = [...entries.filter(([, { isKey }]) => isKey).map(([field]) => [field]), ...listed("key")];
  const [key] = keys;
  if (!key || keys.length > 1) {
    const advice = "mark one column with .primaryKey(), or name several in primaryKey({ columns: [c.a, c.b] })";
    throw problem(`has ${key ? "more than one" : "no"} primary key: ${advice}`);
  }
  const indexes = listed("index");
  const unordered = [...key, ...indexes.flat()].find((field) => columns[field]?.type === "json");
  if (unordered) throw problem(`has a key or index on ${unordered}, but JSON has no order: copy the part to a column`);

  return {
    name,
    sqlName,
    columns: mapValues(columns, ({ isKey: _, ...column }, field) => ({
      ...column,
      notNull: column.notNull || key.includes(field),
    })),
    key,
    indexes,
  };
}
