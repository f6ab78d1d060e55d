import {
  desc,
  getTableColumns,
  getTableName,
  type InferInsertModel,
  type InferSelectModel,
  is,
  SQL,
} from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { pick, sortBy } from "es-toolkit";
import { type Database, inList, inTuples, readAll } from "./database.ts";
import { primaryKeyFields, type Row, type Table } from "./table.ts";
import { type RowWrite, remove, update } from "./write.ts";

type Key<T extends Table> = Partial<InferSelectModel<T>>;

interface Load {
  query: PromiseLike<Row[]>;
  receive(rows: readonly Row[]): void;
}

function defaultValue(column: SQLiteColumn): unknown {
  const value = column.defaultFn?.() ?? column.default ?? null;
  // A call of `structuredClone` is slow in workerd, and only an object needs one.
  if (value === null || typeof value !== "object") return value;
  // Only the database can work out a default that is written in SQL.
  return is(value, SQL) ? undefined : structuredClone(value);
}

/** A guess at the memory that an entry of a cache takes, and each of its values besides any text. */
const BYTES_PER_ENTRY = 120;
const BYTES_PER_VALUE = 30;

function estimateBytes(row: Row | undefined): number {
  let bytes = BYTES_PER_ENTRY;
  for (const field in row) {
    const value = row[field];
    if (typeof value === "object" && value !== null) return Number.POSITIVE_INFINITY;
    bytes += BYTES_PER_VALUE + (typeof value === "string" ? 2 * value.length : 0);
  }
  return bytes;
}

/** A value of a key's first field that JavaScript and every store put in the same order with any other. */
type Bound = number | bigint | string;

const isBound = (value: unknown): value is Bound =>
  typeof value === "string" ? /^[ -~]*$/.test(value) : typeof value === "number" || typeof value === "bigint";

/** The rows of one table that a projection has loaded or changed. A key is any object with the key's fields. */
export class CachedTable<T extends Table = Table> {
  readonly table: T;
  readonly keyFields: readonly string[];
  readonly #optionalColumns: [field: string, column: SQLiteColumn][];
  /** By id. Undefined stands for a row that is known not to exist. */
  readonly #rows = new Map<unknown, Row | undefined>();
  readonly #wanted = new Map<unknown, Row>();
  readonly #changes = new Map<unknown, { type: "put" | "update" | "delete"; row: Row }>();
  readonly #updatedFields = new Set<string>();
  #all: "unwanted" | "wanted" | "loaded";
  #isChecked = false;
  /** A row has been looked for and found. In a table that is only added to, none ever is. */
  #isReadBack = false;
  /** The memory that the largest row has taken. */
  #rowBytes = BYTES_PER_ENTRY;
  /** No stored key begins with a higher value. Null if no row is stored, and undefined if that is not known. */
  #highest: Bound | null | undefined;
  #highestLoad: "unwanted" | "wanted" | "loaded" = "unwanted";

  /** @param empty The table is known to have no rows, so none needs loading. */
  constructor(table: T, keyFields: readonly string[], empty = false) {
    this.#all = empty ? "loaded" : "unwanted";
    this.table = table;
    this.keyFields = keyFields;
    const columns = Object.entries(getTableColumns(table));
    this.#optionalColumns = columns.filter(([, { notNull, hasDefault }]) => !notNull || hasDefault);
  }

