// Lets `npm start` and `npm test` work on a fresh clone. It runs on the machine's Node, which may be 20;
// everything after it runs on the Node that this installs.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modifiedAt("node_modules/.package-lock.json") < modifiedAt("package-lock.json")) {
  console.log("Installing dependencies…");
  const command = "npm ci --include=dev --no-audit --no-fund --loglevel=error";
  process.exit(spawnSync(command, { stdio: "inherit", shell: true }).status ?? 1);
}
