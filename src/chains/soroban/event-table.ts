import { and, gt, lte, type SQL } from "drizzle-orm";
import { HaltError } from "../../core/errors.ts";
import { type Database, inList } from "../../store/database.ts";
import { insert, remove, upsert, type Write } from "../../store/write.ts";
import type { SorobanEvent } from "./event.ts";
import { sorobanEvents as events, sorobanSnapshots as snapshots } from "./schema.ts";
import { plain, type Value } from "./value.ts";

export const PLACES = 100_000;
/** A ledger's last places are for snapshots. */
const EVENT_PLACES = 90_000;
export const POSITIONS_PER_SOURCE = 1_000_000_000 * PLACES;
const ROWS_PER_PURGE = 5_000;

/** A position is a ledger and a place in it, as one number. This is the last position of the ledger. */
export const positionAfter = (ledger: number): number => (ledger + 1) * PLACES - 1;

export const ledgerAt = (position: number): number => Math.floor(position / PLACES);

export type StoredEvent = SorobanEvent & { position: number };

function topicText(topic: Value | undefined): string | null {
  const text = topic === undefined ? null : plain(topic);
  return typeof text === "object" ? null : String(text);
}

/** One source's events and snapshots. */
export class EventTable {
  readonly #db: Database;
  readonly #base: number;

  constructor(db: Database, number: number) {
    this.#db = db;
    this.#base = number * POSITIONS_PER_SOURCE;
    if (!Number.isSafeInteger(this.#base + POSITIONS_PER_SOURCE)) {
      throw new HaltError("A Soroban source has to be among the first 89 sources of its database.");
    }
  }

  /** Deletes the events of the ledgers after `after`, up to and including `through`. */
  clear(after: number, through: number): Write[] {
    const ledgers = this.#between(events, positionAfter(after), positionAfter(through));
    return through > after ? [remove(events, ledgers)] : [];
  }

  /** Deletes some events of these contracts, if any are left. */
  async purge(contracts: readonly string[]): Promise<Write[]> {
    const theirs = and(this.#between(events, 0, POSITIONS_PER_SOURCE), inList(events.contract, contracts));
    const rows = await this.#db.select({ key: events.key }).from(events).where(theirs).limit(ROWS_PER_PURGE);
    const keys = rows.map(({ key }) => key);
    return keys.length > 0 ? [remove(events, inList(events.key, keys))] : [];
  }

  /** Takes whole ledgers, in order. */
  add(fresh: readonly SorobanEvent[]): Write[] {
    let place = 0;
    const rows = fresh.map((event, index) => {
      place = fresh[index - 1]?.ledger === event.ledger ? place + 1 : 0;
      if (place >= EVENT_PLACES) throw new HaltError(`Ledger ${event.ledger} has more than ${EVENT_PLACES} events.`);
      const [topic0, topic1] = [topicText(event.topics[0]), topicText(event.topics[1])];
      return { ...event, key: this.#base + event.ledger * PLACES + place, topic0, topic1 };
    });
    return [upsert(events, rows)];
  }

  /** Oldest first, after one position and up to another. */
  async read(after: number, through: number, limit: number): Promise<StoredEvent[]> {
    const wanted = this.#between(events, after, through);
    const rows = await this.#db.select().from(events).where(wanted).orderBy(events.key).limit(limit);
    return rows.map(({ key, topic0, topic1, ...event }) => ({ ...event, position: key - this.#base }));
  }

  addSnapshot(ledger: number, serial: number, data: unknown): Write {
    const place = EVENT_PLACES + (serial % (PLACES - EVENT_PLACES - 1));
    return insert(snapshots, [{ key: this.#base + ledger * PLACES + place, data }]);
  }

  async nextSnapshot(after: number, through: number): Promise<{ position: number; data: unknown } | undefined> {
    const wanted = this.#between(snapshots, after, through);
    const [row] = await this.#db.select().from(snapshots).where(wanted).orderBy(snapshots.key).limit(1);
    return row && { position: row.key - this.#base, data: row.data };
  }

  #between({ key }: typeof events | typeof snapshots, after: number, through: number): SQL | undefined {
    return and(gt(key, this.#base + after), lte(key, this.#base + through));
  }
}
