import { uniq } from "es-toolkit";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { DAY, floorTo } from "../../core/time.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import { countPoints, pointsWithin } from "../grid/grid.ts";
import type { GridView } from "../grid/grid-view.ts";
import { type GridSample, toSamples } from "../grid/segments/column.ts";
import type { ColumnReader } from "../grid/segments/column-reader.ts";
import { type Resolution, resolutionFor } from "../grid/segments/resolution.ts";
import { isActive } from "../grid/state.ts";
import type { Sample, SampledSeries, SeriesStorage } from "./model.ts";
import { samplesWithin } from "./samples.ts";

/** For fewer points the database is the quicker, since a segment takes a query to find and is then read whole. */
const MIN_POINTS_FROM_SEGMENTS = 2;

/** Nor is a segment read for less than this part of its points. */
const MIN_SHARE_OF_SEGMENT = 1 / 128;

/** Beyond this many calls, reading each row once beats reading each call's column. */
const MAX_KEYS_FROM_SEGMENTS = 100;

/** Some of the points that were asked for: the samples of each key, and the times that they account for. */
interface Found {
  samples: (readonly GridSample[])[];
  times: Ranges;
}

/** A grid's series: from segments in R2 as far as they reach, if there is a reader of those, and else from the database. */
export class SampledStorage implements SeriesStorage<SampledSeries> {
  readonly #grid: GridView;
  readonly #columns: ColumnReader | undefined;

  constructor(grid: GridView, columns?: ColumnReader) {
    this.#grid = grid;
    this.#columns = columns;
  }

  status(series: SampledSeries, times?: Range): SyncStatus {
    return this.#grid.syncStatus({ series: [series], times });
  }

  /** Dune's stored state has hashes of this list, so a change to it sends everything again. */
  recipe(series: SampledSeries): unknown[] {
    return [series.key, series.decimals, series.interval, this.#grid.spanOf(series)?.from, series.endBlock];
  }

  async read(series: readonly SampledSeries[], times: Ranges): Promise<Sample[][]> {
    const keys = uniq(series.map(({ key }) => key));
    const found = await this.#fromSegments(keys, times);
    const rest = subtract(times, union(found.flatMap((some) => some.times)));
    if (rest.length > 0) {
      const points = await this.#grid.table.within(rest, keys);
      found.push({ times: rest, samples: keys.map((key) => toSamples(points, key)) });
    }

    const isInOrder = found.every(({ times }, at) => (found[at - 1]?.times.at(-1)?.[1] ?? 0) <= (times[0]?.[0] ?? 0));
    const places = new Map(keys.map((key, index) => [key, index]));
    return series.map((one) => {
      const place = places.get(one.key) as number;
      // `flat` takes ten times as long.
      const samples = ([] as GridSample[]).concat(...found.map((some) => some.samples[place] ?? []));
      if (!isInOrder) samples.sort((a, b) => a.ts - b.ts);
      const span = this.#grid.spanOf(one);
      const isOwn = (sample: GridSample | undefined) => !sample || isActive(one, span, sample.block);
      return isOwn(samples[0]) && isOwn(samples.at(-1)) ? samples : samples.filter(isOwn);
    });
  }

  async #fromSegments(keys: readonly string[], times: Ranges): Promise<Found[]> {
    const { source } = this.#grid;
    const { interval } = source;
    if (!this.#columns || keys.length > MAX_KEYS_FROM_SEGMENTS) return [];
    const dayEnds = times.filter(([from, to]) => to - from === interval && to >= floorTo(from, DAY) + DAY);
    const [days, points] = await Promise.all([
      this.#readSegments(keys, dayEnds, resolutionFor(source, DAY)),
      this.#readSegments(keys, subtract(times, dayEnds), resolutionFor(source, interval)),
    ]);
    return [...days, ...points];
  }

  async #readSegments(keys: readonly string[], times: Ranges, resolution: Resolution): Promise<Found[]> {
    const { table, source } = this.#grid;
    const count = (some: Ranges) => countPoints(some, source.interval);
    if (count(times) < MIN_POINTS_FROM_SEGMENTS) return [];

    const listed = await table.segments.columns(keys, resolution, [times[0]?.[0] ?? 0, times.at(-1)?.[1] ?? 0]);
    const found = listed.map(async ({ from, until, object, extents }) => {
      const own = intersect(times, pointsWithin(between(from, until), source.interval));
      if (count(own) < (MIN_SHARE_OF_SEGMENT * (until - from)) / resolution.step) return [];
      const columns = await this.#columns?.read(object, extents);
      return columns ? { times: own, samples: columns.map((column) => samplesWithin(column, own)) } : [];
    });
    return (await Promise.all(found)).flat();
  }
}
