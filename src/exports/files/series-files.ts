import { chunk, partition } from "es-toolkit";
import { intersect, union } from "../../core/ranges.ts";
import { DAY } from "../../core/time.ts";
import { bucketsTouching, pointsWithin } from "../../sync/grid/grid.ts";
import { describeAnySeries } from "../../sync/series/catalogue.ts";
import { seriesChanges } from "../../sync/series/evaluate.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import { every, periodsOf } from "../../sync/series/periods.ts";
import { describeCells, type SeriesPoint, summarise } from "../../sync/series/summary.ts";
import { mergeDays } from "./daily.ts";
import type { FileSet } from "./file-set.ts";

/** Few enough that a set's files, and its queries while a series is being filled in, fit the smallest budget. */
const SERIES_PER_SET = 16;

export interface SeriesFile {
  series: ReturnType<typeof describeAnySeries>;
  points: ({ day: string } & SeriesPoint)[];
}

export const SERIES_FILE_PREFIX = "series.";

export const seriesFileName = ({ id }: AnySeries): string => SERIES_FILE_PREFIX + id;

/** The series have the same sources and interval. */
function fileSet(series: readonly AnySeries[]): FileSet {
  const [{ sources, interval }] = series as [AnySeries];
  return {
    files: series.map((one) => ({ name: seriesFileName(one), mark: (views) => views.series.mark(one) })),
    sources: sources.map(({ id }) => id),
    recipe: (views) => Promise.all(series.map(async (one) => [describeAnySeries(one), await views.recipeOf(one)])),
    async build(context) {
      const reader = context.series;
      const changed = series.flatMap((one) => seriesChanges(one, ({ source }) => context.changed(source)));
      // A point lasts an interval in ranges, but lies only in the day of its instant.
      const days = bucketsTouching(
        changed.map(([from, to]) => [from, to - interval + 1]),
        DAY,
      );
      const stored = union(series.flatMap((one) => reader.coverage(one).stored));
      const periods = [...periodsOf(intersect(stored, pointsWithin(days, interval)), interval, every(DAY))];
      const columns = await summarise(reader, { series, periods });

      const files = series.map(async (one, index): Promise<[string, SeriesFile]> => {
        const previous = await context.previous<SeriesFile>(seriesFileName(one));
        const points = describeCells(columns[index] ?? [], one, { series, periods });
        const fresh = points.map((point) => ({ day: point.ts.slice(0, 10), ...point }));
        return [
          seriesFileName(one),
          { series: describeAnySeries(one), points: mergeDays(previous?.points ?? [], days, fresh) },
        ];
      });
      return Object.fromEntries(await Promise.all(files));
    },
  };
}

/** Each series by UTC day, as `/v1/series/{id}?interval=1d` gives it. */
export function seriesFiles(series: readonly AnySeries[]): FileSet[] {
  // Sums and derived series get a set each: they may have to read every point, and a changed formula should have
  // only its own file built again.
  const [sampled, others] = partition(series, ({ kind }) => kind === "sampled");
  const bySource = [...Map.groupBy(sampled, ({ source }) => source).values()];
  return [...bySource.flatMap((own) => chunk(own, SERIES_PER_SET)), ...others.map((one) => [one])].map(fileSet);
}
