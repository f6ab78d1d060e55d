import { memoize } from "es-toolkit";
import { suggest } from "../../core/nearest.ts";
import type { Row, Table } from "../table.ts";
import { COLUMN_TYPES, type ColumnType } from "./column-types.ts";
import { refuseValue, ValueError } from "./columns.ts";
import { tableDefinition } from "./table.ts";

/**
 * Checks what a handler gives, so that a bad value fails in the handler and not in the commit. Each gives a new object,
 * with the values as they will be read back: hex in lower case, JSON copied. Each throws a `ValueError`.
 */
export interface RowChecks {
  /** A whole row, with defaults and nulls filled in. */
  row(values: Row): Row;
  /** The key's fields alone. Any others are passed over. */
  key(values: Row): Row;
  /** The fields that are given, and not undefined. */
  fields(values: Row): Row;
}

/** Of a declared table, or of a stored one. */
export const rowChecks: (table: Table) => RowChecks = memoize((table: Table) => {
  const { name, columns, key } = tableDefinition(table);
  const checks = Object.entries(columns).map(([field, column]) => {
    const type: ColumnType = COLUMN_TYPES[column.type];
    const label = `${name}.${field}`;
    function accept(given: unknown): unknown {
      const value = given === undefined ? column.default : given;
      if (value !== undefined && value !== null) return type.accept(value) ?? refuseValue(label, type, value);
      if (column.notNull) throw new ValueError(`${label} needs a value, and got ${given}.`);
      return null;
    }
    return { field, accept };
  });
  const byField = new Map(checks.map(({ field, accept }) => [field, accept]));
  const keyChecks = checks.filter(({ field }) => key.includes(field));

  function refuseField(field: string): never {
    throw new ValueError(`${name} has no column ${field}. ${suggest(field, [...byField.keys()])}`);
  }

  function pick(some: typeof checks, values: Row): Row {
    const row: Row = {};
    for (const { field, accept } of some) row[field] = accept(values[field]);
    return row;
  }

  return {
    // As in Ponder, a field that is no column is passed over, so that `{ id, ...event.args }` can be inserted.
    row: (values) => pick(checks, values),
    key: (values) => pick(keyChecks, values),
    fields(values) {
      const row: Row = {};
      for (const field in values) {
        if (values[field] !== undefined) row[field] = (byField.get(field) ?? refuseField(field))(values[field]);
      }
      return row;
    },
  };
});
