import { getTableColumns } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { mapValues } from "es-toolkit";
import type { SourceView } from "../../runtime/source-view.ts";
import { readAll } from "../../store/database.ts";
import { MAX_SCANNED, type PageRequest, pageSearches } from "../../store/page.ts";
import { comparePlaces, mergePage, type SortValue } from "../../store/page-merge.ts";
import { chooseOrder } from "../../store/page-order.ts";
import type { Row } from "../../store/table.ts";
import { COLUMN_TYPES, type ColumnType } from "../../store/user-tables/column-types.ts";
import type { ColumnDefinition } from "../../store/user-tables/definition.ts";
import type { StreamState } from "../../sync/stream/state.ts";
import type { ApiContext } from "../context.ts";
import { ApiError } from "../errors.ts";
import { fieldName } from "../paging.ts";
import type { PrunedReads } from "../pruned.ts";
import { refuseIfPartial } from "../reads.ts";
import { type Cells, readTableCursor, writeTableCursor } from "./cursor.ts";
import { fittingLimit, MAX_PAGE_CHARACTERS, sizeOf, weighedFields } from "./page-size.ts";
import type { TableQuery } from "./query.ts";
import type { ServedPart, ServedTable } from "./served.ts";

/** A stored row, and its place in the order: its sort values, and then its source. */
interface Placed {
  cells: Cells;
  source: string;
  place: SortValue[];
}

function planPart(name: string, { cells: table }: ServedPart, query: TableQuery) {
  const columns = getTableColumns(table);
  const column = (field: string) => columns[field] as SQLiteColumn;
  const fields = (some: readonly SQLiteColumn[]) => some.map((one) => fieldName(columns, one));
  const asked = {
    table,
    filters: new Map([...query.filters].map(([field, cells]) => [column(field), cells])),
    comparisons: query.comparisons.map((comparison) => ({ ...comparison, column: column(comparison.field) })),
  };
  const chosen = chooseOrder({ ...asked, orderBy: query.orderBy ? column(query.orderBy) : undefined });
  if ("missing" in chosen) {
    const index = `index().on(${fields(chosen.missing)
      .map((field) => `c.${field}`)
      .join(", ")})`;
    throw new ApiError(
      400,
      "bad_parameter",
      `No index of ${name} serves this filter or order: add ${index} to the table.`,
    );
  }
  const request: PageRequest = { ...asked, ...chosen, order: query.order, limit: query.limit, maxScanned: MAX_SCANNED };
  return { request, sortFields: fields(chosen.sort) };
}

function decode({ type }: ColumnDefinition, cell: SortValue | undefined): unknown {
  return cell === null || cell === undefined ? null : COLUMN_TYPES[type].decode(cell);
}

/** False if the cell is of a column that has been added, or given another type, since the row was written. */
function fitsColumn(column: ColumnDefinition, cell: SortValue | undefined): boolean {
  const value = decode(column, cell);
  if (value === null) return cell === null && !column.notNull;
  return (COLUMN_TYPES[column.type] as ColumnType).encode(value) === cell;
}

const notRebuilt = (name: string, what: string) =>
  new ApiError(
    503,
    "rebuilding",
    `${name} is being rebuilt, and its old rows cannot be ${what}. Ask again after that.`,
  );

/** Old rows answer during a rebuild, but a filter or an order on a column that they lack would give a wrong answer. */
function refuseIfOutdated({ name, columns }: ServedTable, query: TableQuery, samples: readonly Cells[]): void {
  const used = [...query.filters.keys(), ...query.comparisons.map(({ field }) => field), query.orderBy];
  for (const [field, column] of Object.entries(columns)) {
    if (used.includes(field) && !samples.every((cells) => fitsColumn(column, cells[field]))) {
      throw notRebuilt(name, `filtered or ordered by ${field}`);
    }
  }
}

/** The block that a source's tables are as of. */
function tablesBlock({ state, syncStatus }: SourceView): number | null {
  return (state as StreamState | null)?.outdatedAt ?? syncStatus.position?.cursor ?? null;
}

