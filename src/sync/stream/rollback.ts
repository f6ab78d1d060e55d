import { and, asc, eq, getTableColumns, getTableName, gt, gte, lt, lte } from "drizzle-orm";
import { mapValues, range } from "es-toolkit";
import { between, intersect } from "../../core/ranges.ts";
import { NEVER, nowSeconds } from "../../core/time.ts";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Row, Table } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import { lossesWithin } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import { unitOf } from "./definition.ts";
import { withReplaced } from "./placement.ts";
import {
  type Checkpoint,
  checkpointBefore,
  newRebuild,
  outdated,
  type StreamState,
  tablesSchema,
  withoutMismatches,
} from "./state.ts";
import { type TableImages, undoLog } from "./undo-table.ts";

/** Keeps a row of the undo log under the store's 2 MB, at three bytes a character. */
const CHARACTERS_PER_PART = 500_000;

const REORGS_KEPT = 10;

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

/** The entries of a rebuild are about its staged tables. Until the swap they lie below every cursor, out of the way. */
const flipped = (cursor: number): number => -1 - cursor;

const isStaged = (source: number) => and(eq(undoLog.source, source), lt(undoLog.cursor, 0));

export const forgetStagedUndo = (source: number): Write => remove(undoLog, isStaged(source));

export function stagedUndo(source: number, cursor: number, before: Checkpoint, rows: RowCache): Promise<Write> {
  return undoEntry(source, flipped(cursor), before, rows);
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
      entries.map((entry) => ({ ...entry, cursor: flipped(entry.cursor) })),
    ),
  ];
}

const forgetUndo = (source: number): Write => remove(undoLog, eq(undoLog.source, source));

/** The changes that put the tables back as they were before the oldest of these commits. */
function restoredRows<Event, State extends StreamState>(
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

/**
 * Takes back, in one commit, everything after the ancestor. Whole commits are undone, so the cursor may go back a
 * little further. A reorg that is deeper than the undo log cuts the event log, and the tables are rebuilt from it.
 */
export async function rollBack<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  ancestor: number,
): Promise<void> {
  const { db, log, state, definition, number, host } = step;
  if (!definition.reorgs || ancestor >= state.cursor) {
    throw new Error(`A reorg to ${ancestor} needs \`reorgs: true\`, and an ancestor before the cursor.`);
  }
  const undone = and(eq(undoLog.source, number), gt(undoLog.cursor, ancestor));
  const entries = await db.select().from(undoLog).where(undone).orderBy(asc(undoLog.cursor));
  const oldest = entries[0]?.before;
  const canUndo = oldest !== undefined && oldest.cursor <= ancestor;
  const to = canUndo ? oldest : log.checkpointAt(await log.lastAt(db, ancestor), checkpointBefore(step.wanted.start));

  // The undo log holds rows in the shape that the tables were built in, which a deploy may have changed since.
  const schema = tablesSchema(definition.projection);
  const restored = canUndo && (state.tablesVersion?.schema ?? schema) === schema ? restoredRows(step, entries) : null;
  const tablesChange = {
    cause: "rollback",
    from: state.cursor,
    to: to.cursor,
    head: state.head,
    rows: restored,
  } as const;
  const writes = [
    ...(await log.replace(db, log.endKey(to), log.endKey(state), [])),
    ...(restored ? [remove(undoLog, undone), ...restored.writes()] : [forgetUndo(number)]),
    ...(step.driver.rollBack?.(to, step) ?? []),
    ...(definition.recordChange?.(tablesChange, step) ?? []),
  ];
  const { rebuild } = state;
  const kept = between(0, to.cursor + 1);
  const changes: Partial<StreamState> = {
    ...to,
    // The undo log restores only the live tables, so staged ones that hold the old branch start over.
    rebuild: rebuild && rebuild.checkpoint.cursor > to.cursor ? newRebuild(rebuild.rereadFrom) : rebuild,
    ...(!restored && definition.projection && outdated(state)),
    ...(restored && state.outdatedAt !== undefined && { outdatedAt: Math.min(state.outdatedAt, to.cursor) }),
    ...withoutMismatches(state, unitOf(definition), between(to.cursor + 1, state.cursor + 1)),
    placement: withReplaced(state.placement, between(log.endKey(to) + 1, Number.MAX_SAFE_INTEGER)),
    chasing: null,
    reorgs: [{ at: nowSeconds(), from: state.cursor, to: to.cursor }, ...(state.reorgs ?? [])].slice(0, REORGS_KEPT),
    finalized: Math.min(state.finalized ?? -1, ancestor),
    coverage: mapValues(state.coverage, (ranges) => intersect(ranges, kept)),
    lost: lossesWithin(state.lost, kept),
    rereads: intersect(state.rereads, kept),
    epoch: crypto.randomUUID(),
  };
  const change = definition.exported ? { ranges: between(to.through ?? 0, NEVER) } : undefined;
  await step.commit(changes, writes, change);
  host.count("reorgs", 1);
  host.log.warn("Rolled back after a reorg", { source: definition.id, from: state.cursor, to: to.cursor });
}
