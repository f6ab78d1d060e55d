import { differenceBy, isEqual } from "es-toolkit";
import { ConfigError } from "../core/errors.ts";
import { type ColumnShape, describeTable, indexSignature, type TableShape } from "./shape.ts";
import type { StoredTable } from "./store.ts";
import type { Table } from "./table.ts";
import type { TableWrite } from "./write.ts";

// What turns a stored table into a declared one. These rules are the same for every store.

export interface TableChange {
  table: Table;
  stored: StoredTable;
  /** The declaration that the table was last made to fit, if that is known. */
  before: TableShape | undefined;
  /** A rebuild replaces the table when its shape changes, so it has only to stay readable until then. */
  isDerived: boolean;
  /** How to go on, if the change is refused. */
  advice: string;
}

const named = <Column extends { name: string }>(columns: readonly Column[] = [], name: string): Column | undefined =>
  columns.find((column) => column.name === name);

/** Why the rows that the table holds cannot be kept whole in its new shape. */
function* losses(shape: TableShape, { stored, before }: TableChange): Generator<string> {
  const label = (column: string) => `${shape.name}.${column}`;
  if (!isEqual(shape.primaryKey, stored.primaryKey)) {
    yield `the primary key of ${shape.name} would change from (${stored.primaryKey}) to (${shape.primaryKey})`;
  }
  for (const column of shape.columns) {
    const found = named(stored.columns, column.name);
    const held = named(before?.columns, column.name)?.holds ?? column.holds;
    if (found && (!found.isOfType(column) || held !== column.holds)) {
      yield `${label(column.name)} would change its type`;
    } else if (!found && column.notNull && !column.default && !column.generated) {
      yield `${label(column.name)} is new, cannot be null and has no default`;
    }
  }
  // A column that was added by hand can stay, unless no row could be written without it.
  for (const { name, notNull, hasDefault } of differenceBy(stored.columns, shape.columns, ({ name }) => name)) {
    if (named(before?.columns, name) || (notNull && !hasDefault)) yield `${label(name)} is no longer declared`;
  }
}

const isExpression = (column: ColumnShape): boolean => column.default?.startsWith("(") === true;

/** Whether a constraint or an expression changes, which takes a copy of the table. */
function needsCopy(shape: TableShape, { stored, before }: TableChange): boolean {
  const changed = shape.columns.some((column) => {
    const found = named(stored.columns, column.name);
    if (!found) return isExpression(column);
    const was = named(before?.columns, column.name) ?? column;
    if (found.notNull !== column.notNull && !shape.primaryKey.includes(column.name)) return true;
    return was.generated !== column.generated || (isExpression(column) && was.default !== column.default);
  });
  return changed || !isEqual(shape.checks, before?.checks ?? shape.checks);
}

/** Throws a `ConfigError` that names each table and column whose data would be lost. */
export function tableChanges(change: TableChange): TableWrite[] {
  const { table, stored, isDerived, advice } = change;
  const shape = describeTable(table);
  const problems = [...losses(shape, change)];
  const isCopied = needsCopy(shape, change);
  const isRemade = problems.length > 0 || isCopied;
  if (isRemade && !stored.hasRows)
    return [
      { type: "drop-empty", table },
      { type: "create", table },
    ];

  if (isRemade && !isDerived) {
    const undeclared = differenceBy(stored.columns, shape.columns, ({ name }) => name);
    if (problems.length === 0) problems.push(...undeclared.map(({ name }) => `${shape.name}.${name} is not declared`));
    if (problems.length > 0) {
      throw new ConfigError(
        `${shape.name} has rows, and the config would lose data: ${problems.join("; ")}. ${advice}`,
      );
    }
    const keep = shape.columns.filter(({ name, generated }) => !generated && named(stored.columns, name));
    return [{ type: "recreate", table, keep: keep.map(({ name }) => name) }];
  }

  // The old rows of a derived table have no value for a new column, and need not fit a new unique index.
  const keepsOldRows = isDerived && stored.hasRows;
  const relaxed = (column: ColumnShape) =>
    keepsOldRows && (!column.default || isExpression(column)) ? { ...column, notNull: false, default: null } : column;
  const columns = differenceBy(shape.columns, stored.columns, ({ name }) => name).map(relaxed);
  const added = differenceBy(shape.indexes, stored.indexes, indexSignature).filter(
    ({ unique }) => !(keepsOldRows && unique),
  );
  const dropped = differenceBy(stored.indexes, shape.indexes, indexSignature).filter(({ isOwn }) => isOwn);
  return [
    ...dropped.map((index) => ({ type: "drop-index" as const, table, index })),
    ...columns.map((column) => ({ type: "add-column" as const, table, column })),
    ...added.map((index) => ({ type: "add-index" as const, table, index })),
  ];
}
