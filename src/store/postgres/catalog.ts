// What the database says of its own tables.
import { quote } from "../statements.ts";
import type { StoredTable } from "../store.ts";
import { listedColumns, OWN_INDEX, OWN_KEY } from "./ddl.ts";
import { pgName } from "./names.ts";
import type { Transactions } from "./transactions.ts";
import { arrayLiteral, pgType } from "./values.ts";

export interface Index {
  name: string;
  unique: boolean;
  /** It is the primary key, or stands in for it. */
  primary: boolean;
  isTree: boolean;
  /** Those that it has as they are, and not in an expression. */
  columns: string[];
  /** Its definition, if the store has made it from one. */
  declared?: string;
}

export interface Relation {
  columns: { name: string; type: string; notNull: boolean; hasDefault: boolean }[];
  indexes: Index[];
}

export const OWN_SCHEMA = "to_regnamespace(quote_ident(current_schema()))";

/** A condition on `pg_class c`. */
export const isNamed = (names: readonly string[]): string =>
  `c.relnamespace = ${OWN_SCHEMA} AND c.relname = ANY(${arrayLiteral(names.map(pgName), "text")}::name[])`;

const COLUMNS = `SELECT json_agg(json_build_object(
    'name', attname, 'type', format_type(atttypid, atttypmod), 'notNull', attnotnull, 'hasDefault', atthasdef
  ) ORDER BY attnum)
  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped`;

const INDEXES = `SELECT json_agg(json_build_object(
    'name', x.relname, 'unique', indisunique, 'primary', indisprimary,
    'isTree', x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree'), 'note', obj_description(x.oid, 'pg_class'),
    'columns', ARRAY(
      SELECT attname FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
      JOIN pg_attribute ON attrelid = c.oid AND attnum = k.number ORDER BY k.place
    )
  ) ORDER BY x.relname)
  FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid`;

function readIndex({ note, ...index }: Index & { note: string | null }): Index {
  const start = [OWN_INDEX, OWN_KEY].find((start) => note?.startsWith(start));
  return { ...index, primary: index.primary || start === OWN_KEY, declared: start && note?.slice(start.length) };
}

/** Those of the named tables that exist. */
export async function describeRelations(db: Transactions, names: readonly string[]): Promise<Map<string, Relation>> {
  const [rows = []] = await db.read([
    `SELECT c.relname, coalesce((${COLUMNS}), '[]'), coalesce((${INDEXES}), '[]')
    FROM pg_class c WHERE c.relkind IN ('r', 'p') AND ${isNamed(names)}`,
  ]);
  const found = (rows as [string, string, string][]).map(([stored, columns, indexes]): [string, Relation] => [
    names.find((name) => pgName(name) === stored) as string,
    { columns: JSON.parse(columns), indexes: JSON.parse(indexes).map(readIndex) },
  ]);
  return new Map(found);
}

export async function storedTables(db: Transactions, names: readonly string[]): Promise<StoredTable[]> {
  const relations = [...(await describeRelations(db, names))];
  const firstRows = await db.read(relations.map(([name]) => `SELECT 1 FROM ${quote(pgName(name))} LIMIT 1`));
  return relations.map(([name, { columns, indexes }], place) => {
    const key = indexes.find(({ primary }) => primary);
    return {
      name,
      hasRows: firstRows[place]?.length === 1,
      primaryKey: key?.declared ? listedColumns(key.declared) : (key?.columns ?? []),
      columns: columns.map(({ type, ...column }) => ({ ...column, isOfType: (declared) => pgType(declared) === type })),
      indexes: indexes
        .filter(({ primary }) => !primary)
        .map(({ name, unique, declared }) => ({
          name,
          unique,
          isOwn: declared !== undefined,
          definition: declared ?? "",
        })),
    };
  });
}
