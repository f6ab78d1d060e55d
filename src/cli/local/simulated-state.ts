import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isSubset } from "es-toolkit";
import type { Config } from "../../config.ts";
import { simulationInputs } from "../../sim/inputs.ts";
import { readStateFile, writeStateFile } from "./state-file.ts";

/**
 * Simulated networks are made from the config. If the config has changed them, the folder is emptied, since data
 * from the earlier networks would fail an audit.
 */
export function prepareFolder(folder: string, sources: Config["sources"]): void {
  const file = join(folder, "premises.json");
  const inputs = simulationInputs(sources);
  const isStillValid = isSubset(inputs, readStateFile<string[]>(file) ?? []);
  if (!isStillValid) rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeStateFile(file, inputs);
}
