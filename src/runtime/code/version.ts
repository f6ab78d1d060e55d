import { mapValues } from "es-toolkit";
import { type Files, fingerprint } from "./fingerprint.ts";

type AnyFunction = (...args: never[]) => unknown;

interface FileSystem {
  readdirSync(path: string): string[];
  statSync(path: string): { isDirectory(): boolean };
  readFileSync(path: string, encoding: "utf8"): string;
}

/** A Worker can read its own modules: https://developers.cloudflare.com/workers/runtime-apis/nodejs/fs */
function readBundle(): Files | null {
  // Not imported, since the config is also built for Node, and by bundlers that know nothing of `node:`.
  const { process } = globalThis as { process?: { getBuiltinModule?(name: string): unknown } };
  try {
    const fs = process?.getBuiltinModule?.("node:fs") as FileSystem;
    const list = (path: string): string[] =>
      fs.statSync(path).isDirectory() ? fs.readdirSync(path).flatMap((name) => list(`${path}/${name}`)) : [path];
    const paths = list("/bundle").filter((path) => !path.endsWith(".map"));
    return new Map(paths.map((path) => [path, fs.readFileSync(path, "utf8")]));
  } catch {
    return null;
  }
}

const identities = new WeakMap<AnyFunction, string>();

function identify(code: AnyFunction): string {
  if (!identities.has(code)) identities.set(code, crypto.randomUUID());
  return identities.get(code) as string;
}

export interface CodeVersionOptions {
  /** The property of the config under which the functions were given. */
  property: string;
  /** The library's functions that they may reach. A new release of those is no change. */
  library: Record<string, AnyFunction>;
  /** The id of the Worker's version, if it is known. */
  deployment: string | undefined;
}

/**
 * Changes when the functions do, or any code that they reach. Where that cannot be told it changes more often, never
 * less: with the whole bundle, with each deploy, or with each new function object.
 */
export function codeVersion(functions: Record<string, AnyFunction>, options: CodeVersionOptions): unknown {
  if (Object.keys(functions).length === 0) return null;
  const texts = mapValues(functions, (code) => Function.prototype.toString.call(code));
  const files = readBundle();
  if (!files) return options.deployment ? [texts, options.deployment] : mapValues(functions, identify);

  const library = new Map(Object.entries(options.library).map(([label, code]) => [String(code), label]));
  const whole = () => [texts, ...[...files.values()].sort()];
  const scripts = [...files.values()];
  const isBundled = (text: string) => scripts.some((script) => script.includes(text));
  // Vitest loads each module by itself, outside the bundle.
  if (!isBundled(String(codeVersion))) return mapValues(functions, identify);
  try {
    // A bound function has no text to find.
    return fingerprint(files, texts, { property: options.property, library }) ?? whole();
  } catch (error) {
    // The runtime may know newer syntax than the parser does.
    if (error instanceof SyntaxError) return whole();
    throw error;
  }
}
