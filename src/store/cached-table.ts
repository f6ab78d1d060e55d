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
import { pick } from "es-toolkit";
import { type Database, inList, inTuples } from "./database.ts";
import { KeyRange } from "./key-range.ts";
import type { Row, Table } from "./table.ts";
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

/** The last change to a row. That of a deleted row has at least the key's fields. */
export interface RowChange {
  type: "put" | "update" | "delete";
  row: Row;
}

/** What is known of one key. One that is as stored has no `type`, and no `row` if there is none. */
type Entry = { [Field in keyof RowChange]: RowChange[Field] | undefined };

const rowOf = (entry: Entry | undefined): Row | undefined => (entry?.type === "delete" ? undefined : entry?.row);

/** The rows of one table that a projection has loaded or changed. A key is any object with the key's fields. */
export class CachedTable<T extends Table = Table> {
  readonly table: T;
  readonly keyFields: readonly string[];
  readonly #optionalColumns: [field: string, column: SQLiteColumn][];
  /** By id. Read it through `#entries`. */
  readonly #indexed = new Map<unknown, Entry>();
  /** Rows whose keys count up. They are seldom looked for, and putting each into a map is much of their cost. */
  #appended: Entry[] = [];
  #changes: Entry[] = [];
  readonly #wanted = new Map<unknown, Row>();
  readonly #range: KeyRange;
  readonly #updatedFields = new Set<string>();
  #all: "unwanted" | "wanted" | "loaded";
  #isChecked = false;
  /** A row has been looked for and found. In a table that is only added to, none ever is. */
  #isReadBack = false;
  /** The memory that the largest row has taken. */
  #rowBytes = BYTES_PER_ENTRY;
  #highestLoad: "unwanted" | "wanted" | "loaded" = "unwanted";

  /** @param empty The table is known to have no rows, so none needs loading. */
  constructor(table: T, keyFields: readonly string[], empty = false) {
    this.#all = empty ? "loaded" : "unwanted";
    this.table = table;
    this.keyFields = keyFields;
    this.#range = new KeyRange(keyFields[0] as string);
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
    return this.#all === "loaded" || this.#range.isAboveStored(key) || this.#entries.has(this.#id(key));
  }

  /** @internal Whether `get` can answer for every key. */
  get isWhole(): boolean {
    return this.#all === "loaded";
  }

