// The record of what each commit changed in a source's tables, from which /v1/stream sends them.
import { between, eq } from "drizzle-orm";
import { integer, text } from "drizzle-orm/sqlite-core";
import { pick, sumBy } from "es-toolkit";
import { toJson } from "../../core/json.ts";
import type { Feed, FeedEvent } from "../../runtime/source.ts";
import { BY_KEY, KEYS_PER_SOURCE } from "../../store/schema.ts";
import { engineTable, shared } from "../../store/table.ts";
import { isUserTable, tableDefinition } from "../../store/user-tables/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import type { TablesChange } from "../stream/definition.ts";
import type { StreamState } from "../stream/state.ts";

export const tableChanges = shared(
  engineTable("table_changes", {
    /** The source, and the entry's number among that source's. */
    key: integer().primaryKey(),
    /** A restored database hands out old numbers again; this tells them apart. */
    token: text().notNull(),
    /** A JSON array of `{topic, data}`, never empty. */
    events: text().notNull(),
  }),
  BY_KEY,
);

export const ENTRIES_KEPT = 5_000;
const ENTRY_CHARACTERS = 32_000;
const ENTRIES_PER_READ = 50;

/** A commit is recorded as a summary if it changes more than this, or ends further behind the head. */
const MAX_ROWS = 5_000;
const MAX_CHARACTERS = 2_000_000;
const MAX_ROW_CHARACTERS = 200_000;
const MAX_BLOCKS_BEHIND = 128;

const changedTables = ({ rows }: TablesChange) => rows?.changedTables().filter(({ table }) => isUserTable(table)) ?? [];

/** Each row as it now is, or undefined if they are too many. */
function rowEvents(change: TablesChange): string[] | undefined {
  const block = change.to;
  const changed = changedTables(change);
  if (sumBy(changed, ({ changes }) => changes.length) > MAX_ROWS) return undefined;
  const events = changed.flatMap(({ table, changes }) => {
    const { name: topic, key, columns } = tableDefinition(table);
    return changes.map(({ type, row }) => {
      if (type === "delete") return toJson({ topic, data: { type, block, key: pick(row, key) } });
      return toJson({ topic, data: { type: "put", block, row: pick(row, Object.keys(columns)) } });
    });
  });
  const fits = events.every(({ length }) => length <= MAX_ROW_CHARACTERS);
  return fits && sumBy(events, ({ length }) => length) <= MAX_CHARACTERS ? events : undefined;
}

/** Notices go under each table's own topic, so that no choice of topics misses one. */
function describeChange(change: TablesChange, topics: readonly string[]): string[] {
  const { cause, from, to: block, head, rows } = change;
  const toAll = (data: object) => topics.map((topic) => toJson({ topic, data }));
  if (cause === "rebuild") return toAll({ type: "rebuild", block });

  const summaries = () =>
    changedTables(change).map(({ table, changes }) =>
      toJson({ topic: tableDefinition(table).name, data: { type: "summary", block, rows: changes.length } }),
    );
  if (cause === "page" && (head ?? block) - block > MAX_BLOCKS_BEHIND) return summaries();
  const reorg = cause === "rollback" ? toAll({ type: "reorg", block, from, rebuilding: rows === null }) : [];
  return [...reorg, ...(rowEvents(change) ?? summaries())];
}

function pack(events: readonly string[]): string[] {
  const entries: string[][] = [];
  let room = 0;
  for (const event of events) {
    if (event.length > room) {
      entries.push([]);
      room = ENTRY_CHARACTERS;
    }
    entries.at(-1)?.push(event);
    room -= event.length + 1;
  }
  return entries.map((entry) => `[${entry}]`);
}

/** The writes that add the change after the entry `last` and forget the oldest, and the number of the newest entry. */
export function recordEntries(change: TablesChange, topics: readonly string[], source: number, last: number) {
  const base = source * KEYS_PER_SOURCE;
  const token = crypto.randomUUID().slice(0, 8);
  const entries = pack(describeChange(change, topics)).map((events, place) => {
    return { key: base + last + 1 + place, token, events };
  });
  const newest = last + entries.length;
  const writes: Write[] = [insert(tableChanges, entries)];
  if (newest > ENTRIES_KEPT)
    writes.push(remove(tableChanges, between(tableChanges.key, base, base + newest - ENTRIES_KEPT)));
  return { writes, newest };
}

/** An entry's number and token, and how many of its events have been sent. `0` comes before the first entry. */
const CURSOR = /^(?:0|([1-9]\d{0,9})\.(\w+)\.(\d{1,6}))$/;

function readEntry({ key, token, events }: typeof tableChanges.$inferSelect): FeedEvent[] {
  const parsed: Omit<FeedEvent, "cursor">[] = JSON.parse(events);
  return parsed.map((event, place) => ({ cursor: `${key % KEYS_PER_SOURCE}.${token}.${place + 1}`, ...event }));
}

export function changesFeed<State extends StreamState>(topics: readonly string[]): Feed<State> {
  return {
    topics,

    async end({ db, state, number }) {
      const key = number * KEYS_PER_SOURCE + (state?.lastChange ?? 0);
      const [entry] = await db.select().from(tableChanges).where(eq(tableChanges.key, key));
      return (entry && readEntry(entry).at(-1)?.cursor) ?? "0";
    },

    async after({ db, state, number }, cursor, limit) {
      const [match, digits = 0, token, sent = 0] = CURSOR.exec(cursor) ?? [];
      if (match === undefined) return null;
      const base = number * KEYS_PER_SOURCE;
      const first = Math.max(1, Number(digits));
      // The state was read before the rows, and another reader may have sent this cursor from a later commit.
      const newest = Math.max(Number(digits), state?.lastChange ?? 0);
      if (newest === 0) return [];

      const last = Math.min(newest, first + ENTRIES_PER_READ);
      const entries = await db
        .select()
        .from(tableChanges)
        .where(between(tableChanges.key, base + first, base + last))
        .orderBy(tableChanges.key);
      const [known] = entries;
      if (known?.key !== base + first || (token !== undefined && known.token !== token)) return null;
      const events = readEntry(known).slice(Number(sent));
      for (const entry of entries.slice(1)) if (events.length < limit) events.push(...readEntry(entry));
      return events;
    },
  };
}
