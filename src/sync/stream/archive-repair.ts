// What a stream does when the archive and the database disagree: a file is gone, or the database was restored.
import { mapValues } from "es-toolkit";
import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { requireFence } from "./archive-copy.ts";
import { lossesWithin, storedPositions } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import { isChained, type LostEventsError, readLimit } from "./event-log.ts";
import { keysOfPositions, positionsOfKeys, withPruned, withReplaced } from "./placement.ts";
import { rollBack } from "./rollback.ts";
import { outdated, type StreamState } from "./state.ts";

/** What the store still has is archived anew. The rest fails health until the file is back, or has been read again. */
export async function noteDamage<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  error: DamagedFileError,
): Promise<void> {
  const { log, state, definition, wanted, host } = step;
  const { archived, pruned, damaged } = state.placement;
  host.log.error(error.message, { source: definition.id });
  const lost = intersect([error.range], pruned);
  if (lost.length === 0) {
    const archive = await log.archive.open();
    await requireFence(step);
    await archive.removeDamaged(error.range);
  }
  // Where nothing was ever read, nothing is lost.
  const read = union(...Object.values(state.coverage));
  const used = log.keysPerPosition > 0 ? keysOfPositions(read, log.keysPerPosition) : between(1, state.lastKey + 1);
  const placement = withReplaced(
    { ...state.placement, archived: subtract(archived, subtract([error.range], lost)), damaged: union(damaged, lost) },
    subtract(lost, used),
  );
  const toReread = isChained(definition.log) ? [] : positionsOfKeys(subtract(lost, damaged), log.keysPerPosition);
  await step.commit({ placement, rereads: union(state.rereads, intersect(toReread, storedPositions(state, wanted))) });
}

/** Sees that every file is there, and reads again those that were found damaged, which may have been put back. */
export async function checkArchive<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  const { log, state } = step;
  const { placement } = state;
  let damaged: Ranges = [];
  for (const keys of placement.damaged) {
    try {
      for await (const _ of (await log.archive.covering(keys)).read(keys));
    } catch (error) {
      if (!(error instanceof DamagedFileError)) throw error;
      damaged = union(damaged, between(Math.max(keys[0], error.range[0]), keys[1]));
    }
  }
  if (subtract(placement.damaged, damaged).length > 0) await step.commit({ placement: { ...placement, damaged } });
  for (const keys of subtract(placement.archived, damaged)) await log.archive.covering(keys);
  if (placement.archived.length > 0 && damaged.length === 0) await (await log.archive.open()).check();
}

/** A database that was restored names objects that have been archived and swept since. Others are read again. */
export async function replaceLostEvents<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { keys, writes }: LostEventsError,
): Promise<void> {
  const { log, state } = step;
  const usable = subtract((await log.archive.open()).covered, state.placement.stale);
  if (subtract([keys], usable).length === 0) {
    return step.commit({ placement: withPruned(state.placement, keys) }, writes);
  }
  const positions = positionsOfKeys([keys], log.keysPerPosition);
  await step.commit({ coverage: mapValues(state.coverage, (ranges) => subtract(ranges, positions)) }, writes);
}

/**
 * After a restore the archive may be ahead of the database, with events that upstream has dropped since. This moves the
 * cursor over them, and has the tables rebuilt. False if the archive has nothing new.
 */
export async function catchUpWithArchive<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
): Promise<boolean> {
  const { log, db, driver, definition, host } = step;
  const { note, covered } = await log.archive.open();
  const { cursor, finalized, placement } = step.state;
  if (note?.identity !== definition.identity || note.cursor <= cursor || placement.stale.length > 0) return false;
  const end = log.endKey(note);
  if (end < log.endKey(step.state) || subtract(between(log.endKey(step.state) + 1, end + 1), covered).length > 0) {
    return false;
  }
  if (finalized !== null && finalized < cursor) await rollBack(step, finalized);

  for (const _ of affordablePieces(host.meter)) {
    const { state } = step;
    const after = log.endKey(state);
    log.pruned = union(log.pruned, between(after + 1, end + 1));
    const events = driver.writesFor ? await log.readBatches(db, after, end, readLimit(step.budget)) : [];
    const to = log.checkpointAt(events.at(-1), note);
    const positions = between(state.cursor + 1, to.cursor + 1);
    const gained = mapValues(note.coverage, (ranges, filter) =>
      union(state.coverage[filter] ?? [], intersect(ranges, positions)),
    );
    const changes: Partial<StreamState> = {
      ...to,
      ...(definition.projection && outdated(state)),
      head: Math.max(state.head ?? 0, to.cursor),
      finalized: definition.reorgs ? to.cursor : null,
      coverage: { ...state.coverage, ...gained },
      lost: [...state.lost, ...lossesWithin(note.lost, positions)],
      placement: { ...withPruned(state.placement, [after + 1, log.endKey(to) + 1]), prunedThrough: to.cursor },
    };
    await step.commit(changes, driver.writesFor?.(events, step));
    if (to.cursor === note.cursor) break;
  }
  host.log.warn("Caught up from the archive", { source: definition.id, from: cursor, to: step.state.cursor });
  return true;
}
