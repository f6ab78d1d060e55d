// Only the grammar is here. A command's code is loaded when it runs, which keeps start-up short.
import { Command, InvalidArgumentError, Option } from "commander";
import { MANIFEST } from "./package.ts";

export const program = new Command("tidemark")
  .description(MANIFEST.description)
  .version(MANIFEST.version)
  .helpCommand(false)
  .exitOverride();

function repeatable(value: string, earlier: string[] = []): string[] {
  const names = value.split(/[\s,]+/).filter(Boolean);
  // An unset shell variable must not pass for "all of them".
  if (names.length === 0) throw new InvalidArgumentError("It is empty.");
  return [...earlier, ...names];
}

/** Every switch has both spellings. Help shows the one that departs from the default. */
function toggle(command: Command, flag: string, description: string): Command {
  const isOn = flag.startsWith("--no-");
  const other = isOn ? flag.replace("--no-", "--") : flag.replace("--", "--no-");
  command.option(flag, description).addOption(new Option(other).hideHelp());
  return command.setOptionValueWithSource(new Option(flag).attributeName(), isOn, "default");
}

const configFlag = (command: Command) => command.option("--config <file>", "the config (default: tidemark.config.ts)");

const localFlags = (command: Command) =>
  configFlag(command).option("--state <dir>", "where the local instance keeps its data", ".tidemark");

/** Defines a command that drives a Worker. */
function clientCommand(parent: Command, name: string, description: string): Command {
  const url = new Option("--url <url>", "drive this deployed Worker, with ADMIN_TOKEN");
  return localFlags(parent.command(name).description(description).optionsGroup("Which Worker:"))
    .option("--simulated", "use the simulated networks and their data, as `dev` does without endpoints")
    .addOption(url.conflicts(["config", "state", "simulated"]))
    .optionsGroup("Options:")
    .option("--json", "print the result as JSON");
}

const sourceFlags = (command: Command) =>
  command
    .option("--source <id>", "only this source; repeatable", repeatable)
    .option("-c, --chain <id>", "the same as --source", repeatable);

const rangeFlags = (command: Command) =>
  sourceFlags(command)
    .option("--from <start>", "the first time (ISO 8601, UTC) or, for a stream, ledger, offset or sequence number")
    .option("--to <end>", "the last one, included");

/** Defines a command that runs the Worker until it is stopped. */
function serverCommand(name: string, description: string): Command {
  const command = localFlags(program.command(name).description(description))
    .option("--port <port>", "the port to listen on (default: 8787)")
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--every <duration>", "the time between cycles (default: CYCLE_EVERY, or 1h)")
    .option("--offset <duration>", "how long after each boundary a cycle starts (default: CYCLE_OFFSET, or 17m)")
    .option("--interval <duration>", "sample every grid at this interval, in place of the config's")
    .option("--max-lag <duration>", "the lag at which a source is stale (default: MAX_LAG, or the config's)")
    .option("--concurrency <number>", "requests in flight per source, 1 to 32 (default: RPC_CONCURRENCY, or 6)");
  toggle(command, "--no-dune", "leave out the export to Dune");
  toggle(command, "--no-run-now", "wait for the first scheduled cycle");
  return toggle(command, "--no-migrate", "leave pending migrations unapplied");
}

program.commandsGroup("Set up:");

program
  .command("init")
  .description("make this folder a Tidemark project; overwrites nothing")
  .addOption(new Option("--template <name>", "index a token's or a factory's events").choices(["erc20", "factory"]))
  .action(async (options) => (await import("./commands/init.ts")).init(options));

program
  .command("test")
  .description("run unit tests of handlers, written for node:test")
  .argument("[file...]", "the tests", ["handlers.test.ts"])
  .action(async (files) => (await import("./commands/test.ts")).test(files));

configFlag(program.command("add"))
  .description("write series for a contract, or a source for its events, into the config")
  .argument("<address>", "the contract")
  .option("--events", "index its events, each into a table")
  .option("--abi <file>", "its ABI: JSON from a compiler or an explorer, TypeScript, or signatures")
  .option("--contract <name>", "which contract of the file, if it has several")
  .option("--erc20", "it is a token")
  .option("--erc4626", "it is a vault")
  .addOption(
    new Option("--uniswap", "it is a Uniswap v2 or v3 pool (the default)").conflicts([
      "events",
      "abi",
      "erc20",
      "erc4626",
    ]),
  )
  .option("--name <prefix>", "what ids and tables' names begin with (default: the contract's symbol)")
  .option("--source <id>", "the source whose endpoints to ask (default: the config's only chain)", repeatable)
  .option("-c, --chain <id>", "the same as --source", repeatable)
  .addOption(
    new Option("--rpc-url <url>", "ask this node, which may be of a chain that the config lacks").conflicts([
      "source",
      "chain",
    ]),
  )
  .option("--print", "only print the code, and leave the config as it is")
  .option("--json", "only print the series or the source, as JSON")
  .action(async (address, options) => (await import("./commands/add.ts")).add(address, options));

program
  .command("deploy")
  .description("deploy to Cloudflare, with the settings from .env as secrets")
  .argument("[wrangler-flags...]", "handed on to `wrangler deploy`")
  // npm keeps a flag that has no `--` before it, as in `npm run deploy --dry-run`, and only sets such a variable.
  .addOption(new Option("-e, --env <name>", "deploy a separate Worker, from .env.<name>").env("npm_config_env"))
  .addOption(new Option("--dry-run", "build and check, but upload nothing").env("npm_config_dry_run"))
  .option("--secret <name>", "also upload this variable, for a plugin of your own; repeatable", repeatable)
  .action(async (flags, options) => (await import("./commands/deploy.ts")).deploy(flags, options));

