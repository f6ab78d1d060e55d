// The Worker's half of a restore. Each call may be repeated, since its caller cannot know whether a lost one arrived.
import { count, eq, getTableName } from "drizzle-orm";
import { integer, text } from "drizzle-orm/sqlite-core";
import { isEqual, uniq } from "es-toolkit";
import { ConfigError, RefusedError } from "../../core/errors.ts";
import { NEVER, nowSeconds } from "../../core/time.ts";
import { alertsObject } from "../../runtime/alert-waker.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type HeldTable, readCatalogue } from "../../store/catalogue.ts";
import { inList } from "../../store/database.ts";
import { storeFailure } from "../../store/errors.ts";
import { series } from "../../store/grid.ts";
import { isRestoring, RESTORING } from "../../store/restoring.ts";
import { CORE_TABLES, declarations, progress, schemaVersion } from "../../store/schema.ts";
import type { TableShape } from "../../store/shape.ts";
import { tableOfShape, writableColumns } from "../../store/shaped-table.ts";
import { engineTable, tableNamed } from "../../store/table.ts";
import { insert, remove, type Write } from "../../store/write.ts";
import type { AlertsObject } from "../alerts/api.ts";
import { checkFit } from "./fit.ts";
import type { Contents, Value } from "./format.ts";
import { toCell } from "./values.ts";

/** The pages of rows that have been written. Each commits with its row here, so none is written twice. */
const restored = engineTable("restored", { page: integer().primaryKey(), backup: text().notNull() });

/** The one row of `restored` that a finished restore leaves. */
const FINISHED = -1;

const ROWS_PER_DELETE = 5_000;

/** The Free plan allows an invocation 50 queries. */
const DELETES_PER_CALL = 15;

const isCore = ({ name }: TableShape): boolean => CORE_TABLES.some((table) => getTableName(table) === name);

const markRestoring = (id: string): Write[] => [
  remove(schemaVersion),
  insert(schemaVersion, [{ fingerprint: RESTORING + id }]),
];

/** Makes the tables if it can. Stored rows that the config does not fit must not keep anyone from copying or replacing them. */
export async function openTables(runtime: Runtime): Promise<void> {
  await runtime
    .withSchema(async () => {})
    .catch((error: unknown) => {
      if (!(error instanceof ConfigError)) throw error;
    });
}

export interface RestoreRequest {
  /** The backup's checksum. */
  id: string;
  contents: Contents;
  /** How many files of the archive the bucket holds that the backup lacks. */
  otherFiles: number;
  replace: boolean;
}

/** Cron leaves a log of runs and a list of series in any new deployment, and those are no data. */
function refuseData(tables: readonly HeldTable[], otherFiles: number): void {
  const filled = tables
    .filter(({ shape, hasRows }) => hasRows && !isCore(shape) && shape.name !== getTableName(series))
    .map(({ shape }) => shape.view ?? shape.name);
  const held = [
    ...(filled.length > 0 ? [`rows in ${uniq(filled).join(", ")}`] : []),
    ...(otherFiles > 0 ? ["files in the archive that the backup lacks"] : []),
  ];
  if (held.length === 0) return;
  throw new RefusedError(
    `This deployment already holds data: ${held.join(", and ")}. Nothing was changed. If that is not needed, as when ` +
      "a new deployment has begun to index by itself, add --replace, which deletes it. Or restore into an empty one.",
  );
}

/** Gives the empty tables the shapes that the backup's had. Once all is restored, the config changes them as any deploy does. */
function reshape(tables: readonly HeldTable[], contents: Contents): Write[] {
  const changed = contents.tables.map(({ shape }) => shape).filter((shape) => !isCore(shape));
  const writes = changed.flatMap((shape): Write[] => {
    const found = tables.find((table) => table.shape.name === shape.name)?.shape;
    if (isEqual(found, shape)) return [];
    const table = tableOfShape(shape);
    const view = found ? found.view : shape.name;
    return [
      ...(view ? [{ type: "drop-view" as const, table: tableNamed(view) }] : []),
      ...(found ? [{ type: "drop-empty" as const, table }] : []),
      { type: "create", table },
    ];
  });
  const names = contents.declarations.map(({ name }) => name);
  return [
    ...writes,
    remove(declarations, inList(declarations.name, names)),
    insert(declarations, contents.declarations),
  ];
}

