import { and, eq, getTableColumns, getTableName, ne } from "drizzle-orm";
import { uniq, uniqBy } from "es-toolkit";
import { ConfigError } from "../core/errors.ts";
import { type Database, openDatabase } from "./database.ts";
import { fingerprint, type TableOwner } from "./declared.ts";
import { storeFailure } from "./errors.ts";
import { FRESHNESS_VIEW, freshnessViews } from "./freshness.ts";
import { loadAllProgress, type Progress } from "./progress.ts";
import { CORE_TABLES, declarations, progress, schemaVersion } from "./schema.ts";
import { describeTable } from "./shape.ts";
import type { Store, StoredTable } from "./store.ts";
import { asPart, ownershipOf, primaryKeyFields, type Row, type Table, tableNamed } from "./table.ts";
import { tableChanges } from "./table-changes.ts";
import { createViews, partsByView, viewNames } from "./views.ts";
import { insert, remove, unstage, update, upsert, type Write } from "./write.ts";

interface StoredSchema {
  sources: readonly TableOwner[];
  progress: Map<string, Progress>;
  declarations: (typeof declarations.$inferSelect)[];
  tables: Map<string, StoredTable>;
}

const declaredTables = (sources: readonly TableOwner[]): Table[] =>
  uniqBy([...CORE_TABLES, ...sources.flatMap(({ tables }) => tables)], getTableName);

async function readStoredSchema(store: Store, sources: readonly TableOwner[]): Promise<StoredSchema> {
  const db = openDatabase(store);
  const [rows, known] = await Promise.all([loadAllProgress(db), db.select().from(declarations)]);
  const names = uniq([
    ...declaredTables(sources).map(getTableName),
    ...known.map(({ name }) => name),
    ...viewNames(sources, known),
    FRESHNESS_VIEW,
  ]);
  const tables = new Map((await store.storedTables(names)).map((table) => [table.name, table]));
  return { sources, progress: rows, declarations: known, tables };
}

/** Moves all that is stored under the source's former id to its id. The new revision fences the former id's object. */
async function takeOver(
  db: Database,
  { id, formerId = "", tables }: TableOwner,
  found: StoredSchema,
): Promise<Write[]> {
  const former = found.progress.get(formerId);
  if (!former) return [];
  if (found.progress.get(id)?.state) {
    throw new ConfigError(
      `Both ${id} and its formerId ${formerId} have stored data. Run \`tidemark drop ${id}\` to carry on with the data ` +
        `of ${formerId}, or \`tidemark drop ${formerId}\` to keep that of ${id}.`,
    );
  }
  // The part of a view is named after its source.
  const moved = tables.flatMap((table) => {
    const from = asPart(table)?.underId(formerId);
    return from && found.tables.has(getTableName(from)) ? [{ type: "take-over" as const, table, from }] : [];
  });
  const newNames = new Map<string, string>(moved.map(({ from, table }) => [getTableName(from), getTableName(table)]));
  const own = found.declarations
    .filter(({ source }) => source === formerId)
    .map((row) => ({ ...row, source: id, name: newNames.get(row.name) ?? row.name }));
  const writes = [
    ...moved,
    ...unstage(moved.map(({ from }) => from)),
    remove(progress, and(eq(progress.source, id), ne(progress.number, former.number))),
    update(progress, "number", [{ number: former.number, source: id, revision: crypto.randomUUID() }]),
    remove(declarations, eq(declarations.source, formerId)),
    upsert(declarations, own),
  ];
  for (const table of [...CORE_TABLES, ...tables].filter((table) => found.tables.has(getTableName(table)))) {
    const ownership = ownershipOf(table);
    const columns = Object.entries(getTableColumns(table));
    const [field, column] = columns.find(([, { name }]) => name === ownership?.column) ?? [];
    if (ownership?.holds !== "id" || !field || !column) continue;
    const key = primaryKeyFields(table);
    const keyColumns = Object.fromEntries(columns.filter(([name]) => key.includes(name)));
    const rows: Row[] = await db.select(keyColumns).from(table).where(eq(column, formerId));
    writes.push(
      update(
        table,
        key,
        rows.map((row) => ({ ...row, [field]: id })),
      ),
    );
  }
  return writes;
}

/** Creates or changes one declared table. */
function fitTable(table: Table, found: StoredSchema): Write[] {
  const name = getTableName(table);
  const stored = found.tables.get(name);
  if (!stored) return [{ type: "create", table }];

  const owners = found.sources.filter(({ tables }) => tables.some((one) => getTableName(one) === name));
  const known = found.declarations.filter((row) => row.name === name);
  const writers = known.map(({ source }) => source).filter((source) => found.progress.get(source)?.state);
  const others = writers.filter((writer) => !owners.some(({ id }) => id === writer));
  const isDerived = owners.some(({ derivedTables }) => derivedTables?.some((one) => getTableName(one) === name));
  const drops = writers.map((writer) => `\`tidemark drop ${writer}\``).join(" and ") || "SQL";
  const changes = tableChanges({
    table,
    stored,
    before: known.find(({ shape }) => shape)?.shape ?? undefined,
    // The rows of a source that no longer declares the table are not for a rebuild to replace.
    isDerived: isDerived && others.length === 0,
    advice: `Change the table back, give it another name, or delete its rows with ${drops}.`,
  });
  const isAbandoned = !stored.hasRows && !ownershipOf(table);
  const released = isAbandoned
    ? others.map((other) => and(eq(declarations.name, name), eq(declarations.source, other)))
    : [];
  return [...changes, ...released.map((condition) => remove(declarations, condition))];
}

