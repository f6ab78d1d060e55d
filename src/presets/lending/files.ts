import { getTableName, inArray, sql } from "drizzle-orm";
import { range } from "es-toolkit";
import type { SorobanSource } from "../../chains/soroban/source.ts";
import type { SorobanState } from "../../chains/soroban/state.ts";
import type { Mark } from "../../core/freshness.ts";
import { between, intersect, type Ranges } from "../../core/ranges.ts";
import { DAY, floorTo, isoDay } from "../../core/time.ts";
import { mergeDays } from "../../exports/files/daily.ts";
import type { FileSet, Views } from "../../exports/files/file-set.ts";
import { openProgress, type SourceView } from "../../runtime/source-view.ts";
import { type Database, valueRows } from "../../store/database.ts";
import { loadProgress } from "../../store/progress.ts";
import { bucketsTouching } from "../../sync/grid/grid.ts";
import { Catalogue } from "./routes/catalogue.ts";
import { describeHistory, describeMarket, type MarketReport } from "./routes/markets.ts";
import { hasCurrentPrices } from "./routes/read.ts";
import { type HistoryRow, history, markets } from "./schema.ts";

export interface MarketsFile {
  markets: MarketReport[];
}

/** By market. A day on which nothing touched a market has no row. */
export interface DaysFile {
  days: Record<string, ReturnType<typeof describeDay>[]>;
}

const [MARKETS, DAYS] = ["lending.markets", "lending.days"];

const NOTHING_YET: Record<string, MarketsFile | DaysFile> = { [MARKETS]: { markets: [] }, [DAYS]: { days: {} } };

function describeDay(row: HistoryRow, catalogue: Catalogue) {
  const { ledger, ...state } = describeHistory(row, catalogue);
  const value = (name: Exclude<keyof typeof state, "accruedTo">) => state[name]?.value ?? null;
  return {
    day: isoDay(row.at),
    ledger,
    supplied: value("supplied"),
    borrowed: value("borrowed"),
    cash: value("cash"),
    revenue: value("revenue"),
    supplyIndex: value("supplyIndex"),
    borrowIndex: value("borrowIndex"),
    utilization: value("utilization"),
    borrowRate: value("borrowRate"),
    depositRate: value("depositRate"),
  };
}

/** Each market's last row of each of those days: one look into the index apiece. */
async function closingRows(db: Database, days: Ranges, now: number): Promise<HistoryRow[]> {
  const [first] = await db.select({ at: history.at }).from(history).orderBy(history.key).limit(1);
  if (!first) return [];
  const starts = intersect(days, between(floorTo(first.at, DAY), now + DAY)).flatMap(([from, to]) =>
    range(from, to, DAY),
  );
  const closing = sql`(SELECT (
      SELECT h.key FROM ${history} AS h WHERE h.market = m.id AND h.at >= days.value AND h.at < days.value + ${DAY}
      ORDER BY h.at DESC, h.key DESC LIMIT 1
    ) FROM ${markets} AS m, ${valueRows(starts)} AS days)`;
  return db.select().from(history).where(inArray(history.key, closing));
}

export function lendingFiles(source: SorobanSource): FileSet {
  const isPartial = (state: SorobanState | null) => Boolean(state?.bootstrap) || state?.tables === "partial";
  /** The views during whose build the tables were partial or replaced. Their freshness is not true of the files. */
  const overtaken = new WeakSet<SourceView>();
  function mark(views: Views): Mark {
    const view = views.source(source.id);
    return view.mark({
      ...view.syncStatus,
      ...(overtaken.has(view) && { through: null, dueAt: null, complete: false }),
    });
  }
  /** Days are built from the store's history, so they may lack those that `retain` has left only in the archive. */
  function daysMark(views: Views): Mark {
    const { prunedTables = [] } = views.source(source.id).syncStatus;
    const isPruned = prunedTables.some(({ name }) => name === getTableName(history));
    return { ...mark(views), ...(isPruned && { complete: false }) };
  }
  return {
    files: [
      { name: MARKETS, mark },
      { name: DAYS, mark: daysMark },
    ],
    sources: [source.id],
    recipe: () => null,
    async build(context) {
      const { db } = context;
      const view = context.source(source.id);
      const days = bucketsTouching(context.changed(source.id), DAY);
      const [catalogue, previous] = await Promise.all([Catalogue.load(db), context.previous<DaysFile>(DAYS)]);
      const fresh = Map.groupBy(await closingRows(db, days, view.moment.now), ({ market }) => market);

      // What is published stays, marked stale. The commit that makes the tables whole has the files built again.
      const progress = await loadProgress(db, source.id);
      const before = view.state as SorobanState | null;
      const after = (progress ? openProgress(source, progress).progress.state : null) as SorobanState | null;
      if (isPartial(before) || isPartial(after) || (after?.epoch ?? "") !== (before?.epoch ?? "")) {
        overtaken.add(view);
        return context.isPublished ? {} : NOTHING_YET;
      }

      const mergedDays = (id: string) =>
        mergeDays(
          previous?.days[id] ?? [],
          days,
          (fresh.get(id) ?? []).map((row) => describeDay(row, catalogue)),
        );
      const all = [...catalogue.markets.values()];
      const usePrices = hasCurrentPrices({ view, catalogue });
      return {
        [MARKETS]: { markets: all.map((market) => describeMarket(market, catalogue, usePrices)) } satisfies MarketsFile,
        [DAYS]: { days: Object.fromEntries(all.map(({ id }) => [id, mergedDays(id)])) } satisfies DaysFile,
      };
    },
  };
}
