import { getTableName, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { chunk, sum } from "es-toolkit";
import { bytesToHex } from "viem";
import { PlatformLimitError } from "../../core/errors.ts";
import { type CellGroup, cellGroups } from "../cells.ts";
import { MAX_ROW_BYTES, textBytes } from "../limits.ts";
import { progress } from "../schema.ts";
import { target, writeFrom } from "../statements.ts";
import type { Cells, Fence, Query } from "../store.ts";
import type { RowWrite, Write } from "../write.ts";
import { compileTableWrite } from "./ddl.ts";
import { dialect } from "./dialect.ts";

// Compiles writes to SQLite, within the limits at https://developers.cloudflare.com/d1/platform/limits/

const MAX_PARAMETERS = 100;

/** A parameter takes 2 MB, and a character may need three bytes. */
const MAX_JSON_CHARACTERS = 600_000;

/** Rows of more text than this are quicker to bind cell by cell than to escape as JSON and parse again. */
const WIDE_ROW_CHARACTERS = 1_000;

/** An escaped character can take six, so a row beyond this might not fit a parameter as JSON. */
const HUGE_ROW_CHARACTERS = 300_000;

const isBlob = (column: SQLiteColumn): boolean => column.getSQLType().toLowerCase() === "blob";

/** SQLite parses such a number from text with an error in its last digit. */
const isExtreme = (cell: unknown): boolean =>
  typeof cell === "number" && cell !== 0 && (Math.abs(cell) < 1e-40 || Math.abs(cell) > 1e40);

const textLength = (row: unknown[]): number =>
  row.reduce((total: number, cell) => total + (typeof cell === "string" ? cell.length : 0), 0);

/** How much longer than their text rows usually are as JSON. */
const ESCAPED_GROWTH = 1.3;

/** JSON arrays of rows, each of which fits a parameter. */
function packAsJson(rows: Cells, rowsPerGroup: number): string[] {
  return chunk(rows, rowsPerGroup).flatMap((group) => {
    const json = JSON.stringify(group);
    if (json.length <= MAX_JSON_CHARACTERS || group.length === 1) return json;
    return packAsJson(group, Math.ceil(group.length / Math.ceil(json.length / MAX_JSON_CHARACTERS)));
  });
}

/** Queries that together give the rows, under the names that `VALUES` uses: `column1`, `column2` and so on. */
function rowSources({ columns, rows }: CellGroup): Query[] {
  const lengths = rows.map(textLength);
  const isFew = rows.length * columns.length <= MAX_PARAMETERS;
  const isWide = sum(lengths) > rows.length * WIDE_ROW_CHARACTERS || lengths.some((n) => n > HUGE_ROW_CHARACTERS);
  if (isFew || isWide || rows.some((row) => row.some(isExtreme))) {
    const tuple = `(${columns.map(() => "?")})`;
    return chunk(rows, Math.floor(MAX_PARAMETERS / columns.length)).map((some) => ({
      sql: `VALUES ${some.map(() => tuple)}`,
      params: some.flat(),
    }));
  }

  const cells = columns.map((column, index) => {
    const cell = `value ->> ${index}`;
    if (!isBlob(column)) return `${cell} AS column${index + 1}`;
    for (const row of rows) row[index] &&= bytesToHex(new Uint8Array(row[index] as Uint8Array)).slice(2);
    return `unhex(${cell}) AS column${index + 1}`;
  });
  // The offset keeps SQLite from flattening the subquery, after which it would print a row anew for each of its cells.
  const select = `SELECT ${cells} FROM (SELECT value FROM json_each(?) LIMIT -1 OFFSET 0)`;
  const rowsPerGroup = Math.ceil(rows.length / (1 + (ESCAPED_GROWTH * sum(lengths)) / MAX_JSON_CHARACTERS));
  return packAsJson(rows, rowsPerGroup).map((json) => ({ sql: select, params: [json] }));
}

function removal(write: Extract<RowWrite, { type: "remove" }>): Query {
  const matching = sql`FROM ${sql.raw(target(write))} WHERE ${write.where ?? sql`true`}`;
  if (write.limit === undefined) return dialect.sqlToQuery(sql`DELETE ${matching}`);
  return dialect.sqlToQuery(
    sql`DELETE FROM ${sql.raw(target(write))} WHERE rowid IN (SELECT rowid ${matching} LIMIT ${write.limit})`,
  );
}

/** D1's own refusal names neither the table nor the size. */
function refuseOversized({ table }: RowWrite, rows: Cells): void {
  for (const row of rows) {
    const bytes = textLength(row) > HUGE_ROW_CHARACTERS ? textBytes(row) : 0;
    if (bytes <= MAX_ROW_BYTES) continue;
    const size = `A row of ${getTableName(table)} has ${bytes} bytes, and D1 holds ${MAX_ROW_BYTES}`;
    throw new PlatformLimitError("load", `${size}: store less in it, or use Postgres.`);
  }
}

export function compile(write: Write): Query[] {
  if (write.type === "remove") return [removal(write)];
  if (!("rows" in write)) return compileTableWrite(write).map((statement) => ({ sql: statement, params: [] }));
  const groups = cellGroups(write);
  for (const { rows } of groups) refuseOversized(write, rows);
  return groups.flatMap((group) =>
    rowSources(group).flatMap((source) => {
      const statement = writeFrom(write, group.columns, source.sql);
      return statement ? { sql: statement, params: source.params } : [];
    }),
  );
}

/** What the failure of `fenceCheck` says. */
export const FENCE_VIOLATION = `NOT NULL constraint failed: ${getTableName(progress)}.revision`;

/** A statement that matches no row lets the rest of a batch commit, so a lost fence has to violate a constraint. */
export function fenceCheck({ number, revision }: Fence): Query {
  const isLost = sql`NOT EXISTS (SELECT 1 FROM ${progress} WHERE number = ${number} AND revision = ${revision})`;
  return dialect.sqlToQuery(
    sql`insert into ${progress} (source, identity, updated_at, revision) SELECT '', '', 0, NULL WHERE ${isLost}`,
  );
}
