import { and, between, desc, getTableColumns, gte, isNotNull, lte, max, not, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { isEqual } from "es-toolkit";
import { ConfigError, HaltError } from "../../core/errors.ts";
import { contains, type Range } from "../../core/ranges.ts";
import { rowFormat } from "../../store/archive/row-format.ts";
import { type Database, inList } from "../../store/database.ts";
import { primaryKeyFields, type Row } from "../../store/table.ts";
import { remove, upsert, type Write } from "../../store/write.ts";
import type { EventFormat, Slice } from "./archived-events.ts";
import {
  archivedName,
  EventLog,
  type LogDefinition,
  type LogOwner,
  type ReadLimit,
  type Selection,
} from "./event-log.ts";

const ROWS_PER_DELETE = 5_000;

function eventFormat<Event>(definition: LogDefinition<Event>, sourceId: string, keyField: string): EventFormat<Event> {
  const { table, archiveTime = definition.time } = definition;
  const columns: Record<string, SQLiteColumn> = getTableColumns(table);
  const format = rowFormat<Event>(table);
  return {
    ...format,
    name: archivedName(sourceId, definition),
    keyColumn: (columns[keyField] as SQLiteColumn).name,
    time: (cells) => archiveTime?.(format.toLazyRow(cells)) ?? null,
  };
}

/** A log that keeps each recent event as a row of its table. */
export class TableLog<Event> extends EventLog<Event> {
  readonly #columns: Record<string, SQLiteColumn>;

  constructor(definition: LogDefinition<Event>, owner: LogOwner) {
    const { table, keysPerSource = 0 } = definition;
    const [keyField, ...more] = primaryKeyFields(table);
    if (!keyField || more.length > 0) throw new ConfigError("The table of a log needs one integer as its primary key.");
    if (!Number.isSafeInteger((owner.number + 1) * keysPerSource)) {
      const maxSources = Math.floor(Number.MAX_SAFE_INTEGER / keysPerSource) - 1;
      throw new HaltError(`A source of this kind has to be among the first ${maxSources} sources of its database.`);
    }
    super(definition, owner, keyField, eventFormat(definition, owner.id, keyField));
    this.#columns = getTableColumns(table);
  }

  protected async readRecent(db: Database, keys: Range, limit: ReadLimit, which: Selection): Promise<Slice<Event>> {
    const { table, text } = this.definition;
    const key = this.#column(this.keyField);
    const isSelected = which === "wanted" ? this.#isWanted() : undefined;
    let where = and(this.#keys(keys[0] - 1, keys[1] - 1), isSelected);
    const limitsText = text && Number.isFinite(limit.bytes);
    if (limitsText) {
      const bytes = sql<number>`sum(length(${this.#column(text)})) OVER (ORDER BY ${key})`;
      const bytesBefore = sql<number>`${bytes} - length(${this.#column(text)})`.as("bytes_before");
      const sizes = db.select({ key, bytesBefore }).from(table).where(where).orderBy(key).limit(limit.events);
      const sized = sizes.as("sizes");
      const lastFitting = db
        .select({ key: max(sized.key) })
        .from(sized)
        .where(lte(sized.bytesBefore, limit.bytes));
      where = and(gte(key, this.base + keys[0]), lte(key, lastFitting), isSelected);
    }
    const query = db.select().from(table).where(where).orderBy(key).limit(limit.events);
    const { storedToCells, toLazyRow } = rowFormat<Event>(table);
    const events =
      which === "archive"
        ? (await query.values()).map((values) => toLazyRow(storedToCells(values)))
        : ((await query) as Event[]);
    const last = events.at(-1);
    return { events, through: last && (limitsText || events.length === limit.events) ? this.key(last) : keys[1] - 1 };
  }

  protected async lastRecent(db: Database, [from, to]: Range, endsBatch: boolean): Promise<Event | undefined> {
    const { batchEnd } = this.definition;
    const isEnd = endsBatch && batchEnd ? isNotNull(this.#column(batchEnd)) : undefined;
    return this.#last(db, and(this.#keys(from - 1, to - 1), isEnd, this.#isWanted()));
  }

  override async endKeyOf(db: Database, position: number): Promise<number> {
    if (this.keysPerPosition > 0) return this.keyAfter(position);
    const stored = await this.#last(db, lte(this.#column(this.definition.position), position));
    // Keys that count up say nothing of positions, so the archive is searched by halves.
    let low = stored ? this.key(stored) : 0;
    let high = this.pruned.at(-1)?.[1] ?? 0;
    while (high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      const [event] = contains(this.pruned, middle) ? (await this.archive.read(middle - 1, middle, 1)).events : [];
      if (event && this.position(event) <= position) low = middle;
      else high = middle;
    }
    return low;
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
    const rows = db.select().from(this.definition.table).where(where);
    const [event] = await rows.orderBy(desc(this.#column(this.keyField))).limit(1);
    return event as Event | undefined;
  }

  #column(field: string): SQLiteColumn {
    return this.#columns[field] as SQLiteColumn;
  }

  #keys(after: number, through: number): SQL {
    return between(this.#column(this.keyField), this.base + after + 1, this.base + through);
  }

  #isWanted(): SQL | undefined {
    const { filter } = this.definition;
    const { unwanted } = this.owner;
    return filter && unwanted.length > 0 ? not(inList(this.#column(filter), unwanted)) : undefined;
  }
}
