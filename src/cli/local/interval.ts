import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../config.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { readNote, writeNote } from "./note.ts";

export interface AskedInterval {
  seconds: number;
  /** Later commands on this data use it too. Otherwise `health` would measure the rows against another grid. */
  lasts: boolean;
}

/** The interval that overrides the config's: the one asked for now, or else the last lasting one, while the config's stays. */
export function intervalFor(
  stateDirectory: string,
  config: Config,
  asked: AskedInterval | undefined,
): number | undefined {
  const file = join(stateDirectory, "interval.json");
  const grids = config.sources.filter(isGrid);
  const overrides = grids.map(({ id, interval }) => `${id}:${interval}`).join();
  if (!asked) {
    const kept = readNote<{ seconds: number; overrides: string }>(file);
    return kept?.overrides === overrides ? kept.seconds : undefined;
  }
  const { seconds, lasts } = asked;
  mkdirSync(stateDirectory, { recursive: true });
  if (lasts && grids.every(({ interval }) => interval === seconds)) rmSync(file, { force: true });
  else if (lasts) writeNote(file, { seconds, overrides });
  return seconds;
}
