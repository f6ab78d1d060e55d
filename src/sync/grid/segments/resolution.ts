import { clamp, uniq } from "es-toolkit";
import { DAY } from "../../../core/time.ts";
import type { GridSource } from "../series.ts";

/** Some 16 MB, which is in memory while the segment is built. */
export const MAX_READINGS_PER_SEGMENT = 400_000;

/** A year of hours is then ten reads. */
const MAX_POINTS_PER_SEGMENT = 1_024;

/** A source's segments of one resolution, one after another in time. */
export interface Resolution {
  name: string;
  /** The source's interval for every point, or a day for each day's last. */
  step: number;
  /** The seconds that a full segment spans. Segments begin at its multiples. */
  span: number;
}

export function resolutionFor({ series, interval }: GridSource, step: number): Resolution {
  // A power of two, so that it seldom changes with the config.
  const points = clamp(2 ** Math.floor(Math.log2(MAX_READINGS_PER_SEGMENT / series.length)), 1, MAX_POINTS_PER_SEGMENT);
  return { name: `${interval}/${step}/${points}`, step, span: step * points };
}

/** Days first, since they are asked for most. */
export const resolutions = (source: GridSource): Resolution[] =>
  uniq([DAY, source.interval]).map((step) => resolutionFor(source, step));

export const callKeys = ({ series }: GridSource): string[] => uniq(series.map(({ key }) => key));
