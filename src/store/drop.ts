import { and, eq, getTableName, type SQL, sql } from "drizzle-orm";
import { type Database, readAll } from "./database.ts";
import { commit, loadAllProgress, type Progress } from "./progress.ts";
import { commands, commits, declarations, progress, schemaVersion } from "./schema.ts";
import type { Store } from "./store.ts";
import { type Ownership, ownershipOf, type Table, tableNamed } from "./table.ts";
import { remove, unstage, upsert } from "./write.ts";

/** The most rows that one commit deletes from each table. */
const ROWS_PER_DELETE = 2_000;

/** The Free plan allows an invocation 50 queries. */
const DELETES_PER_CALL = 20;

/** Counting is billed by the row. */
export const MAX_COUNTED = 10_000;

/** The rows that a source has in a table. No `where` means all of them. */
interface OwnedRows {
  table: Table;
  where?: SQL;
}

export interface StoredSource {
  progress: Progress;
  shares: OwnedRows[];
  /** Tables that another source has written too, and whose rows cannot be told apart. */
  kept: string[];
}

function ownRows(ownership: Ownership | null, { source, number }: Progress): SQL | undefined {
  if (!ownership) return undefined;
  const column = sql.identifier(ownership.column);
  if (ownership.holds !== "key") return eq(column, ownership.holds === "id" ? source : number);
  const { keysPerSource } = ownership;
  return and(sql`${column} >= ${number * keysPerSource}`, sql`${column} < ${(number + 1) * keysPerSource}`);
}

/** Every source that has stored progress, whether or not the config names it. */
export async function storedSources(db: Database): Promise<StoredSource[]> {
  const [all, declared] = await Promise.all([loadAllProgress(db), db.select().from(declarations)]);
  return [...all.values()].map((progress) => {
    const own = declared.filter(({ source }) => source === progress.source);
    const others = declared.filter(({ source }) => source !== progress.source && all.get(source)?.state);
    const kept = own.filter(({ name, ownership }) => !ownership && others.some((other) => other.name === name));
    const shares = [
      ...own
        .filter((row) => !kept.includes(row))
        .map(({ name, ownership }) => ({ table: tableNamed(name), ownership })),
      ...[commits, commands].map((table) => ({ table, ownership: ownershipOf(table) })),
    ].map(({ table, ownership }) => ({ table, where: ownRows(ownership, progress) }));
    return { progress, shares, kept: kept.map(({ name }) => name) };
  });
}

/** The tables in which the source has rows, each with their number up to `MAX_COUNTED`. */
export async function countRows(db: Database, { shares }: StoredSource): Promise<{ name: string; rows: number }[]> {
  const counts = await readAll(
    db,
    shares.map(({ table, where = sql`true` }) =>
      db.values<[number]>(
        sql`SELECT count(*) FROM (SELECT 1 FROM ${table} WHERE ${where} LIMIT ${MAX_COUNTED}) AS counted`,
      ),
    ),
  );
  const tables = shares.map(({ table }, index) => ({ name: getTableName(table), rows: counts[index]?.[0]?.[0] ?? 0 }));
  return tables.filter(({ rows }) => rows > 0);
}

/**
 * Deletes some of the source's rows, and says whether none is left. Its first commit fences the step under way, and
 * marks the source so that it is neither read nor written until `finishDrop`.
 */
export async function dropSomeRows(store: Store, stored: StoredSource, now: number): Promise<boolean> {
  if (!stored.progress.dropping)
    stored.progress = (await commit(store, stored.progress, { dropping: true, staleAt: null }, now)).progress;
  const deletes = stored.shares.map(({ table, where }) => remove(table, where, ROWS_PER_DELETE));
  for (let round = 0; round < DELETES_PER_CALL; round++) {
    const { rowsWritten } = await store.write(deletes, stored.progress);
    if (rowsWritten === 0) return true;
  }
  return false;
}

/**
 * Forgets the source. With the fingerprint gone, the next check of the schema removes the tables that it leaves unused.
 */
export async function finishDrop(store: Store, { progress: own, shares }: StoredSource): Promise<void> {
  const exclusive = shares.filter(({ where }) => !where).map(({ table }) => table);
  const unowned = shares.map(({ table }) => ({ name: getTableName(table), source: "" }));
  const writes = [
    ...unstage(exclusive),
    upsert(declarations, unowned),
    remove(declarations, eq(declarations.source, own.source)),
    remove(progress, eq(progress.number, own.number)),
    remove(schemaVersion),
  ];
  await store.write(writes, own);
}
