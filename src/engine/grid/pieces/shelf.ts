import { chunk, memoize, uniq } from "es-toolkit";
import { DAY } from "../../time.ts";
import type { GridSource, Series } from "../series.ts";

/** With the next, this keeps a piece to some 5 MB while it is built, and a year of hours to ten reads. */
export const POINTS_PER_PIECE = 1_024;
const CALLS_PER_PIECE = 128;

/** A row of pieces, one after another in time, that hold the same calls at the same resolution. */
export interface Shelf {
  name: string;
  keys: string[];
  /** The source's interval for every point, or a day for each day's last. */
  step: number;
  /** The seconds that a full piece spans. Pieces begin at its multiples. */
  span: number;
}

export const shelvesOf = memoize(({ series, interval }: GridSource): Shelf[] =>
  chunk(uniq(series.map(({ key }) => key)), CALLS_PER_PIECE).flatMap((keys, group) =>
    uniq([interval, DAY]).map((step) => ({
      name: `${interval}/${step}/${group}`,
      keys,
      step,
      span: step * POINTS_PER_PIECE,
    })),
  ),
);

export function shelfOf(source: GridSource, { key }: Series, step: number): Shelf {
  return shelvesOf(source).find((shelf) => shelf.step === step && shelf.keys.includes(key)) as Shelf;
}
