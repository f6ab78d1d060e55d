import { getTableColumns, type InferInsertModel, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Statement } from "./database.ts";

/** D1 takes 2 MB to a parameter, and a character may need three bytes. */
const CHARACTERS_PER_STATEMENT = 600_000;

/**
 * Writes many rows, each replacing any that has its key. They travel as JSON, since D1 takes only 100 parameters
 * to a statement. A column that a row leaves out becomes null, or its default if it cannot be null.
 */
export function replaceRows<Table extends SQLiteTable>(
  table: Table,
  rows: Iterable<InferInsertModel<Table>>,
): Statement[] {
  const columns = Object.entries(getTableColumns(table));
  const names = sql.join(
    columns.map(([, { name }]) => sql.identifier(name)),
    sql`, `,
  );
  const values = sql.raw(columns.map((_, index) => `value ->> ${index}`).join(", "));

  const groups: string[][] = [];
  let room = 0;
  for (const row of rows as Iterable<Record<string, unknown>>) {
    const cells = columns.map(([field, column]) => (row[field] == null ? null : column.mapToDriverValue(row[field])));
    const json = JSON.stringify(cells);
    if (json.length > room) {
      groups.push([]);
      room = CHARACTERS_PER_STATEMENT;
    }
    groups.at(-1)?.push(json);
    room -= json.length + 1;
  }
  return groups.map((group) => sql`REPLACE INTO ${table} (${names}) SELECT ${values} FROM json_each(${`[${group}]`})`);
}
