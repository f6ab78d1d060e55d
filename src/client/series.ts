// Series, as the client asks for them and gives them.
import type { Duration } from "../core/time.ts";
import type { Aggregate } from "../sync/series/model.ts";
import type { SeriesPoint } from "../sync/series/summary.ts";
import type { PointStatus } from "../sync/series/values.ts";
import type { Answer, Listing, ListOptions, Page } from "./http.ts";

/** A `Date`, an ISO date or date-time, or Unix seconds or milliseconds. */
export type Time = Date | string | number;

export interface SeriesOptions extends ListOptions {
  from?: Time;
  to?: Time;
  /** Gives one value for each period of this length. */
  interval?: Duration | `${number}${"w" | "M" | "y"}` | "hour" | "day" | "week" | "month" | "year";
  /** How a period's points make its value. By default `sum` for sums of events, and otherwise `last`. */
  agg?: Aggregate;
  order?: "asc" | "desc";
}

export interface SeriesInfo<Id = string> {
  id: Id;
  kind: "sampled" | "events" | "derived";
  interval: string;
  agg: Aggregate;
  decimals: number | null;
  unit: string | null;
  description: string | null;
}

export interface Point extends Omit<SeriesPoint, "raw"> {
  /** The chain's integer, where `value` is in whole units. Null for a derived series, and unless the status is `ok`. */
  raw: bigint | null;
}

export interface QueryRow<Id extends string = string> {
  ts: string;
  /** In whole units, as decimals. */
  values: Record<Id, string | null>;
  /** The series whose period has a hole, is cut by `from`, or is still open. */
  partial?: Id[];
}

export interface Snapshot<Id extends string = string, Raw = bigint> extends Answer {
  ts: string;
  /** Null for sums of events. */
  block: number | null;
  blockTime: string | null;
  /** False where a reorg may yet change the values: for `at: "latest"`, and for sums of events. */
  final: boolean;
  /** The chain's integers. */
  values: Record<Id, Raw | null>;
  /** In whole units, the derived series that draw on the source. */
  derived?: Record<string, string | null>;
  failures: Partial<Record<Id, { status: PointStatus; reason: string | null }>>;
}

const toBigint = (raw: string | null): bigint | null => (raw === null ? null : BigInt(raw));

const toParameters = ({ from, to, interval, agg, order }: SeriesOptions) => ({ from, to, interval, agg, order });

type PointsPage = Page & { series: SeriesInfo; points: SeriesPoint[] };

export const pointListing = (id: string, options: SeriesOptions): Listing<PointsPage, Point> => ({
  path: `/v1/series/${encodeURIComponent(id)}`,
  parameters: toParameters(options),
  pageSize: 10_000,
  items: ({ points }) => points.map((point) => ({ ...point, raw: toBigint(point.raw) })),
});

type QueryPage = Page & { series: SeriesInfo[]; rows: QueryRow[] };

export const queryListing = (ids: readonly string[], options: SeriesOptions): Listing<QueryPage, QueryRow> => ({
  path: "/v1/query",
  parameters: { series: ids.join(","), ...toParameters(options) },
  pageSize: 10_000,
  items: ({ rows }) => rows,
});

export function snapshotWithBigints(snapshot: Snapshot<string, string>): Snapshot {
  const values = Object.entries(snapshot.values).map(([id, raw]) => [id, toBigint(raw)]);
  return { ...snapshot, values: Object.fromEntries(values) };
}