  /** The row as the last change left it. It must have been loaded or written. */
  get(key: Key<T>): InferSelectModel<T> | undefined {
    if (this.#range.isAboveAll(key)) return undefined;
    const row = rowOf(this.#entries.get(this.#id(key)));
    if (row) this.#isReadBack = true;
    if (row || this.has(key)) return row as InferSelectModel<T> | undefined;
    throw new Error(
      `A row of ${getTableName(this.table)} was read before it was loaded: call want() and load() first.`,
    );
  }

  /** The rows that have been loaded or written. */
  values(): InferSelectModel<T>[] {
    return [...this.#entries.values()].map(rowOf).filter((row) => row !== undefined) as InferSelectModel<T>[];
  }

  /** Adds the row, or replaces the one that has its key. The cache keeps the object, and writes it as it is left. */
  put(row: InferInsertModel<T>): InferSelectModel<T> {
    const whole = row as Row;
    for (const [field, column] of this.#optionalColumns) {
      if (whole[field] === undefined) whole[field] = defaultValue(column);
    }
    this.#change("put", whole);
    return whole as InferSelectModel<T>;
  }

  /** Sets some fields of a row that exists. Cheaper than `put`, as indexes on its other fields are not written. */
  update(key: Key<T>, fields: Partial<InferSelectModel<T>>): InferSelectModel<T> {
    const row = this.get(key);
    if (!row) throw new Error(`A row of ${getTableName(this.table)} that does not exist cannot be updated.`);
    if (this.#entries.get(this.#id(key))?.type !== "put") {
      this.#change("update", row);
      for (const field in fields) this.#updatedFields.add(field);
    }
    return Object.assign(row, fields);
  }

  delete(key: Key<T>): void {
    this.#change("delete", key);
  }

  /** Forgets the rows that match, with their changes, and gives them. For a table that is only ever held in memory. */
  take(matches: (row: InferSelectModel<T>) => boolean): InferSelectModel<T>[] {
    const taken = this.values().filter(matches);
    for (const row of taken) this.#entries.delete(this.#id(row));
    const gone = new Set<unknown>(taken);
    this.#changes = this.#changes.filter(({ row }) => !gone.has(row));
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
      const first = getTableColumns(this.table)[this.#range.field] as SQLiteColumn;
      const query = db
        .select({ first })
        .from(this.table as Table)
        .orderBy(desc(first))
        .limit(1);
      const receive = ([row]: readonly Row[]) => {
        this.#highestLoad = "loaded";
        this.#range.load(row ? row.first : null);
        for (const change of this.changes) this.#range.extend(change.row);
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
      if (!this.#entries.has(id)) this.#entries.set(id, { type: undefined, row });
      if (this.#isChecked) this.#rowBytes = Math.max(this.#rowBytes, estimateBytes(row));
    }
    if (asked === "all") this.#all = "loaded";
    for (const id of asked === "all" ? [...this.#wanted.keys()] : asked) {
      if (!this.#entries.has(id)) this.#entries.set(id, { type: undefined, row: undefined });
      this.#wanted.delete(id);
    }
  }

  /** @internal Whether its rows are of use after a commit: 2 if some are read, and 1 if they show what is absent. */
  get keepPriority(): number {
    // Where all keys count up, the highest shows as much.
    const countsUp = this.#indexed.size === 0 && this.#appended.length > 0;
    return this.#isReadBack ? 2 : Number(this.isWhole && !countsUp);
  }

  /** @internal Forgets the changes, and the rows unless they fit. Gives their memory, or null if nothing is to be kept. */
  afterCommit(maxBytes: number): number | null {
    if (!this.#isChecked) return null;
    const isUseful = this.keepPriority > 0;
    for (const entry of isUseful ? this.#changes : []) {
      entry.row = rowOf(entry);
      entry.type = undefined;
      this.#rowBytes = Math.max(this.#rowBytes, estimateBytes(entry.row));
    }
    this.#changes = [];
    this.#updatedFields.clear();
    this.#range.afterCommit();
    const bytes = (this.#indexed.size + this.#appended.length) * this.#rowBytes;
    if (isUseful && bytes <= maxBytes) return bytes;
    this.#indexed.clear();
    this.#appended = [];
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
    return this.changes.map(({ row }) => pick(row, this.keyFields));
  }

  /** @internal */
  get changes(): readonly RowChange[] {
    return this.#changes as RowChange[];
  }

  /** @internal */
  writes(): RowWrite[] {
    const table: Table = this.table;
    const changes = Object.groupBy(this.changes, ({ type }) => type);
    const rows = (type: keyof typeof changes) => changes[type]?.map(({ row }) => row) ?? [];
    const fields = [...this.keyFields, ...this.#updatedFields];
    const patches = rows("update").map((row) => pick(row, fields));

    const writes: RowWrite[] = [];
    if (changes.delete) writes.push(remove(table, this.#hasKey(rows("delete"))));
    if (changes.update) writes.push(update(table, this.keyFields, patches));
    if (changes.put) {
      const write = { table, rows: rows("put"), checked: this.#isChecked };
      // The store has less to do for rows that replace none.
      const areNew = write.rows.every((row) => this.#range.isAboveStored(row));
      writes.push(areNew ? { ...write, type: "insert" } : { ...write, type: "upsert", key: this.keyFields });
    }
    return writes;
  }

  get #entries(): Map<unknown, Entry> {
    if (this.#appended.length > 0) {
      for (const entry of this.#appended.splice(0)) this.#indexed.set(this.#id(entry.row as Row), entry);
    }
    return this.#indexed;
  }

  #change(type: RowChange["type"], row: Row): void {
    const isAppended = this.#range.extend(row) && type === "put";
    const entry = isAppended ? undefined : this.#entries.get(this.#id(row));
    if (entry) {
      if (!entry.type) this.#changes.push(entry);
      entry.type = type;
      entry.row = row;
      return;
    }
    const added = { type, row };
    this.#changes.push(added);
    if (isAppended) this.#appended.push(added);
    else this.#entries.set(this.#id(row), added);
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
