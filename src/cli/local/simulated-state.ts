import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isSubset } from "es-toolkit";
import { isSoroban } from "../../chains/soroban/identity.ts";
import type { Config } from "../../config.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { readNote, writeNote } from "./note.ts";

/** The networks are made up from the config. What was read of other ones would fail an audit, so it is dropped. */
export function prepareFolder(folder: string, sources: Config["sources"]): void {
  const file = join(folder, "premises.json");
  const premises = sources.flatMap((source) => [
    `${source.id} ${source.identity}`,
    ...(isGrid(source) ? source.series.map(({ track, decimals }) => `${track} ${decimals}`) : []),
  ]);
  // Stellar sources may share a network, so each has a part in all of its history.
  const stellar = sources.filter(isSoroban).map(({ startLedger, contracts }) => `${startLedger} ${contracts}`);
  if (stellar.length > 0) premises.push(stellar.join());
  const stillFits = isSubset(premises, readNote<string[]>(file) ?? []);
  if (!stillFits) rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeNote(file, premises);
}
