import type { ColumnDataType } from "drizzle-orm";
import { customType, sqliteTable } from "drizzle-orm/sqlite-core";
import { type ColumnShape, describeTable, type TableShape } from "./shape.ts";
import type { Table } from "./table.ts";

function plainColumn({ name, type, holds }: ColumnShape) {
  const column = customType({ dataType: () => type })(name);
  Reflect.get(column, "config").dataType = holds as ColumnDataType;
  return column;
}

/** The columns that a row gives. The database computes the others. */
export const writableColumns = ({ columns }: TableShape): ColumnShape[] =>
  columns.filter(({ generated }) => !generated);

/** A table that is known only by its shape. Its rows are arrays of cells, which pass through unchanged. */
export function tableOfShape(shape: TableShape): Table {
  const table = sqliteTable(shape.name, Object.fromEntries(writableColumns(shape).map(plainColumn).entries()));
  // Drizzle has no way to take an index or a check as text, so the shape cannot be derived again.
  Reflect.get(describeTable, "cache").set(table, shape);
  return table;
}
