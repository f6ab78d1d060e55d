import { getTableName } from "drizzle-orm";
import { index, primaryKey, type SQLiteColumn, sqliteTable } from "drizzle-orm/sqlite-core";
import { mapValues, memoize } from "es-toolkit";
import type { Source } from "../../runtime/source.ts";
import type { Table } from "../../store/table.ts";
import { cellColumn } from "../../store/user-tables/columns.ts";
import type { TableDefinition } from "../../store/user-tables/definition.ts";
import { isUserTable, storedIndexes, tableDefinition } from "../../store/user-tables/table.ts";
import { partsByView } from "../../store/views.ts";

/** A user's table, with the part that each source stores. */
export interface ServedTable extends TableDefinition {
  /** In the order of their ids, which is that of rows with the same sort values. */
  parts: [ServedPart, ...ServedPart[]];
  /** Several sources list it, so its rows have a `source`. */
  isShared: boolean;
}

export interface ServedPart {
  source: Source;
  /** Its columns give and take values as they are stored, which is how they sort, whatever type they had when written. */
  cells: Table;
}

const asCells = memoize((stored: Table): Table => {
  const definition = tableDefinition(stored);
  const builders = mapValues(definition.columns, ({ type, sqlName, notNull }) =>
    notNull ? cellColumn(type, sqlName).notNull() : cellColumn(type, sqlName),
  );
  return sqliteTable(getTableName(stored), builders, (columns) => {
    const on = (fields: string[]) => fields.map((field) => columns[field]) as unknown as [SQLiteColumn];
    const indexes = storedIndexes(definition).map((fields) => index(String(fields)).on(...on(fields)));
    return [primaryKey({ columns: on(definition.key) }), ...indexes];
  });
});

export function servedTables(sources: readonly Source[]): ServedTable[] {
  const declared = [...partsByView(sources).values()].filter(([{ table }]) => isUserTable(table));
  return declared.map((all) => {
    const parts = all
      .toSorted((a, b) => (a.source < b.source ? -1 : 1))
      .map(({ source, table }) => ({ source: sources.find(({ id }) => id === source), cells: asCells(table) }));
    return { ...tableDefinition(all[0].table), parts: parts as ServedTable["parts"], isShared: parts.length > 1 };
  });
}

export const isPrivate = ({ parts }: ServedTable): boolean => parts.some(({ source }) => source.private);
