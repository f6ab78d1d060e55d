// How fresh each source's part of the archive is. It is kept in R2, so that it can be told without the database.
import type { Mark } from "../../core/freshness.ts";
import { INDEX_DEADLINE_MS } from "../../runtime/cycle.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import { loadChanges } from "../../store/archive/changes.ts";

const KEY = "archive/_marks.json";

export const NEVER_ARCHIVED: Mark = { through: null, dueAt: null, staleAt: 0, complete: false };

/** `changes` is the generation of the source's `ChangesNote` that the mark takes into account. */
export type StoredMarks = Record<string, Mark & { changes?: number }>;

const loadMarks = async (bucket: R2Bucket): Promise<StoredMarks> => (await (await bucket.get(KEY))?.json()) ?? {};

async function countChanges(bucket: R2Bucket, { id, kind }: Source): Promise<number> {
  return kind === "stream" ? (await loadChanges(bucket, id)).manifest.generation : 0;
}

/** By source. One that has changed its history since its mark was written is incomplete. */
export async function readMarks(bucket: R2Bucket, sources: readonly Source[]): Promise<Record<string, Mark>> {
  const [marks, counts] = await Promise.all([
    loadMarks(bucket),
    Promise.all(sources.map((source) => countChanges(bucket, source))),
  ]);
  const entries = sources.map(({ id }, index) => {
    const { changes = 0, ...mark } = marks[id] ?? (NEVER_ARCHIVED as StoredMarks[string]);
    return [id, changes === counts[index] ? mark : { ...mark, complete: false, rebuilding: true }];
  });
  return Object.fromEntries(entries);
}

/** The sources' marks as of now. A stream that is failing, or still at work, is left out. */
export async function takeMarks(runtime: Runtime): Promise<StoredMarks> {
  const { CYCLE_EVERY } = runtime.settings;
  const { FILES } = runtime.env;
  const marks: StoredMarks = {};
  // Before the states are read, so that a change in between outdates the mark.
  const changes = new Map<string, number>();
  for (const source of runtime.sources) changes.set(source.id, await countChanges(FILES, source));
  for (const view of await runtime.views()) {
    const { source } = view;
    const { problem, runsSettled, runsAsked } = await runtime.objectOf(source).activity();
    const mark = view.mark();
    // A grid's points are archived by the cycle itself, whatever its object is doing.
    if (source.kind === "stream" && (problem || runsSettled < runsAsked)) continue;
    const { archivedThrough = mark.through } = view.syncStatus;
    marks[source.id] = {
      ...mark,
      through: mark.through && archivedThrough,
      complete: mark.complete && (archivedThrough !== null || mark.through === null),
      changes: changes.get(source.id),
      // What follows is due with the next cycle, which may take a while to get this far.
      dueAt: mark.dueAt && mark.dueAt + CYCLE_EVERY,
      staleAt: mark.staleAt && mark.staleAt + CYCLE_EVERY + INDEX_DEADLINE_MS / 1000,
    };
  }
  return marks;
}

/** A source that is left out keeps its last mark, which goes stale by itself. */
export async function writeMarks(bucket: R2Bucket, marks: StoredMarks): Promise<void> {
  await bucket.put(KEY, JSON.stringify({ ...(await loadMarks(bucket)), ...marks }));
}
