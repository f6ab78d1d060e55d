import { existsSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { pick } from "es-toolkit";
import { UsageError } from "../errors.ts";
import { ownPath, readOwn } from "../package.ts";
import { readTextFile } from "../text-file.ts";

const FILE = "package.json";

type Manifest = Partial<Record<"scripts" | "dependencies" | "devDependencies", Record<string, string>>> & {
  allowScripts?: Record<string, boolean>;
};

/** Each needs its install script, to put a binary in place. */
const INSTALL_SCRIPTS = { esbuild: true, node: true, workerd: true };

/** What the tsconfig needs. */
const TYPE_PACKAGES = ["@cloudflare/workers-types", "typescript"];

/** What `npm init` writes. */
const NO_TESTS = 'echo "Error: no test specified" && exit 1';

function parse(text: string): Manifest {
  try {
    return { ...JSON.parse(text) };
  } catch (error) {
    throw new UsageError(`${FILE} is not valid JSON, so nothing was written. ${(error as Error).message}`);
  }
}

/** The dependency specifier of this copy, from the package.json that its installer, such as npx, wrote. */
function ownOrigin(): string {
  const installer = ownPath("../..");
  const file = resolve(installer, FILE);
  const origin = existsSync(file) ? parse(readTextFile(file)).dependencies?.tidemark : undefined;
  return origin?.replace(/^file:(.*)/, (_, path) => `file:${resolve(installer, path)}`) ?? `file:${ownPath()}`;
}

/** Adds what is lacking and changes nothing that is there. A script whose name is taken gets another. */
export function planManifest(name: string, hasTests: boolean) {
  const before = existsSync(FILE) ? readTextFile(FILE) : null;
  const manifest = parse(before ?? JSON.stringify({ name, private: true, type: "module" }));
  const unchanged = JSON.stringify(manifest);

  const addScript = (script: string, command: string) => {
    const key = (manifest.scripts?.[script] ?? command) === command ? script : `tidemark:${script}`;
    manifest.scripts = { ...manifest.scripts, [key]: manifest.scripts?.[key] ?? command };
    return ["start", "test"].includes(key) ? `npm ${key}` : `npm run ${key}`;
  };
  if (hasTests && manifest.scripts?.test === NO_TESTS) delete manifest.scripts.test;
  const commands = {
    start: addScript("start", "tidemark dev"),
    deploy: addScript("deploy", "tidemark deploy"),
    check: addScript("check", "tsc"),
    test: hasTests ? addScript("test", "tidemark test") : undefined,
  };
  if (!(manifest.dependencies?.tidemark ?? manifest.devDependencies?.tidemark)) {
    manifest.dependencies = { ...manifest.dependencies, tidemark: ownOrigin() };
  }
  const own = parse(readOwn(FILE));
  const ownVersions = { ...own.dependencies, ...own.devDependencies };
  const lacking = [...TYPE_PACKAGES, ...(hasTests ? ["@types/node"] : [])].filter(
    (name) => !(manifest.dependencies?.[name] ?? manifest.devDependencies?.[name]),
  );
  if (lacking.length > 0) manifest.devDependencies = { ...manifest.devDependencies, ...pick(ownVersions, lacking) };
  manifest.allowScripts = { ...manifest.allowScripts, ...INSTALL_SCRIPTS, ...manifest.allowScripts };

  return {
    commands,
    addsPackages: lacking.length > 0,
    write(): "created" | "extended" | "kept" {
      if (JSON.stringify(manifest) === unchanged) return "kept";
      const text = `${JSON.stringify(manifest, null, /^[ \t]+/m.exec(before ?? "")?.[0] ?? 2)}\n`;
      writeFileSync(FILE, before?.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text);
      return before === null ? "created" : "extended";
    },
  };
}
