import type { ColumnDataType } from "drizzle-orm";
import { customType, type SQLiteColumn } from "drizzle-orm/sqlite-core";
import { type Cell, COLUMN_TYPES, type ColumnType, type ColumnTypeName, type ColumnValues } from "./column-types.ts";

/** A column cannot hold a value, or a row lacks one. */
export class ValueError extends Error {
  override name = "ValueError";
}

function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 100));
  if (typeof value === "bigint") return `${value}n`.slice(0, 100);
  return typeof value === "object" || typeof value === "function" ? `this ${typeof value}` : String(value);
}

/** @param label Such as `account.balance`. */
export function refuseValue(label: string, { expected }: ColumnType, value: unknown): never {
  throw new ValueError(`${label} cannot hold ${show(value)}: it takes ${expected}.`);
}

/** A column of the type that gives and takes values as they are stored, unless it is given a `mapping`. */
export function cellColumn<Value = Cell>(
  typeName: ColumnTypeName,
  name: string,
  mapping?: { toDriver(value: Value): Cell; fromDriver(cell: Cell): Value },
) {
  const dataType = () => COLUMN_TYPES[typeName].sqlType;
  const made = customType<{ data: Value; driverData: Cell }>({ dataType, ...mapping })(name);
  // Drizzle calls every custom type "custom". The store goes by `dataType` to choose a column's type, and to see it change.
  Reflect.get(made, "config").dataType = typeName as ColumnDataType;
  return made;
}

function builder<Value>(typeName: ColumnTypeName, name = "") {
  const type: ColumnType = COLUMN_TYPES[typeName];
  return cellColumn<Value>(typeName, name, {
    toDriver: (value) => type.encode(type.accept(value) ?? refuseValue(`A ${typeName} column`, type, value)),
    fromDriver: (cell) => type.decode(cell) as Value,
  });
}

const column =
  <Name extends ColumnTypeName>(type: Name) =>
  (name?: string) =>
    builder<ColumnValues[Name]>(type, name);

/** The `t` of `table`. Each takes the column's name in SQL, which by default is the field's in snake case. */
export const columnBuilders = () => ({
  text: column("text"),
  integer: column("integer"),
  real: column("real"),
  boolean: column("boolean"),
  /** An address, a hash or any bytes. It is kept in lower case. */
  hex: column("hex"),
  /** Any int256 or uint256. */
  bigint: column("bigint"),
  /** It may hold bigints. It cannot be a key, or be indexed. */
  json: <Value = unknown>(name?: string) => builder<Value>("json", name),
});

export type ColumnBuilders = ReturnType<typeof columnBuilders>;

/** Of a column of a table that `table` made. */
export const typeName = (column: SQLiteColumn): ColumnTypeName => column.dataType as ColumnTypeName;

export const columnType = (column: SQLiteColumn): ColumnType => COLUMN_TYPES[typeName(column)];
