import { type Range, type Ranges, size, union } from "../../core/ranges.ts";
import { ceilTo, floorTo } from "../../core/time.ts";

// A grid's points are the multiples of its interval. In ranges, the point at `ts` is [ts, ts + interval).

/** The points whose instants fall within the ranges. */
export function pointsWithin(ranges: readonly Range[], interval: number): Ranges {
  return union(ranges.map(([from, to]) => [ceilTo(from, interval), ceilTo(to, interval)]));
}

/** The whole buckets, such as days, that the ranges touch. */
export function bucketsTouching(ranges: readonly Range[], bucket: number): Ranges {
  return union(ranges.map(([from, to]) => [floorTo(from, bucket), ceilTo(to, bucket)]));
}

export function rangesOf(points: readonly number[], interval: number): Ranges {
  return union(points.map((ts) => [ts, ts + interval]));
}

export const countPoints = (ranges: Ranges, interval: number): number => size(ranges) / interval;

export function* oldestFirst(ranges: Ranges, interval: number): Generator<number> {
  for (const [from, to] of ranges) for (let ts = from; ts < to; ts += interval) yield ts;
}

export function* newestFirst(ranges: Ranges, interval: number): Generator<number> {
  for (const [from, to] of ranges.toReversed()) for (let ts = to - interval; ts >= from; ts -= interval) yield ts;
}

/** So many of the oldest points, or of the newest. */
export function takePoints(ranges: Ranges, interval: number, count: number, newest = false): Ranges {
  let room = count * interval;
  const taken = (newest ? ranges.toReversed() : ranges).map(([from, to]): Range => {
    const length = Math.min(room, to - from);
    room -= length;
    return newest ? [to - length, to] : [from, from + length];
  });
  return union(taken);
}

/** So many of the points, drawn evenly; all of them, if there are no more. */
export function samplePoints(ranges: Ranges, interval: number, count: number): Ranges {
  if (countPoints(ranges, interval) <= count) return ranges;
  const drawn = new Set<number>();
  while (drawn.size < count) drawn.add(randomPoint(ranges, interval));
  return rangesOf([...drawn], interval);
}

function randomPoint(ranges: Ranges, interval: number): number {
  let offset = floorTo(Math.random() * size(ranges), interval);
  for (const [from, to] of ranges) {
    if (offset < to - from) return from + offset;
    offset -= to - from;
  }
  throw new RangeError("There is no point to draw.");
}
