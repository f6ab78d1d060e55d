import { existsSync } from "node:fs";
import { UsageError } from "../errors.ts";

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
