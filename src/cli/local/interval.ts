import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../config.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { readStateFile, writeStateFile } from "./state-file.ts";

export interface AskedInterval {
  seconds: number;
  /** Later commands on this data use the interval too, so that `health` measures the rows against the right grid. */
  persists: boolean;
}

/** The interval that overrides the config's: the one asked for, or else a persisted one, until the config's changes. */
export function chooseInterval(
  stateDirectory: string,
  config: Config,
  asked: AskedInterval | undefined,
): number | undefined {
  const file = join(stateDirectory, "interval.json");
  const grids = config.sources.filter(isGrid);
  const overrides = grids.map(({ id, interval }) => `${id}:${interval}`).join();
  if (!asked) {
    const kept = readStateFile<{ seconds: number; overrides: string }>(file);
    return kept?.overrides === overrides ? kept.seconds : undefined;
  }
  const { seconds, persists } = asked;
  mkdirSync(stateDirectory, { recursive: true });
  if (persists && grids.every(({ interval }) => interval === seconds)) rmSync(file, { force: true });
  else if (persists) writeStateFile(file, { seconds, overrides });
  return seconds;
}
