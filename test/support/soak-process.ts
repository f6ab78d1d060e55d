// Runs some seeds of the fault simulation in a Vitest of their own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

/** `seeds` is as in `SOAK_SEEDS`. A failure that is of no seed, such as a crash, is shown as it came. */
export async function runSeeds(seeds, { variables = {}, options = [] } = {}) {
  const command = ["run", "--project=worker", "--reporter=default", ...options];
  const child = spawn("vitest", [...command, "test/worker/soak.test.ts"], {
    env: { ...process.env, ...variables, SOAK_SEEDS: seeds, NO_COLOR: "1" },
  });
  const [output, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  const failures = errors
    .matchAll(/^ FAIL .*> (seed \d+.*)$/gm)
    .map(({ 1: name, index }) => ({
      name,
      // Seeds that fail alike are listed together, above one message.
      message: /^(?! FAIL ).+/m.exec(errors.slice(index))?.[0],
    }))
    .toArray();
  if (code !== 0 && failures.length === 0) console.error(errors);
  return { passed: code === 0, failures, tally: JSON.parse(/^Tally: (\{.*\})/m.exec(output)?.[1] ?? "{}") };
}
