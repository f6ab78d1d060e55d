// Reads one page of a list. `list-route.ts` serves it.
import { eq, getTableColumns, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import type { z } from "zod";
import type { Mark } from "../core/freshness.ts";
import { between, intersect, union } from "../core/ranges.ts";
import { NEVER } from "../core/time.ts";
import type { Source } from "../runtime/source.ts";
import type { SourceView } from "../runtime/source-view.ts";
import { DamagedFileError } from "../store/archive/table-archive.ts";
import { readAll } from "../store/database.ts";
import { MAX_SCANNED, type PageRequest, pageQueries, type Value } from "../store/page.ts";
import { type Found, mergePage } from "../store/page-merge.ts";
import { progress } from "../store/schema.ts";
import { primaryKeyFields, type Row } from "../store/table.ts";
import { searchArchive } from "../sync/stream/archived-page.ts";
import { isStream } from "../sync/stream/define.ts";
import type { List } from "../sync/stream/list.ts";
import type { StreamState } from "../sync/stream/state.ts";
import type { ApiContext } from "./context.ts";
import { ApiError, badParameter } from "./errors.ts";
import { fieldName, type pageQuery, readSortValues, writeSortValues } from "./paging.ts";
import { refuseIfPartial } from "./reads.ts";

/** A list's parameters, from the path and the query, as its schemas have parsed them. */
export type ListParameters = z.output<typeof pageQuery> & { order?: List["order"] } & Record<string, unknown>;

export function sortColumns({ table, sortBy }: List): SQLiteColumn[] {
  const key = primaryKeyFields(table).map((field) => getTableColumns(table)[field] as SQLiteColumn);
  return sortBy ? [sortBy, ...key] : key;
}

/** What the list's range parameters ask for, both included. */
function askedRange({ range }: List, parameters: ListParameters): [number, number] | undefined {
  if (!range) return undefined;
  const [from = 0, to = NEVER] = [range.from, range.to].map(([name]) => parameters[name] as number | undefined);
  if (to < from) throw badParameter(range.to[0], `expected a value that is not before ${range.from[0]}`);
  return [from, to];
}

function pageRequest(c: ApiContext, list: List, parameters: ListParameters): PageRequest {
  const { table, allValues, keysPerSource, maxScanned = MAX_SCANNED } = list;
  const sort = sortColumns(list);
  const given = Object.entries(list.filters).filter(([name]) => parameters[name] !== undefined);
  const asked = askedRange(list, parameters);
  const scale = list.range?.keysPerPosition ?? 1;
  const number = keysPerSource && c.var.db.select({ number: progress.number }).from(progress);
  return {
    table,
    sort,
    order: parameters.order ?? list.order,
    filters: new Map(given.map(([name, { column }]) => [column, [parameters[name]].flat() as Value[]])),
    allValues,
    range: asked && [asked[0] * scale, (asked[1] + 1) * scale - 1],
    after: readSortValues(parameters.cursor, sort),
    base: number ? sql`${number.where(eq(progress.source, list.source))} * ${keysPerSource}` : undefined,
    limit: parameters.limit,
    maxScanned,
  };
}

function cursorAfter(list: List, row: Row): string {
  const values = sortColumns(list).map((column) =>
    column.mapToDriverValue(row[fieldName(getTableColumns(list.table), column)]),
  );
  if (list.keysPerSource) values[0] = Number(values[0]) % list.keysPerSource;
  return writeSortValues(values);
}

/** The source's mark, but complete if these positions are stored, whatever is missing elsewhere. */
function markOfPositions(view: SourceView, list: List, parameters: ListParameters, [from, to]: [number, number]): Mark {
  const { rereading = [], underway, dueAt, position } = view.syncStatus;
  const coverage = list.coverage?.(view, parameters) ?? view.syncStatus.coverage;
  const holes = intersect(union(coverage.missing, coverage.lost, rereading), between(from, to + 1));
  // Until a source has once caught up, it cannot know what follows its cursor. Work behind the cursor clears `dueAt` too.
  const hasSeenHead = dueAt !== null || (underway !== undefined && position?.head != null);
  const isEndKnown = hasSeenHead || to <= (position?.cursor ?? -1);
  // Positions that are read behind the cursor reach the derived tables only after the last of them.
  const awaitsProjection = !list.raw && (rereading.length > 0 || underway !== undefined);
  return { ...view.mark(), complete: holes.length === 0 && isEndKnown && !awaitsProjection };
}

/** The page, given what the store has of it. Rows of a stream's raw log may have been pruned, and lie in the archive. */
async function withPrunedRows(c: ApiContext, list: List, view: SourceView, request: PageRequest, stored: Found<Row>) {
  const { source, state, progress, syncStatus } = view;
  const hasPruned = isStream(source) && source.logTable === list.table && syncStatus.coverage.pruned?.length;
  const log = hasPruned && source.view(state as StreamState, progress?.number ?? 0, c.var.runtime.env.FILES).log;
  if (!log) return mergePage([stored], request.limit);
  if (list.sortBy) {
    // The archive is in no other order than that of its keys.
    c.var.reads.setMark(list, { ...view.mark(), complete: false });
    return mergePage([stored], request.limit);
  }
  const archived = await searchArchive(log, request, stored, list.matches).catch((error) => {
    throw error instanceof DamagedFileError ? new ApiError(503, "unavailable", error.message) : error;
  });
  const direction = request.order === "asc" ? 1 : -1;
  return mergePage([stored, archived], request.limit, (a, b) => direction * (log.key(a) - log.key(b)));
}

/** One page of a list. Its rows, whatever else it needs and the source's progress are of one snapshot. */
export async function readList(c: ApiContext, list: List, source: Source, parameters: ListParameters) {
  const request = pageRequest(c, list, parameters);
  const { view, result } = await c.var.reads.snapshot(source, async (db) => {
    const page = list.select ? [list.select(db, request)] : Object.values(pageQueries(db, request));
    const results = await readAll(db, [...page, ...(list.related?.(db) ?? [])] as PromiseLike<Row[]>[]);
    const [found = [], [lastScanned] = []] = results.splice(0, page.length);
    return { found, lastScanned, related: results };
  });
  if (!list.raw) refuseIfPartial(view);
  const positions = list.range?.keysPerPosition && askedRange(list, parameters);
  if (positions) c.var.reads.setMark(view, markOfPositions(view, list, parameters, positions));

  const { found, lastScanned, related } = result;
  const { rows, last } = await withPrunedRows(c, list, view, request, { rows: found, lastScanned });
  const leading = fieldName(getTableColumns(list.table), request.sort[0] as SQLiteColumn);
  const end = request.order === "desc" ? last?.[leading] : request.after?.[0];
  for (const least of [request.range?.[0], end]) c.var.reads.pruned.noneBelow(leading, least);
  const items = list.present?.(rows, { view, related, parameters }) ?? rows;
  return { items, next: last ? cursorAfter(list, last) : null };
}
