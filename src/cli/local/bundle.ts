import { existsSync, realpathSync } from "node:fs";
import { builtinModules } from "node:module";
import { basename, resolve } from "node:path";
import { mapValues } from "es-toolkit";
import { type BuildFailure, build, type Plugin } from "esbuild";
import type { Config } from "../../config.ts";
import { UsageError } from "../errors.ts";
import { IS_CHECKOUT, MANIFEST, ownPath } from "../package.ts";
import { withLineTable } from "./line-table.ts";

/** A config may lie anywhere, and must get the same copy of the library as the Worker that runs it. */
export const ownPackage: Plugin = {
  name: "tidemark",
  setup(bundler) {
    bundler.onResolve({ filter: /^tidemark(\/|$)/ }, ({ path }) => {
      const built = MANIFEST.exports[path.replace("tidemark", ".")];
      const file = IS_CHECKOUT ? built?.replace(/dist(.*)\.js$/, "src$1.ts") : built;
      return file ? { path: ownPath(file) } : undefined;
    });
  },
};

/** A bundled module has no `require`, with which CommonJS packages such as `pg` ask for Node's own modules. */
const requiredBuiltins: Plugin = {
  name: "required-builtins",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(node:)?(${builtinModules.join("|")})$`) }, ({ path, kind }) =>
      kind === "require-call" ? { path: path.replace(/^(node:)?/, "node:"), namespace: "builtin" } : undefined,
    );
    bundler.onLoad({ filter: /^/, namespace: "builtin" }, ({ path }) => ({
      contents: `import builtin from "${path}"; module.exports = builtin;`,
    }));
  },
};

/** Makes the Worker's entry import the chosen config in place of `tidemark.config.ts`. */
function withConfig(main: string, configFile: string): Plugin {
  return {
    name: "config",
    setup(bundler) {
      bundler.onResolve({ filter: /tidemark\.config(\.ts)?$/ }, ({ importer }) =>
        // Only the entry's import is replaced, since the chosen config may itself import the default one.
        importer === resolve(main) ? { path: realpathSync(configFile) } : undefined,
      );
    },
  };
}

/** Lists the files in which the fault may lie, so that `dev` can reload when one of them is saved. */
export class BuildError extends UsageError {
  readonly files: string[];

  constructor(message: string, files: string[]) {
    super(message);
    this.files = files;
  }
}

function describeFailure({ errors, message }: BuildFailure): string {
  const lacks = (name: string) => errors?.some(({ text }) => text.startsWith(`Could not resolve "${name}`));
  const [name, versions] = Object.entries(MANIFEST.peerDependencies).find(([name]) => lacks(name)) ?? [];
  if (name) return `This config needs a package that not every project does. Run: npm install "${name}@${versions}"`;
  const lines = errors?.map(({ location: at, text }) =>
    at ? `${at.file}:${at.line}:${at.column + 1}: ${text}` : text,
  );
  return lines?.join("\n") || message;
}

export interface Bundle {
  code: string;
  /** The files that went into the code. */
  inputs: string[];
}

/** Makes one bundle for each entry. Modules that the entries share are parsed once. */
async function bundle<Name extends string>(
  entries: Record<Name, string>,
  ...plugins: Plugin[]
): Promise<Record<Name, Bundle>> {
  const { outputFiles, metafile } = await build({
    entryPoints: mapValues(entries, (entry) => resolve(entry)),
    absWorkingDir: process.cwd(),
    outdir: ".",
    bundle: true,
    format: "esm",
    target: "es2024",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*"],
    loader: { ".sql": "text" },
    logLevel: "silent",
    plugins: [ownPackage, requiredBuiltins, ...plugins],
    write: false,
    metafile: true,
    sourcemap: "external",
    sourcesContent: false,
  }).catch((failure: BuildFailure) => {
    throw new BuildError(
      describeFailure(failure),
      failure.errors?.flatMap(({ location }) => location?.file ?? []) ?? [],
    );
  });
  const inputs = Object.keys(metafile.inputs);
  const findText = (file: string) => outputFiles.find(({ path }) => basename(path) === file)?.text ?? "";
  // Only the Worker runs handlers.
  const findCode = (name: Name) =>
    name === "worker" ? withLineTable(findText("worker.js"), findText("worker.js.map")) : findText(`${name}.js`);
  return mapValues(entries, (_, name) => ({ code: findCode(name), inputs }));
}

/** The Worker as wrangler would build it, but on the given config. */
export async function bundleWorker(main: string, configFile: string): Promise<Bundle> {
  return (await bundle({ worker: main }, withConfig(main, configFile))).worker;
}

function existing(configFile: string): string {
  if (existsSync(configFile)) return configFile;
  throw new UsageError(`There is no ${configFile}. Name a config with --config, or make one with \`tidemark init\`.`);
}

async function evaluate(configFile: string, { code, inputs }: Bundle): Promise<Config> {
  const module = await import(`data:text/javascript;base64,${Buffer.from(code).toString("base64")}`).catch(
    (error: Error) => {
      throw new BuildError(`${basename(configFile)} is not valid.\n${error.message}`, inputs);
    },
  );
  if (!module.default?.sources) {
    throw new BuildError(`${basename(configFile)} must end with: export default defineConfig({ … })`, inputs);
  }
  return module.default;
}

/** Bundled first, so that any TypeScript works and a changed file is read afresh. */
export async function loadConfig(configFile: string): Promise<Config> {
  return evaluate(configFile, (await bundle({ config: existing(configFile) })).config);
}

/** `loadConfig` and `bundleWorker`, in little more time than one of them. */
export async function loadProject(main: string, configFile: string): Promise<{ config: Config; bundle: Bundle }> {
  const entries = { config: existing(configFile), worker: main };
  const { config, worker } = await bundle(entries, withConfig(main, configFile)).catch(async (error) => {
    // If the fault is in the config, such as a missing default export, `loadConfig` words it better.
    await loadConfig(configFile);
    throw error;
  });
  return { config: await evaluate(configFile, config), bundle: worker };
}
