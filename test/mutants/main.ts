// Shows that the fault simulation can fail: it runs it without each safeguard in turn, and expects a broken promise.
// An argument chooses those that have it in their name.
import { readFileSync } from "node:fs";
import { runSeeds } from "../support/soak-process.ts";
import { MUTANTS } from "./plugin.ts";

/** Any change to the Worker's operations changes what a seed does, so others are tried if the known one passes. */
const FURTHER_SEEDS = "1-1000";

const catchers = new Set();

for (const [name, { file, text, world, seed }] of Object.entries(MUTANTS)) {
  if (!name.includes(process.argv[2] ?? "")) continue;
  if (!text.test(readFileSync(file, "utf8"))) throw new Error(`The ${name} is no longer where it was in ${file}.`);
  const options = ["--bail=1", `--testNamePattern=seed \\d+, ${world}`];
  const { failures } = await runSeeds(`${seed},${FURTHER_SEEDS}`, { variables: { MUTANT: name }, options });
  const [failure] = failures;
  console.log(
    failure
      ? `Without the ${name}, ${failure.name} fails: ${failure.message.slice(0, 140)}`
      : `Without the ${name}, NO seed fails.`,
  );
  if (!failure?.message.startsWith("AssertionError")) process.exitCode = 1;
  if (failure) catchers.add(/\d+/.exec(failure.name)[0]);
}

// A seed that fails with the safeguard too has caught nothing.
if (catchers.size > 0) {
  const { passed, failures } = await runSeeds([...catchers].join());
  console.log(passed ? "With every safeguard, those seeds pass." : "With every safeguard, some FAIL:", ...failures);
  if (!passed) process.exitCode = 1;
}
