#!/usr/bin/env node
// The one file that may run on Node 20. Wrangler needs 22, so there it hands over to the Node that comes with the package.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import module from "node:module";
import { constants } from "node:os";
import { dirname, join } from "node:path";

const [major, minor] = process.versions.node.split(".").map(Number);

if (major > 22 || (major === 22 && minor >= 19)) {
  // Before anything is imported, so that all of it is cached.
  module.enableCompileCache();
  // Older releases call their SQLite experimental, at every start.
  process.removeAllListeners("warning");
  const source = new URL("../src/cli/main.ts", import.meta.url);
  await import(existsSync(source) ? source : new URL("../dist/cli/main.js", import.meta.url));
} else {
  const require = module.createRequire(import.meta.url);
  const node = join(dirname(require.resolve("node/package.json")), require("node/package.json").bin.node);
  const child = spawn(node, process.argv.slice(1), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
  child.on("error", () => {
    console.error(
      "Tidemark needs Node 22.19 or later. Upgrade, or let npm run the install script of the `node` package.",
    );
    process.exit(1);
  });
}
