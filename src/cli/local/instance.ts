import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { readSettings } from "../../engine/settings.ts";
import { loadConfig } from "./bundle.ts";
import { hasEndpoint, startSimulation } from "./simulation.ts";
import { startWorkerd } from "./workerd.ts";

export interface InstanceOptions {
  config: string;
  state: string;
  port: number;
  variables: Record<string, string>;
  onLog(line: string): void;
}

export interface Instance {
  url: string;
  adminToken: string;
  simulated: boolean;
  stop(): Promise<void>;
}

/** Calls `tick` at the start of every minute, as Cloudflare's cron would; locally nothing else does. */
function everyMinute(tick: () => void): () => void {
  let timer: ReturnType<typeof setTimeout>;
  const arm = () => {
    timer = setTimeout(
      () => {
        tick();
        arm();
      },
      60_100 - (Date.now() % 60_000),
    );
  };
  arm();
  return () => clearTimeout(timer);
}

/** The Worker on this machine with its cron, on simulated networks if no source has an endpoint. */
export async function startInstance({
  config: configFile,
  state,
  port,
  variables,
  onLog,
}: InstanceOptions): Promise<Instance> {
  const config = await loadConfig(configFile);
  const { LOG_FORMAT } = readSettings(variables);
  const simulation = hasEndpoint(config, variables) ? null : await startSimulation(config, variables);
  // With none set, the admin routes stay closed to everyone else.
  const adminToken = variables.ADMIN_TOKEN ?? randomBytes(24).toString("hex");

  const workerd = await startWorkerd({
    configFile,
    stateDirectory: join(state, simulation ? "simulated" : "real"),
    port,
    variables: {
      ...(simulation?.variables ?? { ...variables, SIMULATED: "false" }),
      ADMIN_TOKEN: adminToken,
      LOG_FORMAT: LOG_FORMAT === "auto" && process.stdout.isTTY ? "console" : LOG_FORMAT,
    },
    onLog,
  }).catch(async (error: unknown) => {
    await simulation?.stop();
    throw error;
  });
  const stopCron = everyMinute(() => workerd.tick().catch((error: Error) => onLog(`Cron failed: ${error.message}`)));

  return {
    url: workerd.url,
    adminToken,
    simulated: simulation !== null,
    async stop() {
      stopCron();
      await workerd.stop();
      await simulation?.stop();
    },
  };
}
