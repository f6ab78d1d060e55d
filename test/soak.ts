// Runs the fault simulation for many seeds, shared out over the cores: `npm run test:soak -- [count]`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { text } from "node:stream/consumers";
import pLimit from "p-limit";

/** A workerd that has run this many is replaced, since it keeps every object that it has seen. */
const SEEDS_PER_PROCESS = 100;

const count = Number(process.argv[2] ?? 1_000);
const totals = {};

async function runFrom(first) {
  const seeds = `${first}-${Math.min(count, first + SEEDS_PER_PROCESS - 1)}`;
  const child = spawn("vitest", ["run", "--project=worker", "--reporter=dot", "test/worker/soak.test.ts"], {
    env: { ...process.env, SOAK_SEEDS: seeds, NO_COLOR: "1" },
  });
  const [output, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  const tally = JSON.parse(/seeds: (\{.*\})/.exec(output)?.[1] ?? "{}");
  for (const [kind, amount] of Object.entries(tally)) totals[kind] = (totals[kind] ?? 0) + amount;
  console.log(`Seeds ${seeds} ${code === 0 ? "passed" : `FAILED\n${errors.slice(errors.indexOf(" FAIL "))}`}`);
  if (code !== 0) process.exitCode = 1;
}

const firsts = Array.from(
  { length: Math.ceil(count / SEEDS_PER_PROCESS) },
  (_, index) => 1 + index * SEEDS_PER_PROCESS,
);
// A run spends about half of its time waiting.
await pLimit(2 * availableParallelism()).map(firsts, runFrom);
console.table(totals);
