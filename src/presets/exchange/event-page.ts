import { asc, desc, inArray, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { engineEvents, type StoredEvent } from "../../chains/wal/schema.ts";
import type { Database } from "../../store/database.ts";
import { type PageRequest, pageQueries } from "../../store/page.ts";
import { matchesFilters } from "../../sync/stream/archived-page.ts";
import { isProjected } from "./engine/records.ts";
import { engineFills } from "./engine/schema.ts";

const { seq, account, market, type } = engineEvents;

/** The sides of the fills that a page of an account's records can hold. A side's number is twice its record's, or one more. */
function fillSides(db: Database, { filters, order, after, limit, maxScanned }: PageRequest) {
  const bySide = new Map<SQLiteColumn, readonly string[]>([[engineFills.account, filters.get(account) as string[]]]);
  if (filters.has(market)) bySide.set(engineFills.market, filters.get(market) as string[]);
  const { rows } = pageQueries(db, {
    table: engineFills,
    sort: [engineFills.number],
    order,
    filters: bySide,
    allValues: new Map([[engineFills.market, "distinct"]]),
    after: after && [2 * Number(after[0]) + Number(order === "asc")],
    // An account can be on both sides of a fill.
    limit: 2 * limit,
    maxScanned,
  });
  return rows;
}

/** A page of the log. A fill's record has two accounts and is stored under neither, so it is found through its sides. */
export function selectEvents(db: Database, request: PageRequest) {
  const filters = new Map(request.filters);
  const wantedType = filters.get(type)?.[0] as string | undefined;
  // Only the projected types have a market.
  if (wantedType !== undefined && !isProjected(wantedType) && !filters.has(market)) filters.set(market, null);
  const { rows: own } = pageQueries(db, { ...request, filters });
  if (!filters.has(account) || (wantedType ?? "fill") !== "fill") return own;

  const records = sql`(SELECT seq FROM ${own} AS own UNION ALL SELECT number / 2 FROM ${fillSides(db, request)} AS sides)`;
  return db
    .select()
    .from(engineEvents)
    .where(inArray(seq, records))
    .orderBy(request.order === "asc" ? asc(seq) : desc(seq))
    .limit(request.limit + 1);
}

/** As `selectEvents`, for a record of the archive. */
export function matchesEvent(row: StoredEvent, request: PageRequest): boolean {
  if (row.type !== "fill" || !request.filters.has(account)) return matchesFilters(row, request);
  const { maker_account, taker_account } = JSON.parse(row.text).payload;
  return [maker_account, taker_account].some((side) => matchesFilters({ ...row, account: side }, request));
}
