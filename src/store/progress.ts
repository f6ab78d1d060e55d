import { eq } from "drizzle-orm";
import { omit } from "es-toolkit";
import { type Database, openDatabase } from "./database.ts";
import { FencedError, storeFailure } from "./errors.ts";
import { packState, unpackState } from "./large-state.ts";
import { commits, KEYS_PER_SOURCE, progress } from "./schema.ts";
import type { Store } from "./store.ts";
import { insert, update, type Write } from "./write.ts";

export type Progress = typeof progress.$inferSelect;

export type Change = Pick<typeof commits.$inferInsert, "ranges" | "calls">;

/** What the view `freshness` shows of a source. */
export type StoredMark = Pick<Progress, "through" | "dueAt" | "staleAt" | "cursor" | "rebuilding">;

export interface Commit
  extends Partial<StoredMark & Pick<Progress, "state" | "identity" | "problem" | "halted" | "dropping">> {
  /** The rows that the new state accounts for. */
  writes?: readonly Write[];
  /** Logged for exporters. */
  change?: Change;
}

export async function loadAllProgress(db: Database): Promise<Map<string, Progress>> {
  const rows = await Promise.all((await db.select().from(progress)).map(unpackState));
  return new Map(rows.map((row) => [row.source, row]));
}

export async function loadProgress(db: Database, source: string): Promise<Progress | undefined> {
  const [row] = await db.select().from(progress).where(eq(progress.source, source));
  return row && unpackState(row);
}

export async function startProgress(store: Store, source: string, identity: string, now: number): Promise<Progress> {
  const revision = crypto.randomUUID();
  await store.write([insert(progress, [{ source, identity, revision, updatedAt: now }])]).catch((error: unknown) => {
    if (storeFailure(error) !== "constraint") throw error;
  });
  const row = await loadProgress(openDatabase(store), source);
  if (row?.revision !== revision) throw new FencedError(`Another instance has started ${source}.`);
  return row;
}

/** Writes rows and progress together, or nothing at all if the stored progress is no longer `base`. */
export async function commit(store: Store, base: Progress, work: Commit, now: number) {
  const { writes = [], change, ...fields } = work;
  const lastCommit = base.lastCommit + (change ? 1 : 0);
  const next: Progress = {
    ...base,
    ...fields,
    lastCommit,
    revision: crypto.randomUUID(),
    edited: null,
    updatedAt: now,
  };
  const log = change
    ? [{ ...change, key: base.number * KEYS_PER_SOURCE + lastCommit, revision: next.revision, at: now }]
    : [];
  // Setting `source`, even to the same value, would be billed as a write to its index.
  const advance = update(progress, "number", [{ ...omit(next, ["source"]), state: await packState(next.state) }]);
  const { rowsWritten } = await store.write([advance, ...writes, insert(commits, log)], base);
  return { progress: next, rowsWritten };
}
