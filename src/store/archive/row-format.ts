// The rows of a Drizzle table as the archive's cells.
import { getTableColumns, is, SQL } from "drizzle-orm";
import { type SQLiteColumn, SQLiteTextJson } from "drizzle-orm/sqlite-core";
import { identity, memoize } from "es-toolkit";
import { bytesToHex, type Hex, hexToBytes } from "viem";
import { toJson } from "../../core/json.ts";
import type { Row, Table } from "../table.ts";
import { isUserTable, tableDefinition } from "../user-tables/table.ts";
import type { Cells, Column, ColumnType } from "./parquet.ts";

interface Conversion {
  type: ColumnType;
  toCell(value: never): unknown;
  toValue(cell: never): unknown;
}

const asItIs = (type: ColumnType): Conversion => ({ type, toCell: identity, toValue: identity });

/** By Drizzle's `dataType`, or by the type of a column of `table()`. */
const CONVERSIONS: Record<string, Conversion> = {
  text: asItIs("text"),
  hex: asItIs("text"),
  integer: asItIs("integer"),
  real: asItIs("real"),
  boolean: asItIs("boolean"),
  bigint: { type: "text", toCell: String, toValue: BigInt },
  // As in the API, a bigint within JSON becomes a decimal string.
  json: { type: "text", toCell: toJson, toValue: JSON.parse },
  date: {
    type: "time",
    toCell: (date: Date) => date.getTime() / 1000,
    toValue: (s: number) => new Date(Math.round(s * 1000)),
  },
};

function conversionOf(column: SQLiteColumn, declaredType = column.dataType as string): Conversion {
  const known = CONVERSIONS[declaredType];
  if (known) return known;
  const toDriver = (value: unknown) => column.mapToDriverValue(value);
  const fromDriver = (cell: unknown) => column.mapFromDriverValue(cell);
  const sqlType = column.getSQLType();
  if (sqlType === "blob") {
    const toCell = (value: unknown) => bytesToHex(toDriver(value) as Uint8Array);
    return { type: "text", toCell, toValue: (hex: Hex) => fromDriver(hexToBytes(hex)) };
  }
  const type = /^int/i.test(sqlType) ? "integer" : sqlType === "real" || declaredType === "number" ? "real" : "text";
  return { type, toCell: type === "text" ? (value) => String(toDriver(value)) : toDriver, toValue: fromDriver };
}

export interface RowFormat<T = Row> {
  /** Under their names in SQL. */
  columns: Column[];
  toCells(row: T): Cells;
  toRow(cells: Cells): T;
}

export interface TableFormat<T = Row> extends RowFormat<T> {
  /** For a look at a few fields: each is converted only when it is read. */
  toLazyRow(cells: Cells): T;
  /** From the values that the store gives for all columns. JSON stays text. */
  storedToCells(values: readonly unknown[]): Cells;
}

const CELLS = Symbol("cells");

export const rowFormat: <T = Row>(table: Table) => TableFormat<T> = memoize((table: Table): TableFormat<never> => {
  const declared = isUserTable(table) ? tableDefinition(table).columns : {};
  const fields = Object.entries(getTableColumns(table)).map(([field, column], index) => {
    const { type, toCell, toValue } = conversionOf(column, declared[field]?.type);
    // A file that is older than a column lacks it, where the store has filled in the default.
    const absent = column.notNull && !is(column.default, SQL) ? (column.default ?? null) : null;
    const read = (cells: Cells) => (cells[index] === null ? absent : toValue(cells[index] as never));
    const fromStore = is(column, SQLiteTextJson)
      ? identity
      : (value: unknown) => toCell(column.mapFromDriverValue(value) as never);
    return { field, column, type, toCell, read, fromStore };
  });
  const lazyRow = {};
  for (const { field, read } of fields) {
    Object.defineProperty(lazyRow, field, {
      get() {
        return read(this[CELLS]);
      },
    });
  }
  return {
    columns: fields.map(({ column, type }) => ({ name: column.name, type, optional: true })),
    toCells: (row: Row & { [CELLS]?: Cells }) =>
      row[CELLS] ?? fields.map(({ field, toCell }) => (row[field] == null ? null : toCell(row[field] as never))),
    storedToCells: (values) =>
      fields.map(({ fromStore }, index) => (values[index] === null ? null : fromStore(values[index]))),
    toRow(cells) {
      const row: Row = {};
      for (const { field, read } of fields) row[field] = read(cells);
      return row as never;
    },
    toLazyRow(cells) {
      const row = Object.create(lazyRow);
      row[CELLS] = cells;
      return row as never;
    },
  };
});
