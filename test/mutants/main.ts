// Shows that the fault simulation can fail: it runs it without each safeguard in turn, and expects a broken promise.
// An argument chooses those that have it in their name.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { MUTANTS } from "./plugin.ts";

for (const [name, [file, text, , world]] of Object.entries(MUTANTS)) {
  if (!name.includes(process.argv[2] ?? "")) continue;
  if (!text.test(readFileSync(file, "utf8"))) throw new Error(`The ${name} is no longer where it was in ${file}.`);
  const options = ["--project=worker", "--bail=1", "--reporter=tap-flat", `--testNamePattern=${world}`];
  const { stdout } = spawnSync("vitest", ["run", "test/worker/soak.test.ts", ...options], {
    env: { ...process.env, MUTANT: name, SOAK_SEEDS: "600" },
    encoding: "utf8",
    maxBuffer: 1e9,
  });
  const [, seed, why] = /^not ok .*(seed \d+)[\s\S]*?name: "AssertionError"\s+message: "(.{0,90})/m.exec(stdout) ?? [];
  console.log(seed ? `Without the ${name}, ${seed} fails: ${why}` : `Without the ${name}, NO seed fails.`);
  if (!seed) process.exitCode = 1;
}
