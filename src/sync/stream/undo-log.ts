// The old rows of each commit that a reorg could still take back: how they are recorded, and read again.
import { and, eq, getTableColumns, getTableName, gte, lt, lte } from "drizzle-orm";
import { mapValues, range } from "es-toolkit";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Row, Table } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import type { StreamStep } from "./definition.ts";
import type { Checkpoint, StreamState } from "./state.ts";
import { type TableImages, undoLog } from "./undo-table.ts";

/** Keeps a row of the undo log under the store's 2 MB, at three bytes a character. */
const CHARACTERS_PER_PART = 500_000;

/** A row as JSON can hold it: each value as the database has it, and bytes as a list. */
function encodeRow(table: Table, row: Row): Row {
  const columns = getTableColumns(table);
  return mapValues(row, (value, field) => {
    const cell = value === null ? null : columns[field]?.mapToDriverValue(value);
    return cell instanceof Uint8Array ? [...cell] : cell;
  });
}

function decodeRow(table: Table, row: Row): Row {
  const columns = getTableColumns(table);
  return mapValues(row, (cell, field) => (cell === null ? null : columns[field]?.mapFromDriverValue(cell)));
}

/** Records how to undo a commit that goes past the final position, and forgets the commits that have become final. */
export async function undoWrites<Event, State extends StreamState>(
  { state, number: source, log }: StreamStep<Event, State>,
  rows: RowCache,
  cursor: number,
  finalized: number,
): Promise<Write[]> {
  const forget = remove(undoLog, and(eq(undoLog.source, source), lte(undoLog.cursor, finalized)));
  if (cursor <= finalized || cursor === state.cursor) return [forget];
  return [forget, await undoEntry(source, cursor, log.checkpointAt(undefined, state), rows)];
}

export async function undoEntry(source: number, cursor: number, before: Checkpoint, rows: RowCache): Promise<Write> {
  const images = (await rows.beforeImages()).map(({ table, keyFields, keys, rows: old }): TableImages => {
    const encode = (some: Row[]) => some.map((row) => encodeRow(table, row));
    return { table: getTableName(table), keyFields, keys: encode(keys), rows: encode(old) };
  });
  const text = JSON.stringify(images);
  const entries = range(0, text.length, CHARACTERS_PER_PART).map((start, part) => {
    return { source, cursor, part, before, images: text.slice(start, start + CHARACTERS_PER_PART) };
  });
  return insert(undoLog, entries);
}

/**
 * A rebuild's entries are about its staged tables, so until the swap they are stored under negative cursors, where no
 * rollback looks. This turns a cursor into that form, and back.
 */
const toggleStaged = (cursor: number): number => -1 - cursor;

const isStaged = (source: number) => and(eq(undoLog.source, source), lt(undoLog.cursor, 0));

export const forgetStagedUndo = (source: number): Write => remove(undoLog, isStaged(source));

export function stagedUndo(source: number, cursor: number, before: Checkpoint, rows: RowCache): Promise<Write> {
  return undoEntry(source, toggleStaged(cursor), before, rows);
}

/** The oldest checkpoint that the live tables can be taken back to. */
export async function oldestUndoable(db: Database, source: number): Promise<Checkpoint | undefined> {
  const live = and(eq(undoLog.source, source), gte(undoLog.cursor, 0));
  const [oldest] = await db
    .select({ before: undoLog.before })
    .from(undoLog)
    .where(live)
    .orderBy(undoLog.cursor)
    .limit(1);
  return oldest?.before;
}

/** Puts a rebuild's entries in the place of those of the old tables. */
export async function swapUndo(db: Database, source: number): Promise<Write[]> {
  const entries = await db.select().from(undoLog).where(isStaged(source));
  return [
    forgetUndo(source),
    insert(
      undoLog,
      entries.map((entry) => ({ ...entry, cursor: toggleStaged(entry.cursor) })),
    ),
  ];
}

export const forgetUndo = (source: number): Write => remove(undoLog, eq(undoLog.source, source));

/** The changes that put the tables back as they were before the oldest of these commits. */
export function restoredRows<Event, State extends StreamState>(
  { db, definition }: StreamStep<Event, State>,
  entries: readonly (typeof undoLog.$inferSelect)[],
): RowCache {
  const rows = new RowCache(db);
  const newestFirst = entries.toSorted((a, b) => b.cursor - a.cursor || a.part - b.part);
  const commits = [...Map.groupBy(newestFirst, ({ cursor }) => cursor).values()];
  const texts = commits.map((parts) => parts.map(({ images }) => images).join(""));
  for (const images of texts.flatMap((text): TableImages[] => JSON.parse(text))) {
    const table = definition.projection?.tables.find((one) => getTableName(one) === images.table);
    if (!table) continue;
    const cached = rows.table(table, images.keyFields);
    for (const key of images.keys) cached.delete(decodeRow(table, key));
    for (const row of images.rows) cached.put(decodeRow(table, row));
  }
  return rows;
}