  /** Has the cache's next `load` fetch the row. */
  want(key: Key<T>): void {
    if (this.#all === "unwanted" && !this.has(key)) this.#wanted.set(this.#id(key), key);
  }

  /** Has the cache's next `load` fetch every row, which suits a small table. */
  wantAll(): void {
    if (this.#all === "unwanted") this.#all = "wanted";
  }

  /**
   * Has the cache's next `load` find the highest key, after which a higher one needs no load. That saves every lookup
   * in a table whose keys count up. False if it has been asked for before.
   */
  wantHighest(): boolean {
    if (this.#highestLoad !== "unwanted") return false;
    this.#highestLoad = "wanted";
    return true;
  }

  /** For a user's table that is written through the cache alone, and only with rows that have passed its `rowChecks`. */
  trustRows(): void {
    this.#isChecked = true;
  }

  /** Whether `get` can answer without a `load`. */
  has(key: Key<T>): boolean {
    return this.#all === "loaded" || this.#isNew(key) || this.#rows.has(this.#id(key));
  }

  /** @internal Whether `get` can answer for every key. */
  get isWhole(): boolean {
    return this.#all === "loaded";
  }

  /** The row as the last change left it. It must have been loaded or written. */
  get(key: Key<T>): InferSelectModel<T> | undefined {
    const row = this.#rows.get(this.#id(key));
    if (row) this.#isReadBack = true;
    if (row || this.has(key)) return row as InferSelectModel<T> | undefined;
    throw new Error(
      `A row of ${getTableName(this.table)} was read before it was loaded: call want() and load() first.`,
    );
  }

  /** The rows that have been loaded or written. */
  values(): InferSelectModel<T>[] {
    return [...this.#rows.values()].filter((row) => row !== undefined) as InferSelectModel<T>[];
  }

  /** Adds the row, or replaces the one that has its key. The cache keeps the object, and writes it as it is left. */
  put(row: InferInsertModel<T>): InferSelectModel<T> {
    const whole = row as Row;
    for (const [field, column] of this.#optionalColumns) {
      if (whole[field] === undefined) whole[field] = defaultValue(column);
    }
    const id = this.#id(whole);
    this.#rows.set(id, whole);
    this.#changes.set(id, { type: "put", row: whole });
    return whole as InferSelectModel<T>;
  }

  /** Sets some fields of a row that exists. Cheaper than `put`, as indexes on its other fields are not written. */
  update(key: Key<T>, fields: Partial<InferSelectModel<T>>): InferSelectModel<T> {
    const row = this.get(key);
    if (!row) throw new Error(`A row of ${getTableName(this.table)} that does not exist cannot be updated.`);
    const id = this.#id(key);
    if (this.#changes.get(id)?.type !== "put") {
      this.#changes.set(id, { type: "update", row });
      for (const field in fields) this.#updatedFields.add(field);
    }
    return Object.assign(row, fields);
  }

  delete(key: Key<T>): void {
    const id = this.#id(key);
    this.#rows.set(id, undefined);
    this.#changes.set(id, { type: "delete", row: key });
  }

  /** Forgets the rows that match, with their changes, and gives them. For a table that is only ever held in memory. */
  take(matches: (row: InferSelectModel<T>) => boolean): InferSelectModel<T>[] {
    const taken = this.values().filter(matches);
    for (const row of taken) {
      this.#rows.delete(this.#id(row));
      this.#changes.delete(this.#id(row));
    }
    return taken;
  }

  /** @internal The queries for what is wanted, each with what takes its result. */
  loads(db: Database): Load[] {
    const loads: Load[] = [];
    if (this.#all === "wanted") {
      loads.push({ query: db.select().from(this.table as Table), receive: (rows) => this.receive(rows, "all") });
    } else if (this.#wanted.size > 0) {
      const ids = [...this.#wanted.keys()];
      loads.push({ query: this.query(db, [...this.#wanted.values()]), receive: (rows) => this.receive(rows, ids) });
    }
    if (this.#highestLoad === "wanted") {
      const first = getTableColumns(this.table)[this.keyFields[0] as string] as SQLiteColumn;
      const query = db
        .select({ first })
        .from(this.table as Table)
        .orderBy(desc(first))
        .limit(1);
      const receive = ([row]: readonly Row[]) => {
        this.#highestLoad = "loaded";
        if (!row) this.#highest = null;
        else if (isBound(row.first)) this.#highest = row.first;
      };
      loads.push({ query, receive });
    }
    return loads;
  }

  /**
   * @internal Takes the result of a query. A row that was written meanwhile stays as written.
   * @param asked The ids that the query was for. More may have become wanted since, and it says nothing of those.
   */
  receive(stored: readonly Row[], asked: readonly unknown[] | "all"): void {
    this.#isReadBack ||= stored.length > 0 && asked !== "all";
    for (const row of stored) {
      const id = this.#id(row);
      if (!this.#rows.has(id)) this.#rows.set(id, row);
      if (this.#isChecked) this.#rowBytes = Math.max(this.#rowBytes, estimateBytes(row));
    }
    if (asked === "all") this.#all = "loaded";
    for (const id of asked === "all" ? [...this.#wanted.keys()] : asked) {
      if (!this.#rows.has(id)) this.#rows.set(id, undefined);
      this.#wanted.delete(id);
    }
  }

  /** @internal Whether its rows are of use after a commit: 2 if some are read, and 1 if they show what is absent. */
  get worth(): number {
    return this.#isReadBack ? 2 : Number(this.isWhole);
  }

  /** @internal Forgets the changes, and the rows unless they fit. Gives their memory, or null if nothing is to be kept. */
  afterCommit(maxBytes: number): number | null {
    if (!this.#isChecked) return null;
    const { worth } = this;
    for (const { row } of this.#changes.values()) {
      if (worth > 0) this.#rowBytes = Math.max(this.#rowBytes, estimateBytes(row));
      if (this.#isNew(row)) this.#highest = row[this.keyFields[0] as string] as Bound;
    }
    this.#changes.clear();
    this.#updatedFields.clear();
    const bytes = this.#rows.size * this.#rowBytes;
    if (worth > 0 && bytes <= maxBytes) return bytes;
    this.#rows.clear();
    this.#all = "unwanted";
    return 0;
  }

  /** @internal */
  query(db: Database, keys: readonly Row[]) {
    return db
      .select()
      .from(this.table as Table)
      .where(this.#hasKey(keys));
  }

  /** @internal */
  changedKeys(): Row[] {
    return [...this.#changes.values()].map(({ row }) => pick(row, this.keyFields));
  }

  /** @internal The last change to each row. That of a deleted row has at least the key's fields. */
  get changes(): ReadonlyMap<unknown, { type: "put" | "update" | "delete"; row: Row }> {
    return this.#changes;
  }

  /** @internal */
  writes(): RowWrite[] {
    const table: Table = this.table;
    const changes = Object.groupBy(this.#changes.values(), ({ type }) => type);
    const rows = (type: keyof typeof changes) => changes[type]?.map(({ row }) => row) ?? [];
    const fields = [...this.keyFields, ...this.#updatedFields];
    const patches = rows("update").map((row) => pick(row, fields));

    const writes: RowWrite[] = [];
    if (changes.delete) writes.push(remove(table, this.#hasKey(rows("delete"))));
    if (changes.update) writes.push(update(table, this.keyFields, patches));
    if (changes.put) {
      const write = { table, rows: rows("put"), checked: this.#isChecked };
      // The store has less to do for rows that replace none.
      const areNew = write.rows.every((row) => this.#isNew(row));
      writes.push(areNew ? { ...write, type: "insert" } : { ...write, type: "upsert", key: this.keyFields });
    }
    return writes;
  }

  /** True only if the store is known to have no row with this key. */
  #isNew(key: Row): boolean {
    const highest = this.#highest;
    return highest === null || (highest !== undefined && (key[this.keyFields[0] as string] as Bound) > highest);
  }

  #hasKey(keys: readonly Row[]): SQL {
    const columns = this.keyFields.map((field) => getTableColumns(this.table)[field] as SQLiteColumn);
    const tuples = keys.map((key) =>
      columns.map((column, index) => column.mapToDriverValue(key[this.keyFields[index] as string]) as string | number),
    );
    return columns.length === 1 ? inList(columns[0] as SQLiteColumn, tuples.flat()) : inTuples(columns, tuples);
  }

  #id(key: Row): unknown {
    if (this.keyFields.length === 1) return this.#comparable(key, this.keyFields[0] as string);
    return JSON.stringify(this.keyFields.map((field) => String(this.#comparable(key, field))));
  }

  /** Two equal objects, such as dates, are not the same key of a `Map`, so an object counts as what is stored for it. */
  #comparable(key: Row, field: string): unknown {
    const value = key[field];
    if (typeof value !== "object" || value === null) return value;
    return JSON.stringify(getTableColumns(this.table)[field]?.mapToDriverValue(value));
  }
}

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
    for (const cached of sortBy([...this.#tables.values()], [({ worth }) => -worth])) {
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
    return [...this.#tables.values()].filter(({ changes }) => changes.size > 0);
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
