import { type ColumnBaseConfig, getTableColumns, getTableName } from "drizzle-orm";
import * as pgCore from "drizzle-orm/pg-core";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { mapValues } from "es-toolkit";
import type { Table } from "../table.ts";
import { isUserTable } from "../user-tables/table.ts";
import { DEFAULT_SCHEMA } from "./definition.ts";
import { pgName } from "./names.ts";
import { typeOfColumn, unescapeJson, unescapeText } from "./values.ts";

type PgColumnOf<Column> = Column extends { _: infer Config extends SQLiteColumn["_"] }
  ? pgCore.PgColumn<Pick<Config, keyof ColumnBaseConfig<never, never>>>
  : never;

type ColumnsOf<T extends Table> = T["_"]["columns"] & Pick<T, "source" & keyof T>;

/** A table of `drizzle-orm/pg-core` whose rows have the same fields and types. */
export type PgTableOf<T extends Table> = pgCore.PgTableWithColumns<{
  name: T["_"]["name"];
  schema: string;
  columns: { [Field in keyof ColumnsOf<T>]: PgColumnOf<ColumnsOf<T>[Field]> };
  dialect: "pg";
}>;

function toPgColumn(column: SQLiteColumn) {
  const type = typeOfColumn(column);
  function toCell(value: unknown): unknown {
    // The driver has parsed JSON already.
    if (type === "json") return unescapeJson(JSON.stringify(value));
    if (type === "text") return unescapeText(String(value));
    return ["bigint", "boolean", "double precision"].includes(type) ? Number(value) : value;
  }
  const builder = pgCore.customType({
    dataType: () => type,
    toDriver: (value) => column.mapToDriverValue(value),
    fromDriver: (value) => column.mapFromDriverValue(toCell(value)),
  })(pgName(column.name));
  return column.notNull ? builder.notNull() : builder;
}

/**
 * One of your tables, or a preset's, for another service that reads Postgres with Drizzle.
 *
 * @example
 * const accounts = toPgTable(account);
 * await drizzle(url).select().from(accounts).where(gt(accounts.balance, 10n ** 18n));
 */
export function toPgTable<T extends Table>(table: T, { schema = DEFAULT_SCHEMA } = {}): PgTableOf<T> {
  const columns: Record<string, SQLiteColumn> = {
    ...getTableColumns(table),
    ...(isUserTable(table) && { source: Reflect.get(table, "source") }),
  };
  const create = schema === "public" ? pgCore.pgTable : pgCore.pgSchema(schema).table;
  return (create as pgCore.PgTableFn)(pgName(getTableName(table)), mapValues(columns, toPgColumn)) as never;
}
