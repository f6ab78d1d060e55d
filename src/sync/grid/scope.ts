import type { RunScope } from "../../core/commands.ts";
import { ConfigError } from "../../core/errors.ts";
import { intersect, type Ranges } from "../../core/ranges.ts";
import { formatDuration } from "../../core/time.ts";
import { countPoints, oldestFirst, pointsWithin, rangesOf } from "./grid.ts";

/** Each is a range of its own in the progress row, until the points between are filled. */
const MAX_THINNED_POINTS = 5_000;

/** The part of the work that a run is about. */
export function withinScope(work: Ranges, interval: number, { range, interval: every = interval }: RunScope): Ranges {
  const inRange = range ? intersect(work, pointsWithin([range], interval)) : work;
  if (every === interval) return inRange;

  const thinned = pointsWithin(inRange, every);
  if (every % interval !== 0 || countPoints(thinned, every) > MAX_THINNED_POINTS) {
    throw new ConfigError(
      `A run can take up to ${MAX_THINNED_POINTS} points at a multiple of the source's interval, ` +
        `${formatDuration(interval)}. For every ${formatDuration(every)}, set \`interval\` in the config.`,
    );
  }
  return rangesOf([...oldestFirst(thinned, every)], interval);
}
