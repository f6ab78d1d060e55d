import { pickBy } from "es-toolkit";
import { messageOf } from "../../core/errors.ts";
import { createLogger } from "../../core/log.ts";
import { type Variables, wholeNumber } from "../../core/settings.ts";
import { delay, duration } from "../../core/time.ts";
import { UsageError } from "../errors.ts";
import { concurrency, gridInterval, parseFlag } from "../flags.ts";
import { dashboardFolder } from "../package.ts";
import { stopSignal, unlessStopped } from "../signals.ts";
import { claimState } from "./claim.ts";
import { Instance, type Launch, type Started } from "./instance.ts";
import { loadVariables } from "./variables.ts";

export interface ServeFlags {
  state: string;
  config?: string;
  host: string;
  port?: string;
  every?: string;
  offset?: string;
  interval?: string;
  maxLag?: string;
  concurrency?: string;
  dune: boolean;
  runNow: boolean;
  migrate: boolean;
}

export interface Server {
  /** Also restarts, on the config and settings as they are now. */
  start(): Promise<Started>;
  stopped: Promise<unknown>;
}

/** The Worker's settings, of which each flag overrides one. */
function readVariables(flags: ServeFlags): Variables {
  const every = parseFlag("--every", duration, flags.every);
  const offset = parseFlag("--offset", delay, flags.offset);
  if (every && offset && offset >= every) throw new UsageError("--offset must be shorter than --every.");
  const overrides = {
    CYCLE_EVERY: every && flags.every,
    CYCLE_OFFSET: flags.offset,
    MAX_LAG: parseFlag("--max-lag", duration, flags.maxLag) && flags.maxLag,
    RPC_CONCURRENCY: parseFlag("--concurrency", concurrency, flags.concurrency),
    SELF_MIGRATE: flags.migrate ? undefined : "false",
    DUNE_API_KEY: flags.dune ? undefined : "",
  };
  return { ...loadVariables(), ...pickBy(overrides, (value) => value !== undefined) };
}

/** A failure does not stop the Worker, which serves the published files without a database. */
async function migrate({ client, settings }: Started): Promise<void> {
  try {
    await client.post("/admin/migrate").catch(unlessStopped);
  } catch (error) {
    const log = createLogger(settings, String);
    log.error("The database cannot be used, so only the published files are served", { error: messageOf(error) });
  }
}

async function warnBeforeFirstSync({ client, config, settings, variables }: Started): Promise<void> {
  for (const source of config.sources.filter(({ preflight }) => preflight)) {
    const health = (await client.health()).sources.find(({ id }) => id === source.id);
    const warning = health?.through ? undefined : await source.preflight?.(variables);
    if (warning) createLogger(settings, String).warn(warning, { source: source.id });
  }
}

/** What `dev` and `schedule` share: holds the state folder, calls `use` with a server, and then stops the Worker. */
export async function serve(
  flags: ServeFlags,
  networks: Launch["networks"],
  onLog: (line: string) => void,
  use: (server: Server) => Promise<void>,
): Promise<void> {
  const stopped = stopSignal();
  let port = parseFlag("--port", wholeNumber(0, 65_535), flags.port) ?? 8787;
  const seconds = parseFlag("--interval", gridInterval, flags.interval);
  const interval = seconds ? { seconds, persists: true } : undefined;
  const found = await Promise.race([claimState(flags.state, false), stopped.then(() => null)]);
  if (!found) return;
  if ("holder" in found) {
    const { url, pid } = found.holder;
    throw new UsageError(`${flags.state} is in use by ${url} (process ${pid}). Stop that, or give another --state.`);
  }
  const instance = new Instance(found.claim, onLog);

  async function start(): Promise<Started> {
    const variables = readVariables(flags);
    await dashboardFolder();
    const started = await instance.start({
      config: flags.config,
      host: flags.host,
      port,
      interval,
      variables,
      networks,
      waitsForCycle: !flags.runNow,
    });
    // A reload keeps the address, even one that was chosen by chance.
    port = Number(new URL(started.url).port || 80);
    if (started.settings.SELF_MIGRATE) await migrate(started);
    if (!started.simulated) await warnBeforeFirstSync(started);
    if (flags.runNow) await started.client.post("/admin/run");
    return started;
  }

  try {
    await use({ start, stopped }).catch(unlessStopped);
  } finally {
    await instance.stop();
  }
}
