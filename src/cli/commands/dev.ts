import { setTimeout as sleep } from "node:timers/promises";
import type { Health } from "../../api/routes/health.ts";
import { startInstance } from "../local/instance.ts";
import { loadVariables } from "../local/variables.ts";
import { ProgressDisplay } from "../progress.ts";

export interface DevOptions {
  port: number;
  state: string;
  config: string;
}

const ROUTES = {
  Dashboard: "/",
  Health: "/health",
  Series: "/v1/series",
  Files: "/data/catalogue.json",
  OpenAPI: "/openapi.json",
};

/** Runs until a signal ends it. */
export async function dev(options: DevOptions): Promise<void> {
  const display = new ProgressDisplay(process.stdout);
  const instance = await startInstance({
    ...options,
    variables: loadVariables(),
    onLog: (line) => display.print(line),
  });
  await fetch(`${instance.url}/admin/run`, {
    method: "POST",
    headers: { Authorization: `Bearer ${instance.adminToken}` },
  });

  if (instance.simulated) {
    display.print("No endpoint is set, so this runs on SIMULATED networks and every value is made up.");
    display.print("To index real ones, copy .env.example to .env and fill it in.\n");
  }
  for (const [name, path] of Object.entries(ROUTES)) display.print(`  ${name.padEnd(10)} ${instance.url}${path}`);
  display.print("");

  for (;;) {
    await sleep(500);
    const health = await fetch(`${instance.url}/health`).then((response) => response.json<Health>());
    display.update(health.sources);
    if (health.ok) await sleep(1_500);
  }
}
