import { mapValues, pick, pickBy } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import type { Host } from "../source.ts";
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

const MEMORY_KEY = "code-version";

const identities = new WeakMap<AnyFunction, string>();

function identify(code: AnyFunction): string {
  if (!identities.has(code)) identities.set(code, crypto.randomUUID());
  return identities.get(code) as string;
}

export type Library = Record<string, AnyFunction>;

export interface CodeVersionOptions {
  /** The property of the config under which the functions were given. */
  property: string;
  /** The library's functions that they may reach. A new release of those is no change. */
  library: Library;
  /** JSON that the functions are handed, by the name of its property. Each counts only if they name it. */
  given: Record<string, unknown>;
}

interface Analysis {
  code: string;
  /** Those of the variables and given values that the code names. */
  uses: string[];
}

/** The analyses of one build, by a digest of all else that each was made from. */
interface Remembered {
  build: string;
  analyses: Record<string, Analysis>;
}

function analyse(files: Files, texts: Record<string, string>, options: CodeVersionOptions): string | null {
  const library = new Map(Object.entries(options.library).map(([label, code]) => [String(code), label]));
  try {
    return fingerprint(files, texts, { property: options.property, library });
  } catch (error) {
    // The runtime may know newer syntax than the parser does, or deeper nesting.
    if (error instanceof SyntaxError || error instanceof RangeError) return null;
    throw error;
  }
}

/**
 * JSON that changes when the functions do, or any code or variable that they reach. Where that cannot be told, it
 * changes more often: with the whole bundle, with each deploy, or with each new function object.
 */
export async function codeVersion(
  functions: Record<string, AnyFunction>,
  { env, memory }: Pick<Host, "env" | "memory">,
  options: CodeVersionOptions,
): Promise<unknown> {
  const texts = mapValues(functions, String);
  const files = readBundle();
  const deployment = (env.CF_VERSION_METADATA as WorkerVersionMetadata | undefined)?.id;
  if (!files && deployment) return [texts, options.given, deployment];
  const contents = [...(files?.values() ?? [])];
  // Vitest loads each module by itself, outside the bundle.
  if (!files || !contents.some((text) => text.includes(String(identify)))) {
    return [mapValues(functions, identify), options.given];
  }

  const values = { ...pickBy(env, (value) => typeof value === "string"), ...options.given };
  const build = await digest((await Promise.all(contents.map(digest))).sort());
  const input = await digest([texts, options.property, Object.keys(values).sort()]);
  const remembered = () => {
    const stored = memory.get<Remembered>(MEMORY_KEY);
    return stored?.build === build ? stored.analyses : {};
  };
  // Parsing the bundle takes a while, so it is done once for each deploy.
  let analysis = remembered()[input];
  if (!analysis) {
    const reached = analyse(files, texts, options);
    const isNamed = (name: string) =>
      reached === null ? name in options.given : reached.includes(`"name":${JSON.stringify(name)}`);
    analysis = { code: await digest(reached ?? [texts, build]), uses: Object.keys(values).filter(isNamed).sort() };
    memory.put(MEMORY_KEY, { build, analyses: { ...remembered(), [input]: analysis } });
  }
  return [analysis.code, pick(values, analysis.uses)];
}
