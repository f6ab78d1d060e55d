// Compiles changes of tables to Postgres, so that the views and grants which users have made on them survive.
import { getTableName } from "drizzle-orm";
import { difference, isEqual, uniq } from "es-toolkit";
import { points } from "../grid.ts";
import { schemaVersion } from "../schema.ts";
import { type ColumnShape, describeTable } from "../shape.ts";
import { dropTable, quote, quoteText } from "../statements.ts";
import { RESERVED_PREFIX, stagedName } from "../table.ts";
import type { SourcePart, TableWrite, Write } from "../write.ts";
import { describeRelations, type Relation } from "./catalog.ts";
import { collated, columnDefinition, createIndex, createTable } from "./ddl.ts";
import { type Dependents, type DependentView, findDependents } from "./dependents.ts";
import { dialect, render } from "./dialect.ts";
import { GRID_VIEW_AND_INDEX } from "./grid.ts";
import type { LongKeys } from "./long-keys.ts";
import { pgName } from "./names.ts";
import { compileRowWrite, failIf } from "./statements.ts";
import type { Transactions } from "./transactions.ts";
import { type PgType, pgType } from "./values.ts";

/**
 * How views are kept, from the least disturbing on.
 * - `repoint` redefines only those that read a replaced table itself, which takes owning them.
 * - `refill` keeps the table and copies the staged rows into it, which takes the same shape.
 * - `remake` drops every view and makes it again, which a change of columns needs.
 */
export const METHODS = ["repoint", "refill", "remake"] as const;

export interface Affected extends Dependents {
  tables: Map<string, Relation>;
}

export const isTableWrite = (write: Write): write is TableWrite => !("rows" in write) && write.type !== "remove";

const isGrid = ({ table }: TableWrite): boolean => getTableName(table) === getTableName(points);

/** The view that the write makes, if any. */
function madeView(write: TableWrite): string[] {
  if (write.type === "attach") return isGrid(write) ? ["observations"] : [];
  return write.type === "create-view" || write.type === "define-view" ? [getTableName(write.table)] : [];
}

/** The tables and views that the write may drop. */
function dropped(write: TableWrite): string[] {
  const name = getTableName(write.table);
  if (write.type === "take-over") return [name, getTableName(write.from)];
  if (write.type === "drop-empty" && isGrid(write)) return [name, "observations"];
  return ["swap", "recreate", "drop-empty", "drop-view"].includes(write.type) ? [name] : madeView(write);
}

function consulted(write: TableWrite): string[] {
  if (write.type === "create-view") return write.parts.map(({ table }) => getTableName(table));
  return write.type === "swap" ? [getTableName(write.table), stagedName(write.table)] : [];
}

export async function findAffected(db: Transactions, writes: readonly TableWrite[]): Promise<Affected> {
  const names = writes.flatMap(dropped);
  if (names.length === 0) return { views: [], grants: new Map(), tables: new Map() };
  const [dependents, tables] = await Promise.all([
    findDependents(db, names),
    describeRelations(db, writes.flatMap(consulted)),
  ]);
  return { ...dependents, tables };
}

/** The texts that each type can read. */
const READABLE: Partial<Record<PgType, string>> = {
  text: "",
  boolean: "^(true|false)$",
  bigint: "^-?[0-9]{1,18}$",
  "numeric(78,0)": "^-?[0-9]{1,78}$",
  "double precision": "^-?[0-9]{1,99}([.][0-9]+)?(e[-+]?[0-9]{1,2})?$",
};

/**
 * Until a rebuild ends, a column may still have its old type. The view has the new one, and null where a value is none
 * of it.
 */
function selectColumn(column: ColumnShape, stored: Relation | undefined): string {
  const [name, type] = [quote(column.name), pgType(column)];
  const storedType = stored?.columns.find((one) => one.name === pgName(column.name))?.type ?? type;
  if (storedType === type) return name;
  if (type === "json") return `to_json(${name}) AS ${name}`;
  // This reads the column in either type, and so still holds after the swap.
  const text = `(to_json(${name}) #>> '{}')`;
  return `(CASE WHEN ${text} ~ '${READABLE[type] ?? "^$"}' THEN ${text} END)::${collated(type)} AS ${name}`;
}

function selectPart({ source, table }: SourcePart, { tables }: Affected): string {
  const { name, columns } = describeTable(table);
  const selected = columns.map((column) => selectColumn(column, tables.get(name)));
  if (!columns.some((column) => column.name === "source")) selected.push(`${quoteText(source)} COLLATE "C" AS source`);
  return `SELECT ${selected.join(", ")} FROM ${quote(name)}`;
}

const kindOf = (view: DependentView): string => (view.isMaterialized ? "MATERIALIZED VIEW" : "VIEW");

const isOneOf = (names: readonly string[], view: DependentView): boolean =>
  names.map(pgName).some((name) => view.name === name || view.name === quote(name));

/** All of a table's shape but for the names of its indexes, and for those that were added by hand. */
function comparable(table: Relation | undefined) {
  const own = table?.indexes.filter(({ primary, declared }) => primary || declared) ?? [];
  return [new Set(table?.columns), new Set(own.map(({ name: _, ...index }) => index))];
}

