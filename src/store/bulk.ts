import { getTableColumns, type InferInsertModel, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Statement } from "./database.ts";

// Many values travel as one JSON parameter, since D1 takes only 100 parameters to a statement.

/** D1 takes 2 MB to a parameter, and a character may need three bytes. */
const CHARACTERS_PER_STATEMENT = 600_000;

type Row = Record<string, unknown>;
type Columns = [field: string, column: SQLiteColumn][];

const listOf = (parts: SQL[]): SQL => sql.join(parts, sql`, `);

const nameOf = ({ name }: SQLiteColumn): SQL => sql`${sql.identifier(name)}`;

/** The offset keeps SQLite from merging this into the outer query, where it would print a row anew for each cell. */
const unpacked = (json: string): SQL => sql`(SELECT value FROM json_each(${json}) LIMIT -1 OFFSET 0)`;

/** JSON arrays that each fit a parameter, of one array of cells to a row. */
function pack(columns: Columns, rows: Iterable<Row>): string[] {
  const groups: string[][] = [];
  const fields = columns.map(([field]) => field);
  // Text and numbers go as they are, and asking Drizzle about each cell is slow.
  const encoded = [...columns.entries()].filter(([, [, { dataType }]]) => !["string", "number"].includes(dataType));
  let room = 0;
  for (const row of rows) {
    const cells = fields.map((field) => row[field]);
    for (const [place, [, column]] of encoded)
      if (cells[place] != null) cells[place] = column.mapToDriverValue(cells[place]);
    const json = JSON.stringify(cells);
    if (json.length > room) {
      groups.push([]);
      room = CHARACTERS_PER_STATEMENT;
    }
    groups.at(-1)?.push(json);
    room -= json.length + 1;
  }
  return groups.map((group) => `[${group}]`);
}

/**
 * Writes many rows, each replacing any that has its key. A column that a row leaves out becomes null, or its default
 * if it cannot be null.
 */
export function replaceRows<Table extends SQLiteTable>(
  table: Table,
  rows: Iterable<InferInsertModel<Table>>,
): Statement[] {
  const columns = Object.entries(getTableColumns(table));
  const names = listOf(columns.map(([, column]) => nameOf(column)));
  const values = sql.raw(columns.map((_, index) => `value ->> ${index}`).join(", "));
  return pack(columns, rows as Iterable<Row>).map(
    (json) => sql`REPLACE INTO ${table} (${names}) SELECT ${values} FROM ${unpacked(json)}`,
  );
}

/** Sets some fields of many rows, which are found by the field `key`. All rows have the fields of the first. */
export function updateRows(table: SQLiteTable, key: string, rows: readonly Row[]): Statement[] {
  const columns = Object.entries(getTableColumns(table)).filter(([field]) => field in (rows[0] ?? {}));
  const pairs = columns.map(([, column], index) => sql`${nameOf(column)} = given.value ->> ${sql.raw(String(index))}`);
  const place = columns.findIndex(([field]) => field === key);
  const changes = listOf(pairs.toSpliced(place, 1));
  return pack(columns, rows).map(
    (json) => sql`UPDATE ${table} SET ${changes} FROM json_each(${json}) AS given WHERE ${table}.${pairs[place]}`,
  );
}

/** `column IN (…)`, for any number of values. */
export function among(column: SQLiteColumn, values: Iterable<string | number>): SQL {
  return sql`${column} IN (SELECT value FROM json_each(${JSON.stringify([...values])}))`;
}

/** Emptying a large table in one statement would outlast D1's 30 seconds. */
export function deleteSome(table: string, most: number): Statement {
  const name = sql.identifier(table);
  return sql`DELETE FROM ${name} WHERE rowid IN (SELECT rowid FROM ${name} LIMIT ${most})`;
}
