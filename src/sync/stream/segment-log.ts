// A log that costs the database a row for each commit, not for each event. A row holds a few events itself, or names
// an object in R2 that holds many. No object is ever overwritten or deleted here, so a restored database finds its own.
import { and, asc, between, desc, eq, gt, isNull, lte, type SQL, sql } from "drizzle-orm";
import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import { takeWhile } from "es-toolkit";
import { sha256 } from "hono/utils/crypto";
import type { Range } from "../../core/ranges.ts";
import type { Database } from "../../store/database.ts";
import type { Progress } from "../../store/progress.ts";
import { engineTable, shared } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import { EventLog, type LogDefinition, LostEventsError, type ReadLimit } from "./event-log.ts";

/** Each row holds whole positions, and no two overlap. */
export const logSegments = shared(
  engineTable(
    "log_segments",
    {
      /** The source's number. */
      source: integer().notNull(),
      firstKey: integer("first_key").notNull(),
      lastKey: integer("last_key").notNull(),
      count: integer().notNull(),
      /** The key of its object in R2, or null if `events` has them as JSON. */
      object: text(),
      events: text(),
    },
    ({ source, lastKey }) => [primaryKey({ columns: [source, lastKey] })],
  ),
  { column: "source", holds: "number" },
);

type Segment = typeof logSegments.$inferSelect;

/** Begins the key of each of a source's objects. An id has no underscore, so it begins no other source's. */
export const archivePrefix = (sourceId: string): string => `archive/${sourceId}_`;

/** The keys of the source's objects that were written under a former id. */
export async function inheritedObjects(
  db: Database,
  { source, number }: Pick<Progress, "source" | "number">,
): Promise<string[]> {
  const prefix = archivePrefix(source);
  const isInherited = sql`substr(${logSegments.object}, 1, ${prefix.length}) <> ${prefix}`;
  const rows = await db
    .select({ object: logSegments.object })
    .from(logSegments)
    .where(and(eq(logSegments.source, number), isInherited));
  return rows.map(({ object }) => object as string);
}

export interface SegmentFormat<Event> {
  /** Such as `archive/token_logs/`. `tidemark drop` deletes what begins with the source's `archivePrefix`. */
  prefix: string;
  extension: string;
  encode(events: readonly Event[]): Uint8Array | Promise<Uint8Array>;
  /** The keys need not survive. */
  decode(bytes: ArrayBuffer): Promise<Event[]>;
}

const MAX_INLINE_EVENTS = 200;
const MAX_INLINE_LENGTH = 150_000;

/** With `MAX_INLINE_LENGTH`, this bounds what one query returns. */
const SEGMENTS_PER_READ = 50;

/** Compaction gathers up to this many events, from up to this many queries, into one object. */
const EVENTS_PER_OBJECT = 10_000;
const READS_PER_COMPACTION = 10;

class SegmentLog<Event> extends EventLog<Event> {
  readonly #format: SegmentFormat<Event>;
  readonly #source: number;
  readonly #bucket: R2Bucket;

  constructor(definition: LogDefinition<Event>, format: SegmentFormat<Event>, source: number, bucket: R2Bucket) {
    super(definition, "key");
    this.#format = format;
    this.#source = source;
    this.#bucket = bucket;
  }

