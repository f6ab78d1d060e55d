import { is } from "drizzle-orm";
import { getTableConfig, SQLiteTable } from "drizzle-orm/sqlite-core";

export const tablesOf = (schema) => Object.values(schema).filter((table) => is(table, SQLiteTable));

/**
 * Every column, as `table.column`, that holds nothing in any row but null or its default. A column that is never
 * written looks healthy to the type checker. `schema` is a module of Drizzle tables, so a new column is checked too.
 */
export async function unwrittenColumns(deployment, schema) {
  const unwritten = [];
  const tables = tablesOf(schema).map(getTableConfig);
  if (tables.length === 0) throw new Error("The schema has no tables.");
  for (const { name: table, columns } of tables) {
    for (const column of columns) {
      const unset = column.default === undefined ? null : column.mapToDriverValue(column.default);
      const sql = `SELECT "${column.name}" AS cell FROM "${table}" WHERE "${column.name}" IS NOT NULL`;
      if ((await deployment.query(sql)).every(({ cell }) => cell === unset)) unwritten.push(`${table}.${column.name}`);
    }
  }
  return unwritten;
}

/** The rows of every table, by its name, to compare one run with another. */
export async function dumpTables(deployment, schema) {
  const names = tablesOf(schema).map((table) => getTableConfig(table).name);
  const rows = await Promise.all(names.map((name) => deployment.query(`SELECT * FROM "${name}"`)));
  return Object.fromEntries(names.map((name, index) => [name, rows[index]]));
}
