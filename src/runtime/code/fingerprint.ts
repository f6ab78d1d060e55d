import { uniq } from "es-toolkit";
import { ModuleIndex } from "./module-index.ts";
import { findFunctions, Reach, type ReachOptions } from "./reach.ts";

/** The files of a built Worker, by their paths. */
export type Files = ReadonlyMap<string, string>;

const isScript = (path: string): boolean => !/\.(map|wasm|bin|txt|html|sql|json)$/.test(path);

/**
 * Text that changes whenever the behaviour of the functions may have, and otherwise seldom.
 * Null if that cannot be told: a function is in none of the files, as a bound one is, or reaches beyond its own file.
 *
 * @param functions The text of each, by its name.
 */
export function fingerprint(files: Files, functions: Record<string, string>, options: ReachOptions): string | null {
  const scripts = [...files].filter(([path]) => isScript(path)).map(([, text]) => text);
  const modules = new Map<string, ModuleIndex>();
  const entries: string[] = [];
  let hasClosure = false;

  for (const [name, text] of Object.entries(functions)) {
    const homes = scripts.filter((script) => script.includes(text));
    if (homes.length === 0) return null;
    const variants: string[] = [];
    for (const home of homes) {
      const module = modules.get(home) ?? new ModuleIndex(home);
      modules.set(home, module);
      for (const place of findFunctions(module, text)) {
        const reach = new Reach(module, options, place);
        // Names are not followed from one file to another.
        const imports = reach.imports.some((from) => !/^(node|cloudflare):/.test(from));
        const exports = reach.isClosure || [...reach.names.keys()].some((used) => module.exported.has(used));
        if (imports || (exports && scripts.length > 1)) return null;
        hasClosure ||= reach.isClosure;
        variants.push(reach.pieces.join());
      }
    }
    if (variants.length === 0) return null;
    entries.push(JSON.stringify(name) + uniq(variants).sort().join());
  }
  // Closures of one text are told apart only by their order.
  return (hasClosure ? entries : entries.sort()).join();
}
