import { isEqual, sortBy } from "es-toolkit";
import type { Budget } from "../../core/meter.ts";
import { between, intersect, type Range, type Ranges, subtract } from "../../core/ranges.ts";
import type { Database } from "../../store/database.ts";
import type { Row, Table } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import { ArchivedEvents, type EventFormat, type Slice } from "./archived-events.ts";
import { type Field, LogKeys, type OrderFields } from "./log-keys.ts";

/** Where a stream keeps its events as they came. Each event is a row, and names here are fields of that row. */
export interface LogDefinition<Event> extends OrderFields<Event> {
  /** Its primary key is one integer, which the engine fills in and which orders the events. */
  table: Table;
  /** Each event is checked against those before it, so no range can be replaced by itself. */
  chained?: boolean;
  /** Which of the stream's `filters` the event belongs to. */
  filter?: Field<Event>;
  /** With `filter`: orders the events of one position, when those of an added filter are merged in. */
  order?: Field<Event>;
  /** Text that can be large. A read stops early rather than hold too much of it. */
  text?: Field<Event>;
  /** The time that the archive files the event under, in Unix seconds. By default `time`. */
  archiveTime?(event: Event): number | null;
  /**
   * In place of `filter` and `order`, for events that can belong to several filters: the events of some positions,
   * in order, once `fresh` has replaced what was stored for `filters`.
   */
  merge?(stored: readonly Event[], fresh: readonly Event[], filters: readonly string[]): Event[];
  /** Keeps the events in some other way than a row each. See `segmentLog`. */
  open?(owner: LogOwner): EventLog<Event>;
}

/** Whose log it is, and where its events lie. */
export interface LogOwner {
  id: string;
  /** The source's number in the database. */
  number: number;
  bucket: R2Bucket;
  /** Those of the config, if it has any. */
  filters: readonly string[] | undefined;
  /** Filters that have left the config. Their events are kept, and `read` leaves them out. */
  unwanted: readonly string[];
  /** The keys whose events only the archive has. */
  pruned: Ranges;
}

/**
 * Which events a read gives: those of the config's filters, or all that are kept. "archive" gives all too, in a form
 * that is quick to turn into the archive's cells, and whose fields can only be read, one by one.
 */
export type Selection = "wanted" | "all" | "archive";

export const isChained = (log: { chained?: boolean; keysPerPosition?: number }): boolean =>
  log.chained === true || log.keysPerPosition === 0;

/** The name of the log's table in the archive. */
export const archivedName = (sourceId: string, log: { open?: unknown }): string =>
  `${sourceId}_${log.open ? "logs" : "events"}`;

export interface ReadLimit {
  events: number;
  /** Of the `text` field. */
  bytes: number;
}

/** The object with the events of these keys is gone. `writes` delete the row that names it. */
export class LostEventsError extends Error {
  override name = "LostEventsError";
  readonly keys: Range;
  readonly writes: Write[];

  constructor(keys: Range, writes: Write[]) {
    super("Some stored events are gone, and are being read again.");
    this.keys = keys;
    this.writes = writes;
  }
}

/** The most that a usual event takes in memory: as text, decoded, and as rows. */
const BYTES_PER_EVENT = 5_000;

export function readLimit({ bytes }: Budget): ReadLimit {
  return { events: Math.ceil(bytes / BYTES_PER_EVENT), bytes: bytes / 4 };
}

/**
 * One source's events, in the order of their keys. The store has the recent ones, in the way of a subclass, and the
 * archive has those that were pruned. Writes go only to the store.
 */
export abstract class EventLog<Event> extends LogKeys<Event> {
  readonly definition: LogDefinition<Event>;
  readonly archive: ArchivedEvents<Event>;
  /** The keys that are read from the archive. A step keeps it equal to its state's. */
  pruned: Ranges;
  protected readonly owner: LogOwner;

  constructor(definition: LogDefinition<Event>, owner: LogOwner, keyField: string, format: EventFormat<Event>) {
    super(definition, keyField, owner.number);
    this.definition = definition;
    this.owner = owner;
    this.archive = new ArchivedEvents(format, owner.id, this.base, owner.bucket);
    this.pruned = owner.pruned;
  }

  /** Adds events that follow all that are stored. */
  abstract append(events: readonly Event[]): Promise<Write[]>;

  /** Puts the events in the place of those that the store has after one key and up to another. See `withReplaced`. */
  abstract replace(db: Database, after: number, through: number, events: readonly Event[]): Promise<Write[]>;

  /** Deletes what the log has left in R2 outside the archive, and needs no more. */
  async sweep(_db: Database): Promise<void> {}

  /** The first events of these keys in the store. */
  protected abstract readRecent(db: Database, keys: Range, limit: ReadLimit, which: Selection): Promise<Slice<Event>>;

  /** The newest wanted event of these keys in the store. With `endsBatch`, the newest that ends a batch. */
  protected abstract lastRecent(db: Database, keys: Range, endsBatch: boolean): Promise<Event | undefined>;

  /** Oldest first, after one key and up to another. It gives none only if there are none. */
  async read(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    const { events } = await this.#readUntilCut(db, after, through, limit, "wanted", (slice) => slice.events);
    return events;
  }

  /** As `read`, but it ends with a whole batch, and goes past the limit for one that is larger. */
  async readBatches(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    return (await this.readSlice(db, after, through, limit, "wanted")).events;
  }

