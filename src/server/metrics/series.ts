import { between } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SeriesCatalogue } from "../../sync/series/catalogue.ts";
import { type AnySeries, isPublic } from "../../sync/series/model.ts";
import { SeriesReader } from "../../sync/series/reader.ts";
import { valueNumber } from "../../sync/series/values.ts";
import { badParameter } from "../errors.ts";
import { Exposition } from "./format.ts";

export const MAX_METRICS_SERIES = 200;

/** The series that a list of ids names. An id that ends in `*` stands for all that begin so. */
export function chooseSeries(catalogue: SeriesCatalogue, patterns: readonly string[], hasToken: boolean): AnySeries[] {
  const refuseTooMany = () => badParameter("series", `expected up to ${MAX_METRICS_SERIES} series`);
  if (patterns.length > MAX_METRICS_SERIES) throw refuseTooMany();
  const visible = [...catalogue.values()].filter((series) => hasToken || isPublic(series));
  const chosen = new Set(
    patterns.flatMap((pattern) => {
      const prefix = pattern.endsWith("*") ? pattern.slice(0, -1) : null;
      const found = visible.filter(({ id }) => (prefix === null ? id === pattern : id.startsWith(prefix)));
      if (found.length === 0) throw badParameter("series", `there is no series ${pattern}. /v1/series lists them`);
      return found;
    }),
  );
  if (chosen.size > MAX_METRICS_SERIES) throw refuseTooMany();
  return [...chosen];
}

/** The newest point of each series, with its time and whether it is stale. */
export async function collectSeries(runtime: Runtime, series: readonly AnySeries[]): Promise<string> {
  const reader = new SeriesReader(runtime, await runtime.views());
  const samples = await reader.read(series, (one) => {
    const end = reader.coverage(one).stored.at(-1)?.[1] ?? 0;
    return between(end - one.interval, end);
  });
  const out = new Exposition();
  for (const [index, one] of series.entries()) {
    const labels = { series: one.id };
    const newest = samples[index]?.at(-1);
    out.gauge("series_value", "The newest point's value, in whole units", valueNumber(newest?.reading, one), labels);
    out.gauge("series_timestamp_seconds", "The newest point's time", newest?.ts, labels);
    out.gauge("series_stale", "Whether the series is stale", nowSeconds() > reader.mark(one).staleAt, labels);
  }
  return String(out);
}
