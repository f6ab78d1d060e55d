import { convertV4MiniflareOptions, Log, LogLevel, Miniflare } from "miniflare";
import { bundleWorker } from "./bundle.ts";

export interface WorkerdOptions {
  configFile: string;
  /** Where D1, R2 and the objects are kept. */
  stateDirectory: string;
  /** 0 for any free one. */
  port: number;
  variables: Record<string, string>;
  /** Gets each line that the Worker logs. */
  onLog(line: string): void;
}

export interface Workerd {
  url: string;
  miniflare: Miniflare;
  /** What Cloudflare's cron would do. */
  tick(): Promise<void>;
  stop(): Promise<void>;
}

/** Runs the Worker of `wrangler.toml` in workerd, on loopback. */
export async function startWorkerd({
  configFile,
  stateDirectory,
  port,
  variables,
  onLog,
}: WorkerdOptions): Promise<Workerd> {
  Object.assign(process.env, {
    WRANGLER_SEND_METRICS: "false",
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
    // Wrangler would expand `$` in the values; we have read `.env` ourselves.
    CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV: "false",
  });
  const { unstable_getMiniflareWorkerOptions } = await import("wrangler");
  const { main = "", workerOptions } = unstable_getMiniflareWorkerOptions("wrangler.toml");
  const { DB, FILES, SOURCES, COORDINATOR, ...bindings } = variables;

  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: "127.0.0.1",
      port,
      cf: false,
      log: new Log(LogLevel.WARN),
      resourcePersistencePath: stateDirectory,
      handleStructuredLogs: ({ message }) => onLog(message),
      workers: [
        {
          ...workerOptions,
          name: "tidemark",
          // The bundle holds everything already.
          modulesRules: undefined,
          modules: true,
          script: await bundleWorker(main, configFile),
          bindings: { ...(workerOptions.bindings as Record<string, string>), ...bindings },
        },
      ],
    }),
  );
  const url = await miniflare.ready.catch(async (error: unknown) => {
    await miniflare.dispose().catch(() => {});
    throw error;
  });
  return {
    url: url.origin,
    miniflare,
    tick: async () => void (await (await miniflare.getWorker()).scheduled({ cron: "* * * * *" })),
    stop: () => miniflare.dispose(),
  };
}
