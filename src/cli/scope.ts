import type { RunScope } from "../core/commands.ts";
import { intersect, type Ranges } from "../core/ranges.ts";
import { NEVER } from "../core/time.ts";
import { countPoints, pointsWithin } from "../sync/grid/grid.ts";
import type { SourceStatus } from "./client.ts";

/** A scope that holds no point, so that a command does not also start a grid's back-fill. */
export const NO_POINTS: RunScope = { range: [0, 1] };

const toSeconds = (time: string | number): number => Date.parse(`${time}`) / 1000;

/** A grid's coverage, as the API gives it, in the ranges that a scope takes. */
export const toRanges = (ranges: SourceStatus["coverage"]["stored"]): Ranges =>
  ranges.map(({ from, to }) => [toSeconds(from), toSeconds(to) + 1]);

/** Makes a function that lowers a status's `missing` to the points that this run has yet to read. */
export function narrowToScope(scope: RunScope = {}): (source: SourceStatus) => SourceStatus {
  const { range = [0, NEVER], maxPoints = Number.POSITIVE_INFINITY } = scope;
  const beyondTheLimit = new Map<string, number>();
  return (source) => {
    if (source.interval === null || source.missing === null) return source;
    const every = scope.interval ?? source.interval;
    const inScope = countPoints(pointsWithin(intersect(toRanges(source.coverage.missing), [range]), every), every);
    const beyond = Math.max(beyondTheLimit.get(source.id) ?? 0, inScope - maxPoints);
    beyondTheLimit.set(source.id, beyond);
    return { ...source, missing: Math.max(0, inScope - beyond) };
  };
}
