import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../errors.ts";
import { MANIFEST } from "../package.ts";
import { readNote, writeNote } from "./note.ts";

export const DEFAULT_CONFIG = "tidemark.config.ts";

/** What `init` writes in a folder that already has another Worker's wrangler config. */
export const OWN_WRANGLER_FILE = "tidemark.wrangler.toml";

/** In the order in which wrangler looks for them. */
export const WRANGLER_FILES = ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];

export function wranglerFile(): string {
  const file = [OWN_WRANGLER_FILE, ...WRANGLER_FILES].find((name) => existsSync(name));
  if (file) return file;
  throw new UsageError("This folder has no wrangler.toml. Go to your project, run `tidemark init`, or give --url.");
}

/** The Worker's entry, bindings and variables, as wrangler reads them. */
export async function readWorker() {
  const file = wranglerFile();
  Object.assign(process.env, {
    WRANGLER_LOG: "error",
    WRANGLER_SEND_METRICS: "false",
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
    // Wrangler would expand `$` in the values; we read `.env` ourselves.
    CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV: "false",
  });
  const { unstable_getMiniflareWorkerOptions, unstable_readConfig } = await import("wrangler");
  const config = unstable_readConfig({ config: file });
  const { main = "", workerOptions } = unstable_getMiniflareWorkerOptions(config);
  // Its bindings would add `.dev.vars`, a second place for settings to hide in.
  const { bindings: _, ...options } = workerOptions;
  return { main, options, vars: config.vars as Record<string, unknown> };
}

export type WorkerDefinition = Awaited<ReturnType<typeof readWorker>>;

/** For one command, whose Worker needs no dashboard. Loading wrangler would be a third of its time, so this is kept. */
export async function readHeadlessWorker(state: string): Promise<WorkerDefinition> {
  const file = join(state, "worker.json");
  const key = [MANIFEST.version, process.cwd(), readFileSync(wranglerFile(), "utf8")].join("\n");
  const kept = readNote<{ key: string; worker: WorkerDefinition }>(file);
  if (kept?.key === key) return kept.worker;

  const { options, ...rest } = await readWorker();
  const worker = { ...rest, options: { ...options, assets: undefined } };
  writeNote(file, { key, worker });
  return worker;
}
