// Reading behind the cursor: the history of an added filter or an earlier start, and what an operator wants read again.

import { mapValues } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import { between, contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { type Backfill, nextBackfill, type Wanted, withCoverage } from "./coverage.ts";
import { type Page, type StreamStep, unitOf } from "./definition.ts";
import { BranchChangedError, HistoryGoneError } from "./errors.ts";
import { readLimit } from "./event-log.ts";
import { readRange } from "./ingest.ts";
import { keysOfPositions, positionsOfKeys, withReplaced } from "./placement.ts";
import { newRebuild, outdated, type StreamState, withoutMismatches } from "./state.ts";

/** New positions wait while old ones are read, so a turn is short. */
const TURN_MS = 2_000;

/** The stored events of the range's first positions, or null for positions whose file in the archive is damaged. */
async function readSurviving<Event, State extends StreamState>(
  { log, db, state, budget }: StreamStep<Event, State>,
  [from, to]: Range,
): Promise<{ stored: Event[] | null; until: number }> {
  const [damaged] = intersect(positionsOfKeys(state.placement.damaged, log.keysPerPosition), [[from, to]]);
  if (damaged?.[0] === from) return { stored: null, until: damaged[1] };
  const { events, until } = await log.readPositions(db, [from, damaged?.[0] ?? to], readLimit(budget));
  return { stored: events, until };
}

/** Nothing tells what a filter that has left the config depends on, so it is invalid wherever any other is. */
function invalidPositions(invalid: Record<string, number>, filter: string, { filters }: Wanted): Ranges {
  const from = filters.includes(filter) ? invalid[filter] : Math.min(...Object.values(invalid));
  return between(from ?? Infinity, Infinity);
}

/**
 * Commits the part of the page from `from` on that one read of the stored events covers. Gives where it ends, or
 * infinity if the rest of the page is of no use.
 */
async function replaceSlice<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { filters, reread }: Backfill,
  page: Page<Event, State>,
  from: number,
): Promise<number> {
  const { db, log, definition, driver } = step;
  const { stored, until } = await readSurviving(step, [from, page.cursor + 1]);
  const done: Range = [from, until];
  const fresh = page.events.filter((event) => contains([done], log.position(event)));
  const events = log.merge(stored ?? [], fresh, filters);
  const differs = !stored || !log.same(stored, events);
  log.assignKeys(events, log.keyAfter(from - 1));
  const writes = differs ? await log.replace(db, log.keyAfter(from - 1), log.keyAfter(until - 1), events) : [];

  const { state } = step;
  const invalid = driver.invalidates?.(fresh) ?? {};
  // A filter's events are replaced outside its bounds too, where nothing has been read for it.
  const isKept = (filter: string) => stored && !filters.includes(filter);
  const coverage = mapValues(state.coverage, (ranges, filter) =>
    subtract(ranges, union(invalidPositions(invalid, filter, step.wanted), isKept(filter) ? [] : [done])),
  );
  const doubtful = !reread && driver.mayBeMisordered?.(events, filters) ? [done] : [];
  const retraction = stored && differs ? driver.retracts?.(stored, events, step) : undefined;
  const changes: Partial<StreamState> = {
    coverage: mapValues(withCoverage({ ...state, coverage }, step.wanted, filters, done), (ranges, filter) =>
      subtract(ranges, invalidPositions(retraction?.invalid ?? {}, filter, step.wanted)),
    ),
    placement: withReplaced(state.placement, differs ? keysOfPositions([done], log.keysPerPosition) : []),
    rereads: reread ? subtract(state.rereads, [done]) : union(state.rereads, doubtful),
    ...(definition.projection && (differs ? outdated(state) : { rebuild: newRebuild() })),
    ...(reread && withoutMismatches(state, unitOf(definition), [done])),
  };
  await step.commit(changes, [...writes, ...(retraction?.writes ?? []), ...(driver.writesFor?.(fresh, step) ?? [])]);
  step.noteStored(differs ? events.length : 0);
  return retraction ? Infinity : until;
}

/** Replaces the filters' stored events in the first part of the range by upstream's. Other filters keep theirs. */
async function replaceSome<Event, State extends StreamState>(step: StreamStep<Event, State>, next: Backfill) {
  let [from, to] = next.range;
  const page = await readRange(step, { cursor: from - 1, hash: null }, to - 1, next.filters);
  // A page of a quiet filter can span more events of the others than fit in memory.
  for (const _ of affordablePieces(step.host.meter)) {
    from = await replaceSlice(step, next, page, from);
    if (from > page.cursor) return;
  }
}

/**
 * For a range that upstream cannot give. A reread keeps the stored events; a range that was never read waits for the
 * next cycle.
 */
async function giveUp<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { range: [from, to], reread }: Backfill,
  error: HaltError,
): Promise<void> {
  const { rereads, postponed } = step.state;
  const range = between(from, error instanceof HistoryGoneError ? Math.min(to, Math.max(from + 1, error.oldest)) : to);
  const cause = step.host.redact(error.message);
  if (reread) {
    const notice = `The reread was given up, and nothing was deleted. ${cause}`;
    return step.commit({ rereads: subtract(rereads, range), notice });
  }
  return step.commit({ postponed: union(postponed, range), notice: cause });
}

/** One turn at what is still to read behind the cursor. */
export async function backfill<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  for (const _ of affordablePieces(step.host.meter, 1, TURN_MS)) {
    const next = nextBackfill(step.state, step.wanted);
    if (!next) return;
    try {
      await replaceSome(step, next);
    } catch (error) {
      if (error instanceof BranchChangedError) return;
      // A halt would stop the reading of new positions too, which upstream may drop in their turn.
      if (!(error instanceof HaltError)) throw error;
      await giveUp(step, next, error);
    }
  }
}
