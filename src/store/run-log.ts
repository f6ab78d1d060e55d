import { desc, lte, sql } from "drizzle-orm";
import type { Database, Statement } from "./database.ts";
import { runs } from "./schema.ts";

export type Run = typeof runs.$inferSelect;

const RUNS_KEPT = 1_000;

export function logRun(db: Database, run: Omit<Run, "number">): Statement[] {
  return [
    db.insert(runs).values(run),
    db.delete(runs).where(lte(runs.number, sql`(SELECT max(number) FROM runs) - ${RUNS_KEPT}`)),
  ];
}

export function recentRuns(db: Database, limit: number): Promise<Run[]> {
  return db.select().from(runs).orderBy(desc(runs.number)).limit(limit);
}
