import { sql } from "drizzle-orm";
import { type Database, transact } from "./database.ts";
import { MIGRATIONS } from "./migrations.ts";

// The table that `wrangler d1 migrations apply` keeps, so that either of us can carry on from the other.
const CREATE_LEDGER = sql`CREATE TABLE IF NOT EXISTS d1_migrations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT UNIQUE,
  applied_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL
)`;

/** The migrations that the database lacks, and its size, which D1 tells with every answer. */
export async function inspect(db: Database): Promise<{ pending: string[]; bytes: number }> {
  const answer = await db.$client
    .prepare("SELECT name FROM d1_migrations")
    .all<{ name: string }>()
    .catch((error: unknown) => {
      if (String(error).includes("no such table")) return null;
      throw error;
    });
  const applied = new Set(answer?.results.map(({ name }) => name));
  return { pending: Object.keys(MIGRATIONS).filter((name) => !applied.has(name)), bytes: answer?.meta.size_after ?? 0 };
}

/** Applies each pending migration in a transaction of its own, and returns their names. */
export async function migrate(db: Database): Promise<string[]> {
  const { pending } = await inspect(db);
  for (const name of pending) {
    const statements = (MIGRATIONS[name] ?? "").split("--> statement-breakpoint").map(sql.raw);
    await transact(db, [CREATE_LEDGER, sql`INSERT INTO d1_migrations (name) VALUES (${name})`, ...statements]);
  }
  return pending;
}
