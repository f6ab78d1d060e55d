import { and, between, desc, getTableColumns, gt, isNotNull, lte, max, not, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { ConfigError, HaltError } from "../../core/errors.ts";
import type { Range } from "../../core/ranges.ts";
import { type Database, inList } from "../../store/database.ts";
import { primaryKeyFields, type Row, type Table } from "../../store/table.ts";
import { type RowWrite, remove, upsert } from "../../store/write.ts";
import type { Checkpoint } from "./stream-state.ts";

type Field<Event> = keyof Event & string;

/** Where a stream keeps its events as they came. Each event is a row, and names here are fields of that row. */
export interface LogDefinition<Event> {
  /** Its primary key is one integer, which the engine fills in and which orders the events. */
  table: Table;
  /** The event's ledger, offset, sequence number or block. It is the key itself if a position has one event. */
  position: Field<Event>;
  /**
   * A key is `position * keysPerPosition` plus the event's place in its position. Default 1.
   * With 0, keys simply count up, and the log is `chained`.
   */
  keysPerPosition?: number;
  /** Set if several sources share the table: each adds its own number times this to its keys. */
  keysPerSource?: number;
  /** Each event is checked against those before it, so no range can be replaced by itself. */
  chained?: boolean;
  /** Which of the stream's `filters` the event belongs to. */
  filter?: Field<Event>;
  /** With `filter`: orders the events of one position, when those of an added filter are merged in. */
  order?: Field<Event>;
  /** Upstream's hash of the event's position. */
  hash?: Field<Event>;
  /** Not null on the last event of each batch that must be committed whole. By default each position is a batch. */
  batchEnd?: Field<Event>;
  /** Text that can be large. A read stops early rather than hold too much of it. */
  text?: Field<Event>;
  /** In Unix seconds. */
  time?(event: Event): number | null;
}

export interface ReadLimit {
  events: number;
  /** Of the `text` field. */
  bytes: number;
}

/** One source's rows of its log. Keys here leave out the source's own part. */
export class EventLog<Event> {
  readonly definition: LogDefinition<Event>;
  readonly keyField: string;
  readonly #columns: Record<string, SQLiteColumn>;
  readonly #keysPerPosition: number;
  readonly #base: number;
  readonly #unwanted: readonly string[];

  /** @param unwanted Filters that have left the config. Their events are kept, and no read returns them. */
  constructor(definition: LogDefinition<Event>, sourceNumber: number, unwanted: readonly string[] = []) {
    const { table, keysPerPosition = 1, keysPerSource = 0 } = definition;
    const [keyField, ...more] = primaryKeyFields(table);
    if (!keyField || more.length > 0) throw new ConfigError("The table of a log needs one integer as its primary key.");
    this.definition = definition;
    this.keyField = keyField;
    this.#columns = getTableColumns(table);
    this.#keysPerPosition = keysPerPosition;
    this.#base = sourceNumber * keysPerSource;
    this.#unwanted = unwanted;
    if (!Number.isSafeInteger(this.#base + keysPerSource)) {
      const most = Math.floor(Number.MAX_SAFE_INTEGER / keysPerSource) - 1;
      throw new HaltError(`A source of this kind has to be among the first ${most} sources of its database.`);
    }
  }

  key(event: Event): number {
    return ((event as Row)[this.keyField] as number) - this.#base;
  }

  position(event: Event): number {
    return event[this.definition.position] as number;
  }

  /** No event up to the checkpoint has a higher key, and no later one has a key so low. */
  endKey({ cursor, lastKey }: Checkpoint): number {
    return this.#keysPerPosition === 0 ? lastKey : this.keyAfter(cursor);
  }

  /** The highest key that an event of the position can have. */
  keyAfter(position: number): number {
    return (position + 1) * this.#keysPerPosition - 1;
  }

  /** The checkpoint just after the event. What the event does not tell is taken from `before`. */
  checkpointAt(event: Event | undefined, before: Checkpoint): Checkpoint {
    const { cursor, hash, through, lastKey } = before;
    if (!event) return { cursor, hash, through, lastKey };
    const { definition } = this;
    return {
      cursor: this.position(event),
      hash: definition.hash ? (event[definition.hash] as string) : null,
      through: definition.time?.(event) ?? through,
      lastKey: this.key(event),
    };
  }

  /** Gives the events their keys, in order, after `lastKey`. */
  assignKeys(events: readonly Event[], lastKey: number): void {
    let key = lastKey;
    for (const event of events) {
      const position = this.position(event);
      key = Math.max(key + 1, position * this.#keysPerPosition);
      if (this.#keysPerPosition > 0 && key > this.keyAfter(position)) {
        throw new HaltError(`Position ${position} is out of order, or has over ${this.#keysPerPosition} events.`);
      }
      (event as Row)[this.keyField] = this.#base + key;
    }
  }

  /** The events that come before the batch of `events[index]`. */
  batchesBefore(events: readonly Event[], index: number): Event[] {
    const { batchEnd } = this.definition;
    const position = this.position(events[index] as Event);
    const endsBatch = (event: Event) => (batchEnd ? event[batchEnd] !== null : this.position(event) !== position);
    return events.slice(0, events.slice(0, index).findLastIndex(endsBatch) + 1);
  }

  /** Oldest first, after one key and up to another. */
  async read(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    const { table, text } = this.definition;
    const key = this.#column(this.keyField);
    const wanted = and(this.#keys(after, through), this.#isWanted());
    const select = (where: SQL | undefined) => db.select().from(table).where(where).orderBy(key).limit(limit.events);
    if (!text) return (await select(wanted)) as Event[];

    const bytes = sql<number>`sum(length(${this.#column(text)})) OVER (ORDER BY ${key})`;
    const bytesBefore = sql<number>`${bytes} - length(${this.#column(text)})`.as("bytes_before");
    const sizes = db
      .select({ key, bytesBefore })
      .from(table)
      .where(wanted)
      .orderBy(key)
      .limit(limit.events)
      .as("sizes");
    const lastFitting = db
      .select({ key: max(sizes.key) })
      .from(sizes)
      .where(lte(sizes.bytesBefore, limit.bytes));
    return (await select(and(gt(key, this.#base + after), lte(key, lastFitting), this.#isWanted()))) as Event[];
  }

  /** As `read`, but it ends with a whole batch, and goes past the limit for one that is larger. */
  async readBatches(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    const events = await this.read(db, after, through, limit);
    const last = events.at(-1);
    if (!last || this.key(last) === through) return events;
    const whole = this.batchesBefore(events, events.length - 1);
    if (whole.length > 0) return whole;

    const larger = { events: limit.events * 2, bytes: limit.bytes * 2 };
    const mayBeCut = events.length === limit.events || this.definition.text;
    const [next] = mayBeCut ? await this.read(db, this.key(last), through, { events: 1, bytes: 0 }) : [];
    return next ? this.readBatches(db, after, through, larger) : events;
  }

  /** Every event of the positions, whatever its filter. Not for a log whose keys count up. */
  async readPositions(db: Database, range: Range): Promise<Event[]> {
    const rows = db.select().from(this.definition.table).where(this.#positions(range));
    return (await rows.orderBy(this.#column(this.keyField))) as Event[];
  }

  /** The last event of the newest batch that ends at or before the position. */
  lastAt(db: Database, position: number): Promise<Event | undefined> {
    const { batchEnd } = this.definition;
    const inTime =
      this.#keysPerPosition > 0
        ? this.#positions([0, position + 1])
        : lte(this.#column(this.definition.position), position);
    return this.#last(db, and(inTime, batchEnd && isNotNull(this.#column(batchEnd))));
  }

  /** The newest event with that key or a lower one. */
  lastUpTo(db: Database, key: number): Promise<Event | undefined> {
    return this.#last(db, this.#keys(-1, key));
  }

  append(events: readonly Event[]): RowWrite {
    return upsert(this.definition.table, events as Row[]);
  }

  removePositions(range: Range): RowWrite {
    return remove(this.definition.table, this.#positions(range));
  }

  /** Deletes the events after one key and up to another. */
  removeKeys(after: number, through: number): RowWrite {
    return remove(this.definition.table, this.#keys(after, through));
  }

  async #last(db: Database, where: SQL | undefined): Promise<Event | undefined> {
    const rows = db.select().from(this.definition.table).where(and(where, this.#isWanted()));
    const [event] = await rows.orderBy(desc(this.#column(this.keyField))).limit(1);
    return event as Event | undefined;
  }

  #column(field: string): SQLiteColumn {
    return this.#columns[field] as SQLiteColumn;
  }

  #keys(after: number, through: number): SQL {
    return between(this.#column(this.keyField), this.#base + after + 1, this.#base + through);
  }

  #positions([from, to]: Range): SQL {
    return this.#keys(this.keyAfter(from - 1), this.keyAfter(to - 1));
  }

  #isWanted(): SQL | undefined {
    const { filter } = this.definition;
    return filter && this.#unwanted.length > 0 ? not(inList(this.#column(filter), this.#unwanted)) : undefined;
  }
}
