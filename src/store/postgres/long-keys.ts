// A chain can give any text or bytes, but an entry of a B-tree takes about 2,700. D1 has no such limit. So an index
// that meets a longer entry is replaced by one that takes it: see `createIndex`.
import { Buffer } from "node:buffer";
import { getTableName } from "drizzle-orm";
import { uniqBy } from "es-toolkit";
import { cellGroups } from "../cells.ts";
import { describeTable } from "../shape.ts";
import { quote, targetName } from "../statements.ts";
import type { Write, WriteOfRows } from "../write.ts";
import { describeRelations } from "./catalog.ts";
import { createIndex, createLongKey, listedColumns, longColumns, OWN_INDEX, type Sizes } from "./ddl.ts";
import { render } from "./dialect.ts";
import { pgName } from "./names.ts";
import type { Transactions } from "./transactions.ts";

export interface LongKeys {
  /** By the declared name of the table. */
  sizes: ReadonlyMap<string, Sizes>;
  /** The unique indexes that hold hashes, each as `hashedKey` names it. */
  hashed: ReadonlySet<string>;
  /** They replace the indexes that cannot take the rows. */
  statements: readonly string[];
}

export const NO_LONG_KEYS: LongKeys = { sizes: new Map(), hashed: new Set(), statements: [] };

export const hashedKey = (table: string, columns: readonly string[]): string =>
  JSON.stringify([table, columns.toSorted()]);

const hasRows = (write: Write): write is WriteOfRows => "rows" in write;

/** Of the rows that are written, and of the stored ones that get a new index. */
async function measure(db: Transactions, writes: readonly Write[]): Promise<Map<string, Sizes>> {
  const sizes = new Map<string, Record<string, number>>();
  for (const write of writes) {
    const name = getTableName(write.table);
    const own = sizes.get(name) ?? {};
    sizes.set(name, own);
    const note = (column: string, bytes: unknown) => {
      own[column] = Math.max(own[column] ?? 0, Number(bytes));
    };
    if (hasRows(write)) {
      for (const { columns, rows } of cellGroups(write)) {
        for (const row of rows)
          columns.forEach(({ name }, place) => void note(name, Buffer.byteLength(`${row[place]}`)));
      }
    } else if (write.type === "add-index" || write.type === "recreate") {
      const stored = (await describeRelations(db, [name])).get(name)?.columns ?? [];
      const texts = stored.filter(({ type }) => type === "text").map((column) => column.name);
      const longest = texts.map((column) => `max(octet_length(${quote(column)}))`);
      const [rows] = await db.read([`SELECT ${longest} FROM ${quote(pgName(name))} LIMIT 1`]);
      texts.forEach((column, place) => void note(column, rows?.[0]?.[place]));
    }
  }
  return sizes;
}

/** What it takes for these writes to succeed, after one has met a long key, or an index that holds hashes. */
export async function findLongKeys(db: Transactions, writes: readonly Write[]): Promise<LongKeys> {
  const sizes = await measure(db, writes);
  const targets = uniqBy(writes.filter(hasRows), targetName);
  const relations = await describeRelations(db, targets.map(targetName));
  const hashed = new Set<string>();
  const statements: string[] = [];

  for (const write of targets) {
    const [table, shape] = [targetName(write), describeTable(write.table)];
    const own = sizes.get(shape.name);
    const isLong = (columns: readonly string[]) => longColumns(shape, columns, own).length > 0;
    if (isLong(shape.primaryKey)) hashed.add(hashedKey(table, shape.primaryKey));

    for (const { name, unique, primary, isTree, columns, declared } of relations.get(table)?.indexes ?? []) {
      const wanted = declared ? listedColumns(declared) : columns;
      if (unique && (wanted.length > columns.length || isLong(columns))) hashed.add(hashedKey(table, wanted));
      // An SP-GiST index has no limit.
      if (!isLong(columns) || !isTree) continue;
      if (primary) {
        statements.push(
          `ALTER TABLE ${quote(table)} DROP CONSTRAINT ${quote(name)}`,
          ...createLongKey(shape, table, own),
        );
      } else if (declared || !unique) {
        const index = { name, unique, definition: declared ?? `(${columns.map(quote)})` };
        statements.push(
          `DROP INDEX ${quote(name)}`,
          ...createIndex(shape, index, table, own, declared ? OWN_INDEX : ""),
        );
      }
    }
  }
  return { sizes, hashed, statements: statements.map((sql) => render({ sql, params: [] })) };
}
