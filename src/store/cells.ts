import { getTableColumns, getTableName, is, SQL } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { StoreError } from "./errors.ts";
import type { Cells } from "./store.ts";
import type { Row } from "./table.ts";
import { columnType } from "./user-tables/columns.ts";
import type { WriteOfRows } from "./write.ts";

// Turns the rows of a write into the values that a driver takes, in the same way for every store.

type NamedColumn = [field: string, column: SQLiteColumn];

/** Rows that give the same columns, and so fit one statement. */
export interface CellGroup {
  columns: SQLiteColumn[];
  rows: Cells;
}

function defaultValue(column: SQLiteColumn): unknown {
  return column.defaultFn?.() ?? column.default ?? column.onUpdateFn?.() ?? null;
}

function refuse(column: SQLiteColumn, value: unknown, reason: string): never {
  throw new StoreError("constraint", `${getTableName(column.table)}.${column.name} cannot hold ${value}: ${reason}.`);
}

function toCell(column: SQLiteColumn, value: unknown): unknown {
  // Drizzle is slow to ask about each cell, and leaves these as they are.
  if (value === null || (typeof value === "string" && column.columnType === "SQLiteText")) return value;
  if (Number.isFinite(value) && (column.columnType === "SQLiteInteger" || column.columnType === "SQLiteReal"))
    return value;

  const cell = column.mapToDriverValue(value);
  if (value instanceof SQL) refuse(column, "an SQL expression", "a write takes values");
  if (typeof cell === "number" && !Number.isFinite(cell)) refuse(column, cell, "it is not a finite number");
  if (typeof value === "bigint" && /^(int|numeric|real)/i.test(column.getSQLType())) {
    // The database would round it, or the driver would on the way back.
    if (!Number.isSafeInteger(Number(cell))) refuse(column, value, 'use text, or blob({ mode: "bigint" })');
  }
  return typeof cell === "bigint" ? String(cell) : cell;
}

/** One row for each key: the last of an upsert, and all of an update's merged in order. */
function distinctRows(write: WriteOfRows, columns: Record<string, SQLiteColumn>): readonly Row[] {
  if (write.type === "insert") return write.rows;
  const { type, table, rows, key } = write;
  const unknown = key.find((field) => !columns[field]);
  if (unknown || key.length === 0)
    throw new StoreError("schema", `${getTableName(table)} has no ${unknown ? `field ${unknown}` : "primary key"}.`);
  if (rows.length < 2) return rows;

  const keyCell = (row: Row, field: string) => toCell(columns[field] as SQLiteColumn, row[field] ?? null);
  function identify(row: Row): unknown {
    const cells = key.map((field) => keyCell(row, field));
    // As in SQL, a null equals nothing: such a row is yet to be given its key.
    if (cells.includes(null)) return Symbol();
    return cells.length === 1 && typeof cells[0] !== "object" ? cells[0] : JSON.stringify(cells);
  }

  const byKey = new Map<unknown, Row>();
  for (const row of rows) {
    const identity = identify(row);
    const earlier = type === "update" && byKey.get(identity);
    const given = earlier && Object.entries(row).filter(([, value]) => value !== undefined);
    byKey.set(identity, given ? { ...earlier, ...Object.fromEntries(given) } : row);
  }
  return [...byKey.values()];
}

function encodeChecked(rows: readonly Row[], byField: Record<string, SQLiteColumn>): CellGroup {
  const fields = Object.entries(byField).map(([field, column]) => ({ field, encode: columnType(column).encode }));
  return {
    columns: Object.values(byField),
    rows: rows.map((row) => fields.map(({ field, encode }) => (row[field] === null ? null : encode(row[field])))),
  };
}

export function cellGroups(write: WriteOfRows): CellGroup[] {
  const byField = getTableColumns(write.table);
  if (write.checked) return [encodeChecked(write.rows, byField)];
  const writable: NamedColumn[] = Object.entries(byField).filter(([, column]) => !column.generated);
  // An update keeps the columns that a row leaves out. Otherwise only those that the database fills in are left out.
  const optional = writable.filter(([, column]) =>
    write.type === "update"
      ? !column.onUpdateFn
      : is(column.default, SQL) || (column.primary && column.hasDefault && defaultValue(column) === null),
  );
  const omitted = (row: Row) => optional.filter(([field]) => row[field] === undefined);
  const distinct = distinctRows(write, byField);
  const varies = optional.some(([field]) => distinct.some((row) => row[field] === undefined));
  const groups = Map.groupBy(distinct, (row) => varies && String(omitted(row).map(([field]) => field)));

  return [...groups.values()].map((rows) => {
    const left = omitted(rows[0] as Row);
    const given = writable.filter((named) => !left.includes(named));
    const fill = (column: SQLiteColumn) => (write.type === "update" ? column.onUpdateFn?.() : defaultValue(column));
    return {
      columns: given.map(([, column]) => column),
      rows: rows.map((row) =>
        given.map(([field, column]) => toCell(column, row[field] === undefined ? fill(column) : row[field])),
      ),
    };
  });
}
