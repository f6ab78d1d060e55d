import { storeFailure } from "../errors.ts";
import { CORE_TABLES } from "../schema.ts";
import { affinity, describeTable } from "../shape.ts";
import { INDEX_SUFFIX, quote } from "../statements.ts";
import type { Inspection, Query, StoredTable } from "../store.ts";
import { createTable } from "./ddl.ts";
import { MIGRATIONS } from "./migrations.ts";

type Batch = <Row>(queries: readonly Query[]) => Promise<D1Result<Row>[]>;

/** The table that `wrangler d1 migrations apply` keeps, so that wrangler and the Worker can carry on from each other. */
const CREATE_MIGRATIONS_TABLE = `CREATE TABLE IF NOT EXISTS d1_migrations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT UNIQUE,
  applied_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL
)`;

const query = (sql: string, ...params: unknown[]): Query => ({ sql, params });

/** Undefined if a table of the query does not exist. */
async function tryRead<Row>(batch: Batch, sql: string, ...params: unknown[]): Promise<D1Result<Row> | undefined> {
  try {
    return (await batch<Row>([query(sql, ...params)]))[0];
  } catch (error) {
    if (storeFailure(error) !== "schema") throw error;
  }
}

async function pendingFiles(batch: Batch): Promise<string[]> {
  const answer = await tryRead<{ name: string }>(batch, "SELECT name FROM d1_migrations");
  const applied = new Set(answer?.results.map(({ name }) => name));
  return Object.keys(MIGRATIONS).filter((name) => !applied.has(name));
}

/** Reads two rows if the database is up to date, since this goes with every request. */
export const fingerprintQuery = (): Query =>
  query(
    "SELECT fingerprint FROM d1_migrations CROSS JOIN tidemark_schema WHERE name = ?",
    Object.keys(MIGRATIONS).at(-1),
  );

/** From the answer to `fingerprintQuery`. Undefined unless the database has all files and a fingerprint. */
export function inspectionOf(answer: D1Result<{ fingerprint?: string }> | undefined): Inspection | undefined {
  const fingerprint = answer?.results[0]?.fingerprint;
  if (!fingerprint) return undefined;
  return { pending: [], fingerprint, bytes: answer.meta.size_after, region: answer.meta.served_by_region };
}

export async function inspect(batch: Batch): Promise<Inspection> {
  const { sql, params } = fingerprintQuery();
  const answer = await tryRead<object>(batch, sql, ...params);
  const inspection = inspectionOf(answer);
  if (inspection) return inspection;
  const pending = await pendingFiles(batch);
  // A failed query tells no region, and a new database's is wanted most, since no object has been created yet.
  const { meta } = answer ?? (await tryRead(batch, "SELECT 1")) ?? {};
  return { pending, fingerprint: null, bytes: meta?.size_after ?? 0, region: meta?.served_by_region };
}

export async function migrate(batch: Batch): Promise<string[]> {
  const pending = await pendingFiles(batch);
  const apply = (names: string[], statements: string[]) =>
    batch([
      query(CREATE_MIGRATIONS_TABLE),
      ...names.map((name) => query("INSERT INTO d1_migrations (name) VALUES (?)", name)),
      ...statements.map((statement) => query(statement)),
    ]);

  if (pending.length === Object.keys(MIGRATIONS).length) {
    // A new database skips the files, which would make every preset's tables too.
    await apply(
      pending,
      CORE_TABLES.flatMap((table) => createTable(describeTable(table))),
    );
  } else {
    for (const name of pending) await apply([name], `${MIGRATIONS[name]}`.split("--> statement-breakpoint"));
  }
  return pending;
}

type SchemaRow = { type: string; name: string; tbl_name: string; sql: string };

type ColumnRow = { name: string; type: string; notnull: number; dflt_value: string | null; pk: number };

const isOwnIndex = (name: string): boolean =>
  INDEX_SUFFIX.test(name) || Object.values(MIGRATIONS).some((text) => text.includes(`INDEX \`${name}\``));

export async function storedTables(batch: Batch, wanted: readonly string[]): Promise<StoredTable[]> {
  const [listed] = await batch<SchemaRow>([query("SELECT * FROM sqlite_schema WHERE sql IS NOT NULL")]);
  // SQLite does not tell names apart by case.
  const partsOf = (name: string, type: string) =>
    listed?.results.filter((row) => row.type === type && row.tbl_name.toLowerCase() === name.toLowerCase()) ?? [];
  const names = wanted.filter((name) => partsOf(name, "table").length > 0);
  const answers = await batch<ColumnRow>(
    names.flatMap((name) => [
      query(`PRAGMA table_xinfo(${quote(name)})`),
      query(`SELECT 1 FROM ${quote(name)} LIMIT 1`),
    ]),
  );

  return names.map((name, place) => {
    const columns = answers[2 * place]?.results ?? [];
    const key = columns.filter(({ pk }) => pk > 0).sort((a, b) => a.pk - b.pk);
    return {
      name,
      hasRows: answers[2 * place + 1]?.results.length === 1,
      primaryKey: key.map((column) => column.name),
      columns: columns.map((column) => ({
        name: column.name,
        isOfType: ({ type }) => affinity(type) === affinity(column.type),
        notNull: column.notnull === 1,
        hasDefault: column.dflt_value !== null,
      })),
      indexes: partsOf(name, "index").map((index) => ({
        name: index.name,
        unique: /^CREATE UNIQUE/i.test(index.sql),
        definition: index.sql.slice(index.sql.indexOf("(")),
        isOwn: isOwnIndex(index.name),
      })),
    };
  });
}