  /** Gives whole segments, so it may pass the limit. */
  async read(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    return (await this.#readSome(db, after, through, limit)).events;
  }

  readBatches(db: Database, after: number, through: number, limit: ReadLimit): Promise<Event[]> {
    return this.read(db, after, through, limit);
  }

  async readPositions(db: Database, [from, to]: Range, limit: ReadLimit): Promise<{ events: Event[]; until: number }> {
    const { events, more } = await this.#readSome(db, this.keyAfter(from - 1), this.keyAfter(to - 1), limit);
    return { events, until: more ? this.position(events.at(-1) as Event) + 1 : to };
  }

  lastAt(db: Database, position: number): Promise<Event | undefined> {
    return this.lastUpTo(db, this.keyAfter(position));
  }

  async lastUpTo(db: Database, key: number): Promise<Event | undefined> {
    const [[across], [before]] = await db.batch([
      this.#select(db, gt(logSegments.lastKey, key), asc, 1),
      this.#select(db, lte(logSegments.lastKey, key), desc, 1),
    ]);
    const segment = across && across.firstKey <= key ? across : before;
    return segment && (await this.#load(segment)).findLast((event) => this.key(event) <= key);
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

  /** Moves the oldest run of final events that the database holds into one object. */
  override async compact(db: Database, finalized: number): Promise<Write[]> {
    const isFinal = lte(logSegments.lastKey, this.keyAfter(finalized));
    const [oldest] = await this.#select(db, and(isFinal, isNull(logSegments.object)), asc, 1);
    if (!oldest) return [];

    let events: Event[] = [];
    let lastKey = oldest.lastKey - 1;
    for (let reads = 0; reads < READS_PER_COMPACTION && events.length < EVENTS_PER_OBJECT; reads++) {
      const next = await this.#select(db, and(isFinal, gt(logSegments.lastKey, lastKey)), asc, SEGMENTS_PER_READ);
      const inline = takeWhile(next, ({ object }) => object === null);
      events = events.concat(...(await Promise.all(inline.map((segment) => this.#load(segment)))));
      lastKey = inline.at(-1)?.lastKey ?? lastKey;
      if (inline.length < SEGMENTS_PER_READ) break;
    }
    const merged = remove(logSegments, this.#own(between(logSegments.lastKey, oldest.lastKey, lastKey)));
    return [merged, insert(logSegments, [await this.#store(events, true)])];
  }

  protected storedFields(event: Event): string[] {
    return Object.keys(event as object);
  }

  async #readSome(db: Database, after: number, through: number, limit: ReadLimit) {
    const listed = await this.#select(db, gt(logSegments.lastKey, after), asc, SEGMENTS_PER_READ);
    const within = listed.filter(({ firstKey }) => firstKey <= through);
    let total = 0;
    const taken = takeWhile(within, ({ count }, index) => {
      total += count;
      return index === 0 || total <= limit.events;
    });
    const loaded = await Promise.all(taken.map((segment) => this.#load(segment)));
    const events = loaded.flat().filter((event) => this.key(event) > after && this.key(event) <= through);
    const reachesEnd = (taken.at(-1)?.lastKey ?? through) >= through;
    return { events, more: !reachesEnd && (taken.length < within.length || taken.length === SEGMENTS_PER_READ) };
  }

  async #store(events: readonly Event[], asObject = events.length > MAX_INLINE_EVENTS): Promise<Segment> {
    const [first, last] = [events[0], events.at(-1)] as [Event, Event];
    const row = { source: this.#source, firstKey: this.key(first), lastKey: this.key(last), count: events.length };
    const json = asObject ? null : JSON.stringify(events);
    if (json && json.length <= MAX_INLINE_LENGTH) return { ...row, object: null, events: json };

    const { prefix, extension, encode } = this.#format;
    const bytes = await encode(events);
    const hash = (await sha256(bytes))?.slice(0, 16);
    const object = `${prefix}${this.position(first)}-${this.position(last)}-${hash}.${extension}`;
    await this.#bucket.put(object, bytes);
    return { ...row, object, events: null };
  }

  async #load({ firstKey, lastKey, count, object, events: json }: Segment): Promise<Event[]> {
    if (object === null) return JSON.parse(json ?? "[]");
    const body = await this.#bucket.get(object);
    const events = body ? await this.#format.decode(await body.arrayBuffer()) : [];
    if (events.length !== count) {
      const range = [
        Math.floor(firstKey / this.keysPerPosition),
        Math.floor(lastKey / this.keysPerPosition) + 1,
      ] as const;
      throw new LostEventsError(range, [remove(logSegments, this.#own(eq(logSegments.lastKey, lastKey)))]);
    }
    this.assignKeys(events, firstKey - 1);
    return events;
  }

  #own(where: SQL | undefined): SQL | undefined {
    return and(eq(logSegments.source, this.#source), where);
  }

  #select(db: Database, where: SQL | undefined, order: typeof asc, limit: number) {
    return db.select().from(logSegments).where(this.#own(where)).orderBy(order(logSegments.lastKey)).limit(limit);
  }
}

/**
 * A log in segments, for events that are too many to keep a row each. They must survive JSON, and have a field `key`.
 * A read gives the events of filters that have left the config too, so the projection must pass over those.
 *
 * @example segmentLog({ position: "block", keysPerPosition: 1e6 }, { prefix, extension: "parquet", encode, decode })
 */
export function segmentLog<Event extends { key: number }>(
  fields: Omit<LogDefinition<Event>, "table" | "open">,
  format: SegmentFormat<Event>,
): LogDefinition<Event> {
  const definition: LogDefinition<Event> = {
    ...fields,
    table: logSegments,
    // Only a step has a bucket, and only a step reads the events.
    open: (source, bucket) => new SegmentLog(definition, format, source, bucket as R2Bucket),
  };
  return definition;
}
