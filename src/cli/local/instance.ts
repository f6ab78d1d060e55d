import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import pLimit from "p-limit";
import type { Config } from "../../config.ts";
import { createLogger, type Logger } from "../../core/log.ts";
import { readSettings, type Settings, textVariables, type Variables } from "../../core/settings.ts";
import { formatDuration } from "../../core/time.ts";
import { checkWebhooks } from "../../exports/alerts/variables.ts";
import { Client } from "../client.ts";
import { printError } from "../output.ts";
import { unlessStopped } from "../signals.ts";
import { loadProject } from "./bundle.ts";
import type { Claim, Holder } from "./claim.ts";
import { type Cron, startCron } from "./cron.ts";
import { dataFolder } from "./data-folder.ts";
import { diskProblem } from "./disk.ts";
import { type AskedInterval, chooseInterval } from "./interval.ts";
import { refuseMisspeltEndpoints } from "./misspelt.ts";
import { DEFAULT_CONFIG, readHeadlessWorker, readWorker, wranglerFile } from "./project.ts";
import { whileResponsive } from "./responsive.ts";
import type { Simulation } from "./simulation.ts";
import { bindStore } from "./store-bindings.ts";
import { endpointVariablesOf } from "./variables.ts";
import type { Workerd } from "./workerd.ts";

export interface Launch {
  config: string | undefined;
  /** These override the variables in `wrangler.toml`. */
  variables: Variables;
  /** "either" is simulated when no source has an endpoint. */
  networks: "real" | "simulated" | "either";
  interval?: AskedInterval;
  host?: string;
  port?: number;
  /** The Worker does only what it is asked, and every source may lack its endpoint. */
  onDemand?: boolean;
  /** The cron stays silent until the first cycle is due. */
  waitsForCycle?: boolean;
}

export interface Started {
  /** For visitors. */
  url: string;
  client: Client;
  config: Config;
  settings: Settings;
  simulated: boolean;
  /** A generated token, when a simulation has private routes and no READ_TOKEN is set. */
  readToken: string | undefined;
  /** As the Worker has them. */
  variables: Variables;
  /** The user's files from which the Worker was built and set up. */
  inputs: string[];
}

const randomToken = (): string => randomBytes(24).toString("hex");

function shouldSimulate({ networks }: Launch, { sources }: Config, variables: Record<string, string>): boolean {
  if (networks !== "either") return networks === "simulated";
  const endpoints = endpointVariablesOf(sources);
  if (endpoints.some((name) => variables[name])) return false;
  refuseMisspeltEndpoints(endpoints, variables);
  return true;
}

/** Everything that can be refused is refused here, while an earlier Worker still runs. */
async function prepare(state: string, launch: Launch) {
  const configFile = launch.config ?? DEFAULT_CONFIG;
  const worker = await (launch.onDemand ? readHeadlessWorker(state) : readWorker());
  const { config, bundle } = await loadProject(worker.main, configFile);
  // A local database has no quotas, which makes Paid the nearer plan.
  const variables: Variables = { CLOUDFLARE_PLAN: "paid", ...worker.vars, ...launch.variables };
  const settings = readSettings(variables);
  // The Worker cannot see whether its logs end up on a terminal.
  const isWatched = (launch.onDemand ? process.stderr : process.stdout).isTTY;
  if (settings.LOG_FORMAT === "auto" && isWatched) settings.LOG_FORMAT = "console";
  const simulated = shouldSimulate(launch, config, textVariables(variables));
  if (launch.networks === "real" && !launch.onDemand) {
    for (const source of config.sources) source.checkVariables(variables);
  }
  if (!simulated && !launch.onDemand) checkWebhooks(config, variables);
  const stateDirectory = dataFolder(state, configFile, simulated);
  const interval = chooseInterval(stateDirectory, config, launch.interval);
  if (interval && !launch.interval) {
    printError(
      `note: the data in ${state} is sampled every ${formatDuration(interval)}, as an earlier --interval asked.`,
    );
  }
  const bound = bindStore(worker, config, variables, simulated);
  if (config.store && simulated) printError(`note: simulated data is kept in ${state}, and not in Postgres.`);
  // This checks the URL, and does not connect.
  if (!simulated && !launch.onDemand) config.store?.open(bound.variables);
  return { configFile, config, ...bound, settings, simulated, stateDirectory, bundle, interval };
}

interface Running {
  workerd: Workerd;
  client: Client;
  holder: Omit<Holder, "workerdPid">;
  cron: Cron;
  log: Logger;
}

