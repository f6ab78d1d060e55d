// Puts what `add` has drafted into the config, or prints it for the user to paste.
import { isUtf8 } from "node:buffer";
import {
  accessSync,
  constants,
  copyFileSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { difference } from "es-toolkit";
import type { Config } from "../../config.ts";
import { messageOf } from "../../core/errors.ts";
import { buildCatalogue } from "../../sync/series/catalogue.ts";
import { loadConfig } from "../local/bundle.ts";
import { print, printError } from "../output.ts";
import { ConfigText } from "./config-text.ts";

/** Lines of TypeScript, by the list that they belong in. */
export interface Addition {
  /** For a source that the config has. */
  series?: { sourceId: string; lines: string[] };
  sources: string[];
  derived: string[];
  /** What the lines use of "tidemark". */
  imports: string[];
  /** Of the new series and sources. */
  ids: string[];
}

export function printAddition(file: string, { series, sources, derived, imports }: Addition): void {
  const section = (place: string, lines: readonly string[] = []) => {
    if (lines.length === 0) return;
    printError(`Paste this into the ${place} in ${file}:\n`);
    print(lines.join("\n"));
  };
  section(`series of "${series?.sourceId}"`, series?.lines);
  section("sources", sources);
  section("derived series", derived);
  if (imports.length > 0) printError(`\nImport ${imports.join(", ")} from "tidemark".`);
}

function insert(text: string, { series, sources, derived, imports }: Addition): string {
  const config = new ConfigText(text);
  if (series) config.addSeries(series.sourceId, series.lines);
  if (sources.length > 0) config.addToList("sources", sources);
  if (derived.length > 0) config.addToList("derived", derived);
  config.addImports(imports);
  return config.toString();
}

const idsOf = (config: Config): string[] => [...config.sources.map(({ id }) => id), ...buildCatalogue(config).keys()];

/** Throws unless the draft loads, with all that the config had and all that is added. */
async function checkDraft(draft: string, config: Config, { ids }: Addition): Promise<void> {
  const edited = await loadConfig(draft).catch((error: unknown) => {
    throw new Error(`it would no longer load. ${messageOf(error).replaceAll(basename(draft), "The new text")}`);
  });
  const kept = idsOf({ ...config, sources: config.sources.filter(({ isSample }) => !isSample) });
  const [lacking] = difference([...kept, ...ids], idsOf(edited));
  if (lacking) throw new Error(`it would then lack ${lacking}`);
}

/** False if the config could not be added to. It is then as it was, and the addition has been printed. */
export async function writeAddition(file: string, config: Config, addition: Addition): Promise<boolean> {
  // The draft lies beside the config, where its imports resolve alike, and replaces it only once it has loaded.
  const path = realpathSync(file);
  const draft = join(dirname(path), `.${process.pid}.${basename(path)}`);
  try {
    accessSync(path, constants.W_OK);
    const bytes = readFileSync(path);
    if (!isUtf8(bytes)) throw new Error("it is not UTF-8 text");
    // A copy keeps the file's permissions.
    copyFileSync(path, draft);
    writeFileSync(draft, insert(bytes.toString(), addition));
    await checkDraft(draft, config, addition);
    if (!readFileSync(path).equals(bytes)) throw new Error("it was saved in the meantime");
    renameSync(draft, path);
    return true;
  } catch (error) {
    rmSync(draft, { force: true });
    printError(`note: ${file} was not changed: ${messageOf(error)}`);
    printAddition(file, addition);
    return false;
  }
}
