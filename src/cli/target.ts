import { relative, resolve } from "node:path";
import { Client } from "./client.ts";
import { UsageError } from "./errors.ts";
import { type Claim, changedInput, claimState, type Holder } from "./local/claim.ts";
import type { AskedInterval } from "./local/interval.ts";
import { loadVariables } from "./local/variables.ts";
import { printError } from "./output.ts";
import { ProgressDisplay } from "./progress.ts";
import { stopSignal, unlessStopped } from "./signals.ts";
import { temporaryFolder } from "./temporary-folder.ts";

export interface TargetFlags {
  url?: string;
  state: string;
  config?: string;
  simulated?: boolean;
  json?: boolean;
}

export interface Target {
  client: Client;
  display: ProgressDisplay;
  /** Restarts the Worker on another grid, or on its usual one. Set only if the Worker was started for this command. */
  restartWithInterval?(interval?: AskedInterval): Promise<Client>;
}

type Work = (target: Target) => Promise<void>;

/**
 * - `writes` waits for any other one-off command to end.
 * - `reads` shares such a command's Worker.
 * - `reads-data` is like `reads`, and with `--url` sends `READ_TOKEN` if there is no `ADMIN_TOKEN`.
 * - `checks-config` gets a Worker of its own if the running one was built from an older config.
 */
type Access = "writes" | "reads" | "reads-data" | "checks-config";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

function connectToUrl(text: string, takesReadToken: boolean): Client {
  const scheme = LOOPBACK.test(URL.parse(`http://${text}`)?.hostname ?? "") ? "http" : "https";
  const url = URL.parse(text.includes("://") ? text : `${scheme}://${text}`);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new UsageError("--url is not usable: expected a Worker's address, such as https://tidemark.you.workers.dev.");
  }
  const isSafe = url.protocol === "https:" || LOOPBACK.test(url.hostname);
  const { ADMIN_TOKEN, READ_TOKEN } = isSafe ? loadVariables() : ({} as Record<string, undefined>);
  return new Client(
    url.origin + url.pathname.replace(/\/+$/, ""),
    ADMIN_TOKEN || (takesReadToken ? READ_TOKEN : undefined),
  );
}

function connectToHolder(holder: Holder, flags: TargetFlags): Client {
  const { url, token, pid, config, simulated } = holder;
  const other = `The instance that uses ${flags.state} (process ${pid})`;
  if (flags.config && resolve(flags.config) !== config) {
    throw new UsageError(`${other} runs ${config}, not this --config. Stop it, or give another --state.`);
  }
  if (flags.simulated && !simulated) throw new UsageError(`${other} reads real networks, so --simulated cannot apply.`);
  if (simulated && !flags.simulated) printError("note: the running instance reads SIMULATED networks.");
  return new Client(url, token);
}

/**
 * Does a command's work against the Worker that the flags mean: a deployed one, the one running here, or one
 * started for the purpose.
 */
export async function withWorker(flags: TargetFlags, access: Access, work: Work): Promise<void> {
  const display = new ProgressDisplay(process.stderr);
  if (flags.url !== undefined) return work({ client: connectToUrl(flags.url, access === "reads-data"), display });
  const found = await claimState(flags.state, access.startsWith("reads"));
  if ("claim" in found) return withOwnWorker(found.claim, flags, display, work);

  const { holder } = found;
  const client = connectToHolder(holder, flags);
  const changed = changedInput(holder);
  if (changed && access === "checks-config") {
    const own = { ...flags, config: holder.config, simulated: holder.simulated, state: temporaryFolder() };
    return withWorker(own, access, work);
  }
  if (changed) {
    const file = relative(".", changed);
    printError(`note: ${file} has changed since the running instance (process ${holder.pid}) read it. Restart that.`);
  }
  return work({ client, display });
}

async function withOwnWorker(claim: Claim, flags: TargetFlags, display: ProgressDisplay, work: Work): Promise<void> {
  const stopped = stopSignal();
  const { Instance } = await import("./local/instance.ts");
  const instance = new Instance(claim, (line) => display.print(line));
  const start = async (interval?: AskedInterval) => {
    // The command prints its own result, so the Worker logs only trouble unless told otherwise.
    const variables = { LOG_LEVEL: "warn", ...loadVariables() };
    const networks = flags.simulated ? "simulated" : "real";
    return (await instance.start({ config: flags.config, variables, interval, networks, onDemand: true })).client;
  };
  try {
    const done = start().then((client) => work({ client, display, restartWithInterval: start }));
    const exitCode = await Promise.race([done.catch(unlessStopped), stopped]);
    if (exitCode === undefined) return;
    display.print("Stopping. What is stored stays, and the next run does the rest.");
    await instance.stop();
    process.exit(exitCode);
  } finally {
    await instance.stop();
  }
}
