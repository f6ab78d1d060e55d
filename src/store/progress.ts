import { eq, sql } from "drizzle-orm";
import { type Database, type Statement, transact } from "./database.ts";
import { commits, progress } from "./schema.ts";

export type Progress = typeof progress.$inferSelect;

export type Change = Pick<typeof commits.$inferInsert, "ranges" | "calls">;

export interface Commit extends Partial<Pick<Progress, "state" | "identity" | "problem" | "halted">> {
  /** The rows that the new state accounts for. */
  statements?: readonly Statement[];
  /** Logged for exporters. */
  change?: Change;
}

/** The database is no longer the one that this writer read: it was restored, or another instance has committed. */
export class FencedError extends Error {
  override name = "FencedError";
}

/** Drizzle gives a query's error as the cause of its own. */
export const isFenced = (error: unknown): boolean =>
  error instanceof FencedError || (error instanceof Error && error.cause instanceof FencedError);

export async function loadAllProgress(db: Database): Promise<Map<string, Progress>> {
  const rows = await db.select().from(progress);
  return new Map(rows.map((row) => [row.source, row]));
}

export async function loadProgress(db: Database, source: string): Promise<Progress | undefined> {
  const [row] = await db.select().from(progress).where(eq(progress.source, source));
  return row;
}

export async function startProgress(db: Database, source: string, identity: string, now: number): Promise<Progress> {
  const [row] = await db
    .insert(progress)
    .values({ source, identity, revision: crypto.randomUUID(), updatedAt: now })
    .onConflictDoNothing()
    .returning();
  if (!row) throw new FencedError(`Another instance has started ${source}.`);
  return row;
}

/** Writes rows and progress together, or nothing at all if the stored progress is no longer `base`. */
export async function commit(db: Database, base: Progress, work: Commit, now: number) {
  const { statements = [], change, ...fields } = work;
  const next: Progress = { ...base, ...fields, revision: crypto.randomUUID(), updatedAt: now };

  // An UPDATE that matches no row lets the rest of a batch commit, so a lost race has to violate NOT NULL instead.
  const revisionIfUnchanged = sql`(SELECT ${next.revision} FROM progress
    WHERE number = ${base.number} AND revision = ${base.revision})`;
  const fence = db
    .insert(progress)
    .values({ ...next, revision: revisionIfUnchanged })
    .onConflictDoUpdate({
      target: progress.number,
      set: {
        revision: next.revision,
        identity: next.identity,
        updatedAt: now,
        problem: next.problem,
        halted: next.halted,
        state: sql`excluded.state`,
      },
    });
  const log = change && db.insert(commits).values({ ...change, source: base.source, revision: next.revision, at: now });

  try {
    const results = await transact(db, [fence, ...statements, ...(log ? [log] : [])]);
    return { progress: next, rowsWritten: results.reduce((sum, { meta }) => sum + meta.rows_written, 0) };
  } catch (error) {
    if (!String(error).includes("progress.revision")) throw error;
    throw new FencedError(`The stored progress of ${base.source} changed during a step.`);
  }
}