program.commandsGroup("Index:");

serverCommand("dev", "run locally, reloading on change; on simulated networks if no endpoint is set").action(
  async (options) => (await import("./commands/dev.ts")).dev(options),
);

serverCommand("schedule", "run the Worker and its cycle on this machine until stopped").action(async (options) =>
  (await import("./commands/schedule.ts")).schedule(options),
);

toggle(
  rangeFlags(clientCommand(program, "run", "index what is missing, then exit")),
  "--force",
  "read stored data again and replace it; deletes nothing",
)
  .option("--interval <duration>", "sample at this interval (default: the config's)")
  .option("--concurrency <number>", "requests in flight per source, 1 to 32")
  .option("--max-points <number>", "stop after this many points per source")
  .action(async (options) => (await import("./commands/run.ts")).run(options));

const exporting = program.command("export").description("send data to Dune, or write it to files");

const dune = clientCommand(exporting, "dune", "send Dune what it lacks");
toggle(dune, "--full", "clear the tables, whoever filled them, and send everything");
toggle(dune, "--no-catalogue", "leave the catalogue tables as they are")
  .option("--batch-size <rows>", "the most rows in a request, 1 to 500000")
  .action(async (options) => (await import("./commands/export-dune.ts")).exportDune(options));

toggle(clientCommand(exporting, "static", "write the end-of-day files"), "--site", "write the dashboard too")
  .option("--out <dir>", "the folder to write to", "dashboard/data")
  .action(async (options) => (await import("./commands/export-static.ts")).exportStatic(options));

clientCommand(exporting, "parquet", "mirror the archive, fetching only what is new")
  .argument("<dir>", "the folder to keep it in")
  .action(async (folder, options) => (await import("./commands/export-parquet.ts")).exportParquet(folder, options));

program.commandsGroup("Check:");

sourceFlags(clientCommand(program, "health", "exit 1 if any source is stale"))
  .option("--max-lag <duration>", "judge by this lag (default: each source's own)")
  .action(async (options) => (await import("./commands/health.ts")).health(options));

clientCommand(program, "status", "show each source's tidemark, lag, gaps and last error, and recent runs").action(
  async (options) => (await import("./commands/status.ts")).status(options),
);

const registry = program.command("registry").description("list the series, or check them against the chain");

clientCommand(registry, "show", "list what is indexed").action(async (options) =>
  (await import("./commands/registry.ts")).show(options),
);

sourceFlags(clientCommand(registry, "verify", "check the config against the chain")).action(async (options) =>
  (await import("./commands/registry.ts")).verify(options),
);

rangeFlags(clientCommand(program, "audit", "compare stored data with its upstream"))
  .option("--sample <number>", "check this many at random (default: all of a range, or else 24 points)")
  .action(async (options) => (await import("./commands/audit.ts")).audit(options));

program.commandsGroup("Repair:");

const gaps = program.command("gaps").description("list gaps, or accept one that no node can serve");

sourceFlags(clientCommand(gaps, "list", "list what is missing or was accepted as lost")).action(async (options) =>
  (await import("./commands/gaps.ts")).list(options),
);

rangeFlags(clientCommand(gaps, "accept", "stop a missing range from failing health; it stays in coverage"))
  .requiredOption("--reason <text>", "why; it is logged")
  .action(async (options) => (await import("./commands/gaps.ts")).accept(options));

rangeFlags(clientCommand(gaps, "unaccept", "want an accepted range again")).action(async (options) =>
  (await import("./commands/gaps.ts")).unaccept(options),
);

sourceFlags(clientCommand(program, "rebuild", "project a stream's stored events anew, without the network")).action(
  async (options) => (await import("./commands/streams.ts")).rebuild(options),
);

sourceFlags(
  clientCommand(program, "bootstrap", "restart a stream from its current state, giving up unreadable history"),
)
  .requiredOption("--reason <text>", "why; it is logged")
  .action(async (options) => (await import("./commands/streams.ts")).bootstrap(options));

clientCommand(
  program,
  "drop",
  "delete all that is stored of a source; without one, list those that the config no longer names",
)
  .argument("[source]", "the id under which it is stored")
  .option("--contract <ids...>", "delete only the events of these contracts, which the config no longer follows")
  .option("--yes", "do not ask first")
  .action(async (source, options) => (await import("./commands/drop.ts")).drop(source, options));

clientCommand(program, "backup", "copy all that is stored to a folder; run it again to resume")
  .argument("<dir>", "a new or empty folder")
  .action(async (folder, options) => (await import("./commands/backup.ts")).backup(folder, options));

clientCommand(program, "restore", "fill an empty deployment, on either store, from a backup; run it again to resume")
  .argument("<dir>", "the folder that `tidemark backup` made")
  .option("--replace", "first delete all that the deployment holds")
  .option("--yes", "do not ask before deleting")
  .action(async (folder, options) => (await import("./commands/backup.ts")).restore(folder, options));

clientCommand(
  program.command("db").description("look after the database"),
  "migrate",
  "apply pending migrations",
).action(async (options) => (await import("./commands/migrate.ts")).migrate(options));
