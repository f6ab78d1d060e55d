import type { Ranges } from "../core/ranges.ts";
import { isoTime } from "../core/time.ts";
import type { Coverage, Source } from "../runtime/source.ts";
import { isGrid } from "./grid/series.ts";

/** Ranges as people read them: both ends included, as times for a grid and as positions for a stream. */
export function describeRanges(source: Source, ranges: Ranges) {
  const step = isGrid(source) ? source.interval : 1;
  const show = (position: number) => (isGrid(source) ? isoTime(position) : position);
  return ranges.map(([from, to]) => ({ from: show(from), to: show(to - step), count: (to - from) / step }));
}

export function describeCoverage(source: Source, { stored, missing, lost }: Coverage) {
  return {
    stored: describeRanges(source, stored),
    missing: describeRanges(source, missing),
    lost: describeRanges(source, lost),
  };
}
