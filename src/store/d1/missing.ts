import { describeTable } from "../shape.ts";
import { quote } from "../statements.ts";
import type { Table } from "../table.ts";

/**
 * For another Worker that is bound to the same database: the tables that it lacks, and the columns as `table.column`.
 * If it has them all, then the migration file, unless that is applied.
 */
export async function findMissing(db: D1Database, tables: readonly Table[], migration: string): Promise<string[]> {
  const shapes = tables.map(describeTable);
  const found = await db.batch<{ name: string }>(
    shapes.map(({ name }) => db.prepare(`PRAGMA table_info(${quote(name)})`)),
  );
  const missing = shapes.flatMap(({ name: table, columns }, index) => {
    const present = new Set(found[index]?.results.map(({ name }) => name));
    if (present.size === 0) return table;
    return columns.filter(({ name }) => !present.has(name)).map(({ name }) => `${table}.${name}`);
  });
  if (missing.length > 0) return missing;
  const applied = await db.prepare("SELECT 1 FROM d1_migrations WHERE name = ?").bind(migration).all();
  return applied.results.length > 0 ? [] : [migration];
}
