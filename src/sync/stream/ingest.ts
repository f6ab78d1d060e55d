import { HaltError } from "../../core/errors.ts";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Write } from "../../store/write.ts";
import { tablesKnown } from "../append-only/progress.ts";
import { gapsBehindCursor } from "./coverage.ts";
import { type Page, type StreamStep, unitOf } from "./definition.ts";
import { EventError } from "./errors.ts";
import type { Checkpoint, StreamState } from "./state.ts";

/** A page, ready to commit. */
export interface Ingested<Event> {
  /** With their keys. */
  events: Event[];
  rows: RowCache;
  /** Those of the projection and the driver, apart from `rows`. */
  writes: Write[];
  checkpoint: Checkpoint;
  halt: string | undefined;
}

/** Gives the events that the projection has applied, and what it wants committed besides its rows. */
export async function projectEvents<Event, State extends StreamState>(
  { definition, state, wanted, host, number, db }: StreamStep<Event, State>,
  events: readonly Event[],
  rows: RowCache,
): Promise<{ applied: Event[]; writes: Write[] }> {
  const writes: Write[] = [];
  if (events.length === 0) return { applied: [], writes };
  const appendOnly = tablesKnown(definition.projection?.appendOnly ?? [], state, rows.db === db);
  const context = { gaps: gapsBehindCursor(state, wanted), host, number, appendOnly, writes };
  const count = await definition.projection?.project(events, rows, context);
  return { applied: events.slice(0, typeof count === "number" ? count : undefined), writes };
}

/** Reads a range behind the cursor, or the start of it. It throws rather than make no progress. */
export async function readRange<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  after: Pick<Checkpoint, "cursor" | "hash">,
  through: number,
  filters = step.wanted.filters,
  maxEvents?: number,
): Promise<Page<Event, State>> {
  const page = await step.driver.read(
    { after: after.cursor, hash: after.hash, through, filters, maxEvents, previous: null },
    step,
  );
  const next = `${unitOf(step.definition)} ${after.cursor + 1}`;
  if ("ancestor" in page) throw new HaltError(`Upstream's history before ${next} is not the one that is stored.`);
  if (page.cursor <= after.cursor) throw new HaltError(page.halt ?? `Upstream does not send ${next}.`);
  if (page.cursor < through) return page;
  // A halt is about what follows the page, which was not asked for.
  if (page.cursor === through) return { ...page, halt: undefined };
  const events = page.events.filter((event) => step.log.position(event) <= through);
  return { events, cursor: through, head: page.head, liveAt: page.liveAt };
}

/**
 * Keys and projects the events of a page that follows `before`. A bad event, or the end of the budget, cuts it short.
 *
 * @param db Reads the tables that the rows are for. Null leaves the events unprojected.
 * @param rows May hold rows from the last commit. It is of no further use if the page is cut short.
 */
export async function ingest<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  page: Page<Event, State>,
  before: Checkpoint,
  db: Database | null,
  rows = new RowCache(db ?? step.db),
): Promise<Ingested<Event>> {
  const { log, driver } = step;
  try {
    const admitted = (await driver.admit?.(page.events, rows)) ?? page.events;
    log.assignKeys(admitted, log.endKey(before));
    if (log.checkpointAt(admitted.at(-1), before).cursor > page.cursor) {
      throw new HaltError(`A page that ends at ${page.cursor} has a later event.`);
    }
    const { applied: events, writes } = db
      ? await projectEvents(step, admitted, rows)
      : { applied: admitted, writes: [] };
    writes.push(...(driver.writesFor?.(events, step) ?? []));

    if (events.length < admitted.length) {
      return { events, rows, writes, checkpoint: log.checkpointAt(events.at(-1), before), halt: undefined };
    }
    return { events, rows, writes, checkpoint: log.checkpointAfter({ ...page, events }, before), halt: page.halt };
  } catch (error) {
    const index = error instanceof EventError ? page.events.indexOf(error.event as Event) : -1;
    if (index < 0) throw error;
    const events = log.batchesBefore(page.events, index);
    const end = await endBefore(step, page.events[events.length] as Event, log.checkpointAt(events.at(-1), before));
    const { message: halt } = error as EventError;
    return ingest(step, { events, ...end, head: page.head, liveAt: page.liveAt, halt }, before, db);
  }
}

/** Where a halt at the event leaves the cursor. One without a hash would hide a reorg of the events before it. */
async function endBefore<Event, State extends StreamState>(
  { definition, driver, log }: StreamStep<Event, State>,
  event: Event,
  last: Checkpoint,
): Promise<Pick<Page<Event, State>, "cursor" | "hash">> {
  const cursor = log.position(event) - 1;
  if (!definition.reorgs || cursor === last.cursor) return { cursor };
  const hash = await driver.hashBefore?.(event);
  return hash ? { cursor, hash } : { cursor: last.cursor };
}
