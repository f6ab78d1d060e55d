import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { scratchDirectory } from "./support/scratch.ts";
import { secondsFor, until } from "./support/timing.ts";

const CLI = resolve("bin/tidemark.js");

/** A project folder of its own and no variables but these, so that no `.env` can point a command at a real service. */
function apart(variables: Record<string, string> = {}) {
  const cwd = scratchDirectory();
  const paths = /(?<=^(?:main|directory|migrations_dir) = )"(.+)"/gm;
  const toml = readFileSync("wrangler.toml", "utf8").replace(paths, (_, path) => JSON.stringify(resolve(path)));
  writeFileSync(join(cwd, "wrangler.toml"), toml);
  return { cwd, env: { PATH: process.env.PATH, ...variables } };
}

/** Each starts a Worker of its own, as it does when none is running. */
const COMMANDS = ["run", "health", "status", "gaps list", "registry show", "audit", "export static"];

async function* onLoopHistory(bench: Bench): AsyncIterable<Row> {
  const { config, endpoints, copyOfState } = await loopHistory(bench);
  const state = scratchDirectory();
  renameSync(copyOfState(), join(state, "real"));
  const options = apart(endpoints);
  const secondsOf = (...args: string[]) =>
    secondsFor(() => promisify(execFile)(process.execPath, [CLI, ...args], options));

  yield { what: "`tidemark --help`", value: await secondsOf("--help"), unit: "s" };
  for (const command of COMMANDS) {
    const value = await secondsOf(...command.split(" "), "--config", config, "--state", state);
    yield { what: `\`tidemark ${command}\`, starting its own Worker`, value, unit: "s" };
  }
}

async function* firstStart(): AsyncIterable<Row> {
  const startedAt = performance.now();
  const since = (what: string): Row => ({ what, value: (performance.now() - startedAt) / 1000, unit: "s" });
  const args = [CLI, "dev", "--port", "0", "--config", resolve("tidemark.config.ts")];
  const dev = spawn(process.execPath, args, { ...apart(), stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(dev, "exit");
  try {
    let url: string | undefined;
    createInterface(dev.stdout).on("line", (line) => {
      url ??= /Health +(http:\S+)\/health/.exec(line)?.[1];
    });
    await until(async () => url, 60);
    yield since("`npm start` on an empty state: to its URLs");
    await until(async () => (await fetch(`${url}/v1/snapshots/ethereum`, { method: "HEAD" })).ok, 60);
    yield since("`npm start` on an empty state: to the first snapshot");
  } finally {
    dev.kill();
    await exited;
  }
}

export default {
  title: "Commands on Loop's whole history, start-up included",
  order: 5,
  async *run(bench) {
    yield* onLoopHistory(bench);
    yield* firstStart();
  },
} satisfies Benchmark;
