// A log that costs the database a row for each commit, not for each event. A row holds a few events itself, or names
// an object in R2 that holds many. Both last only until the events are archived.
import { and, asc, between, desc, eq, gt, isNotNull, type SQL } from "drizzle-orm";
import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import { takeWhile } from "es-toolkit";
import type { Range } from "../../core/ranges.ts";
import { decodeParquet, encodeParquet } from "../../store/archive/parquet.ts";
import type { Database } from "../../store/database.ts";
import { deleteObjects, listObjects } from "../../store/objects.ts";
import { packJson, unpackJson } from "../../store/packed-json.ts";
import { engineTable, shared } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import type { EventFormat, Slice } from "./archived-events.ts";
import {
  archivedName,
  EventLog,
  type LogDefinition,
  type LogOwner,
  LostEventsError,
  type ReadLimit,
} from "./event-log.ts";

/** Each row holds whole positions, and no two overlap. */
const logSegments = shared(
  engineTable(
    "log_segments",
    {
      /** The source's number. */
      source: integer().notNull(),
      firstKey: integer("first_key").notNull(),
      lastKey: integer("last_key").notNull(),
      count: integer().notNull(),
      /** The name of its object in R2, or null if `events` has them. */
      object: text(),
      events: text(),
    },
    ({ source, lastKey }) => [primaryKey({ columns: [source, lastKey] })],
  ),
  { column: "source", holds: "number" },
);

type Segment = typeof logSegments.$inferSelect;

/** Begins the key of each object of a source's segments. Its number survives a change of its id. */
export const pendingPrefix = (sourceNumber: number): string => `pending/${sourceNumber}/`;

/** How the archive keeps the events. One of its columns is `key`. */
export type SegmentFormat<Event> = Omit<EventFormat<Event>, "name" | "keyColumn">;

const MAX_INLINE_EVENTS = 200;
const MAX_INLINE_LENGTH = 150_000;

/** JSON is the quickest to write, but as one text the events of a huge block would not fit in memory. */
const MAX_JSON_EVENTS = 15_000;

/** With `MAX_INLINE_LENGTH`, this bounds what one query returns. */
const SEGMENTS_PER_READ = 50;

/** An object is put before its row commits, so a young one may be in use though no row names it. */
const SWEEP_AFTER_MS = 600_000;

