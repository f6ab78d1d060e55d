// Every table that the database holds, as it holds it: whether or not the config declares it, or declares it so.
import { getTableName } from "drizzle-orm";
import { intersectionBy, omit, uniq } from "es-toolkit";
import { openDatabase } from "./database.ts";
import { CORE_TABLES, declarations, progress, schemaVersion } from "./schema.ts";
import { type ColumnShape, describeTable, indexSignature, type TableShape } from "./shape.ts";
import type { Store, StoredTable } from "./store.ts";
import { type Ownership, ownershipOf, stagedName, tableNamed } from "./table.ts";

export type Declaration = typeof declarations.$inferSelect;

export interface HeldTable {
  shape: TableShape;
  hasRows: boolean;
  ownership: Ownership | null;
  /** The sources that have declared it. */
  writers: string[];
}

/** What a column is taken for if no declaration fits it. */
const PLAIN_TYPES = [
  { type: "integer", holds: "number" },
  { type: "real", holds: "number" },
  { type: "text", holds: "string" },
  { type: "blob", holds: "buffer" },
  { type: "integer", holds: "boolean" },
  { type: "text", holds: "bigint" },
  { type: "text", holds: "json" },
  { type: "numeric", holds: "string" },
];

function columnShape(found: StoredTable["columns"][number], declared: ColumnShape | undefined): ColumnShape {
  const { name, notNull, hasDefault } = found;
  if (declared && found.isOfType(declared))
    return { ...declared, notNull, default: hasDefault ? declared.default : null };
  const plain = {
    name,
    type: "text",
    holds: "string",
    notNull: notNull && !hasDefault,
    default: null,
    generated: null,
  };
  return PLAIN_TYPES.map((type) => ({ ...plain, ...type })).find(found.isOfType) ?? plain;
}

/** It differs from the declared shape until a rebuild replaces a table that has changed, and by columns added by hand. */
function storedShape({ name, columns, primaryKey, indexes }: StoredTable, declared: TableShape | undefined) {
  const declaredColumn = (column: string) => declared?.columns.find((one) => one.name === column);
  return {
    checks: [],
    ...(declared && name !== declared.name ? omit(declared, ["view"]) : declared),
    name,
    primaryKey,
    columns: columns.map((column) => columnShape(column, declaredColumn(column.name))),
    indexes: intersectionBy(declared?.indexes ?? [], indexes, indexSignature),
  };
}

/** The tables that hold data, with the staged copies of a rebuild under way. Those that describe the others are left out. */
export async function readCatalogue(store: Store): Promise<{ tables: HeldTable[]; declarations: Declaration[] }> {
  const known = await openDatabase(store).select().from(declarations).orderBy(declarations.name, declarations.source);
  const core = CORE_TABLES.filter((table) => ![progress, declarations, schemaVersion].some((one) => one === table));
  const rows = [
    ...core.map((table) => ({
      name: getTableName(table),
      source: "",
      ownership: ownershipOf(table),
      shape: describeTable(table),
    })),
    ...known,
    ...known.map((row) => ({ ...row, name: stagedName(tableNamed(row.name)) })),
  ];
  const stored = await store.storedTables(uniq(rows.map(({ name }) => name)));
  const tables = stored.map((table) => {
    const own = rows.filter(({ name }) => name === table.name);
    return {
      shape: storedShape(table, own.find(({ shape }) => shape)?.shape ?? undefined),
      hasRows: table.hasRows,
      ownership: own.find(({ ownership }) => ownership)?.ownership ?? null,
      writers: own.map(({ source }) => source).filter(Boolean),
    };
  });
  return { tables, declarations: known };
}
