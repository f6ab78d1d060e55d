import { desc, lte, sql } from "drizzle-orm";
import type { Database } from "./database.ts";
import { runs } from "./schema.ts";
import { insert, remove, type Write } from "./write.ts";

export type Run = typeof runs.$inferSelect;

const RUNS_KEPT = 1_000;

export function logRun(run: Omit<Run, "number">): Write[] {
  return [insert(runs, [run]), remove(runs, lte(runs.number, sql`(SELECT max(number) FROM ${runs}) - ${RUNS_KEPT}`))];
}

export function recentRuns(db: Database, limit: number): Promise<Run[]> {
  return db.select().from(runs).orderBy(desc(runs.number)).limit(limit);
}