/** @param bound The first field of the order, and the least value in it that the page can hold, if any. */
function ruleOutPruned(
  pruned: PrunedReads,
  table: ServedTable,
  query: TableQuery,
  found: number,
  bound: [string, unknown],
) {
  pruned.noneBelow(...bound);
  for (const { field, operator, value } of query.comparisons)
    if (operator.startsWith(">")) pruned.noneBelow(field, value);
  // Cells sort as their values do.
  for (const [field, cells] of query.filters)
    pruned.noneBelow(field, cells.toSorted((a, b) => comparePlaces([a], [b]))[0]);
  const isOneKey = !table.isShared && table.key.every((field) => query.filters.get(field)?.length === 1);
  if (isOneKey && found === 1) pruned.clear();
}

/** One page of a table. The rows of all its sources, and their progress, are of one snapshot. */
export async function readTable(c: ApiContext, table: ServedTable, query: TableQuery) {
  const { name, columns, isShared } = table;
  const parts = table.parts.filter(({ source }) => query.sources.includes(source.id));
  const plans = parts.map((part) => ({ source: part.source.id, ...planPart(name, part, query) }));
  const sortFields = plans[0]?.sortFields ?? [];
  const compare = (a: SortValue[], b: SortValue[]) =>
    query.order === "asc" ? comparePlaces(a, b) : comparePlaces(b, a);

  const cursors = { table, sortFields, order: query.order };
  const { after, source: afterSource = "" } = await readTableCursor(c, cursors, query.cursor);
  const isNarrowed = query.filters.size + query.comparisons.length > 0 || query.orderBy !== undefined;

  const read = (limit: number, maxLength?: number) =>
    c.var.reads.snapshot(
      parts.map(({ source }) => source),
      async (db) => {
        const searches = plans.flatMap(({ source, request }) => {
          const includeAfter = compare([source], [afterSource]) > 0;
          const fields = maxLength ? weighedFields(table, request.table, maxLength) : undefined;
          const searched = pageSearches(db, { ...request, after, includeAfter, limit, fields });
          return searched.map((queries) => ({ source, queries }));
        });
        const samples = isNarrowed ? parts.map(({ cells }) => db.select().from(cells).limit(1)) : [];
        const all = [...searches.flatMap(({ queries }) => Object.values(queries)), ...samples];
        const results = await readAll(db, all as PromiseLike<Cells[]>[]);
        const found = searches.map(({ source, queries }) => {
          const placed = (cells: Cells): Placed => {
            return { cells, source, place: [...sortFields.map((field) => cells[field] ?? null), source] };
          };
          const [rows = [], stops = []] = results
            .splice(0, Object.keys(queries).length)
            .map((some) => some.map(placed));
          return { rows, lastScanned: stops[0] };
        });
        return { found, samples: results.flat() };
      },
    );

  const share = MAX_PAGE_CHARACTERS / parts.length;
  const maxLength = Math.ceil(share / (query.limit + 1));
  const weighed = await read(query.limit, maxLength);
  const searched = weighed.result.found.map(({ rows }) => rows.map(({ cells }) => cells));
  const isWhole = searched.flat().every((cells) => sizeOf(cells) <= maxLength);
  const limit = isWhole ? query.limit : fittingLimit(searched, share, query.limit);
  const { views, result } = isWhole ? weighed : await read(limit);
  for (const view of views) refuseIfPartial(view);
  if (views.some(({ syncStatus }) => syncStatus.rebuilding)) refuseIfOutdated(table, query, result.samples);

  const { rows, last, following } = mergePage(result.found, limit, (a, b) => compare(a.place, b.place));
  if (last && following && compare(last.place, following.place) === 0) throw notRebuilt(name, "paged by its new key");
  const leading = query.order === "desc" ? last?.cells[sortFields[0] as string] : after?.[0];
  ruleOutPruned(c.var.reads.pruned, table, query, rows.length, [sortFields[0] as string, leading]);
  const items = rows.map(({ cells, source }): Row => {
    return { ...mapValues(columns, (column, field) => decode(column, cells[field])), ...(isShared && { source }) };
  });
  return {
    items,
    next: last ? writeTableCursor(cursors, last.cells, last.source) : null,
    block: isShared ? null : tablesBlock(views[0] as SourceView),
  };
}
