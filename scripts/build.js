// Builds what the package ships: JavaScript and types in dist/, and the dashboard. npm runs this before it packs,
// and when it installs from a git URL. It also does for `npm ci` and `npx` in a checkout, which need none of it.
import { execSync } from "node:child_process";
import { rmSync } from "node:fs";

const isForCheckout = process.env.INIT_CWD === process.cwd() && ["ci", "exec"].includes(process.env.npm_command);

if (!isForCheckout) {
  // The output of `npm pack` is the tarball's name, and scripts rely on that.
  const run = (command) => execSync(command, { stdio: ["ignore", process.stderr, process.stderr] });
  run("node scripts/install.js");
  rmSync("dist", { recursive: true, force: true });
  run("tsc -p scripts/tsconfig.json");
  run("node src/dashboard/build.ts");
}
