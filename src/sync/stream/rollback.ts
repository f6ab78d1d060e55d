import { and, asc, eq, gt } from "drizzle-orm";
import { mapValues } from "es-toolkit";
import { between, intersect } from "../../core/ranges.ts";
import { NEVER, nowSeconds } from "../../core/time.ts";
import { remove } from "../../store/write.ts";
import { lossesWithin } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import { unitOf } from "./definition.ts";
import { withReplaced } from "./placement.ts";
import { checkpointBefore, newRebuild, outdated, type StreamState, tablesSchema, withoutMismatches } from "./state.ts";
import { forgetUndo, restoredRows } from "./undo-log.ts";
import { undoLog } from "./undo-table.ts";

const REORGS_KEPT = 10;

/** The newest event up to the position that can be read. A damaged file is fetched again only once a reorg is undone. */
export function lastSurviving<Event, State extends StreamState>(
  { log, db, state }: StreamStep<Event, State>,
  position: number,
): Promise<Event | undefined> {
  return log.lastAt(db, position, state.placement.damaged);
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
  const to = canUndo
    ? oldest
    : log.checkpointAt(await lastSurviving(step, ancestor), checkpointBefore(step.wanted.start));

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