/** The statements of a commit that changes tables. */
export function compileChange(
  all: readonly Write[],
  found: Affected,
  method: (typeof METHODS)[number],
  longKeys: LongKeys,
): string[] {
  const stays = (name: string) =>
    found.grants.has(name) && !all.some(({ type, table }) => type.startsWith("drop") && getTableName(table) === name);
  const isKept = (write: Write) => write.type === "define-view" && write.keep && stays(getTableName(write.table));
  const writes = all.filter((write) => !isKept(write));
  const tableWrites = writes.filter(isTableWrite);
  const madeViews = tableWrites.flatMap(madeView);
  const created = tableWrites.filter(({ type }) => type === "create").map(({ table }) => getTableName(table));
  const gone = tableWrites
    .flatMap((write) =>
      write.type === "take-over" ? getTableName(write.from) : write.type.startsWith("drop") ? dropped(write) : [],
    )
    .filter((name) => !madeViews.includes(name) && !created.includes(name));

  function replace(name: string, successor: string): string[] {
    const aside = `${RESERVED_PREFIX}replaced_${name}`;
    const readers = method === "remake" ? [] : found.views.filter(({ reads }) => reads.includes(pgName(name)));
    return [
      `ALTER TABLE IF EXISTS ${quote(name)} RENAME TO ${quote(aside)}`,
      `ALTER TABLE ${quote(successor)} RENAME TO ${quote(name)}`,
      ...readers
        .filter((view) => !view.isMaterialized)
        .map((view) => `CREATE OR REPLACE VIEW ${view.name} ${view.definition}`),
      dropTable(aside),
    ];
  }

  function swap(write: TableWrite): string[] {
    const [name, staged] = [getTableName(write.table), stagedName(write.table)];
    const [before, after] = [found.tables.get(name), found.tables.get(staged)];
    if (method === "refill" && isEqual(comparable(before), comparable(after))) {
      const columns = describeTable(write.table).columns.flatMap(({ name, generated }) =>
        generated ? [] : quote(name),
      );
      const fill = `INSERT INTO ${quote(name)} (${columns}) SELECT ${columns} FROM ${quote(staged)}`;
      return [`DELETE FROM ${quote(name)}`, fill, dropTable(staged)];
    }
    const isRetyped = after?.columns.some(({ name, type }) =>
      before?.columns.some((old) => old.name === name && old.type !== type),
    );
    // Without the fingerprint the views are made again, and then convert nothing.
    return [...replace(name, staged), ...(isRetyped ? [`DELETE FROM ${quote(getTableName(schemaVersion))}`] : [])];
  }

  function compile(write: TableWrite): string[] {
    const shape = describeTable(write.table);
    const { name } = shape;
    const sizes = longKeys.sizes.get(name);
    switch (write.type) {
      case "create":
        return createTable(shape, name, sizes);
      case "attach":
        return isGrid(write) ? GRID_VIEW_AND_INDEX : [];
      case "create-view": {
        const parts = write.parts.map((part) => selectPart(part, found));
        return [`CREATE OR REPLACE VIEW ${quote(name)} AS ${parts.join(" UNION ALL ")}`];
      }
      case "define-view":
        return [`CREATE OR REPLACE VIEW ${quote(name)} AS ${render(dialect.sqlToQuery(write.query))}`];
      case "drop-view":
        return madeViews.includes(name) ? [] : [`DROP VIEW IF EXISTS ${quote(name)}`];
      case "take-over":
        return replace(name, getTableName(write.from));
      case "drop-empty":
        return [
          failIf(`EXISTS (SELECT 1 FROM ${quote(name)})`, `${name} has rows`),
          ...(isGrid(write) ? ["DROP VIEW IF EXISTS observations"] : []),
          dropTable(name),
        ];
      case "add-column":
        return [`ALTER TABLE ${quote(name)} ADD ${columnDefinition(write.column)}`];
      case "add-index":
        return createIndex(shape, write.index, name, sizes);
      case "drop-index":
        return [`DROP INDEX ${quote(write.index.name)}`];
      case "recreate": {
        const copy = `${RESERVED_PREFIX}copy_${name}`;
        const columns = write.keep.map(quote);
        const fill = `INSERT INTO ${quote(copy)} (${columns}) SELECT ${columns} FROM ${quote(name)}`;
        return [...createTable(shape, copy, sizes), fill, ...replace(name, copy)];
      }
      case "stage":
        return [dropTable(stagedName(write.table)), ...createTable(shape, stagedName(write.table), sizes)];
      case "unstage":
        return [dropTable(stagedName(write.table))];
      case "swap":
        return swap(write);
    }
  }

  const own = writes.flatMap((write) =>
    isTableWrite(write) ? compile(write).map((sql) => render({ sql, params: [] })) : compileRowWrite(write, longKeys),
  );
  const replaced = difference(uniq(tableWrites.flatMap(dropped)), gone);
  const grants = replaced.flatMap((name) => found.grants.get(pgName(name)) ?? []);
  if (method !== "remake") return [...own, ...grants];

  const others = found.views.filter((view) => !isOneOf([...madeViews, ...gone], view));
  return [
    ...found.views.toReversed().map((view) => `DROP ${kindOf(view)} ${view.name}`),
    ...madeViews.map((name) => `DROP VIEW IF EXISTS ${quote(pgName(name))}`),
    ...own,
    ...others.flatMap((view) => [`CREATE ${kindOf(view)} ${view.name} ${view.definition}`, ...view.rest]),
    ...grants,
  ];
}
