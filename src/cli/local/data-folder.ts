import { hash } from "node:crypto";
import { basename, relative, resolve } from "node:path";

/** Where an instance keeps its data. Each simulated config has its own folder, since a change to it empties that. */
export function dataFolder(state: string, configFile: string, simulated: boolean): string {
  if (!simulated) return resolve(state, "real");
  const name = `${basename(configFile, ".ts")}-${hash("sha256", relative(".", configFile)).slice(0, 8)}`;
  return resolve(state, "simulated", name);
}
