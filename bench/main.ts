/** Runs every `bench/<name>.ts`, or those named, and prints a table for each. */
import { readdirSync } from "node:fs";
import { Argument, Command, Option } from "commander";
import { simulator } from "../src/sim/client.ts";
import { spawnSimulator } from "../src/sim/process.ts";
import type { Benchmark, Row } from "./support/benchmark.ts";
import { describeRun, writeSection } from "./support/page.ts";
import { formatRow, formatTable } from "./support/table.ts";

const NAMES = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".ts") && file !== "main.ts")
  .map((file) => file.slice(0, -".ts".length));

const command = new Command("npm run bench --")
  .addArgument(new Argument("[name...]", "the benchmarks to run; by default all").choices(NAMES))
  .option("--quick", "use small sizes, to try a benchmark out")
  .addOption(new Option("--write", "put the tables into docs/performance.md").conflicts("quick"))
  .parse();
const { quick = false, write } = command.opts();

const benchmarks: (Benchmark & { name: string })[] = await Promise.all(
  (command.args.length > 0 ? command.args : NAMES).map(async (name) => {
    return { name, ...(await import(`./${name}.ts`)).default };
  }),
);
if (command.args.length === 0) benchmarks.sort((a, b) => (a.order ?? 1_000) - (b.order ?? 1_000));

// Exit listeners do the cleaning up, and a signal left to itself skips them.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const run = describeRun();
const { url, close } = await spawnSimulator();
const bench = { networks: simulator(url), quick };
for (const { name, title, ...benchmark } of benchmarks) {
  console.error(`[${Math.round(process.uptime())} s] ${title}`);
  const own = benchmark.hasLargeChains ? await spawnSimulator() : undefined;
  const rows: Row[] = [];
  let failure = "";
  try {
    for await (const row of benchmark.run(own ? { networks: simulator(own.url), quick } : bench)) {
      rows.push(row);
      console.error(formatRow(row));
    }
  } catch (error) {
    // The others still run, and the table says that this one did not finish.
    console.error(error);
    failure = " **It failed before its end.**";
    process.exitCode = 1;
  }
  await own?.close();

  const section = `### ${title}\n\n\`${name}\`, ${run}.${failure}\n\n${formatTable(rows)}`;
  console.log(`${section}\n`);
  if (write) writeSection(name, section);
}
await close();
