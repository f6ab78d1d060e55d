import { inArray, sql } from "drizzle-orm";
import { range } from "es-toolkit";
import { bucketsTouching } from "../../engine/grid/grid.ts";
import { between, intersect, type Ranges } from "../../engine/ranges.ts";
import { DAY, floorTo, isoDay } from "../../engine/time.ts";
import { mergeDays } from "../../exports/daily.ts";
import type { FileSet, Views } from "../../exports/file-set.ts";
import type { SorobanSource } from "../../sources/soroban/source.ts";
import { currentState, type SorobanState, underway } from "../../sources/soroban/state.ts";
import type { Database } from "../../store/database.ts";
import { loadProgress } from "../../store/progress.ts";
import { Catalogue } from "./routes/catalogue.ts";
import { describeHistory, describeMarket, type MarketReport } from "./routes/markets.ts";
import { type HistoryRow, history, markets } from "./schema.ts";

export interface MarketsFile {
  markets: MarketReport[];
}

/** By market. A day on which nothing touched a market has no row. */
export interface DaysFile {
  days: Record<string, ReturnType<typeof describeDay>[]>;
}

const [MARKETS, DAYS] = ["lending.markets", "lending.days"];

function describeDay(row: HistoryRow, catalogue: Catalogue) {
  const { ledger, ...state } = describeHistory(row, catalogue);
  const value = (name: Exclude<keyof typeof state, "accruedTo">) => state[name]?.value ?? null;
  return {
    day: isoDay(row.at),
    ledger,
    ...{ supplied: value("supplied"), borrowed: value("borrowed"), cash: value("cash"), revenue: value("revenue") },
    ...{ supplyIndex: value("supplyIndex"), borrowIndex: value("borrowIndex"), utilization: value("utilization") },
    ...{ borrowRate: value("borrowRate"), depositRate: value("depositRate") },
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
      SELECT h.key FROM ${history} h WHERE h.market = m.id AND h.at >= day.value AND h.at < day.value + ${sql.raw(String(DAY))}
      ORDER BY h.at DESC, h.key DESC LIMIT 1
    ) FROM ${markets} m, json_each(${JSON.stringify(starts)}) day)`;
  return db.select().from(history).where(inArray(history.key, closing));
}

export function lendingFiles(source: SorobanSource): FileSet {
  const stateOf = (stored: unknown) => currentState((stored ?? null) as SorobanState | null, source);
  const mark = (views: Views) => views.source(source.id).mark();
  return {
    files: [MARKETS, DAYS].map((name) => ({ name, mark })),
    sources: [source.id],
    recipe: (views) => stateOf(views.source(source.id).state).epoch,
    async build(context) {
      const { db } = context;
      const { state, moment } = context.source(source.id);
      const days = bucketsTouching(context.changed(source.id), DAY);
      const [catalogue, previous] = await Promise.all([Catalogue.load(db), context.previous<DaysFile>(DAYS)]);
      const fresh = Map.groupBy(await closingRows(db, days, moment.now), ({ market }) => market);

      // The files that are published stay, and go stale, until the tables are whole again.
      const after = stateOf((await loadProgress(db, source.id))?.state);
      const partial =
        underway(after) ?? (after.epoch === stateOf(state).epoch ? null : "The tables have just been rebuilt.");
      if (partial) throw new Error(`The lending files have to wait. ${partial}`);

      const daysOf = (id: string) =>
        mergeDays(
          previous?.days[id] ?? [],
          days,
          (fresh.get(id) ?? []).map((row) => describeDay(row, catalogue)),
        );
      const all = [...catalogue.markets.values()];
      return {
        [MARKETS]: { markets: all.map((market) => describeMarket(market, catalogue)) } satisfies MarketsFile,
        [DAYS]: { days: Object.fromEntries(all.map(({ id }) => [id, daysOf(id)])) } satisfies DaysFile,
      };
    },
  };
}
