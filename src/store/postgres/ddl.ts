// The statements that make tables and indexes.
import { difference, sumBy } from "es-toolkit";
import type { ColumnShape, IndexShape, TableShape } from "../shape.ts";
import { quote, quoteText, uniqueName } from "../statements.ts";
import { type PgType, pgType } from "./values.ts";

/** Begins the comment of each index that the store makes. The rest is the index as it was declared. */
export const OWN_INDEX = "tidemark index ";

/** The same for an index that stands in for the primary key. */
export const OWN_KEY = "tidemark key ";

/** "C" orders text by its bytes, as SQLite does, whatever the database's language. */
export const collated = (type: PgType): string => (type === "text" ? 'text COLLATE "C"' : type);

/** Expressions are printed for SQLite, where a boolean is 0 or 1. */
function withBooleans(expression: string, { columns }: TableShape): string {
  const booleans = columns.filter((column) => pgType(column) === "boolean").map(({ name }) => quote(name));
  return expression.replace(/("[^"]+") (=|<>) ([01])\b/g, (whole, name, operator, value) =>
    booleans.includes(name) ? `${name} ${operator} '${value}'` : whole,
  );
}

function defaultValue({ default: value, ...column }: ColumnShape): string | null {
  if (pgType(column) === "bytea") return value?.replace(/^X('.*')$/, "decode($1, 'hex')") ?? null;
  return value && pgType(column) === "boolean" ? `CAST(${value} AS boolean)` : value;
}

export function columnDefinition(column: ColumnShape): string {
  const { name, notNull, generated } = column;
  const fallback = defaultValue(column);
  const parts = [
    notNull && "NOT NULL",
    fallback && `DEFAULT ${fallback}`,
    generated && `GENERATED ALWAYS AS (${generated}) STORED`,
  ];
  return [quote(name), collated(pgType(column)), ...parts.filter(Boolean)].join(" ");
}

/** The list at the start of an index's definition, if it has nothing but columns. */
const COLUMN_LIST = /^\(("[^"]+",?)+\)/;

export const listedColumns = (definition: string): string[] =>
  COLUMN_LIST.exec(definition)?.[0].slice(2, -2).split('","') ?? [];

/** By column, the bytes of its longest value. */
export type Sizes = Readonly<Record<string, number>>;

/** A little less than an entry of a B-tree may have. */
const MAX_ENTRY_BYTES = 2_500;

const isText = (shape: TableShape, name: string): boolean =>
  shape.columns.some((column) => column.name === name && pgType(column) === "text");

/** Those of an index's columns that make its entries too long. */
export function longColumns(shape: TableShape, columns: readonly string[], sizes: Sizes = {}): string[] {
  const size = (name: string) => sizes[name] ?? 0;
  if (sumBy(columns, size) <= MAX_ENTRY_BYTES) return [];
  return columns.filter((name) => isText(shape, name) && size(name) > MAX_ENTRY_BYTES / columns.length);
}

/** A column as a unique index has it once a key was too long. An index may call `decode`, but not `convert_to`. */
export function asHashed(shape: TableShape, name: string): string {
  return isText(shape, name)
    ? `sha256(decode(replace(${quote(name)}, chr(92), repeat(chr(92), 2)), 'escape'))`
    : quote(name);
}

/** Queries put NULL first, and only an index that does so too can serve them. */
const inOrder = (shape: TableShape, name: string): string =>
  shape.columns.find((column) => column.name === name)?.notNull ? quote(name) : `${quote(name)} NULLS FIRST`;

/** SP-GiST takes texts of any length, and finds them by equality or range, though not in order. */
function lookupOn(shape: TableShape, columns: readonly string[], long: readonly string[]): string {
  const [first = ""] = columns;
  if (long.includes(first)) return `USING spgist (${quote(first)})`;
  return `(${difference(columns, long).map((name) => inOrder(shape, name))})`;
}

/** Where entries are too long, the index leaves out the long columns, and a further one of hashes keeps them unique. */
export function createIndex(shape: TableShape, index: IndexShape, table = shape.name, sizes?: Sizes, note = OWN_INDEX) {
  const { unique, definition } = index;
  const columns = listedColumns(definition);
  const long = longColumns(shape, columns, sizes);
  const rest = withBooleans(definition.replace(COLUMN_LIST, ""), shape);
  const create = (kind: string, name: string, on: string) =>
    `CREATE ${kind} ${quote(name)} ON ${quote(table)} ${on}${rest}`;
  const name = uniqueName(index.name);
  const comment = `COMMENT ON INDEX ${quote(name)} IS ${quoteText(note + definition)}`;
  const lookup = columns.length > 0 ? lookupOn(shape, columns, long) : "";
  if (!unique || long.length === 0) return [create(unique ? "UNIQUE INDEX" : "INDEX", name, lookup), comment];
  const hashes = `(${columns.map((column) => asHashed(shape, column))})`;
  return [create("UNIQUE INDEX", name, hashes), comment, create("INDEX", uniqueName(index.name), lookup)];
}

/** What stands in for a primary key whose values are too long. */
export function createLongKey(shape: TableShape, table: string, sizes?: Sizes): string[] {
  const key = { name: `${shape.name}_key`, unique: true, definition: `(${shape.primaryKey.map(quote)})` };
  // Logical replication would refuse to update a table that has no primary key.
  return [...createIndex(shape, key, table, sizes, OWN_KEY), `ALTER TABLE ${quote(table)} REPLICA IDENTITY FULL`];
}

export function createTable(shape: TableShape, name = shape.name, sizes?: Sizes): string[] {
  const { columns, primaryKey, indexes, checks } = shape;
  const isKeyLong = longColumns(shape, primaryKey, sizes).length > 0;
  const key = `CONSTRAINT ${quote(uniqueName(`${shape.name}_key`))} PRIMARY KEY (${primaryKey.map(quote)})`;
  const parts = [
    ...columns.map(columnDefinition),
    ...(primaryKey.length > 0 && !isKeyLong ? [key] : []),
    ...checks.map((check) => `CHECK (${withBooleans(check, shape)})`),
  ];
  return [
    `CREATE TABLE ${quote(name)} (${parts.join(", ")})`,
    ...(isKeyLong ? createLongKey(shape, name, sizes) : []),
    ...indexes.flatMap((index) => createIndex(shape, index, name, sizes)),
  ];
}
