import { getTableName } from "drizzle-orm";
import { chunk } from "es-toolkit";
import { points } from "../grid.ts";
import { type ColumnShape, describeTable, type IndexShape, type TableShape } from "../shape.ts";
import { dropTable, quote, quoteText, uniqueName } from "../statements.ts";
import { RESERVED_PREFIX, stagedName } from "../table.ts";
import type { SourcePart, TableWrite } from "../write.ts";
import { dialect } from "./dialect.ts";
import { DROP_GRID_VIEW, GRID_VIEW_AND_TRIGGERS } from "./grid.ts";

function columnDefinition({ name, type, notNull, generated, default: fallback }: ColumnShape): string {
  const parts = [notNull && "NOT NULL", fallback && `DEFAULT ${fallback}`, generated && `AS (${generated})`];
  return [quote(name), type, ...parts.filter(Boolean)].join(" ");
}

function createIndex(table: string, { name, unique, definition }: IndexShape): string {
  return `CREATE ${unique ? "UNIQUE " : ""}INDEX ${quote(uniqueName(name))} ON ${quote(table)} ${definition}`;
}

export function createTable({ name: declared, columns, primaryKey, indexes, checks }: TableShape, name = declared) {
  const parts = [
    ...columns.map(columnDefinition),
    ...(primaryKey.length > 0 ? [`PRIMARY KEY (${primaryKey.map(quote)})`] : []),
    ...checks.map((check) => `CHECK (${check})`),
  ];
  return [`CREATE TABLE ${quote(name)} (${parts.join(", ")})`, ...indexes.map((index) => createIndex(name, index))];
}

/** The pragma lets views name the dropped table until its successor has that name: https://sqlite.org/lang_altertable.html */
const replaceTable = (name: string, successor: string): string[] => [
  "PRAGMA legacy_alter_table = ON",
  dropTable(name),
  `ALTER TABLE ${quote(successor)} RENAME TO ${quote(name)}`,
  "PRAGMA legacy_alter_table = OFF",
];

/** D1 refuses a compound SELECT of more terms. */
const MAX_UNION_TERMS = 5;

function unionAll(selects: string[]): string {
  if (selects.length <= MAX_UNION_TERMS) return selects.join(" UNION ALL ");
  return unionAll(chunk(selects, MAX_UNION_TERMS).map((some) => `SELECT * FROM (${unionAll(some)})`));
}

function selectPart({ source, table }: SourcePart): string {
  const { name, columns } = describeTable(table);
  const selected = columns.map((column) => quote(column.name));
  if (!selected.some((column) => /^"source"$/i.test(column))) selected.push(`${quoteText(source)} AS source`);
  return `SELECT ${selected.join(", ")} FROM ${quote(name)}`;
}

export function compileTableWrite(write: TableWrite): string[] {
  const name = getTableName(write.table);
  switch (write.type) {
    case "create":
      return createTable(describeTable(write.table));
    case "attach":
      return name === getTableName(points) ? GRID_VIEW_AND_TRIGGERS : [];
    case "create-view":
      return [`CREATE VIEW ${quote(name)} AS ${unionAll(write.parts.map(selectPart))}`];
    case "define-view":
      return [
        ...(write.keep ? [] : [`DROP VIEW IF EXISTS ${quote(name)}`]),
        `CREATE VIEW IF NOT EXISTS ${quote(name)} AS ${dialect.sqlToQuery(write.query).sql}`,
      ];
    case "drop-view":
      return [`DROP VIEW IF EXISTS ${quote(name)}`];
    case "take-over":
      return replaceTable(name, getTableName(write.from));
    case "drop-empty":
      return [
        // `abs` overflows, which fails the batch, if a row has come since the table was found empty.
        `SELECT abs(-9223372036854775807 - count(*)) FROM (SELECT 1 FROM ${quote(name)} LIMIT 1)`,
        ...(name === getTableName(points) ? [DROP_GRID_VIEW] : []),
        dropTable(name),
      ];
    case "add-column":
      return [`ALTER TABLE ${quote(name)} ADD ${columnDefinition(write.column)}`];
    case "add-index":
      return [createIndex(name, write.index)];
    case "drop-index":
      return [`DROP INDEX ${quote(write.index.name)}`];
    case "recreate": {
      const copy = `${RESERVED_PREFIX}copy_${name}`;
      const columns = write.keep.map(quote);
      const fill = `INSERT INTO ${quote(copy)} (${columns}) SELECT ${columns} FROM ${quote(name)}`;
      return [...createTable(describeTable(write.table), copy), fill, ...replaceTable(name, copy)];
    }
    case "stage":
      return [dropTable(stagedName(write.table)), ...createTable(describeTable(write.table), stagedName(write.table))];
    case "unstage":
      return [dropTable(stagedName(write.table))];
    case "swap":
      return replaceTable(name, stagedName(write.table));
  }
}
