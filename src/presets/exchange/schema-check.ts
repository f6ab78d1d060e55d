import { getTableConfig } from "drizzle-orm/sqlite-core";
import { LISTS } from "./lists.ts";

/** The last migration that touches the exported tables. */
export const SCHEMA_VERSION = "0002_exchange.sql";

/** The code that asked was deployed ahead of the database's migrations. */
export class SchemaVersionError extends Error {
  override name = "SchemaVersionError";
  /** Tables, columns as `table.column`, or else the migration. */
  readonly missing: readonly string[];

  constructor(missing: readonly string[]) {
    super(`The database lacks ${missing.join(", ")}. Deploy Tidemark, or apply its migrations, before this Worker.`);
    this.missing = missing;
  }
}

/**
 * For another Worker that reads the same D1: throws unless every column of the exported tables exists, and their last
 * migration, which may have changed only rows, is applied. Later migrations and those of other tables do not matter.
 */
export async function assertSchemaVersion(db: D1Database): Promise<void> {
  const tables = LISTS.map(({ table }) => getTableConfig(table));
  const found = await db.batch<{ name: string }>(tables.map(({ name }) => db.prepare(`PRAGMA table_info("${name}")`)));
  const missing = tables.flatMap(({ name: table, columns }, index) => {
    const present = new Set(found[index]?.results.map(({ name }) => name));
    if (present.size === 0) return table;
    return columns.filter(({ name }) => !present.has(name)).map(({ name }) => `${table}.${name}`);
  });
  if (missing.length > 0) throw new SchemaVersionError(missing);
  const applied = await db.prepare("SELECT 1 FROM d1_migrations WHERE name = ?").bind(SCHEMA_VERSION).all();
  if (applied.results.length === 0) throw new SchemaVersionError([SCHEMA_VERSION]);
}
