import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../errors.ts";
import { MANIFEST } from "../package.ts";
import { readStateFile, writeStateFile } from "./state-file.ts";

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

/** Wrangler as a library: quiet, and off the network. */
export function importWrangler(): Promise<typeof import("wrangler")> {
  Object.assign(process.env, {
    WRANGLER_LOG: "error",
    WRANGLER_SEND_METRICS: "false",
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
    // Wrangler would expand a `$` in the values, so `variables.ts` reads `.env` instead.
    CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV: "false",
  });
  return import("wrangler");
}

/** The Worker's entry, bindings and variables, as wrangler reads them. */
export async function readWorker() {
  const file = wranglerFile();
  const { unstable_getMiniflareWorkerOptions, unstable_readConfig } = await importWrangler();
  const config = unstable_readConfig({ config: file });
  const { main = "", workerOptions } = unstable_getMiniflareWorkerOptions({ ...config, hyperdrive: [] });
  // `bindings` is dropped because it includes `.dev.vars`, and settings are to come from `.env` alone.
  const { bindings: _, ...options } = workerOptions;
  // Wrangler would refuse a Hyperdrive whose URL is in `.env`, so `bindStore` fills those in.
  const hyperdrives = Object.fromEntries(
    config.hyperdrive.map((one: { binding: string; localConnectionString?: string }) => [
      one.binding,
      one.localConnectionString ?? "",
    ]),
  );
  return { main, options: Object.assign(options, { hyperdrives }), vars: config.vars as Record<string, unknown> };
}

export type WorkerDefinition = Awaited<ReturnType<typeof readWorker>>;

/** The Worker of a one-off command, without the dashboard. Cached, as loading wrangler takes a third of a command. */
export async function readHeadlessWorker(state: string): Promise<WorkerDefinition> {
  const file = join(state, "worker.json");
  const key = [MANIFEST.version, process.cwd(), readFileSync(wranglerFile(), "utf8")].join("\n");
  const cached = readStateFile<{ key: string; worker: WorkerDefinition }>(file);
  if (cached?.key === key) return cached.worker;

  const { options, ...rest } = await readWorker();
  const worker = { ...rest, options: { ...options, assets: undefined } };
  writeStateFile(file, { key, worker });
  return worker;
}
