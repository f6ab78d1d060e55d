import { z } from "zod";
import type { Source } from "../../runtime/source.ts";
import type { GridState } from "./state.ts";

/** An id names a file too, and is listed with commas in a query. */
export const seriesId = z
  .string()
  .regex(/^[a-z0-9][\w.:-]{0,127}$/i, "expected up to 128 letters, digits, dots, colons, - and _");

export interface Series {
  id: string;
  source: string;
  /** A hash of what is called and which output is taken. Readings are stored under it, so a rename costs nothing. */
  key: string;
  /** The key and the blocks wanted. Coverage is kept under it, so a longer history is noticed as missing. */
  coverageKey: string;
  contract: string;
  /** Such as `balanceOf(address)`. */
  call: string;
  args: string[];
  /** Indexes into the call's outputs, such as `1` or `0.2`. */
  output: string;
  decimals: number;
  unit: string | null;
  description: string | null;
  startBlock: number | null;
  endBlock: number | null;
}

export interface GridSource extends Source<GridState> {
  readonly kind: "grid";
  /** Seconds between points. */
  readonly interval: number;
  /** How long after its instant a point falls due. Null for the setting `FINALITY_SECONDS`. */
  readonly finalitySeconds: number | null;
  readonly series: readonly Series[];
}

export const isGrid = (source: Source): source is GridSource => source.kind === "grid";

/** Applies the command line's `--interval`, which a local Worker is given in seconds as `GRID_INTERVAL`. */
export function overrideInterval(sources: readonly Source[], env: { GRID_INTERVAL?: string }): void {
  const interval = Number(env.GRID_INTERVAL);
  // Changed in place, because a preset's routes and files hold the same objects.
  if (interval > 0) for (const grid of sources.filter(isGrid)) Object.assign(grid, { interval });
}

/** A series as the API and the files list it. */
export function describeSeries({ id, source, contract, call, args, output, decimals, unit, description }: Series) {
  return { id, source, contract, call, args, output, decimals, unit, description };
}
