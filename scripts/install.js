// Lets `npm start` and `npm test` work on a fresh clone. It runs on the machine's Node, which may be 20;
// everything after it runs on the Node that this installs.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const readJson = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {});

const isInstalled = ([folder, { version, optional }]) =>
  optional || readJson(`./${folder}/package.json`).version === version;

if (!Object.entries(readJson("package-lock.json").packages).every(isInstalled)) {
  console.log("Installing dependencies…");
  const command = "npm ci --include=dev --no-audit --no-fund --loglevel=error";
  process.exit(spawnSync(command, { stdio: "inherit", shell: true }).status ?? 1);
}
