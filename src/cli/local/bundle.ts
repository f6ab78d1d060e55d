import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build, type Plugin } from "esbuild";
import type { Config } from "../../config.ts";
import { ConfigError } from "../../engine/errors.ts";

export const DEFAULT_CONFIG = "tidemark.config.ts";

/** A config may lie anywhere, and must get the same copy of the library as the Worker that runs it. */
const ownPackage: Plugin = {
  name: "tidemark",
  setup(bundler) {
    bundler.onResolve({ filter: /^tidemark(\/|$)/ }, ({ path }) => ({
      path: fileURLToPath(import.meta.resolve(path)),
    }));
  },
};

function withConfig(configFile: string): Plugin {
  return {
    name: "config",
    setup(bundler) {
      bundler.onResolve({ filter: /tidemark\.config(\.ts)?$/ }, ({ importer }) =>
        // Another config may well build on the default one.
        importer === (bundler.initialOptions.entryPoints as string[])[0] ? { path: resolve(configFile) } : undefined,
      );
    },
  };
}

async function bundle(entry: string, options: BuildOptions): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [resolve(entry)],
    bundle: true,
    format: "esm",
    target: "es2024",
    loader: { ".sql": "text" },
    logLevel: "silent",
    ...options,
    plugins: [ownPackage, ...(options.plugins ?? [])],
    write: false,
  }).catch((error: Error) => {
    throw new ConfigError(error.message);
  });
  return outputFiles[0]?.text ?? "";
}

/** The Worker as wrangler would build it, but on the given config. */
export function bundleWorker(main: string, configFile: string): Promise<string> {
  return bundle(main, {
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*"],
    plugins: [withConfig(configFile)],
  });
}

/** Bundled first, so that any TypeScript works and a changed file is read afresh. */
export async function loadConfig(configFile: string): Promise<Config> {
  const code = await bundle(configFile, { platform: "node" });
  const module = await import(`data:text/javascript;base64,${Buffer.from(code).toString("base64")}`).catch(
    (error: Error) => {
      throw new ConfigError(`${basename(configFile)} is not valid.\n${error.message}`);
    },
  );
  if (!module.default?.sources)
    throw new ConfigError(`${basename(configFile)} must end with: export default defineConfig({ … })`);
  return module.default;
}
