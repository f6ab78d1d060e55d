import { and, between, desc, getTableColumns, gt, isNotNull, lte, max, not, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { isEqual } from "es-toolkit";
import { ConfigError, HaltError } from "../../core/errors.ts";
import type { Range } from "../../core/ranges.ts";
import { type Database, inList } from "../../store/database.ts";
import { primaryKeyFields, type Row } from "../../store/table.ts";
import { remove, upsert, type Write } from "../../store/write.ts";
import { EventLog, type LogDefinition, type ReadLimit } from "./event-log.ts";

const ROWS_PER_DELETE = 5_000;

/** A log that keeps each event as a row of its table. */
export class TableLog<Event> extends EventLog<Event> {
  readonly #columns: Record<string, SQLiteColumn>;
  readonly #unwanted: readonly string[];

  /** @param unwanted Filters that have left the config. Their events are kept, and `read` leaves them out. */
  constructor(definition: LogDefinition<Event>, sourceNumber: number, unwanted: readonly string[]) {
    const { table, keysPerSource = 0 } = definition;
    const [keyField, ...more] = primaryKeyFields(table);
    if (!keyField || more.length > 0) throw new ConfigError("The table of a log needs one integer as its primary key.");
    if (!Number.isSafeInteger((sourceNumber + 1) * keysPerSource)) {
      const maxSources = Math.floor(Number.MAX_SAFE_INTEGER / keysPerSource) - 1;
      throw new HaltError(`A source of this kind has to be among the first ${maxSources} sources of its database.`);
    }
    super(definition, keyField, sourceNumber * keysPerSource);
    this.#columns = getTableColumns(table);
    this.#unwanted = unwanted;
  }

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
    return (await select(and(gt(key, this.base + after), lte(key, lastFitting), this.#isWanted()))) as Event[];
  }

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

  async readPositions(db: Database, range: Range, limit: ReadLimit): Promise<{ events: Event[]; until: number }> {
    const rows = db.select().from(this.definition.table).where(this.#positions(range));
    const events = (await rows.orderBy(this.#column(this.keyField)).limit(limit.events)) as Event[];
    if (events.length < limit.events) return { events, until: range[1] };
    const until = this.position(events.at(-1) as Event);
    if (until === range[0]) return this.readPositions(db, range, { ...limit, events: limit.events * 2 });
    return { events: events.filter((event) => this.position(event) < until), until };
  }

  lastAt(db: Database, position: number): Promise<Event | undefined> {
    const { batchEnd } = this.definition;
    return this.#last(db, and(this.#positions([0, position + 1]), batchEnd && isNotNull(this.#column(batchEnd))));
  }

  lastUpTo(db: Database, key: number): Promise<Event | undefined> {
    return this.#last(db, this.#keys(-1, key));
  }

  async append(events: readonly Event[]): Promise<Write[]> {
    return [upsert(this.definition.table, events as Row[])];
  }

  async replace(_db: Database, after: number, through: number, events: readonly Event[]): Promise<Write[]> {
    return [remove(this.definition.table, this.#keys(after, through)), ...(await this.append(events))];
  }

  /** Deletes some of the events of these filters. No writes mean that none is left. */
  async removeSome(db: Database, filters: readonly string[]): Promise<Write[]> {
    const { table, filter, keysPerSource } = this.definition;
    if (!filter) return [];
    const theirs = and(
      keysPerSource ? this.#keys(-1, keysPerSource - 1) : undefined,
      inList(this.#column(filter), filters),
    );
    const left = await db
      .select({ key: this.#column(this.keyField) })
      .from(table)
      .where(theirs)
      .limit(1);
    return left.length > 0 ? [remove(table, theirs, ROWS_PER_DELETE)] : [];
  }

  protected storedFields(): string[] {
    return Object.keys(this.#columns);
  }

  /** A column can fill in a value that the event leaves out, or keep less of it, such as whole seconds of a date. */
  protected override sameValue(field: string, stored: unknown, fresh: unknown): boolean {
    if (super.sameValue(field, stored, fresh)) return true;
    const column = this.#column(field);
    if (fresh === undefined) return column.hasDefault || column.generated !== undefined;
    if (stored === null || fresh === null) return false;
    return isEqual(column.mapToDriverValue(stored), column.mapToDriverValue(fresh));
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
    return between(this.#column(this.keyField), this.base + after + 1, this.base + through);
  }

  #positions([from, to]: Range): SQL {
    if (this.keysPerPosition === 0) return between(this.#column(this.definition.position), from, to - 1);
    return this.#keys(this.keyAfter(from - 1), this.keyAfter(to - 1));
  }

  #isWanted(): SQL | undefined {
    const { filter } = this.definition;
    return filter && this.#unwanted.length > 0 ? not(inList(this.#column(filter), this.#unwanted)) : undefined;
  }
}
