// Series by period: which periods there are, and what stands for each.
import { between, intersect, type Range, type Ranges, size, union } from "../../core/ranges.ts";
import { ceilTo, isoTime } from "../../core/time.ts";
import { Tally } from "./aggregate.ts";
import type { Aggregate, AnySeries } from "./model.ts";
import type { SeriesReader } from "./reader.ts";
import { describeSample, type PointStatus } from "./values.ts";

/** What is asked of each period. */
export interface Summarising {
  series: readonly AnySeries[];
  /** Oldest first. */
  periods: readonly Range[];
  /** By default each series' own. */
  agg?: Aggregate;
  /** Points before this are left out, so it may cut the first period. */
  from?: number;
}

/** One series in one period. */
export interface Cell {
  tally: Tally;
  /** Some of the period's points are absent, cut off, still to come, or without a value. */
  partial: boolean;
  /** A point is absent although a later one is stored. A sum or an average would then be wrong, and not merely early. */
  hasHole: boolean;
}

/** For each period, the parts of the points that lie in it. Both are oldest first. */
function divide(points: Ranges, interval: number, periods: readonly Range[], earliest = 0): Range[][] {
  let index = 0;
  return periods.map(([start, end]) => {
    const [from, until] = [ceilTo(Math.max(start, earliest), interval), ceilTo(end, interval)];
    while (index < points.length && (points[index] as Range)[1] <= from) index++;
    const parts: Range[] = [];
    for (let at = index, range = points[at]; range && range[0] < until && from < until; range = points[++at]) {
      parts.push([Math.max(range[0], from), Math.min(range[1], until)]);
    }
    return parts;
  });
}

const isEdge = (agg: Aggregate): boolean => agg === "first" || agg === "last";

/** The points that have to be read: coverage tells which is a period's first or last. */
export function timesToRead(reader: SeriesReader, { periods, agg, from = 0 }: Summarising) {
  const all = intersect(union(periods), between(from, Number.POSITIVE_INFINITY));
  return (series: AnySeries): Ranges => {
    const { interval } = series;
    const own = agg ?? series.agg;
    if (!isEdge(own)) return all;
    const stored = divide(reader.coverage(series).stored, interval, periods, from).filter(({ length }) => length > 0);
    const instants = stored.map((parts) =>
      own === "first" ? (parts[0] as Range)[0] : (parts.at(-1) as Range)[1] - interval,
    );
    return union(instants.map((ts) => [ts, ts + interval]));
  };
}

/** For each series, a cell for each period. */
export async function summarise(reader: SeriesReader, asked: Summarising): Promise<Cell[][]> {
  const { series, periods, agg, from } = asked;
  const tallies = series.map((one) => periods.map(() => new Tally(agg ?? one.agg)));
  for await (const columns of reader.scan(series, timesToRead(reader, asked))) {
    columns.forEach((samples, column) => {
      const own = tallies[column] as Tally[];
      let index = 0;
      for (const sample of samples) {
        while ((periods[index] as Range)[1] <= sample.ts) index++;
        (own[index] as Tally).add(sample);
      }
    });
  }

  return series.map((one, column) => {
    const { interval } = one;
    const { stored, missing, lost } = reader.coverage(one);
    const holes = divide(intersect(union(missing, lost), between(0, stored.at(-1)?.[1] ?? 0)), interval, periods, from);
    return divide(stored, interval, periods, from).map((parts, index): Cell => {
      const [start, end] = periods[index] as Range;
      const tally = tallies[column]?.[index] as Tally;
      // A reorg can take points back after the coverage was read.
      const hasLost = tally.points < Math.min(size(parts) / interval, isEdge(agg ?? one.agg) ? 1 : Infinity);
      const hasHole = hasLost || Boolean(holes[index]?.length);
      const isWhole = size(parts) === ceilTo(end, interval) - ceilTo(start, interval);
      return { tally, partial: !isWhole || hasHole || tally.lacksValue, hasHole };
    });
  });
}

const isWithheld = ({ hasHole }: Cell, agg: Aggregate): boolean => hasHole && (agg === "sum" || agg === "avg");

export const cellValue = (cell: Cell, series: AnySeries, agg = series.agg): string | null =>
  isWithheld(cell, agg) ? null : cell.tally.value(series);

export interface SeriesPoint {
  ts: string;
  block: number | null;
  status: PointStatus;
  raw: string | null;
  value: string | null;
  partial?: true;
}

/** A series' periods as points. A chosen point keeps its own time, and a sum or an average has its period's start. */
export function describeCells(cells: readonly Cell[], series: AnySeries, { periods, agg }: Summarising): SeriesPoint[] {
  // Thinning to last points is not an aggregate unless it was asked for as one.
  const marks = agg !== undefined || series.agg !== "last";
  return cells.flatMap((cell, index) => {
    const { tally } = cell;
    const mark = marks && cell.partial && { partial: true as const };
    if (tally.point) return { ...describeSample(tally.point, series), ...mark };
    if (tally.points === 0) return [];
    const value = cellValue(cell, series, agg);
    const ts = isoTime((periods[index] as Range)[0]);
    return { ts, block: null, status: value === null ? "no-value" : "ok", raw: value && tally.raw, value, ...mark };
  });
}
