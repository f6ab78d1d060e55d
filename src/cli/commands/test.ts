import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { UsageError } from "../errors.ts";
import { ownPackage } from "../local/bundle.ts";
import { temporaryFolder } from "../temporary-folder.ts";

/** Tests are bundled, since Node by itself runs TypeScript only in an ES module package whose imports name whole files. */
async function bundleTest(file: string): Promise<string> {
  if (!existsSync(file)) throw new UsageError(`There is no ${file}. Name the test files.`);
  const outfile = join(temporaryFolder(), `${basename(file)}.mjs`);
  await build({
    entryPoints: [file],
    absWorkingDir: process.cwd(),
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    sourcemap: true,
    logLevel: "silent",
    plugins: [ownPackage],
  }).catch((error: Error) => {
    throw new UsageError(error.message);
  });
  return outfile;
}

export async function test(files: readonly string[]): Promise<void> {
  const args = ["--enable-source-maps", "--test", ...(await Promise.all(files.map(bundleTest)))];
  const [code] = await once(spawn(process.execPath, args, { stdio: "inherit" }), "exit");
  if (code !== 0) process.exitCode = 1;
}
