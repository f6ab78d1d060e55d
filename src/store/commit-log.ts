import { desc, gte, lt, sql } from "drizzle-orm";
import type { Database } from "./database.ts";
import { commits } from "./schema.ts";
import { remove, type Write } from "./write.ts";

export type LoggedCommit = typeof commits.$inferSelect;

/** Names the last commit that an exporter has dealt with. */
export type LogCursor = Pick<LoggedCommit, "seq" | "revision">;

const COMMITS_KEPT = 10_000;

export async function endOfLog(db: Database): Promise<LogCursor | null> {
  const [last] = await db
    .select({ seq: commits.seq, revision: commits.revision })
    .from(commits)
    .orderBy(desc(commits.seq))
    .limit(1);
  return last ?? null;
}

/**
 * The commits after `cursor`, oldest first. Null means that the log no longer holds the cursor's commit, because it
 * was trimmed or the database was restored, so that the follower has to start over from the tables.
 */
export async function commitsAfter(db: Database, cursor: LogCursor, limit: number): Promise<LoggedCommit[] | null> {
  const [known, ...rest] = await db
    .select()
    .from(commits)
    .where(gte(commits.seq, cursor.seq))
    .orderBy(commits.seq)
    .limit(limit + 1);
  return known?.revision === cursor.revision ? rest : null;
}

export function trimLog(): Write {
  return remove(commits, lt(commits.seq, sql`(SELECT max(seq) FROM commits) - ${COMMITS_KEPT}`));
}
