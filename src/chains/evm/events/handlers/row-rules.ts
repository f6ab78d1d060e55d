import { memoize } from "es-toolkit";
import { suggest } from "../../../../core/nearest.ts";
import type { Row, Table } from "../../../../store/table.ts";
import { type RowChecks, rowChecks } from "../../../../store/user-tables/rows.ts";
import { isUserTable, tableDefinition, type UserTable } from "../../../../store/user-tables/table.ts";
import { MisuseError } from "./invocation.ts";

/** What `context.db` needs to know of a declared table, worked out once. */
export interface RowRules extends Pick<RowChecks, "row" | "key"> {
  table: UserTable;
  name: string;
  keyFields: readonly string[];
  hasJson: boolean;
  patch(values: Row): Row;
  /** For a handler to keep, or to change. */
  copy(row: Row): Row;
  describeKey(row: Row): string;
}

const show = (value: unknown): string => (typeof value === "string" ? JSON.stringify(value) : String(value));

const rowRules = memoize((table: UserTable): RowRules => {
  const { name, key: keyFields, columns } = tableDefinition(table);
  const checks = rowChecks(table);
  const hasJson = Object.values(columns).some(({ type }) => type === "json");

  const ofObject = (what: string, check: (values: Row) => Row) => (values: Row) => {
    if (values instanceof Promise) throw new MisuseError(`${what} of ${name} is a promise: await it first`);
    if (typeof values === "object" && values !== null) return check(values);
    throw new MisuseError(`${what} of ${name} must be an object of its columns, not ${show(values)}`);
  };
  return {
    table,
    name,
    keyFields,
    hasJson,
    row: ofObject("A row", checks.row),
    key: ofObject("A key", checks.key),
    patch: ofObject("The change to a row", checks.fields),
    copy: hasJson ? (row) => structuredClone(row) : (row) => ({ ...row }),
    describeKey: (row) => keyFields.map((field) => `${field} ${show(row[field])}`).join(" and "),
  };
});

/** Finds the rules for one of these tables, and refuses any other. */
export function rulesAmong(tables: readonly UserTable[]): (table: Table) => RowRules {
  const all = new Map<Table, RowRules>(tables.map((table) => [table, rowRules(table)]));
  function refuse(table: Table): never {
    if (isUserTable(table))
      throw new MisuseError(`${tableDefinition(table).name} is not among the source's \`tables\``);
    const names = [...all.values()].map(({ name }) => name);
    throw new MisuseError(`Expected what table() gives, not ${show(table)}. ${suggest(String(table), names)}`);
  }
  return (table) => all.get(table) ?? refuse(table);
}
