import type { InferSelectModel } from "drizzle-orm";
import { sortBy } from "es-toolkit";
import { CachedTable } from "./cached-table.ts";
import { type Database, readAll } from "./database.ts";
import { primaryKeyFields, type Row, type Table } from "./table.ts";
import type { RowWrite } from "./write.ts";

export type { CachedTable };

/** What the rows with some keys were before a commit. A key without a row in `rows` did not exist. */
export interface BeforeImages {
  table: Table;
  keyFields: readonly string[];
  keys: Row[];
  rows: Row[];
}

/**
 * The rows that one commit reads and writes. They are loaded in one query, changed in memory and written together.
 * It lasts for one commit, or for consecutive ones of a step, whose fence fails if the database is restored meanwhile.
 *
 * @example
 * const balances = rows.table(balance);
 * for (const { account } of events) balances.want({ account });
 * await rows.load();
 * for (const { account, amount } of events) {
 *   balances.put({ account, total: (balances.get({ account })?.total ?? 0) + amount });
 * }
 */
export class RowCache {
  /** For what cannot be found by key. It does not see the changes that are still in the cache. */
  readonly db: Database;
  readonly #tables = new Map<Table, CachedTable>();

  constructor(db: Database) {
    this.db = db;
  }

  /** @param keyFields Those of a unique index, to find rows by in place of the primary key. */
  table<T extends Table>(table: T, keyFields?: readonly (keyof InferSelectModel<T> & string)[]): CachedTable<T> {
    const cached = this.#tables.get(table) ?? new CachedTable<Table>(table, keyFields ?? primaryKeyFields(table));
    this.#tables.set(table, cached);
    return cached as CachedTable<T>;
  }

  /** Fetches the wanted rows of all tables, in one round trip. */
  async load(): Promise<void> {
    const loads = [...this.#tables.values()].flatMap((cached) => cached.loads(this.db));
    const queries = loads.map(({ query }) => query);
    const results = await readAll(this.db, queries);
    for (const [index, { receive }] of loads.entries()) receive(results[index] ?? []);
  }

  /** @internal */
  writes(): RowWrite[] {
    return [...this.#tables.values()].flatMap((cached) => cached.writes());
  }

  /** @internal Readies the cache for the next commit, with the trusted tables that fit into `maxBytes`. */
  afterCommit(maxBytes: number): void {
    let room = maxBytes;
    for (const cached of sortBy([...this.#tables.values()], [({ keepPriority }) => -keepPriority])) {
      const bytes = cached.afterCommit(room);
      if (bytes === null) this.#tables.delete(cached.table);
      else room -= bytes;
    }
  }

  /** @internal Forgets all rows and changes. */
  clear(): void {
    this.#tables.clear();
  }

  /** @internal */
  changedTables(): CachedTable[] {
    return [...this.#tables.values()].filter(({ changes }) => changes.length > 0);
  }

  /** @internal Read from the database, which holds the old rows until the commit. */
  async beforeImages(): Promise<BeforeImages[]> {
    const changed = [...this.#tables.values()]
      .map((cached) => ({ cached, keys: cached.changedKeys() }))
      .filter(({ keys }) => keys.length > 0);
    const queries = changed.map(({ cached, keys }) => cached.query(this.db, keys));
    const results = await readAll(this.db, queries);
    return changed.map(({ cached: { table, keyFields }, keys }, index) => {
      return { table, keyFields, keys, rows: results[index] ?? [] };
    });
  }
}