/** The Worker on this machine, in a state folder that this process holds. */
export class Instance {
  readonly #claim: Claim;
  readonly #onLog: (line: string) => void;
  /** With no ADMIN_TOKEN set, the admin routes stay closed to all but this machine's commands. */
  readonly #tokens = { ADMIN_TOKEN: randomToken(), READ_TOKEN: randomToken() };
  readonly #inTurn = pLimit(1);
  #running: Running | undefined;
  #simulation: Simulation | undefined;

  constructor(claim: Claim, onLog: (line: string) => void) {
    this.#claim = claim;
    this.#onLog = onLog;
  }

  /** Replaces the Worker that is running, if the new one is fit to start. */
  start(launch: Launch): Promise<Started> {
    return this.#inTurn(async () => {
      const builtAtMs = Date.now();
      // Miniflare loads while esbuild, in its own process, builds.
      const [prepared, { runWorkerd }] = await Promise.all([
        prepare(this.#claim.state, launch),
        import("./workerd.ts"),
      ]);
      const { configFile, config, worker, variables, settings, simulated, stateDirectory, bundle } = prepared;
      await this.#stopWorker();
      if (simulated) {
        const { startSimulation } = await import("./simulation.ts");
        this.#simulation = await startSimulation(config, variables, stateDirectory);
      }

      const { host, port = 0, onDemand } = launch;
      const token = settings.ADMIN_TOKEN ?? this.#tokens.ADMIN_TOKEN;
      const isLocked = simulated && !variables.READ_TOKEN && config.sources.some((source) => source.private);
      const readToken = isLocked ? this.#tokens.READ_TOKEN : undefined;
      const { ON_DEMAND: _, ...given } = this.#simulation?.variables ?? variables;

      const log = createLogger(settings, String);
      const checkDisk = () => {
        const problem = diskProblem(this.#claim.state);
        if (problem) log.error(problem, { folder: this.#claim.state });
      };
      checkDisk();
      const workerd = await runWorkerd(worker, bundle.code, {
        stateDirectory,
        host,
        port,
        onLog: this.#onLog,
        onRestart: () => this.#noteRestart(),
        variables: {
          ...given,
          ...(readToken && { READ_TOKEN: readToken }),
          ...(onDemand && { ON_DEMAND: randomToken() }),
          GRID_INTERVAL: String(prepared.interval ?? ""),
          ADMIN_TOKEN: token,
          SIMULATED: String(simulated),
          LOG_FORMAT: settings.LOG_FORMAT,
        },
      });
      const { url } = workerd;
      const client = new Client(url, token);
      const inputs = [".env", wranglerFile(), ...bundle.inputs]
        .filter((file) => !file.includes("node_modules/"))
        .map((file) => resolve(file));
      const build = { config: resolve(configFile), inputs, builtAtMs };
      const holder = { ...build, pid: process.pid, url, token, simulated, onDemand };
      const onError = ({ message }: Error) => log.error("The cron tick failed", { error: message });
      // An on-demand Worker is ticked too: a tick starts no cycle there, but replaces an alarm that was lost.
      const tick = () => workerd.tick().catch(unlessStopped).catch(onError).then(checkDisk);
      const cron = startCron(tick, settings, launch.waitsForCycle);
      this.#running = { workerd, client, holder, cron, log };
      this.#announce(this.#running);
      return { url: workerd.publicUrl, client, config, settings, simulated, readToken, variables: given, inputs };
    });
  }

  /** Lets the steps under way end first. */
  stop(): Promise<void> {
    return this.#inTurn(() => this.#stopWorker());
  }

  #announce({ holder, workerd }: Running, stopping = false): void {
    this.#claim.announce({ ...holder, workerdPid: workerd.pid, stopping });
  }

  #noteRestart(): void {
    if (!this.#running) return;
    this.#announce(this.#running);
    this.#running.log.warn("workerd crashed, and was started again");
  }

  async #stopWorker(): Promise<void> {
    const [running, simulation] = [this.#running, this.#simulation];
    this.#running = this.#simulation = undefined;
    if (running) {
      // npm exits on a signal without waiting for this process, so a new one may start now. This makes it wait.
      this.#announce(running, true);
      // The cron stops first, because a tick would undo the pause.
      const paused = running.cron.stop().then(() => running.client.post("/admin/pause"));
      // Ctrl-C reaches workerd too, so the request may fail. That is safe: a step that is cut short commits nothing.
      await whileResponsive(running.workerd.url, paused).catch(() => {});
      await running.workerd.stop();
    }
    await simulation?.stop();
  }
}