  /** As `readBatches`, and it says how far it came. */
  readSlice(db: Database, after: number, through: number, limit: ReadLimit, which: Selection): Promise<Slice<Event>> {
    const { batchEnd } = this.definition;
    return this.#readUntilCut(db, after, through, limit, which, (slice) =>
      batchEnd
        ? slice.events.slice(0, slice.events.findLastIndex((event) => event[batchEnd] !== null) + 1)
        : this.#wholePositions(slice),
    );
  }

  /** Every event, whatever its filter, of the range's positions before `until`. */
  async readPositions(db: Database, [from, to]: Range, limit: ReadLimit): Promise<{ events: Event[]; until: number }> {
    const [after, end] = await Promise.all([this.endKeyOf(db, from - 1), this.endKeyOf(db, to - 1)]);
    const anySize = { ...limit, bytes: Number.POSITIVE_INFINITY };
    const cut = (slice: Slice<Event>) => this.#wholePositions(slice);
    const { events, through } = await this.#readUntilCut(db, after, end, anySize, "all", cut);
    return { events, until: through >= end ? to : this.position(events.at(-1) as Event) + 1 };
  }

  /** The last event of the newest batch that ends at or before the position, among the keys that are not skipped. */
  async lastAt(db: Database, position: number, skipped: Ranges = []): Promise<Event | undefined> {
    return this.#last(db, subtract(between(0, (await this.endKeyOf(db, position)) + 1), skipped), true);
  }

  /** The newest event with that key or a lower one. */
  lastUpTo(db: Database, key: number): Promise<Event | undefined> {
    return this.#last(db, between(0, key + 1), false);
  }

  /** No event up to the position has a higher key, and no later one has a key so low. */
  async endKeyOf(_db: Database, position: number): Promise<number> {
    return this.keyAfter(position);
  }

  /** Reads on until `cut` leaves something of the events so far, or there are no more. */
  async #readUntilCut(
    db: Database,
    after: number,
    through: number,
    limit: ReadLimit,
    which: Selection,
    cut: (slice: Slice<Event>) => Event[],
  ): Promise<Slice<Event>> {
    let slice: Slice<Event> = { events: [], through: after };
    for (const { keys, isPruned } of this.#parts(between(after + 1, through + 1))) {
      while (slice.through < keys[1] - 1) {
        const events = cut(slice);
        if (events.length > 0) return { events, through: this.#endOf(events.at(-1) as Event) };
        // A batch that has not ended yet is a large one.
        const more = { ...limit, events: Math.max(limit.events, slice.events.length) };
        const next = isPruned
          ? await this.archive.read(slice.through, keys[1] - 1, more.events)
          : await this.readRecent(db, [slice.through + 1, keys[1]], more, which);
        const selected = isPruned && which === "wanted" ? next.events.filter(this.#isWanted) : next.events;
        slice = { events: slice.events.concat(selected), through: next.through };
      }
    }
    return { events: slice.events, through };
  }

  /** Of the last event of a batch: the key before the next batch. */
  #endOf(event: Event): number {
    return this.keysPerPosition > 0 && !this.definition.batchEnd
      ? this.keyAfter(this.position(event))
      : this.key(event);
  }

  #wholePositions({ events, through }: Slice<Event>): Event[] {
    const last = events.at(-1);
    if (!last || (this.keysPerPosition > 0 && through >= this.keyAfter(this.position(last)))) return events;
    return events.slice(0, events.findLastIndex((event) => this.position(event) !== this.position(last)) + 1);
  }

  async #last(db: Database, among: Ranges, endsBatch: boolean): Promise<Event | undefined> {
    const { batchEnd } = this.definition;
    const fits = (event: Event) => this.#isWanted(event) && !(endsBatch && batchEnd && event[batchEnd] === null);
    for (const { keys, isPruned } of this.#parts(among).reverse()) {
      const event = isPruned ? await this.archive.last(keys, fits) : await this.lastRecent(db, keys, endsBatch);
      if (event) return event;
    }
    return undefined;
  }

  /** The keys in order, cut where they pass between the store and the archive. */
  #parts(all: Ranges): { keys: Range; isPruned: boolean }[] {
    return [
      ...intersect(all, this.pruned).map((keys) => ({ keys, isPruned: true })),
      ...subtract(all, this.pruned).map((keys) => ({ keys, isPruned: false })),
    ].sort((a, b) => a.keys[0] - b.keys[0]);
  }

  readonly #isWanted = (event: Event): boolean => {
    const { filter } = this.definition;
    return !filter || (this.owner.filters?.includes(event[filter] as string) ?? true);
  };

  /** The fields of the event that are stored. */
  protected abstract storedFields(event: Event): string[];

  /** Whether storing the fresh value in this field could have given the stored one. */
  protected sameValue(_field: string, stored: unknown, fresh: unknown): boolean {
    return isEqual(stored ?? null, fresh ?? null);
  }

  /** Whether the stored events are the fresh ones, whatever their keys. */
  same(stored: readonly Event[], fresh: readonly Event[]): boolean {
    const isKey = (field: string) => field === this.keyField && field !== this.definition.position;
    const agree = (one: Row, other: Row) =>
      this.storedFields(one as Event).every((field) => isKey(field) || this.sameValue(field, one[field], other[field]));
    return stored.length === fresh.length && stored.every((event, index) => agree(event as Row, fresh[index] as Row));
  }

  /** The events of some positions, in order, once `fresh` has replaced what was stored for the filters. */
  merge(stored: readonly Event[], fresh: readonly Event[], filters: readonly string[]): Event[] {
    const { merge, filter, position, order = position } = this.definition;
    if (merge) return merge(stored, fresh, filters);
    const others = filter ? stored.filter((event) => !filters.includes(event[filter] as string)) : [];
    return sortBy([...others, ...fresh] as Row[], [position, order]) as Event[];
  }
}
