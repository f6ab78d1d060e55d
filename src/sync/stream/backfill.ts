// Reading behind the cursor: the history of an added filter or an earlier start, and what an operator wants read again.
import { getTableColumns } from "drizzle-orm";
import { isEqual, sortBy } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import { between, type Range, subtract, union } from "../../core/ranges.ts";
import type { Row } from "../../store/table.ts";
import { type Backfill, nextBackfill, withCoverage } from "./coverage.ts";
import { HistoryGoneError, type StreamStep } from "./definition.ts";
import type { EventLog } from "./event-log.ts";
import { withoutSubjects } from "./findings.ts";
import { readRange } from "./ingest.ts";
import { affordablePieces } from "./pieces.ts";
import { newRebuild, outdated, type StreamState } from "./stream-state.ts";

/** New positions wait while old ones are read, so a turn is short. */
const TURN_MS = 2_000;

/** Whether two lists hold the same events in every stored field but the key. */
export function sameEvents<Event>(log: EventLog<Event>, a: readonly Event[], b: readonly Event[]): boolean {
  const { table, position } = log.definition;
  const fields = Object.keys(getTableColumns(table)).filter((field) => field === position || field !== log.keyField);
  const cells = (events: readonly Event[]) =>
    events.map((event) => fields.map((field) => (event as Row)[field] ?? null));
  return isEqual(cells(a), cells(b));
}

/** Replaces the filters' stored events in the first part of the range by upstream's. Other filters keep theirs. */
async function replaceSome<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { range: [from, to], filters, reread }: Backfill,
): Promise<void> {
  const { log, definition } = step;
  const page = await readRange(step, { cursor: from - 1, hash: null }, to - 1, filters);
  const done: Range = [from, page.cursor + 1];
  const stored = await log.readPositions(step.db, done);

  const { filter, position, order = position } = log.definition;
  const others = filter ? stored.filter((event) => !filters.includes(event[filter] as string)) : [];
  const events = sortBy([...others, ...page.events] as Row[], [position, order]) as Event[];
  const differs = !sameEvents(log, stored, events);
  log.assignKeys(events, log.keyAfter(from - 1));

  const { state } = step;
  const changes: Partial<StreamState> = {
    coverage: withCoverage(state, filters, done),
    rereads: reread ? subtract(state.rereads, [done]) : state.rereads,
    ...(definition.projection && (differs ? outdated(state) : { rebuild: newRebuild() })),
  };
  if (state.audit && reread) {
    changes.audit = withoutSubjects(state.audit, { [definition.unit ?? "position"]: [done] });
  }
  await step.commit(changes, differs ? [log.removePositions(done), log.append(events)] : []);
}

/** Stored events are worth more than none, so they stay. What was never read stays missing, and is tried again. */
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
      // A halt would stop the reading of new positions too, which upstream may drop in their turn.
      if (!(error instanceof HaltError)) throw error;
      await giveUp(step, next, error);
    }
  }
}
