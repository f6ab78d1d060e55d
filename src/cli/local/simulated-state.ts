import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isSubset } from "es-toolkit";
import type { Config } from "../../config.ts";
import { isGrid } from "../../engine/grid/series.ts";
import { readNote, writeNote } from "./note.ts";

/** The networks are made up from the config. What was read of other ones would fail an audit, so it is dropped. */
export function prepareFolder(folder: string, sources: Config["sources"]): void {
  const file = join(folder, "premises.json");
  const premises = sources.flatMap((source) => [
    `${source.id} ${source.identity}`,
    ...(isGrid(source) ? source.series.map(({ track, decimals }) => `${track} ${decimals}`) : []),
  ]);
  // The Stellar demo's history hangs on the moment it starts.
  const isRepeatable = !sources.some(({ identity }) => identity.startsWith("stellar:"));
  const stillFits = isRepeatable && isSubset(premises, readNote<string[]>(file) ?? []);
  if (!stillFits) rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeNote(file, premises);
}
