import { between, contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { DAY, floorTo } from "../../core/time.ts";
import { bucketsTouching, oldestFirst, rangesOf } from "./grid.ts";
import type { GridView } from "./grid-view.ts";
import { SEGMENT_PREFIX } from "./segments/build.ts";
import { parseColumn, type Sample, toSamples } from "./segments/column.ts";
import { resolutionFor } from "./segments/resolution.ts";
import type { Column } from "./segments/segment-table.ts";
import type { Series } from "./series.ts";
import { isActive } from "./state.ts";

/** A page of thinned points is cut short rather than hold more than this many in memory to choose from. */
const MAX_SAMPLES = 50_000;

/** Beyond this many samples a period, picking each period's last row in the database is the cheaper way. */
const MAX_SAMPLES_PER_PERIOD = 1_000;

export interface Page {
  samples: Sample[];
  /** Where the next page starts. */
  next: number | undefined;
}

const byTime = (a: Sample, b: Sample): number => a.ts - b.ts;

function lastOfEach(samples: readonly Sample[], period: number): Sample[] {
  return samples.filter(({ ts }, index) => (samples[index + 1]?.ts ?? Infinity) >= floorTo(ts, period) + period);
}

/** Reads one series: from segments in R2 as far as they reach, and the rest from the database. */
export class History {
  readonly #bucket: R2Bucket;
  readonly #grid: GridView;
  readonly #series: Series;
  readonly #stored: Ranges;

  constructor(bucket: R2Bucket, grid: GridView, series: Series) {
    this.#bucket = bucket;
    this.#grid = grid;
    this.#series = series;
    this.#stored = grid.syncStatus({ series: [series] }).coverage.stored;
  }

  /** The last point of each period that the times touch, oldest first. With the source's interval, that is each. */
  async page(times: Range, period: number, limit: number): Promise<Page> {
    const { interval } = this.#grid.source;
    const step = period % DAY === 0 ? DAY : interval;
    const fromSegments = period / step <= MAX_SAMPLES_PER_PERIOD;
    const length = fromSegments ? Math.min(limit, Math.floor(MAX_SAMPLES / (period / step))) : limit;

    // Counted in periods that hold something, so that a hole makes no page short.
    const wanted = intersect(this.#periodsStored(period), bucketsTouching([times], period));
    const next = oldestFirst(wanted, period).drop(length).next().value ?? undefined;
    const periods = intersect(wanted, between(0, next ?? Infinity));
    if (periods.length === 0) return { samples: [], next };

    const samples = await (!fromSegments
      ? this.#closing(periods, period)
      : step === interval
        ? this.#points(periods)
        : this.#days(periods));
    return { samples: lastOfEach(samples, period).filter(({ ts }) => ts >= times[0]), next };
  }

  #periodsStored(period: number): Ranges {
    // A point lasts an interval in ranges, but lies only in the period of its instant.
    const instants = this.#stored.map(([from, to]): Range => [from, to - this.#grid.source.interval + 1]);
    return bucketsTouching(instants, period);
  }

  async #points(times: Ranges): Promise<Sample[]> {
    const { table, source } = this.#grid;
    const { key } = this.#series;
    const wanted = intersect(times, this.#stored);
    const { samples, covered } = await this.#fromSegments(wanted, source.interval);
    const rest = subtract(wanted, covered);
    const recent = rest.length > 0 ? toSamples(await table.within(rest, [key]), key) : [];
    return [...samples, ...this.#active(recent)].sort(byTime);
  }

  async #days(times: Ranges): Promise<Sample[]> {
    const wanted = intersect(times, this.#periodsStored(DAY));
    const { samples } = await this.#fromSegments(wanted, DAY);
    // A segment has each day's last row, which lacks a series that ended earlier that day.
    const found = samples.map(({ ts }) => floorTo(ts, DAY));
    return [...samples, ...(await this.#closing(subtract(wanted, rangesOf(found, DAY)), DAY))].sort(byTime);
  }

  async #closing(periods: Ranges, period: number): Promise<Sample[]> {
    if (periods.length === 0) return [];
    const [points = []] = await this.#grid.closingPoints([[this.#series]], periods, period);
    return toSamples(points, this.#series.key);
  }

  async #fromSegments(times: Ranges, step: number): Promise<{ samples: Sample[]; covered: Ranges }> {
    const { table, source } = this.#grid;
    const hull: Range = [times[0]?.[0] ?? 0, times.at(-1)?.[1] ?? 0];
    const listed = await table.segments.columns(this.#series.key, resolutionFor(source, step), hull);
    const columns = listed.filter(({ from, until }) => intersect(times, between(from, until)).length > 0);
    const contents = await Promise.all(columns.map((column) => this.#read(column)));
    return {
      samples: this.#active(contents.flatMap((samples) => samples ?? []).filter(({ ts }) => contains(times, ts))),
      covered: union(columns.filter((_, index) => contents[index]).map(({ from, until }) => [from, until])),
    };
  }

  /** Null if the object has just been replaced, or R2 fails: a segment is only a copy, so the database then answers. */
  async #read({ object, extent: [offset, length] }: Column): Promise<Sample[] | null> {
    if (length === 0) return [];
    const text = await this.#bucket
      .get(SEGMENT_PREFIX + object, { range: { offset, length } })
      .then((body) => body?.text())
      .catch(() => undefined);
    return text === undefined ? null : parseColumn(text);
  }

  #active(samples: readonly Sample[]): Sample[] {
    const span = this.#grid.spanOf(this.#series);
    return samples.filter(({ block }) => isActive(this.#series, span, block));
  }
}
