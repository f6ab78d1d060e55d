import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { delimiter, dirname, join } from "node:path";
import { stopSignal } from "../signals.ts";

/** Runs the package's own wrangler on this terminal, and gives its exit code. */
export async function runWrangler(args: readonly string[], env: NodeJS.ProcessEnv): Promise<number> {
  const bin = join(dirname(createRequire(import.meta.url).resolve("wrangler/package.json")), "bin/wrangler.js");
  // The build command in wrangler.toml needs this Node too.
  const PATH = dirname(process.execPath) + delimiter + env.PATH;
  const child = spawn(process.execPath, [bin, ...args], { stdio: "inherit", env: { ...env, PATH } });
  void stopSignal().then(() => child.kill());
  const [exitCode] = await once(child, "exit");
  return exitCode ?? 1;
}
