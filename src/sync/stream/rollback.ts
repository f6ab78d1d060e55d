import { and, asc, eq, getTableColumns, getTableName, gt, lte } from "drizzle-orm";
import { chunk, mapValues } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { between, intersect } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import { RowCache } from "../../store/row-cache.ts";
import { describeTable } from "../../store/shape.ts";
import type { Row, Table } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import { lossesWithin } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import { checkpointBefore, NO_PROJECTION, newRebuild, outdated, type StreamState, withoutMismatches } from "./state.ts";
import { type UndoPart, undoLog } from "./undo-table.ts";

/** Keeps a row of the undo log well under the store's limit on a row. */
const IMAGES_PER_PART = 200;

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

  const parts = (await rows.beforeImages()).flatMap(({ table, keyFields, keys, rows: old }): UndoPart[] => {
    const encode = (some: Row[]) => some.map((row) => encodeRow(table, row));
    const empty = { table: getTableName(table), keyFields, keys: [], rows: [] };
    // Undoing deletes every changed key and then puts the old rows back, so the keys come first.
    return [
      ...chunk(keys, IMAGES_PER_PART).map((some) => ({ ...empty, keys: encode(some) })),
      ...chunk(old, IMAGES_PER_PART).map((some) => ({ ...empty, rows: encode(some) })),
    ];
  });
  const before = log.checkpointAt(undefined, state);
  const entries = (parts.length > 0 ? parts : [null]).map((images, part) => ({ source, cursor, part, before, images }));
  return [forget, insert(undoLog, entries)];
}

export async function tablesSchema(projection: { tables: readonly Table[] } | undefined): Promise<string | undefined> {
  return projection ? digest(projection.tables.map(describeTable)) : NO_PROJECTION.schema;
}

export const forgetUndo = (source: number): Write => remove(undoLog, eq(undoLog.source, source));

/** The changes that put the tables back as they were before the oldest of these commits. */
function restoredRows<Event, State extends StreamState>(
  { db, definition }: StreamStep<Event, State>,
  entries: readonly (typeof undoLog.$inferSelect)[],
): RowCache {
  const rows = new RowCache(db);
  for (const { images } of entries.toSorted((a, b) => b.cursor - a.cursor || a.part - b.part)) {
    const table = definition.projection?.tables.find((one) => getTableName(one) === images?.table);
    if (!table || !images) continue;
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
  const schema = await tablesSchema(definition.projection);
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
    ...withoutMismatches(state, definition.unit ?? "position", between(to.cursor + 1, state.cursor + 1)),
    chasing: null,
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
