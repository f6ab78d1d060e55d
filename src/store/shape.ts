import { Column, getTableColumns, is, SQL, sql } from "drizzle-orm";
import { getTableConfig, type SQLiteColumn } from "drizzle-orm/sqlite-core";
import { memoize, sortBy } from "es-toolkit";
import { bytesToHex } from "viem";
import { BaseDialect } from "./dialect.ts";
import { asPart, primaryKeyFields, type Table } from "./table.ts";

export interface ColumnShape {
  name: string;
  /** As SQLite has it: `integer`, `real`, `text`, `blob` or `numeric`. */
  type: string;
  /** What the program sees, such as `json` or `boolean`. */
  holds: string;
  notNull: boolean;
  /** An SQL literal, or an expression in parentheses. */
  default: string | null;
  /** The expression that computes the column. */
  generated: string | null;
}

export interface IndexShape {
  name: string;
  unique: boolean;
  /** The columns in parentheses, and the `WHERE` of a partial index. */
  definition: string;
}

export interface TableShape {
  name: string;
  columns: ColumnShape[];
  primaryKey: string[];
  indexes: IndexShape[];
  checks: string[];
  /** The view that the table is a part of, if any. */
  view?: string;
}

const dialect = new BaseDialect();

/** With its values written out, and its columns not qualified by their table. */
const print = (expression: SQL): string => dialect.sqlToQuery(sql`${expression}`.inlineParams(), "indexes").sql;

function defaultClause(column: SQLiteColumn): string | null {
  if (column.default === undefined || column.default === null) return null;
  if (is(column.default, SQL)) return `(${print(column.default)})`;
  const value = column.mapToDriverValue(column.default);
  if (value instanceof Uint8Array) return `X'${bytesToHex(value).slice(2)}'`;
  return print(sql`${typeof value === "bigint" ? String(value) : value}`);
}

function describeColumn(column: SQLiteColumn): ColumnShape {
  const computed = column.generated?.as;
  return {
    name: column.name,
    type: column.getSQLType().replace(/\(.*/, "").toLowerCase(),
    holds: column.dataType,
    notNull: column.notNull,
    default: defaultClause(column),
    generated: computed === undefined ? null : print(sql`${typeof computed === "function" ? computed() : computed}`),
  };
}

function describeIndex(name: string, unique: boolean, on: (SQLiteColumn | SQL)[], where?: SQL): IndexShape {
  const parts = on.map((part) => print(is(part, Column) ? sql`${sql.identifier(part.name)}` : part));
  return { name, unique, definition: `(${parts})${where ? ` WHERE ${print(where)}` : ""}` };
}

/** All of a table's definition that the database holds, as JSON. The same definition always gives the same. */
export const describeTable: (table: Table) => TableShape = memoize((table: Table) => {
  const { name, columns, indexes, uniqueConstraints, checks } = getTableConfig(table);
  const byField = getTableColumns(table);
  const view = asPart(table)?.view;
  const allIndexes = [
    ...indexes.map(({ config }) => describeIndex(config.name, config.unique, config.columns, config.where)),
    ...uniqueConstraints.map((unique) => describeIndex(unique.getName() ?? name, true, unique.columns)),
    ...columns
      .filter(({ isUnique }) => isUnique)
      .map((column) => describeIndex(`${column.uniqueName}`, true, [column])),
  ];
  return {
    name,
    columns: columns.map(describeColumn),
    primaryKey: primaryKeyFields(table).map((field) => `${byField[field]?.name}`),
    indexes: sortBy(allIndexes, ["name"]),
    checks: checks.map(({ value }) => print(value)),
    ...(view && { view }),
  };
});

/** Equal for two indexes that differ only in name, quoting, spacing or case. */
export function indexSignature({ unique, definition }: IndexShape): string {
  const plain = definition.replace(/('[^']*')|["`\s]|(\w+)/g, (_, text, word) => text ?? word?.toLowerCase() ?? "");
  return `${unique} ${plain}`;
}

/** SQLite's rule for the type that a column is declared with: https://sqlite.org/datatype3.html#affname */
export function affinity(declared: string) {
  if (/int/i.test(declared)) return "integer";
  if (/char|clob|text/i.test(declared)) return "text";
  if (/blob|^$/i.test(declared)) return "blob";
  return /real|floa|doub/i.test(declared) ? "real" : "numeric";
}
