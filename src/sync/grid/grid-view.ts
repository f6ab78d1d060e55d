import type { Mark } from "../../core/freshness.ts";
import { between, intersect, type Range, type Ranges } from "../../core/ranges.ts";
import { floorTo, NEVER } from "../../core/time.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { Database } from "../../store/database.ts";
import { bucketsTouching, oldestFirst, pointsWithin, rangesOf } from "./grid.ts";
import { type Point, PointTable } from "./point-table.ts";
import type { Reading } from "./reading.ts";
import { describeSeries, type GridSource, type Series } from "./series.ts";
import { type GridState, isActive, type Span, spanOf } from "./state.ts";
import { currentState, gridStatus, type Scope } from "./status.ts";

/** Reads a grid source's points as today's config wants them: on its grid, and within each series' blocks. */
export class GridView {
  readonly source: GridSource;
  readonly state: GridState;
  readonly table: PointTable;
  readonly #view: SourceView;

  constructor(db: Database, view: SourceView) {
    this.#view = view;
    this.source = view.source as GridSource;
    this.state = currentState(this.source, view.state as GridState | null, view.moment);
    // Numbers start at 1, so a source without rows of its own reads an empty table.
    this.table = new PointTable(db, view.state ? (view.progress?.number ?? 0) : 0, this.source.interval);
  }

  syncStatus(scope?: Scope): SyncStatus {
    return gridStatus(this.state, this.#view.moment, scope);
  }

  mark(scope?: Scope): Mark {
    return this.#view.mark(this.syncStatus(scope));
  }

  spanOf(series: Series): Span | null {
    return spanOf(this.state, series);
  }

  /** The times, up to now, at which any of the series can have a point. */
  timesOf(series: readonly Series[]): Ranges {
    const spans = series.map((one) => this.spanOf(one)).filter((span) => span !== null);
    const times = spans.map(({ from, until }): Range => [from, until ?? NEVER]);
    return intersect(pointsWithin(times, this.source.interval), between(0, this.#view.moment.now + 1));
  }

  /** All that decides which stored readings count as these series' points, and how they are shown. */
  recipeOf(series: readonly Series[]): unknown {
    return [this.source.interval, series.map((one) => [describeSeries(one), one.coverageKey, this.spanOf(one)])];
  }

  isActive(series: Series, block: number): boolean {
    return isActive(series, this.spanOf(series), block);
  }

  readingAt(point: Point, series: Series): Reading | undefined {
    return this.isActive(series, point.block) ? point.readings[series.key] : undefined;
  }

  /**
   * For each subject, the last point of each bucket at which any of the subject's series has a reading.
   * Every point carries the readings of all subjects, since a market's totals need its vaults at the same instant.
   */
  async closingPoints(subjects: readonly (readonly Series[])[], within: Ranges, bucket: number): Promise<Point[][]> {
    const keys = [...new Set(subjects.flat().map(({ key }) => key))];
    const bucketsOf = (series: readonly Series[]) => [
      ...oldestFirst(intersect(bucketsTouching(this.timesOf(series), bucket), within), bucket),
    ];
    const starts = bucketsOf(subjects.flat());
    // Picking most of a row's readings out of it takes the database longer than sending all of it.
    const picked = keys.length > this.source.series.length / 2 ? null : keys;
    // Searching each bucket for its last point reads three rows for one.
    const last = await (bucket === this.source.interval
      ? this.table.within(rangesOf(starts, bucket), picked)
      : this.table.lastOfEach(starts, bucket, picked));
    const byBucket = new Map(last.map((point) => [floorTo(point.ts, bucket), point]));

    const closing: Point[][] = [];
    for (const subject of subjects) {
      const isRead = (point: Point) => subject.some((series) => this.readingAt(point, series) !== undefined);
      const candidates = bucketsOf(subject).flatMap((start) => byBucket.get(start) ?? []);
      // A bucket's last row lacks a series that ended before it, or that is still being filled in.
      const unread = candidates.filter((point) => !isRead(point)).map((point) => floorTo(point.ts, bucket));
      const earlier = unread.length > 0 ? await this.#lastRead(subject, unread, bucket, keys) : [];
      closing.push([...candidates, ...earlier].filter(isRead).sort((a, b) => a.ts - b.ts));
    }
    return closing;
  }

  #lastRead(subject: readonly Series[], starts: number[], bucket: number, keys: string[]): Promise<Point[]> {
    const anyOf = subject.map(({ key }) => key);
    const until = this.timesOf(subject).at(-1)?.[1] ?? 0;
    return this.table.lastOfEach(starts, bucket, keys, { anyOf, until });
  }
}
