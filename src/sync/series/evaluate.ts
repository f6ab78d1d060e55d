// A derived series is never stored. Its points, its coverage and its changes all follow from those of its inputs.
import { memoize, sumBy } from "es-toolkit";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { ceilTo, floorTo } from "../../core/time.ts";
import type { Coverage } from "../../runtime/source.ts";
import { bucketsTouching, oldestFirst, pointsWithin } from "../grid/grid.ts";
import type { AnySeries, Computed, DerivedSeries, Formula, Sample, StoredSeries } from "./model.ts";
import { hasValue, valueNumber } from "./values.ts";

type Input = DerivedSeries["inputs"][number];

const shift = (ranges: Ranges, by: number): Ranges => ranges.map(([from, to]): Range => [from + by, to + by]);

/** A sum on a finer grid counts for the whole of the derived point's interval, and not for its first part alone. */
const isAddedUp = ({ series }: Input, { interval }: DerivedSeries): boolean =>
  series.agg === "sum" && series.interval < interval;

/** The input's points that these points of the derived series are made from. */
export function inputTimes(derived: DerivedSeries, input: Input, times: Ranges): Ranges {
  const { interval } = input.series;
  const whole = interval === derived.interval || isAddedUp(input, derived);
  const needed = whole ? times : [...oldestFirst(times, derived.interval)].map((ts): Range => [ts, ts + interval]);
  return shift(needed, -input.ago);
}

/** The derived series' points that use any of these points of the input. */
function timesUsing(derived: DerivedSeries, input: Input, times: Ranges): Ranges {
  return (isAddedUp(input, derived) ? bucketsTouching : pointsWithin)(shift(times, input.ago), derived.interval);
}

/** The derived series' points that need no other points of the input than these. */
function timesWithin(derived: DerivedSeries, input: Input, times: Ranges): Ranges {
  const { interval } = derived;
  // A look back alone would reach into the future, so the series ends where its input does.
  const shifted = intersect(shift(times, input.ago), between(0, times.at(-1)?.[1] ?? 0));
  if (!isAddedUp(input, derived)) return pointsWithin(shifted, interval);
  return union(shifted.map(([from, to]) => [ceilTo(from, interval), floorTo(to, interval)]));
}

/** The points of a series that have changed, given the times at which each stored series has. */
export function seriesChanges(series: AnySeries, ofStored: (series: StoredSeries) => readonly Range[]): Ranges {
  const changed: (one: AnySeries) => Ranges = memoize((one: AnySeries) => {
    if (one.kind !== "derived") return pointsWithin(ofStored(one), one.interval);
    // A look back ends where its input does, so it also grows at the input's own times.
    const inputs = one.inputs.flatMap((input) => (input.ago > 0 ? [input, { ...input, ago: 0 }] : input));
    return union(inputs.flatMap((input) => timesUsing(one, input, changed(input.series))));
  });
  return changed(series);
}

export const wantedTimes = ({ stored, missing, lost }: Coverage): Ranges => union(stored, missing, lost);

/** `coverages` are those of the inputs, in their order. */
export function derivedCoverage(derived: DerivedSeries, coverages: readonly Coverage[]): Coverage {
  const each = (times: (input: Input, coverage: Coverage) => Ranges) =>
    derived.inputs.map((input, index) => times(input, coverages[index] as Coverage));
  const wanted = each((input, coverage) => timesWithin(derived, input, wantedTimes(coverage))).reduce(intersect);
  const stored = each((input, coverage) => timesWithin(derived, input, coverage.stored)).reduce(intersect);
  const absent = subtract(wanted, stored);
  const lost = intersect(absent, union(...each((input, coverage) => timesUsing(derived, input, coverage.lost))));
  return { stored, missing: subtract(absent, lost), lost };
}

const decimalsOf = ({ series, raw }: Input): number => (raw ? 0 : (series.decimals ?? 0));

export function callFormula(formula: Formula, named: Record<string, number>): Computed {
  try {
    const result = formula(named);
    const value = typeof result === "bigint" || typeof result === "boolean" ? Number(result) : result;
    return Number.isFinite(value) ? (value as number) : "no-value";
  } catch {
    return "error";
  }
}

/** Runs the formula on its inputs' readings, in their order. */
export function applyFormula({ inputs, formula }: DerivedSeries, readings: readonly Sample["reading"][]): Computed {
  const named = inputs.map((input, at) => [input.name, valueNumber(readings[at], { decimals: decimalsOf(input) })]);
  return named.some(([, value]) => value === null) ? "no-value" : callFormula(formula, Object.fromEntries(named));
}

function scaledValue(sample: Sample, decimals: number): number | null {
  if (typeof sample.reading === "number") return sample.reading;
  if (sample.scaledBy !== decimals) {
    sample.scaled = valueNumber(sample.reading, { decimals });
    sample.scaledBy = decimals;
  }
  return sample.scaled ?? null;
}

/** Gives an input's value for instants that are asked for oldest first, or undefined where a point is not stored. */
function valuesOf(derived: DerivedSeries, input: Input, samples: readonly Sample[]) {
  const { series, ago } = input;
  const decimals = decimalsOf(input);
  const count = isAddedUp(input, derived) ? derived.interval / series.interval : 1;
  const span = (count - 1) * series.interval;
  let index = 0;
  return (ts: number): number | null | undefined => {
    while (index < samples.length && (samples[index] as Sample).ts < ts - ago) index++;
    if (samples[index + count - 1]?.ts !== ts - ago + span) return undefined;
    if (count === 1) return scaledValue(samples[index] as Sample, decimals);

    const readings = samples.slice(index, index + count).map(({ reading }) => reading);
    if (!readings.every(hasValue)) return null;
    if (series.kind === "derived") return sumBy(readings, Number);
    return valueNumber(`${readings.reduce((sum, reading) => sum + BigInt(reading), 0n)}`, { decimals });
  };
}

/** The derived series' points at `times`, from the points of each of its inputs. */
export function evaluate(derived: DerivedSeries, times: Ranges, inputs: readonly (readonly Sample[])[]): Sample[] {
  const { formula, interval } = derived;
  const readers = derived.inputs.map((input, at) => ({
    name: input.name,
    valueAt: valuesOf(derived, input, inputs[at] ?? []),
  }));
  // Copying an object is quicker than adding names to an empty one.
  const blank = Object.fromEntries(readers.map(({ name }) => [name, Number.NaN]));

  function readingAt(ts: number): Computed | undefined {
    const named = { ...blank };
    let hasValues = true;
    for (const { name, valueAt } of readers) {
      const value = valueAt(ts);
      if (value === undefined) return undefined;
      if (value === null) hasValues = false;
      else named[name] = value;
    }
    return hasValues ? callFormula(formula, named) : "no-value";
  }

  const samples: Sample[] = [];
  for (const [from, to] of times) {
    for (let ts = from; ts < to; ts += interval) {
      const reading = readingAt(ts);
      if (reading !== undefined) samples.push({ ts, block: null, reading });
    }
  }
  return samples;
}
