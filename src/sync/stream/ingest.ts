import { HaltError } from "../../core/errors.ts";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import { gapsBehindCursor } from "./coverage.ts";
import { EventError, type Page, type StreamStep } from "./definition.ts";
import type { Checkpoint, StreamState } from "./stream-state.ts";

/** A page, ready to commit. */
export interface Ingested<Event> {
  /** With their keys. */
  events: Event[];
  rows: RowCache;
  checkpoint: Checkpoint;
  halt: string | undefined;
}

export async function projectEvents<Event, State extends StreamState>(
  { definition, state, wanted }: StreamStep<Event, State>,
  events: readonly Event[],
  rows: RowCache,
): Promise<void> {
  if (events.length > 0) await definition.projection?.project(events, rows, { gaps: gapsBehindCursor(state, wanted) });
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
  const next = `${step.definition.unit ?? "position"} ${after.cursor + 1}`;
  if ("ancestor" in page) throw new HaltError(`Upstream's history before ${next} is not the one that is stored.`);
  if (page.cursor <= after.cursor) throw new HaltError(page.halt ?? `Upstream does not send ${next}.`);
  if (page.cursor <= through) return page;
  const events = page.events.filter((event) => step.log.position(event) <= through);
  return { events, cursor: through, head: page.head, liveAt: page.liveAt };
}

/**
 * Keys and projects the events of a page that follows `before`. A bad event cuts the page short before its batch.
 *
 * @param db Reads the tables that the rows are for. Null leaves the events unprojected.
 */
export async function ingest<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  page: Page<Event, State>,
  before: Checkpoint,
  db: Database | null,
): Promise<Ingested<Event>> {
  const { log, driver } = step;
  const rows = new RowCache(db ?? step.db);
  try {
    const events = (await driver.admit?.(page.events, rows)) ?? page.events;
    log.assignKeys(events, log.endKey(before));
    const last = log.checkpointAt(events.at(-1), before);
    if (last.cursor > page.cursor) throw new HaltError(`A page that ends at ${page.cursor} has a later event.`);
    if (db) await projectEvents(step, events, rows);

    // A hash is of one position, and says nothing of a later cursor.
    const hash = page.hash ?? (last.cursor === page.cursor ? last.hash : null);
    const checkpoint = { cursor: page.cursor, hash, through: page.through ?? last.through, lastKey: last.lastKey };
    return { events, rows, checkpoint, halt: page.halt };
  } catch (error) {
    const index = error instanceof EventError ? page.events.indexOf(error.event as Event) : -1;
    if (index < 0) throw error;
    const events = log.batchesBefore(page.events, index);
    const cursor = log.position(page.events[events.length] as Event) - 1;
    const { message: halt } = error as EventError;
    return ingest(step, { events, cursor, head: page.head, liveAt: page.liveAt, halt }, before, db);
  }
}
