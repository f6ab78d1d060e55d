import { clamp, uniq } from "es-toolkit";
import { DAY } from "../../../core/time.ts";
import type { GridSource } from "../series.ts";

/** Some 16 MB, which is in memory while the piece is built. */
export const MAX_READINGS_PER_PIECE = 400_000;

/** A year of hours is then ten reads. */
const MAX_POINTS_PER_PIECE = 1_024;

/** A source's pieces of one resolution, one after another in time. */
export interface Shelf {
  name: string;
  /** The source's interval for every point, or a day for each day's last. */
  step: number;
  /** The seconds that a full piece spans. Pieces begin at its multiples. */
  span: number;
}

export function shelfOf({ series, interval }: GridSource, step: number): Shelf {
  // A power of two, so that it seldom changes with the config.
  const points = clamp(2 ** Math.floor(Math.log2(MAX_READINGS_PER_PIECE / series.length)), 1, MAX_POINTS_PER_PIECE);
  return { name: `${interval}/${step}/${points}`, step, span: step * points };
}

/** Days first, since they are asked for most. */
export const shelvesOf = (source: GridSource): Shelf[] =>
  uniq([DAY, source.interval]).map((step) => shelfOf(source, step));

export const keysOf = ({ series }: GridSource): string[] => uniq(series.map(({ key }) => key));
