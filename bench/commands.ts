import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { DAY, isoDay, nowSeconds } from "../src/core/time.ts";
import { evm } from "../src/index.ts";
import { type ExchangeNode, variablesFor } from "../src/sim/exchange/demo.ts";
import { startDefiChain } from "./support/anvil.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { duneNode } from "./support/dune-node.ts";
import { lendingSpec } from "./support/lending-spec.ts";
import { LATENCY_MS, loopChains, loopHistory } from "./support/loop-history.ts";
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

const secondsOf = (options: ReturnType<typeof apart>, ...args: string[]): Promise<number> =>
  secondsFor(() => promisify(execFile)(process.execPath, [CLI, ...args], options));

const daysAgo = (days: number): string => isoDay(nowSeconds() - days * DAY);

const MONTH = ["--from", daysAgo(60), "--to", daysAgo(30)];
const LAST_DAYS = ["--source", "ethereum", "--from", daysAgo(2), "--to", daysAgo(-1)];
const REASON = ["--reason", "a benchmark"];

type Command = [command: string, circumstances?: string, ...flags: string[]];

const ON_LOOP: Command[] = [
  ["gaps accept", "", ...LAST_DAYS, ...REASON],
  ["gaps unaccept", "", ...LAST_DAYS],
  ["run"],
  ["run --force", " over a month", ...MONTH],
  ["health"],
  ["status"],
  ["gaps list"],
  ["registry show"],
  ["registry verify"],
  ["audit"],
  ["export static"],
  ["export dune", " of everything"],
  ["export parquet", " of everything", "archive"],
  ["export parquet", " with nothing new", "archive"],
  ["db migrate"],
];

interface Project {
  config: string;
  variables: Record<string, string>;
  state?: string;
}

/** Each starts a Worker of its own, as it does when none is running. */
async function* inTurn(commands: readonly Command[], project: Project): AsyncIterable<Row> {
  const { config, variables, state = scratchDirectory() } = project;
  const options = apart(variables);
  for (const [command, circumstances = "", ...flags] of commands) {
    const args = [...command.split(" "), ...flags, "--config", resolve(config), "--state", state];
    yield { what: `\`tidemark ${command}\`${circumstances}`, value: await secondsOf(options, ...args), unit: "s" };
  }
}

async function* onLoopHistory(bench: Bench): AsyncIterable<Row> {
  const { config, endpoints, copyOfState } = await loopHistory(bench);
  const state = scratchDirectory();
  renameSync(copyOfState(), join(state, "real"));
  const project = { config, variables: { ...endpoints, ...(await duneNode(bench)).access } };
  const backup = join(scratchDirectory(), "backup");
  yield* inTurn([...ON_LOOP, ["backup", "", backup]], { ...project, state });
  yield* inTurn([["restore", " into an empty state", backup]], project);
}

const repairsOf = (what: string, bootstrapped: string): Command[] => [
  ["run", ` on ${what}`],
  ["rebuild", " of them"],
  ["bootstrap", ` of ${bootstrapped}`, "--source", bootstrapped, ...REASON],
];

async function* onStreams({ networks }: Bench): AsyncIterable<Row> {
  const stellar = await networks.mount("stellar", lendingSpec(500), { quiet: true, latencyMs: LATENCY_MS });
  const lending = { config: "examples/lending.config.ts", variables: { STELLAR_RPC_URLS: stellar.url } };
  yield* inTurn(repairsOf("500 lending accounts", "stellar"), lending);

  const node: ExchangeNode = await networks.mount("exchange", { seed: 7, accounts: 200 });
  await node.act("trade", { records: 10_000, movesPerBatch: 25 });
  await node.act("moveMoney", { events: 10_000 });
  const exchange = { config: "examples/exchange.config.ts", variables: await variablesFor(node) };
  yield* inTurn(repairsOf("10,000 signed records and 10,000 ledger events", "canton"), exchange);
}

async function addPool(): Promise<Row> {
  await using anvil = await startDefiChain();
  await anvil.chain.openPair(0, 1);
  const [{ address }] = (await anvil.chain.views()).pool;
  const empty = { ...apart(), cwd: scratchDirectory() };
  const value = await secondsOf(empty, "add", address, "--rpc-url", anvil.url);
  return { what: "`tidemark add` of a Uniswap v2 pool in anvil", value, unit: "s" };
}

async function* settingUp(bench: Bench): AsyncIterable<Row> {
  const { source, node } = (await loopChains(bench)).ethereum;
  const pool = evm(source).series.find(({ id }) => id === "eth.pool.total_supply")?.contract ?? "";
  const empty = { ...apart(), cwd: scratchDirectory() };
  yield { what: "`tidemark --help`", value: await secondsOf(empty, "--help"), unit: "s" };
  const add = await secondsOf(empty, "add", pool, "--erc4626", "--rpc-url", node.url);
  yield { what: "`tidemark add --erc4626`, with its search for the deployment", value: add, unit: "s" };
  yield await addPool();
  yield { what: "`tidemark init`", value: await secondsOf(empty, "init"), unit: "s" };
  const checkout = { ...apart({ WRANGLER_SEND_METRICS: "false" }), cwd: process.cwd() };
  yield { what: "`tidemark deploy --dry-run`", value: await secondsOf(checkout, "deploy", "--dry-run"), unit: "s" };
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
  title: "Commands, each starting its own Worker if it needs one, on Loop's whole history unless it says otherwise",
  order: 5,
  async *run(bench) {
    yield* settingUp(bench);
    yield* onLoopHistory(bench);
    yield* onStreams(bench);
    yield* firstStart();
  },
} satisfies Benchmark;
