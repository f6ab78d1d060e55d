import { and, eq, gte, lt } from "drizzle-orm";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../../../core/ranges.ts";
import { floorTo, NEVER } from "../../../../core/time.ts";
import type { SyncStatus } from "../../../../runtime/source.ts";
import type { SourceView } from "../../../../runtime/source-view.ts";
import { type Database, inList } from "../../../../store/database.ts";
import { unpackState } from "../../../../store/large-state.ts";
import { progress } from "../../../../store/schema.ts";
import { countPoints, oldestFirst, pointsWithin } from "../../../../sync/grid/grid.ts";
import type { EventSeries, Sample, SeriesStorage } from "../../../../sync/series/model.ts";
import type { EventsState } from "../state.ts";
import type { SumsCoverage } from "./coverage.ts";
import { sumIn, sumsTable } from "./sums.ts";

/** Reads a source's sums as points. A whole interval without a row had no events, and so is zero. */
export class SumsStorage implements SeriesStorage<EventSeries> {
  readonly #db: Database;
  readonly #view: SourceView;
  readonly #coverage: SumsCoverage;
  readonly #toState: (stored: unknown) => EventsState;

  constructor(db: Database, view: SourceView, coverage: SumsCoverage, toState: (stored: unknown) => EventsState) {
    this.#db = db;
    this.#view = view;
    this.#coverage = coverage;
    this.#toState = toState;
  }

  status(series: EventSeries, times: Range = [0, NEVER]): SyncStatus {
    const { syncStatus: source, moment, state: stored } = this.#view;
    const { interval } = series;
    const state = this.#toState(stored);
    const { whole, lost, from = NEVER, until = NEVER, isBehind } = this.#coverage.intervals(series, state);

    // At a live head, an interval falls due with the first block after it, however quiet the chain is.
    const isAtHead = source.missing === 0 && moment.now <= this.#view.mark().staleAt;
    const dueUntil = floorTo(isAtHead ? (state.through ?? 0) : moment.now, interval);
    const missing = subtract(between(from, Math.min(until, dueUntil)), union(whole, lost));
    const end = whole.at(-1)?.[1];
    const isTrusted = !isBehind && source.dueAt !== null;
    const isOutdated = state.tables !== "current" || Boolean(source.rereading?.length);
    const holes = intersect(union(missing, lost), pointsWithin([times], interval));
    return {
      through: end === undefined ? null : end - interval,
      dueAt: isTrusted ? (end === until ? NEVER : source.dueAt) : null,
      missing: countPoints(missing, interval),
      complete: !isBehind && !isOutdated && holes.length === 0,
      coverage: { stored: whole, missing, lost },
      fault: source.fault,
      rebuilding: source.rebuilding,
    };
  }

  recipe({ id }: EventSeries): unknown {
    return [this.#coverage.recipeOf(id), this.#coverage.isBuilt(id, this.#toState(this.#view.state))];
  }

  async read(series: readonly EventSeries[], times: Ranges): Promise<Sample[][]> {
    const { id: source } = this.#view.source;
    const interval = series[0]?.interval ?? 1;
    const table = sumsTable(source);
    const [[from, to] = [0, 0]] = times;
    const isWanted =
      times.length > 1
        ? inList(table.ts, [...oldestFirst(times, interval)])
        : and(gte(table.ts, from), lt(table.ts, to));
    // The state is read again with the rows: after a rollback in between, a row that is gone would pass for a zero.
    const [[current], rows] = await this.#db.batch([
      this.#db.select({ state: progress.state }).from(progress).where(eq(progress.source, source)),
      this.#db.select().from(table).where(isWanted),
    ]);
    const state = this.#toState(current && (await unpackState(current)).state);
    const sums = new Map(rows.map((row) => [row.ts, row.sums]));
    return series.map((one) => {
      const whole = intersect(this.#coverage.intervals(one, state).whole, times);
      return Array.from(oldestFirst(whole, interval), (ts) => ({
        ts,
        block: null,
        reading: sumIn(sums.get(ts), one.id),
      }));
    });
  }
}