/** Stops all indexing and empties the tables. False if rows are left for another call. */
async function prepare(runtime: Runtime, { id, contents, otherFiles, replace }: RestoreRequest): Promise<boolean> {
  const { store, coordinator, sources } = runtime;
  await openTables(runtime);
  const { tables } = await readCatalogue(store);
  if (!replace) refuseData(tables, otherFiles);

  // Without their progress, the steps under way are fenced.
  await store.write([...markRestoring(""), remove(progress)]);
  await Promise.all([coordinator.hold(NEVER), ...sources.map((source) => runtime.objectOf(source).forget())]);
  const deletes = tables.map(({ shape }) => remove(tableNamed(shape.name), undefined, ROWS_PER_DELETE));
  for (let round = 0; (await store.write(deletes)).rowsWritten > 0; round++) {
    if (round === DELETES_PER_CALL) return false;
  }
  const [exists] = await store.storedTables([getTableName(restored)]);
  // A database that has been taken back in time meanwhile has rows again.
  if (!isRestoring(await store.inspect())) return false;
  const emptyPageLog: Write = exists ? remove(restored) : { type: "create", table: restored };
  await store.write([...reshape(tables, contents), emptyPageLog, remove(progress), ...markRestoring(id)]);
  return true;
}

/** Begins or resumes a restore, and gives the pages that it has. Null means that the call is to be repeated. */
export async function beginRestore(runtime: Runtime, request: RestoreRequest): Promise<number[] | null> {
  await checkFit(runtime, request.contents).catch((error: unknown) => {
    if (!(error instanceof ConfigError)) throw error;
    throw new RefusedError(`The backup does not fit this config, so nothing was changed. ${error.message}`);
  });
  const isBegun = (await runtime.store.inspect()).fingerprint === RESTORING + request.id;
  if (!isBegun && !(await prepare(runtime, request))) return null;
  return (await runtime.db.select({ page: restored.page }).from(restored)).map(({ page }) => page);
}

export async function requireRestore({ store }: Runtime, id: string): Promise<void> {
  if ((await store.inspect()).fingerprint === RESTORING + id) return;
  throw new RefusedError("This backup is no longer being restored: another restore has finished or replaced it.");
}

async function hasPage({ db }: Runtime, id: string, page: number): Promise<boolean> {
  const [row] = await db.select().from(restored).where(eq(restored.page, page));
  return row?.backup === id;
}

export async function restorePage(runtime: Runtime, id: string, page: number, shape: TableShape, values: Value[][]) {
  await requireRestore(runtime, id);
  const columns = writableColumns(shape);
  const rows = values.map((row) => columns.map((column, at) => toCell(column, row[at] ?? null)));
  try {
    await runtime.store.write([insert(restored, [{ page, backup: id }]), insert(tableOfShape(shape), rows)]);
  } catch (error) {
    if (storeFailure(error) !== "constraint") throw error;
    if (await hasPage(runtime, id, page)) return;
    throw new RefusedError(`This store cannot hold a row of ${shape.name}: ${runtime.describe(error)}`);
  }
}

/** The sources get their progress last, and in the commit that ends the restore. */
export async function finishRestore(runtime: Runtime, id: string, pages: number, contents: Contents): Promise<void> {
  const { store, db, coordinator } = runtime;
  if (isRestoring(await store.inspect()) || !(await hasPage(runtime, id, FINISHED))) {
    await requireRestore(runtime, id);
    const [written] = await db.select({ pages: count() }).from(restored);
    if (written?.pages !== pages) throw new RefusedError("The database has lost pages. Run the same command again.");
    await coordinator.importMemory(JSON.stringify(contents.memory));
    if (contents.alerts) await alertsObject<AlertsObject>(runtime).importAlerts(contents.alerts);
    await store.write([
      insert(progress, contents.progress),
      remove(restored),
      insert(restored, [{ page: FINISHED, backup: id }]),
      remove(schemaVersion),
    ]);
  }
  await runtime.migrate();
  // R2 takes one write a second to a key, and the manifests have just been written.
  await coordinator.hold(nowSeconds() + 2);
}
