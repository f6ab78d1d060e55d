import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { formatDuration, NEVER } from "../../core/time.ts";
import { countPoints, oldestFirst, pointsWithin, rangesOf } from "../../sync/grid/grid.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { Point } from "../../sync/grid/point-table.ts";
import { reasonOf, type Status, statusOf } from "../../sync/grid/reading.ts";
import type { GridSource, Series } from "../../sync/grid/series.ts";
import type { FileSet } from "./file-set.ts";

/** The calls of one source that gave no value: when, and why. */
export interface FailuresFile {
  source: string;
  interval: string;
  /** The longest that any point's block has been before its instant. */
  maxBlockLagSeconds: number | null;
  series: FailingSeries[];
}

export interface FailingSeries {
  id: string;
  points: number;
  /** Unix seconds, each range up to but not including its end. */
  ranges: Ranges;
  /** Of the newest failure. */
  status: Status;
  reason: string | null;
}

// What one query may take on. The database gives it 30 seconds and a result of 50 MB,
// and every call may have failed, at 150 bytes each.
const MAX_SCANNED = 200_000;
const MAX_READINGS = 300_000;
const MAX_ROWS = 20_000;

export const failuresFileName = (source: string): string => `failures.${source}`;

/** The points that have a failed call, or a block that is further behind than `knownLag` gives. */
async function* notableIn({ source, table }: GridView, times: Ranges, knownLag: () => number): AsyncGenerator<Point[]> {
  const maxRows = Math.min(MAX_ROWS, Math.ceil(MAX_READINGS / source.series.length));
  for (let rest = times; rest.length > 0; ) {
    const end = oldestFirst(rest, source.interval).drop(MAX_SCANNED).next().value ?? NEVER;
    const page = await table.failedOrLate(intersect(rest, between(0, end)), knownLag(), maxRows);
    yield page;
    rest = subtract(rest, between(0, page.length < maxRows ? end : (page.at(-1) as Point).ts + source.interval));
  }
}

function addFailures(grid: GridView, series: Series, known: FailingSeries | undefined, points: readonly Point[]) {
  const { interval } = grid.source;
  const own = points.filter((point) => grid.readingAt(point, series));
  const newest = own.at(-1);
  if (!newest) return known;
  const ranges = union(
    known?.ranges ?? [],
    rangesOf(
      own.map(({ ts }) => ts),
      interval,
    ),
  );
  const reading = grid.readingAt(newest, series);
  const isNewest = reading && newest.ts + interval === ranges.at(-1)?.[1];
  const why = isNewest ? { status: statusOf(reading), reason: reasonOf(reading) } : known;
  return { ...why, id: series.id, points: 0, ranges } as FailingSeries;
}

export function failuresFile(source: GridSource): FileSet {
  const name = failuresFileName(source.id);
  const { interval } = source;
  return {
    files: [{ name, mark: (views) => views.source(source.id).mark() }],
    sources: [source.id],
    recipe: (views) => views.grid(source.id).recipeOf(source.series),
    async build(context) {
      const grid = context.grid(source.id);
      const previous = await context.previous<FailuresFile>(name);
      const changed = intersect(pointsWithin(context.changed(source.id), interval), grid.timesOf(source.series));
      const failing = new Map(
        previous?.series.map((one) => [one.id, { ...one, ranges: subtract(one.ranges, changed) }]),
      );
      let maxBlockLagSeconds = previous?.maxBlockLagSeconds ?? null;

      for await (const page of notableIn(grid, changed, () => maxBlockLagSeconds ?? -1)) {
        for (const { ts, blockTime } of page) maxBlockLagSeconds = Math.max(maxBlockLagSeconds ?? 0, ts - blockTime);
        const failed = page.filter(({ readings }) => Object.keys(readings).length > 0);
        for (const series of source.series) {
          const updated = addFailures(grid, series, failing.get(series.id), failed);
          if (updated) failing.set(series.id, updated);
        }
      }

      const series = source.series
        .flatMap(({ id }) => failing.get(id) ?? [])
        .filter(({ ranges }) => ranges.length > 0)
        .map(({ id, ranges, status, reason }) => ({
          id,
          points: countPoints(ranges, interval),
          ranges,
          status,
          reason,
        }));
      const file: FailuresFile = { source: source.id, interval: formatDuration(interval), maxBlockLagSeconds, series };
      return { [name]: file };
    },
  };
}
