import { setTimeout as sleep } from "node:timers/promises";
import { uniq } from "es-toolkit";
import { createLogger } from "../../core/log.ts";
import { BuildError } from "../local/bundle.ts";
import type { Started } from "../local/instance.ts";
import { type ServeFlags, type Server, serve } from "../local/serve.ts";
import { Watcher } from "../local/watch.ts";
import { ProgressDisplay } from "../progress.ts";
import { unlessStopped } from "../signals.ts";

const ROUTES = { Dashboard: "/", Health: "/health", Status: "/v1/status", OpenAPI: "/openapi.json" };

function banner({ url, config, simulated, readToken }: Started): string[] {
  const endpoints = uniq(config.sources.flatMap(({ endpointVariables }) => endpointVariables.slice(0, 1)));
  const warning = [
    "No endpoint is set, so this runs on SIMULATED networks and every value is made up.",
    `To index real ones, set ${endpoints.join(" and ")} in .env (see .env.example).`,
  ];
  return [
    ...(simulated ? warning : []),
    ...Object.entries(ROUTES).map(([name, path]) => `  ${name.padEnd(10)} ${url}${path}`),
    ...(readToken ? [`  Private routes and pages take this bearer token: READ_TOKEN=${readToken}`] : []),
  ];
}

/** Runs until a signal ends it, and reloads when the config, the code or `.env` changes. */
async function develop(server: Server, display: ProgressDisplay): Promise<void> {
  let current: Started | undefined;
  // With JSON logs a program reads the output, so every line must be JSON.
  const wantsJson = () => current?.settings.LOG_FORMAT === "json";
  const say = (line: string) =>
    current && wantsJson() ? createLogger(current.settings, String).info(line.trim()) : display.print(line);

  const watcher = new Watcher(() => {
    say("Reloading.");
    load()
      .catch(unlessStopped)
      .catch((error: Error) => {
        say(`The change was not taken up: ${error.message}`);
        if (error instanceof BuildError) watch(...error.files);
      });
  });

  function watch(...more: string[]): void {
    watcher.watch([...(current?.inputs ?? []), ...more]);
  }

  async function load(): Promise<void> {
    const before = current && banner(current).join();
    current = await server.start();
    display.clear();
    watch();
    if (banner(current).join() !== before) banner(current).forEach(say);
  }

  async function showProgress(): Promise<void> {
    for (;;) {
      await sleep(500);
      // The Worker does not answer during a reload.
      const health = wantsJson() ? null : await current?.client.health().catch(() => null);
      if (health) display.update(health.sources);
      if (health?.ok) await sleep(1_500);
    }
  }

  try {
    await load();
    await Promise.race([server.stopped, showProgress()]);
    say("Stopping. What is stored stays, and the next start does the rest.");
  } finally {
    watcher.watch([]);
  }
}

export function dev(flags: ServeFlags): Promise<void> {
  const display = new ProgressDisplay(process.stdout);
  const onLog = (line: string) => display.print(line);
  return serve(flags, "either", onLog, (server) => develop(server, display));
}
