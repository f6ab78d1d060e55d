// Compiles changes of rows to Postgres.
import { getTableColumns, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { type CellGroup, cellGroups } from "../cells.ts";
import { progress } from "../schema.ts";
import { describeTable } from "../shape.ts";
import { quote, type StatementOptions, target, targetName, writeFrom } from "../statements.ts";
import type { Fence } from "../store.ts";
import type { ColumnTypeName } from "../user-tables/column-types.ts";
import { columnType, typeName } from "../user-tables/columns.ts";
import type { RowWrite, WriteOfRows } from "../write.ts";
import { asHashed } from "./ddl.ts";
import { dialect, Literal, PARAMETER, render } from "./dialect.ts";
import { hashedKey, type LongKeys } from "./long-keys.ts";
import { arrayLiteral, literal, plainArrayLiteral, typeOfColumn } from "./values.ts";

/** A statement that fails with this message if the condition holds. Plain SQL has no other way to raise an error. */
export function failIf(condition: string, message: string): string {
  return `SELECT CAST(CASE WHEN ${condition} THEN ${literal(message)} END AS integer)`;
}

export const FENCE_LOST = "the fence is lost";

/** The row's lock makes a rival wait for this commit, and then see its revision. */
export function fenceCheck({ number, revision }: Fence): string {
  const own = sql`SELECT 1 FROM ${progress} WHERE number = ${number} AND revision = ${revision} FOR UPDATE`;
  return failIf(`NOT EXISTS (${render(dialect.sqlToQuery(own))})`, FENCE_LOST);
}

/** An upsert has to name its key as the unique index has it. */
function keyWording(write: WriteOfRows, { hashed }: LongKeys): StatementOptions {
  if (write.type !== "upsert" || hashed.size === 0) return {};
  const key = write.key.map((field) => `${getTableColumns(write.table)[field]?.name}`);
  const isHashed = hashed.has(hashedKey(targetName(write), key));
  return isHashed ? { inIndex: (name) => asHashed(describeTable(write.table), name) } : {};
}

/** Rows that fit one statement, as an array for each column. */
interface Arrays {
  columns: SQLiteColumn[];
  arrays: string[];
  count: number;
}

function transpose({ columns, rows }: CellGroup): Arrays {
  const cellsAt = (place: number) => rows.map((row) => row[place]);
  const arrays = columns.map((column, place) => arrayLiteral(cellsAt(place), typeOfColumn(column)));
  return { columns, arrays, count: rows.length };
}

const PLAIN_TYPES: readonly ColumnTypeName[] = ["hex", "bigint", "integer"];

/** Checked rows are most of what is written, and Postgres takes most of their values as they are. */
function checkedArrays({ table, rows }: WriteOfRows): Arrays {
  const byField = getTableColumns(table);
  const arrays = Object.entries(byField).map(([field, column]) => {
    const values = rows.map((row) => row[field]);
    if (PLAIN_TYPES.includes(typeName(column))) return plainArrayLiteral(values, typeOfColumn(column));
    const { encode } = columnType(column);
    const cells = values.map((value) => (value === null ? null : encode(value)));
    return arrayLiteral(cells, typeOfColumn(column));
  });
  return { columns: Object.values(byField), arrays, count: rows.length };
}

function writeGroup(write: WriteOfRows, { columns, arrays, count }: Arrays, wording: StatementOptions): string[] {
  const params = arrays.map((array) => new Literal(array));
  const cells = columns.map((_, place) => `unnest(${PARAMETER}) AS column${place + 1}`);
  const given = `SELECT ${cells}${cells.length > 0 ? "" : ` FROM generate_series(1, ${count})`}`;
  const numbered = Object.values(getTableColumns(write.table)).find(
    (column) => column.primary && typeOfColumn(column) === "bigint" && !columns.includes(column),
  );
  if (!numbered || write.type === "update") {
    const statement = writeFrom(write, columns, given, wording);
    return statement ? [render({ sql: statement, params })] : [];
  }

  // A sequence would not follow rows that come with their numbers, as in a restore.
  const table = quote(targetName(write));
  const last = `SELECT coalesce(max(${quote(numbered.name)}), 0) FROM ${table}`;
  const source = `SELECT *, (${last}) + row_number() OVER () FROM (${given}) AS unnumbered`;
  return [
    render({ sql: `LOCK TABLE ${table} IN SHARE ROW EXCLUSIVE MODE`, params: [] }),
    render({ sql: `${writeFrom(write, columns, source, { ...wording, numbered })}`, params }),
  ];
}

export function compileRowWrite(write: RowWrite, longKeys: LongKeys): string[] {
  if (write.type !== "remove") {
    const wording = keyWording(write, longKeys);
    const groups = write.checked ? [checkedArrays(write)] : cellGroups(write).map(transpose);
    return groups.flatMap((group) => (group.count > 0 ? writeGroup(write, group, wording) : []));
  }
  const from = sql`FROM ${sql.raw(target(write))}`;
  const where = write.where ?? sql`true`;
  const some = sql`ctid = ANY(ARRAY(SELECT ctid ${from} WHERE ${where} LIMIT ${write.limit}))`;
  return [render(dialect.sqlToQuery(sql`DELETE ${from} WHERE ${write.limit === undefined ? where : some}`))];
}
