import type { Range, Ranges } from "../../core/ranges.ts";
import type { Source, SyncStatus } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { Database } from "../../store/database.ts";
import type { Reading } from "../grid/reading.ts";
import type { Series } from "../grid/series.ts";

export const AGGREGATES = ["last", "first", "min", "max", "avg", "sum"] as const;

export type Aggregate = (typeof AGGREGATES)[number];

interface Listed {
  id: string;
  /** Seconds between points. In ranges, the point at `ts` is [ts, ts + interval). */
  interval: number;
  /** What stands for a longer period, unless a query names another. */
  agg: Aggregate;
  unit: string | null;
  description: string | null;
  /** All that it is made from. */
  sources: readonly Source[];
}

/** A series that a stream adds up from its events, as its source declares it. */
export interface Sum {
  id: string;
  /** What a commit's `change.calls` names it by. */
  key: string;
  /** Such as `Pair:Swap`. */
  event: string;
  decimals: number;
  unit: string | null;
  description: string | null;
}

export type SampledSeries = Listed & Series & { kind: "sampled" };

export type EventSeries = Listed & Sum & { kind: "events"; source: string };

export type StoredSeries = SampledSeries | EventSeries;

export type Formula = (inputs: Record<string, number>) => unknown;

export interface DerivedSeries extends Listed {
  kind: "derived";
  source: null;
  decimals: null;
  inputs: { name: string; series: AnySeries; ago: number; raw: boolean }[];
  formula: Formula;
}

export type AnySeries = StoredSeries | DerivedSeries;

/** A formula's result. It has none if an input has none or the result is not finite, and "error" if it threw. */
export type Computed = number | "no-value" | "error";

/** One series at one instant. Only a sampled series has a block. Requests share samples. */
export interface Sample {
  ts: number;
  block: number | null;
  reading: Reading | Computed;
  /** The reading once it has been parsed, which is most of the cost of adding it up. */
  integer?: bigint;
  /** The same for a formula: its value with `scaledBy` decimals. */
  scaled?: number | null;
  scaledBy?: number;
}

/** What one source has stored of its series, as of one reading of its progress. */
export interface SeriesStorage<One extends StoredSeries = StoredSeries> {
  /** Its `coverage` is in times, and has only points that are due. `complete` speaks of `times`, by default all. */
  status(series: One, times?: Range): SyncStatus;
  /** For each series, its points within `times`, oldest first. The reader drops those that are not `stored`. */
  read(series: readonly One[], times: Ranges): Promise<Sample[][]>;
  /** JSON of all that its points depend on, besides what commits log as changed. */
  recipe(series: One): unknown;
}

/** A stream with series. Each commit that completes or changes points gives their times as its `change.ranges`. */
export interface SummingSource extends Source {
  readonly sums: {
    readonly interval: number;
    readonly series: readonly Sum[];
    open(db: Database, view: SourceView): SeriesStorage<EventSeries>;
  };
}

export const hasSums = (source: Source): source is SummingSource => Boolean((source as SummingSource).sums);

export const isPublic = (series: AnySeries): boolean => !series.sources.some((source) => source.private);

/** Whether a source's snapshots and stream carry the series: it draws on that source, and is no more private than it. */
export const isShownWith = (series: AnySeries, source: Source): boolean =>
  series.sources.includes(source) && (Boolean(source.private) || isPublic(series));
