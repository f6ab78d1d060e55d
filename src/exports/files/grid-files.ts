import { chunk } from "es-toolkit";
import { DAY, isoDay } from "../../core/time.ts";
import { bucketsTouching } from "../../sync/grid/grid.ts";
import { describePoint } from "../../sync/grid/reading.ts";
import { describeSeries, type GridSource, type Series } from "../../sync/grid/series.ts";
import { mergeDays } from "./daily.ts";
import { failuresFile } from "./failures-file.ts";
import type { FileSet } from "./file-set.ts";

/** Few enough that a set's files, and its queries while a series is being filled in, fit the smallest budget. */
const SERIES_PER_SET = 16;

export interface SeriesFile {
  series: ReturnType<typeof describeSeries>;
  points: ({ day: string } & ReturnType<typeof describePoint>)[];
}

export const seriesFileName = (series: Series): string => `series.${series.id}`;

function seriesFiles(source: GridSource, series: readonly Series[]): FileSet {
  return {
    files: series.map((one) => ({
      name: seriesFileName(one),
      mark: (views) => views.grid(source.id).mark({ series: [one] }),
    })),
    sources: [source.id],
    recipe: (views) => views.grid(source.id).recipeOf(series),
    async build(context) {
      const grid = context.grid(source.id);
      const days = bucketsTouching(context.changed(source.id), DAY);
      const closing = await grid.closingPoints(
        series.map((one) => [one]),
        days,
        DAY,
      );
      const files = series.map(async (one, index): Promise<[string, SeriesFile]> => {
        const previous = await context.previous<SeriesFile>(seriesFileName(one));
        const fresh = (closing[index] ?? []).map((point) => ({ day: isoDay(point.ts), ...describePoint(point, one) }));
        return [
          seriesFileName(one),
          { series: describeSeries(one), points: mergeDays(previous?.points ?? [], days, fresh) },
        ];
      });
      return Object.fromEntries(await Promise.all(files));
    },
  };
}

/** The files of any config with grids: each series' end-of-day points, and each source's failed calls. */
export function gridFiles(sources: readonly GridSource[]): FileSet[] {
  return [
    ...sources.flatMap((source) => chunk(source.series, SERIES_PER_SET).map((series) => seriesFiles(source, series))),
    ...sources.map(failuresFile),
  ];
}