class SegmentLog<Event> extends EventLog<Event> {
  protected async readRecent(db: Database, [from, to]: Range, limit: ReadLimit): Promise<Slice<Event>> {
    const listed = await this.#select(db, gt(logSegments.lastKey, from - 1), asc, SEGMENTS_PER_READ);
    const within = listed.filter(({ firstKey }) => firstKey < to);
    // Segments are read whole, so the first may pass the limit.
    let total = 0;
    const taken = takeWhile(within, ({ count }, index) => {
      total += count;
      return index === 0 || total <= limit.events;
    });
    const loaded = await Promise.all(taken.map((segment) => this.#load(segment)));
    const events = loaded.flat().filter((event) => this.key(event) >= from && this.key(event) < to);
    const last = taken.length < within.length || taken.length === SEGMENTS_PER_READ ? events.at(-1) : undefined;
    return { events, through: Math.min(to - 1, last ? this.keyAfter(this.position(last)) : to) };
  }

  protected async lastRecent(db: Database, [from, to]: Range): Promise<Event | undefined> {
    const [[across], [before]] = await db.batch([
      this.#select(db, gt(logSegments.lastKey, to - 1), asc, 1),
      this.#select(db, between(logSegments.lastKey, from, to - 1), desc, 1),
    ]);
    const segment = across && across.firstKey < to ? across : before;
    return segment && (await this.#load(segment)).findLast((event) => this.key(event) < to);
  }

  async append(events: readonly Event[]): Promise<Write[]> {
    return events.length > 0 ? [insert(logSegments, [await this.#store(events)])] : [];
  }

  async replace(db: Database, after: number, through: number, events: readonly Event[]): Promise<Write[]> {
    const [[first], [last]] = await db.batch([
      this.#select(db, gt(logSegments.lastKey, after), asc, 1),
      this.#select(db, gt(logSegments.lastKey, through), asc, 1),
    ]);
    // The segments at either end may reach outside the keys, and keep that part.
    const before = first && first.firstKey <= after ? await this.#load(first) : [];
    const beyond = last && last.firstKey <= through ? await this.#load(last) : [];
    const lastKey = last && beyond.length > 0 ? last.lastKey : through;
    return [
      remove(logSegments, this.#own(between(logSegments.lastKey, after + 1, lastKey))),
      ...(await this.append(before.filter((event) => this.key(event) <= after))),
      ...(await this.append(events)),
      ...(await this.append(beyond.filter((event) => this.key(event) > through))),
    ];
  }

  override async sweep(db: Database): Promise<void> {
    const { bucket, number } = this.owner;
    const objects = await listObjects(bucket, pendingPrefix(number));
    if (objects.size === 0) return;
    const { object } = logSegments;
    const named = await db
      .select({ object })
      .from(logSegments)
      .where(this.#own(isNotNull(object)));
    for (const row of named) objects.delete(row.object as string);
    const old = [...objects.keys()].filter((name) => Number.parseInt(name, 10) < Date.now() - SWEEP_AFTER_MS);
    await deleteObjects(bucket, pendingPrefix(number), old);
  }

  protected storedFields(event: Event): string[] {
    return Object.keys(event as object);
  }

  async #store(events: readonly Event[]): Promise<Segment> {
    const { bucket, number: source } = this.owner;
    const [first, last] = [events[0], events.at(-1)] as [Event, Event];
    const row = { source, firstKey: this.key(first), lastKey: this.key(last), count: events.length };
    const json = events.length <= MAX_JSON_EVENTS ? JSON.stringify(events) : null;
    if (json && events.length <= MAX_INLINE_EVENTS && json.length <= MAX_INLINE_LENGTH) {
      return { ...row, object: null, events: json };
    }

    const { columns, toCells } = this.archive.format;
    const object = `${Date.now()}-${crypto.randomUUID()}.${json ? "json.zst" : "parquet"}`;
    const bytes = json ? packJson(json) : encodeParquet(columns, events.values().map(toCells));
    await bucket.put(pendingPrefix(source) + object, bytes);
    return { ...row, object, events: null };
  }

  async #load({ firstKey, lastKey, count, object, events: json }: Segment): Promise<Event[]> {
    if (object === null) return JSON.parse(json ?? "[]");
    const bytes = await (await this.owner.bucket.get(pendingPrefix(this.owner.number) + object))?.arrayBuffer();
    const events = bytes && (await this.#decode(object, bytes).catch(() => undefined));
    if (events?.length === count) return events;
    const forgetSegment = remove(logSegments, this.#own(eq(logSegments.lastKey, lastKey)));
    throw new LostEventsError([firstKey, lastKey + 1], [forgetSegment]);
  }

  async #decode(object: string, bytes: ArrayBuffer): Promise<Event[]> {
    if (object.endsWith(".json.zst")) return unpackJson(bytes);
    const { columns, toRow } = this.archive.format;
    const events: Event[] = [];
    for await (const rows of decodeParquet(columns, bytes)) events.push(...rows.map(toRow));
    return events;
  }

  #own(where: SQL | undefined): SQL | undefined {
    return and(eq(logSegments.source, this.owner.number), where);
  }

  #select(db: Database, where: SQL | undefined, order: typeof asc, limit: number) {
    return db.select().from(logSegments).where(this.#own(where)).orderBy(order(logSegments.lastKey)).limit(limit);
  }
}

/**
 * A log in segments, for events that are too many to keep a row each. They must survive JSON, and have a field `key`.
 * A read may give the events of filters that have left the config too, so the projection must pass over those.
 *
 * @example segmentLog({ position: "block", keysPerPosition: 1e6 }, { columns, toCells, toRow, time })
 */
export function segmentLog<Event extends { key: number }>(
  fields: Omit<LogDefinition<Event>, "table" | "open">,
  format: SegmentFormat<Event>,
): LogDefinition<Event> {
  const definition: LogDefinition<Event> = {
    ...fields,
    table: logSegments,
    open: (owner: LogOwner) =>
      new SegmentLog(definition, owner, "key", {
        ...format,
        name: archivedName(owner.id, definition),
        keyColumn: "key",
      }),
  };
  return definition;
}
