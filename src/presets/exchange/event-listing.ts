import { inArray, isNull, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import { engineEvents } from "../../chains/wal/schema.ts";
import { isProjected, PAYLOADS } from "./engine/records.ts";
import { engineFills } from "./engine/schema.ts";
import { anyValueOf, pageKeys, type Selection } from "./listing.ts";

const { account, market, type } = engineEvents;

/** A fill's record has two accounts and is stored under neither, so it is found through its sides. */
function fillRecords({ filters, order, after, limit }: Selection): SQL {
  const bySide = new Map<SQLiteColumn, readonly string[]>([[engineFills.account, filters.get(account) ?? []]]);
  const markets = filters.get(market);
  if (markets) bySide.set(engineFills.market, markets);
  const sides = pageKeys(engineFills, {
    filters: bySide,
    order,
    after: after === undefined ? undefined : 2 * after + Number(order === "asc"),
    // An account can be on both sides.
    limit: 2 * limit,
  });
  return sql`SELECT number / 2 FROM ${sides}`;
}

/** Only the projected types have an account or a market, which tells what to look for where no filter says. */
export function eventKeys(table: SQLiteTable, selection: Selection): SQL {
  const { filters } = selection;
  if (filters.size === 0) return pageKeys(table, selection);
  const [wanted] = filters.get(type) ?? [];
  const markets = wanted === undefined || isProjected(wanted) ? anyValueOf(table, market) : isNull(market);
  const own = pageKeys(table, selection, {
    through: sql`INDEXED BY ${sql.identifier(filters.has(account) ? "engine_events_account" : "engine_events_market")}`,
    more: [...(filters.has(market) ? [] : [markets]), ...(wanted ? [] : [inArray(type, Object.keys(PAYLOADS))])],
  });
  const withFills = filters.has(account) && (wanted ?? "fill") === "fill";
  return withFills ? sql`(SELECT seq FROM ${own} UNION ALL ${fillRecords(selection)})` : own;
}