/** Removes the tables that no source declares, no stored source has written to, and that hold no row. */
function dropUnused({ sources, progress, declarations: known, tables }: StoredSchema): Write[] {
  const declared = new Set(declaredTables(sources).map(getTableName));
  return [...Map.groupBy(known, ({ name }) => name)].flatMap(([name, rows]): Write[] => {
    if (declared.has(name) || tables.get(name)?.hasRows || rows.some(({ source }) => progress.has(source))) return [];
    const table = tableNamed(name);
    const drop: Write[] = tables.has(name) ? [{ type: "drop-empty", table }] : [];
    return [...drop, ...unstage([table]), remove(declarations, eq(declarations.name, name))];
  });
}

/** Records which source declares which table, and in what shape. */
function recordDeclarations({ sources, declarations: known }: StoredSchema): Write[] {
  const rows = sources.flatMap(({ id, tables }) =>
    tables.map((table) => ({
      source: id,
      name: getTableName(table),
      ownership: ownershipOf(table),
      shape: describeTable(table),
    })),
  );
  const shapes = rows.filter((row) => known.some(({ name }) => name === row.name));
  return [
    update(
      declarations,
      "name",
      shapes.map(({ name, shape }) => ({ name, shape })),
    ),
    upsert(declarations, rows),
  ];
}

export interface SchemaOptions {
  /**
   * Do nothing if the database was last made to fit this config, though a table may since have been changed by hand.
   */
  trustFingerprint?: boolean;
}

/**
 * Makes the database fit the config: applies the migration files, gives renamed sources their rows, and creates and
 * changes the declared tables. It never deletes a source's rows. Gives the names of the files that it applied.
 */
export async function applySchema(
  store: Store,
  sources: readonly TableOwner[],
  options: SchemaOptions = {},
): Promise<string[]> {
  const applied = await store.migrate();
  const wanted = await fingerprint(sources);
  const fits = async () => (await store.inspect()).fingerprint === wanted;
  const didFit = applied.length === 0 && (await fits());
  if (didFit && options.trustFingerprint) return applied;
  try {
    await fitTables(store, sources, wanted, didFit);
  } catch (error) {
    // Another writer with the same config may have got there first.
    if (didFit || !(await fits())) throw error;
  }
  return applied;
}

async function fitTables(store: Store, sources: readonly TableOwner[], wanted: string, didFit: boolean): Promise<void> {
  let found = await readStoredSchema(store, sources);
  const renames = await Promise.all(sources.map((source) => takeOver(openDatabase(store), source, found)));
  if (renames.flat().length > 0) {
    await store.write([...renames.flat(), remove(schemaVersion)]);
    found = await readStoredSchema(store, sources);
  }

  const tables = declaredTables(sources);
  const unused = dropUnused(found);
  const isDropped = (name: string) => unused.some(({ table }) => getTableName(table) === name);
  const isTable = (name: string) => found.tables.has(name) && !isDropped(name);
  const claimed = [...tables.map(getTableName), ...partsByView(sources).keys()];
  // A user's table may be named `freshness`, and our view then gives up that name.
  const takenFromView = claimed.filter((name) => name.toLowerCase() === FRESHNESS_VIEW);
  const oldViews = [...viewNames(sources, found.declarations), ...takenFromView].filter(
    (name) => !found.tables.has(name),
  );
  const ids = sources.map(({ id }) => id);
  const writes = [
    ...oldViews.map((name) => ({ type: "drop-view" as const, table: tableNamed(name) })),
    ...unused,
    ...tables.flatMap((table) => fitTable(table, found)),
    ...createViews(sources, isTable),
    ...freshnessViews(store, ids, takenFromView.length === 0 && !isTable(FRESHNESS_VIEW)),
    ...tables.map((table) => ({ type: "attach" as const, table })),
    ...recordDeclarations(found),
    // The insert fails the commit if another writer has made the same changes meanwhile.
    remove(schemaVersion, didFit ? undefined : ne(schemaVersion.fingerprint, wanted)),
    insert(schemaVersion, [{ fingerprint: wanted }]),
  ];
  await store.write(writes).catch((error: Error) => {
    if (storeFailure(error) !== "constraint") throw error;
    throw new ConfigError(
      `Stored rows do not fit a table as it is now declared, so nothing was changed: ${error.message}`,
    );
  });
}
