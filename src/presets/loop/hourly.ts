import { between, intersect, type Range } from "../../core/ranges.ts";
import { ceilTo, floorTo, HOUR, isoTime } from "../../core/time.ts";
import { oldestFirst, rangesOf } from "../../sync/grid/grid.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { MarketView } from "./market-view.ts";

/** The first hours of the range in which anything is stored, so that a hole makes no page short. */
export function storedHours(grid: GridView, view: MarketView, [from, until]: Range, most: number): number[] {
  const { interval } = grid.source;
  const { stored } = grid.syncStatus({ series: view.series }).coverage;
  const hours = new Set<number>();
  for (const ts of oldestFirst(intersect(stored, between(ceilTo(from, interval), until)), interval)) {
    if (hours.add(floorTo(ts, HOUR)).size === most) break;
  }
  return [...hours];
}

/** A page of a market's rows, from the database. On a grid finer than an hour, each hour gives its last point. */
export async function hourlyPage(view: MarketView, hours: readonly number[], limit: number) {
  const rows = await view.rows(rangesOf(hours.slice(0, limit), HOUR), HOUR, ({ ts, block }) => ({
    ts: isoTime(ts),
    block,
  }));
  return { hourly: rows.market, vaults: rows.vaults, next: hours[limit]?.toString() ?? null };
}
