import type { Ranges } from "../core/ranges.ts";
import { isoTime } from "../core/time.ts";
import type { Coverage, Source } from "../runtime/source.ts";

/** A series or a grid has an interval, and a stream has none. */
type Covered = Source | { kind: string; interval: number };

/** Ranges as people read them: both ends included, as times for a grid or a series, and as positions for a stream. */
export function describeRanges(covered: Covered, ranges: Ranges) {
  const interval = "interval" in covered && covered.kind !== "stream" ? covered.interval : undefined;
  const step = interval ?? 1;
  const show = (position: number) => (interval ? isoTime(position) : position);
  return ranges.map(([from, to]) => ({ from: show(from), to: show(to - step), count: (to - from) / step }));
}

export function describeCoverage(covered: Covered, { stored, missing, lost, archived, pruned }: Coverage) {
  return {
    stored: describeRanges(covered, stored),
    missing: describeRanges(covered, missing),
    lost: describeRanges(covered, lost),
    ...(archived && { archived: describeRanges(covered, archived) }),
    ...(pruned && { pruned: describeRanges(covered, pruned) }),
  };
}
