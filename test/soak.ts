// Runs the fault simulation for many seeds, shared out over the cores: `npm run test:soak -- [count, or first-last]`.
import { availableParallelism } from "node:os";
import { range } from "es-toolkit";
import pLimit from "p-limit";
import { runSeeds } from "./support/soak-process.ts";

/** A workerd that has run this many is replaced, since it keeps every object that it has seen. */
const MAX_SEEDS_PER_PROCESS = 250;

const [last, first = 1] = (process.argv[2] ?? "10000").split("-").map(Number).reverse();
if (!(first >= 1 && last >= first)) throw new Error("Give a count of seeds, or a range such as 200-299.");

const share = Math.min(MAX_SEEDS_PER_PROCESS, Math.ceil((last - first + 1) / availableParallelism()));
const totals = {};

await pLimit(availableParallelism()).map(range(first, last + 1, share), async (from) => {
  const seeds = `${from}-${Math.min(last, from + share - 1)}`;
  const { passed, failures, tally } = await runSeeds(seeds);
  for (const [kind, amount] of Object.entries(tally)) totals[kind] = (totals[kind] ?? 0) + amount;
  console.log(`Seeds ${seeds} ${passed ? "passed" : "FAILED"}`);
  for (const { name, message } of failures) console.log(`  ${name}: ${message}`);
  if (!passed) process.exitCode = 1;
});
console.table(Object.fromEntries(Object.entries(totals).sort()));
