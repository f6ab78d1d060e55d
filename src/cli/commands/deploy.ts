import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pickBy } from "es-toolkit";
import { readSettings } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";
import { loadConfig } from "../local/bundle.ts";
import { DEFAULT_CONFIG, readWorker, wranglerFile } from "../local/project.ts";
import { loadVariables, readDotEnv } from "../local/variables.ts";
import { print, printError } from "../output.ts";
import { readOwn } from "../package.ts";
import { stopSignal } from "../signals.ts";

/** Every setting that Tidemark itself reads. */
export const knownSettings = (): string[] =>
  [...readOwn(".env.example").matchAll(/^(?:# )?([A-Z][A-Z0-9_]+)=/gm)].map(([, name]) => name as string);

async function runWrangler(args: readonly string[], env: NodeJS.ProcessEnv): Promise<number> {
  const bin = join(dirname(createRequire(import.meta.url).resolve("wrangler/package.json")), "bin/wrangler.js");
  // Its build command needs this Node too.
  const PATH = dirname(process.execPath) + delimiter + env.PATH;
  const child = spawn(process.execPath, [bin, ...args], { stdio: "inherit", env: { ...env, PATH } });
  void stopSignal().then(() => child.kill());
  const [exitCode] = await once(child, "exit");
  return exitCode ?? 1;
}

/**
 * `wrangler deploy`, with the Worker's settings uploaded as secrets in the same step. Only those that the Worker
 * reads are sent, since a project's `.env` often holds a deployer's private key too.
 */
export async function deploy(wranglerFlags: string[], flags: { dryRun?: boolean; secret?: string[] }): Promise<void> {
  const env = { ...process.env };
  const variables = loadVariables();
  const unset = flags.secret?.find((name) => !variables[name]);
  if (unset) throw new UsageError(`--secret names ${unset}, which is set neither in .env nor in the environment.`);

  const [{ sources }, { vars }] = await Promise.all([loadConfig(DEFAULT_CONFIG), readWorker()]);
  const endpoints = sources.flatMap(({ endpointVariables }) => endpointVariables);
  const wanted = new Set([...knownSettings(), ...endpoints, ...(flags.secret ?? [])]);
  // A name cannot be both a secret and one of the file's variables.
  const secrets = pickBy(variables, (_, name) => wanted.has(name) && !(name in vars));
  const deployed = { ...secrets, ...vars };
  readSettings(deployed);
  for (const source of sources) {
    if (source.endpointVariables.some((name) => name in deployed)) source.checkVariables(deployed);
    else printError(`note: ${source.id} has no endpoint here. It is unhealthy unless an earlier deploy gave it one.`);
  }

  const names = Object.keys(secrets);
  const leftOut = Object.keys(readDotEnv()).filter((name) => variables[name] && !(name in secrets));
  print(`Secrets to upload: ${names.join(", ") || "none"}`);
  if (leftOut.length > 0) print(`Left out, as unused or set in ${wranglerFile()}: ${leftOut.join(", ")}`);

  const folder = await mkdtemp(join(tmpdir(), "tidemark-"));
  try {
    // As JSON, because wrangler would expand a `$` in any other form.
    const file = join(folder, "secrets.json");
    await writeFile(file, JSON.stringify(secrets), { mode: 0o600 });
    const own = [...(names.length > 0 ? ["--secrets-file", file] : []), ...(flags.dryRun ? ["--dry-run"] : [])];
    process.exitCode = await runWrangler(["deploy", "--config", wranglerFile(), ...own, ...wranglerFlags], env);
  } finally {
    await rm(folder, { recursive: true });
  }
}
