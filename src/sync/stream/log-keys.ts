import { HaltError } from "../../core/errors.ts";
import type { Row } from "../../store/table.ts";
import type { Checkpoint } from "./state.ts";

export type Field<Event> = keyof Event & string;

/** What places an event in its log. */
export interface OrderFields<Event> {
  /** The event's ledger, offset, sequence number or block. It is the key itself if a position has one event. */
  position: Field<Event>;
  /**
   * A key is `position * keysPerPosition` plus the event's place in its position. Default 1.
   * With 0, keys simply count up, and the log is `chained`.
   */
  keysPerPosition?: number;
  /** Set if several sources share the table: each adds its own number times this to its keys. */
  keysPerSource?: number;
  /** Upstream's hash of the event's position. */
  hash?: Field<Event>;
  /** Not null on the last event of each batch that must be committed whole. By default each position is a batch. */
  batchEnd?: Field<Event>;
  /** In Unix seconds. */
  time?(event: Event): number | null;
}

/** Works out the keys, positions and checkpoints of a log's events. Keys here leave out the source's own part. */
export class LogKeys<Event> {
  readonly keyField: string;
  readonly keysPerPosition: number;
  /** What the source adds to its keys. */
  protected readonly base: number;
  readonly #fields: OrderFields<Event>;

  constructor(fields: OrderFields<Event>, keyField: string, sourceNumber: number) {
    this.#fields = fields;
    this.keyField = keyField;
    this.keysPerPosition = fields.keysPerPosition ?? 1;
    this.base = sourceNumber * (fields.keysPerSource ?? 0);
  }

  key(event: Event): number {
    return ((event as Row)[this.keyField] as number) - this.base;
  }

  position(event: Event): number {
    return event[this.#fields.position] as number;
  }

  /** No event up to the checkpoint has a higher key, and no later one has a key so low. */
  endKey({ cursor, lastKey }: Checkpoint): number {
    return this.keysPerPosition === 0 ? lastKey : this.keyAfter(cursor);
  }

  /** The highest key that an event of the position can have. */
  keyAfter(position: number): number {
    return (position + 1) * this.keysPerPosition - 1;
  }

  /** The checkpoint at the end of a page. A hash is of one position, and says nothing of a later cursor. */
  checkpointAfter(page: { events: Event[]; cursor: number } & Partial<Checkpoint>, before: Checkpoint): Checkpoint {
    const last = this.checkpointAt(page.events.at(-1), before);
    const hash = page.hash ?? (last.cursor === page.cursor ? last.hash : null);
    return { cursor: page.cursor, hash, through: page.through ?? last.through, lastKey: last.lastKey };
  }

  /** The checkpoint just after the event. What the event does not tell is taken from `before`. */
  checkpointAt(event: Event | undefined, before: Checkpoint): Checkpoint {
    const { cursor, hash, through, lastKey } = before;
    if (!event) return { cursor, hash, through, lastKey };
    const fields = this.#fields;
    return {
      cursor: this.position(event),
      hash: fields.hash ? (event[fields.hash] as string) : null,
      through: fields.time?.(event) ?? through,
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
    const { batchEnd } = this.#fields;
    const position = this.position(events[index] as Event);
    const endsBatch = (event: Event) => (batchEnd ? event[batchEnd] !== null : this.position(event) !== position);
    return events.slice(0, events.slice(0, index).findLastIndex(endsBatch) + 1);
  }
}
