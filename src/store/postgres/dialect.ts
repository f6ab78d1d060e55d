import { Column, getTableColumns, is, SQL, StringChunk, sql } from "drizzle-orm";
import { type SQLiteSelectConfig, SQLiteTable } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { ValueList } from "../database.ts";
import { BaseDialect } from "../dialect.ts";
import { StoreError } from "../errors.ts";
import { quote } from "../statements.ts";
import type { Query } from "../store.ts";
import { primaryKeyFields } from "../table.ts";
import { gridQueries } from "./grid.ts";
import { pgName } from "./names.ts";
import { arrayLiteral, literal, typeOfColumn } from "./values.ts";

/** Stands for a parameter until `render` writes its value there. No SQL can hold a NUL, so it is never mistaken. */
export const PARAMETER = "\0";

type Ordering = NonNullable<SQLiteSelectConfig["orderBy"]>[number];

/** NULL comes before every value, as in SQLite. A needless clause would keep Postgres from using the column's index. */
function withNullsFirst(ordering: Ordering, hasOuterJoin: boolean): Ordering {
  const chunks = is(ordering, SQL) ? ordering.queryChunks : [ordering];
  const words = chunks.map((chunk) => (is(chunk, StringChunk) ? chunk.value.join("") : "")).join("");
  const [subject, ...others] = chunks.filter((chunk) => !is(chunk, StringChunk));
  const isNeverNull = is(subject, Column) && subject.notNull && others.length === 0 && !hasOuterJoin;
  if (isNeverNull || /\bnulls\b/i.test(words)) return ordering;
  return sql`${ordering} ${sql.raw(/\bdesc\s*$/i.test(words) ? "NULLS LAST" : "NULLS FIRST")}`;
}

/**
 * Without an order SQLite gives the same rows in the same order each time, and Postgres moves each that is updated.
 * So a query for plain rows of one table gets them by their key.
 */
function orderByKey({ table, fields, joins, groupBy, distinct, limit, setOperators }: SQLiteSelectConfig): Ordering[] {
  const isPlain = !joins?.length && !groupBy?.length && !distinct && limit === undefined && setOperators.length === 0;
  if (!isPlain || !is(table, SQLiteTable) || !Object.values(fields).every((field) => is(field, Column))) return [];
  return primaryKeyFields(table).flatMap((field) => getTableColumns(table)[field] ?? []);
}

class PostgresDialect extends BaseDialect {
  readonly grid = gridQueries;
  readonly now = sql`CAST(floor(extract(epoch FROM now())) AS bigint)`;

  override buildSelectQuery(config: SQLiteSelectConfig): SQL {
    const hasOuterJoin = config.joins?.some(({ joinType }) => joinType !== "inner" && joinType !== "cross") ?? false;
    const orderBy = (config.orderBy ?? orderByKey(config)).map((ordering) => withNullsFirst(ordering, hasOuterJoin));
    return super.buildSelectQuery({ ...config, orderBy });
  }

  override sqlToQuery(query: SQL, invokeSource?: "indexes") {
    const { sql, params, typings } = query.toQuery({
      casing: this.casing as never,
      escapeName: quote,
      escapeParam: () => PARAMETER,
      escapeString: this.escapeString,
      prepareTyping: (encoder) => (is(encoder, Column) ? typeOfColumn(encoder) : "none") as never,
      invokeSource,
    });
    // Drizzle gives a boolean as 0 or 1. Postgres compares a number only with numbers, but reads a string as any type.
    const isUntyped = (place: number) => ["boolean", "text"].includes(`${typings?.[place]}`);
    return {
      sql,
      params: params.map((value, at) => (typeof value === "number" && isUntyped(at) ? `${value}` : value)),
    };
  }
}

export const dialect = new PostgresDialect();

/** A parameter that has been written out already, such as one column of many rows. */
export class Literal {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

function listLiteral({ values, columns }: ValueList): string {
  const arrays = range(Math.max(1, columns.length)).map((place) => {
    const cells = columns.length > 1 ? values.map((tuple) => (tuple as unknown[])[place]) : values;
    const column = columns[place];
    if (is(column, Column)) return arrayLiteral(cells, typeOfColumn(column));
    if (cells.some((cell) => typeof cell === "string")) return arrayLiteral(cells, "text");
    return arrayLiteral(cells, cells.every(Number.isInteger) ? "bigint" : "double precision");
  });
  if (columns.length === 0) return `(SELECT unnest(${arrays}) AS value)`;
  if (columns.length > 1) return `IN (SELECT ${arrays.map((array) => `unnest(${array})`)})`;
  // An empty list of an expression has no type to go by.
  return `= ANY(${values.length > 0 ? arrays : "'{}'"})`;
}

function valueLiteral(value: unknown): string {
  if (value instanceof Literal) return value.text;
  return value instanceof ValueList ? listLiteral(value) : literal(value);
}

/** A parameter, a comment, an escape string, a plain string or a quoted name. */
const TOKENS = /\0|--.*|\/\*[\s\S]*?\*\/|\b[Ee]'(?:[^'\\]|''|\\[\s\S])*'|'((?:[^']|'')*)'|"((?:[^"]|"")*)"/g;

/**
 * The statement with its values written out, and its long names shortened. Only a message without parameters can hold
 * many statements, and so take a whole transaction in one round trip through any pooler.
 */
export function render({ sql, params }: Query): string {
  let next = 0;
  const rendered = sql.replace(TOKENS, (token, text?: string, name?: string) => {
    if (token === PARAMETER) return valueLiteral(params[next++]);
    // What a backslash means in a plain string depends on the server's settings.
    if (text !== undefined) return literal(text.replaceAll("''", "'"));
    return name === undefined ? token : quote(pgName(name.replaceAll('""', '"')));
  });
  if (next !== params.length) throw new StoreError("other", "A query has a parameter inside quotes or a comment.");
  return rendered;
}
