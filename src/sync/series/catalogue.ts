import { memoize, pick } from "es-toolkit";
import { formatDuration } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { isGrid } from "../grid/series.ts";
import { type DerivedConfig, resolveDerived } from "./derived.ts";
import { type AnySeries, type DerivedSeries, hasSums, isPublic, type StoredSeries } from "./model.ts";

export interface ConfigWithSeries {
  sources: readonly Source[];
  derived?: readonly DerivedConfig[];
}

/** Every series of a config by its id: each source's in their order, and then the derived ones. */
export type SeriesCatalogue = ReadonlyMap<string, AnySeries>;

/** A source's series, as it declares them. */
export function declaredSeries(source: Source): readonly { id: string }[] {
  if (isGrid(source)) return source.series;
  return hasSums(source) ? source.sums.series : [];
}

function storedSeriesOf(source: Source): StoredSeries[] {
  const sources = [source];
  if (isGrid(source)) {
    return source.series.map((one) => ({ ...one, kind: "sampled", interval: source.interval, agg: "last", sources }));
  }
  if (!hasSums(source)) return [];
  const { series, interval } = source.sums;
  return series.map((one) => ({ ...one, kind: "events", source: source.id, interval, agg: "sum", sources }));
}

/** Throws a `ConfigError` that lists what is wrong with the derived series. */
export function buildCatalogue({ sources, derived = [] }: ConfigWithSeries): SeriesCatalogue {
  const stored = new Map(sources.flatMap(storedSeriesOf).map((one) => [one.id, one]));
  return new Map<string, AnySeries>([
    ...stored,
    ...resolveDerived(derived, stored).map((one) => [one.id, one] as const),
  ]);
}

/** Made once for a config, so not to be called before `overrideInterval`. */
export const seriesCatalogue: (config: ConfigWithSeries) => SeriesCatalogue = memoize(buildCatalogue);

/** The series that anyone may see: in the API's lists, in the files and on Dune. */
export const publicSeries = (config: ConfigWithSeries): AnySeries[] =>
  [...seriesCatalogue(config).values()].filter(isPublic);

/** A series as the API and the files describe it. A field that its kind lacks is null. */
export function describeAnySeries(series: AnySeries) {
  const { id, source, decimals, unit, description, kind, interval, agg } = series;
  const call = kind === "sampled" ? series : { contract: null, call: null, args: [], output: null };
  return {
    id,
    source,
    ...pick(call, ["contract", "call", "args", "output"]),
    decimals,
    unit,
    description,
    kind,
    interval: formatDuration(interval),
    agg,
    ...(kind === "events" && { event: series.event }),
    ...(kind === "derived" && {
      inputs: series.inputs.map(describeInput),
      sources: series.sources.map(({ id }) => id),
    }),
  };
}

function describeInput({ name, series, ago }: DerivedSeries["inputs"][number]) {
  return { name, series: series.id, ago: ago > 0 ? formatDuration(ago) : null };
}
