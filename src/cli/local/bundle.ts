import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { type BuildFailure, build, type Plugin } from "esbuild";
import type { Config } from "../../config.ts";
import { UsageError } from "../errors.ts";
import { IS_CHECKOUT, MANIFEST, ownPath } from "../package.ts";

/** A config may lie anywhere, and must get the same copy of the library as the Worker that runs it. */
const ownPackage: Plugin = {
  name: "tidemark",
  setup(bundler) {
    bundler.onResolve({ filter: /^tidemark(\/|$)/ }, ({ path }) => {
      const built = MANIFEST.exports[path.replace("tidemark", ".")];
      const file = IS_CHECKOUT ? built?.replace(/dist(.*)\.js$/, "src$1.ts") : built;
      return file ? { path: ownPath(file) } : undefined;
    });
  },
};

/** Stands in for the config that the Worker's entry imports. */
function withConfig(main: string, configFile: string, interval: number | undefined): Plugin {
  const contents = [
    `import config from ${JSON.stringify(resolve(configFile))};`,
    interval ? `for (const source of config.sources) if (source.kind === "grid") source.interval = ${interval};` : "",
    "export default config;",
  ].join("\n");
  return {
    name: "config",
    setup(bundler) {
      bundler.onResolve({ filter: /tidemark\.config(\.ts)?$/ }, ({ importer }) =>
        // Another config may well build on the default one.
        importer === resolve(main) ? { path: "config", namespace: "chosen" } : undefined,
      );
      bundler.onLoad({ filter: /./, namespace: "chosen" }, () => ({ contents, resolveDir: dirname(resolve(main)) }));
    },
  };
}

/** It knows the files in which the fault may lie, so that mending any of them can be noticed. */
export class BuildError extends UsageError {
  readonly files: string[];

  constructor(message: string, files: string[]) {
    super(message);
    this.files = files;
  }
}

function describeFailure({ errors, message }: BuildFailure): string {
  const lines = errors?.map(({ location: at, text }) =>
    at ? `${at.file}:${at.line}:${at.column + 1}: ${text}` : text,
  );
  return lines?.join("\n") || message;
}

export interface Bundle {
  code: string;
  /** The files that went into it. */
  inputs: string[];
}

async function bundle(entry: string, ...plugins: Plugin[]): Promise<Bundle> {
  const { outputFiles, metafile } = await build({
    entryPoints: [resolve(entry)],
    bundle: true,
    format: "esm",
    target: "es2024",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*"],
    loader: { ".sql": "text" },
    logLevel: "silent",
    plugins: [ownPackage, ...plugins],
    write: false,
    metafile: true,
  }).catch((failure: BuildFailure) => {
    throw new BuildError(
      describeFailure(failure),
      failure.errors?.flatMap(({ location }) => location?.file ?? []) ?? [],
    );
  });
  return { code: outputFiles[0]?.text ?? "", inputs: Object.keys(metafile.inputs) };
}

/** The Worker as wrangler would build it, but on the given config, whose grids `interval` overrides. */
export function bundleWorker(main: string, configFile: string, interval?: number): Promise<Bundle> {
  return bundle(main, withConfig(main, configFile, interval));
}

/** Bundled first, so that any TypeScript works and a changed file is read afresh. */
export async function loadConfig(configFile: string): Promise<Config> {
  if (!existsSync(configFile)) {
    throw new UsageError(`There is no ${configFile}. Name a config with --config, or make one with \`tidemark init\`.`);
  }
  const { code, inputs } = await bundle(configFile);
  const module = await import(`data:text/javascript;base64,${Buffer.from(code).toString("base64")}`).catch(
    (error: Error) => {
      throw new BuildError(`${basename(configFile)} is not valid.\n${error.message}`, inputs);
    },
  );
  if (!module.default?.sources) {
    throw new UsageError(`${basename(configFile)} must end with: export default defineConfig({ … })`);
  }
  return module.default;
}
