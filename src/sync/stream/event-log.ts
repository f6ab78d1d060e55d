import { isEqual, sortBy } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import type { Range } from "../../core/ranges.ts";
import type { Database } from "../../store/database.ts";
import type { Row, Table } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import type { Checkpoint } from "./state.ts";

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
  /**
   * In place of `filter` and `order`, for events that can belong to several filters: the events of some positions,
   * in order, once `fresh` has replaced what was stored for `filters`.
   */
  merge?(stored: readonly Event[], fresh: readonly Event[], filters: readonly string[]): Event[];
  /** Keeps the events in some other way than a row each. See `segmentLog`. */
  open?(sourceNumber: number, bucket: R2Bucket | undefined): EventLog<Event>;
}

export interface ReadLimit {
  events: number;
  /** Of the `text` field. */
  bytes: number;
}

/** The store no longer has events that the log lists. Once `writes` have struck them off, they can be read again. */
export class LostEventsError extends Error {
  override name = "LostEventsError";
  readonly range: Range;
  readonly writes: Write[];

  constructor(range: Range, writes: Write[]) {
    super(`The stored events from ${range[0]} to ${range[1] - 1} are gone, and are being read again.`);
    this.range = range;
    this.writes = writes;
  }
}

/** The most that a usual event takes in memory: as text, decoded, and as rows. */
const BYTES_PER_EVENT = 5_000;

export function readLimit({ bytes }: Budget): ReadLimit {
  return { events: Math.ceil(bytes / BYTES_PER_EVENT), bytes: bytes / 4 };
}

/** One source's events, in the order of their keys. Keys here leave out the source's own part. */
export abstract class EventLog<Event> {
  readonly definition: LogDefinition<Event>;
  readonly keyField: string;
  protected readonly keysPerPosition: number;
  /** What the source adds to its keys. */
  protected readonly base: number;

  constructor(definition: LogDefinition<Event>, keyField: string, base = 0) {
    this.definition = definition;
    this.keyField = keyField;
    this.keysPerPosition = definition.keysPerPosition ?? 1;
    this.base = base;
  }

  /** Oldest first, after one key and up to another. */
  abstract read(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]>;

  /** As `read`, but it ends with a whole batch, and goes past the limit for one that is larger. */
  abstract readBatches(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]>;

  /** Every event, whatever its filter, of the range's positions before `until`. */
  abstract readPositions(db: Database, range: Range, limit: ReadLimit): Promise<{ events: Event[]; until: number }>;

  /** The last event of the newest batch that ends at or before the position. */
  abstract lastAt(db: Database, position: number): Promise<Event | undefined>;

  /** The newest event with that key or a lower one. */
  abstract lastUpTo(db: Database, key: number): Promise<Event | undefined>;

  /** Adds events that follow all that are stored. */
  abstract append(events: readonly Event[]): Promise<Write[]>;

  /** Puts the events in the place of those stored after one key and up to another. */
  abstract replace(db: Database, after: number, through: number, events: readonly Event[]): Promise<Write[]>;

  /** Some writes that make the events up to a final position cheaper to keep. None if there is nothing to gain. */
  async compact(_db: Database, _finalized: number): Promise<Write[]> {
    return [];
  }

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

  key(event: Event): number {
    return ((event as Row)[this.keyField] as number) - this.base;
  }

  position(event: Event): number {
    return event[this.definition.position] as number;
  }

  /** No event up to the checkpoint has a higher key, and no later one has a key so low. */
  endKey({ cursor, lastKey }: Checkpoint): number {
    return this.keysPerPosition === 0 ? lastKey : this.keyAfter(cursor);
  }

  /** The highest key that an event of the position can have. */
  keyAfter(position: number): number {
    return (position + 1) * this.keysPerPosition - 1;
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
      key = Math.max(key + 1, position * this.keysPerPosition);
      if (this.keysPerPosition > 0 && key > this.keyAfter(position)) {
        throw new HaltError(`Position ${position} is out of order, or has over ${this.keysPerPosition} events.`);
      }
      (event as Row)[this.keyField] = this.base + key;
    }
  }

  /** The events that come before the batch of `events[index]`. */
  batchesBefore(events: readonly Event[], index: number): Event[] {
    const { batchEnd } = this.definition;
    const position = this.position(events[index] as Event);
    const endsBatch = (event: Event) => (batchEnd ? event[batchEnd] !== null : this.position(event) !== position);
    return events.slice(0, events.slice(0, index).findLastIndex(endsBatch) + 1);
  }
}
