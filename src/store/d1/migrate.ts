import { storeFailure } from "../errors.ts";
import type { Query, Store } from "../store.ts";
import { MIGRATIONS } from "./migrations.ts";

// The table that `wrangler d1 migrations apply` keeps, so that either of us can carry on from the other.
const CREATE_LEDGER = `CREATE TABLE IF NOT EXISTS d1_migrations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT UNIQUE,
  applied_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL
)`;

type Batch = (queries: readonly Query[]) => Promise<D1Result<object>[]>;

const plain = (sql: string, ...params: unknown[]): Query => ({ sql, params });

export async function inspect(batch: Batch): ReturnType<Store["inspect"]> {
  const [answer] = await batch([plain("SELECT name FROM d1_migrations")]).catch((error: unknown) => {
    // A new database has no such table, and its region is wanted most then: no object has been created yet.
    if (storeFailure(error) === "schema") return batch([plain("SELECT 1 WHERE 0")]);
    throw error;
  });
  const applied = new Set(answer?.results.flatMap(Object.values));
  return {
    pending: Object.keys(MIGRATIONS).filter((name) => !applied.has(name)),
    bytes: answer?.meta.size_after ?? 0,
    region: answer?.meta.served_by_region,
  };
}

export async function migrate(batch: Batch): Promise<string[]> {
  const { pending } = await inspect(batch);
  for (const name of pending) {
    const statements = (MIGRATIONS[name] ?? "").split("--> statement-breakpoint").map((text) => plain(text));
    await batch([plain(CREATE_LEDGER), plain("INSERT INTO d1_migrations (name) VALUES (?)", name), ...statements]);
  }
  return pending;
}
