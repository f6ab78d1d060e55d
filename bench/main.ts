/** Runs every `bench/<name>.ts`, or those named, and prints one table. */
import { readdirSync } from "node:fs";
import { Argument, Command, Option } from "commander";
import { simulator } from "../src/sim/client.ts";
import { spawnSimulator } from "../src/sim/process.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { describeRun, writePage } from "./support/page.ts";
import { formatRow, formatTable, type Section } from "./support/table.ts";

const NAMES = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".ts") && file !== "main.ts")
  .map((file) => file.slice(0, -".ts".length));

const command = new Command("npm run bench --")
  .addArgument(new Argument("[name...]", "the benchmarks to run; by default all").choices(NAMES))
  .option("--quick", "use small sizes, to try a benchmark out")
  .addOption(new Option("--write", "put the table into docs/performance.md").conflicts("quick"))
  .parse();
const { quick = false, write } = command.opts();
if (write && command.args.length > 0) command.error("error: --write replaces the whole table, so it takes no names");

const benchmarks: Benchmark[] = await Promise.all(
  (command.args.length > 0 ? command.args : NAMES).map(async (name) => (await import(`./${name}.ts`)).default),
);
benchmarks.sort((a, b) => (a.order ?? 1_000) - (b.order ?? 1_000));

// Exit listeners do the cleaning up, and a signal left to itself skips them.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const { url, close } = await spawnSimulator();
const bench = { networks: simulator(url), quick };
const sections: Section[] = [];
for (const benchmark of benchmarks) {
  const section: Section = { title: benchmark.title, rows: [] };
  sections.push(section);
  console.error(`[${Math.round(process.uptime())} s] ${benchmark.title}`);
  try {
    for await (const row of benchmark.run(bench)) {
      section.rows.push(row);
      console.error(formatRow(row));
    }
  } catch (error) {
    // The others still run, and the table says that this one did not finish.
    console.error(error);
    section.title += " (FAILED before its end)";
    process.exitCode = 1;
  }
}
await close();

const measured = `${describeRun(process.uptime())}\n\n${formatTable(sections)}`;
console.log(`\n${measured}`);
if (write) writePage(measured);
