import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { join } from "node:path";
import { omit } from "es-toolkit";
import { convertV4MiniflareOptions, Log, LogLevel, Miniflare, type MiniflareOptions, Response } from "miniflare";
import { UsageError } from "../errors.ts";
import { STOP_SIGNALS } from "../signals.ts";
import { diskProblem } from "./disk.ts";
import type { WorkerDefinition } from "./project.ts";
import type { PublicProxy } from "./proxy.ts";

const LOOPBACK = "127.0.0.1";

export interface RuntimeOptions {
  /** Where D1, R2 and the objects are kept. */
  stateDirectory: string;
  host?: string;
  /** 0 for any free one. */
  port: number;
  inspectorPort?: number;
  variables: Record<string, unknown>;
  /** Gets each line that the Worker logs. */
  onLog(line: string): void;
  /** Called once Miniflare has replaced a workerd that crashed. */
  onRestart?(): void;
}

export interface Workerd {
  /** workerd's own, on loopback. */
  url: string;
  /** At the host and port that were asked for. */
  publicUrl: string;
  readonly pid: number | undefined;
  miniflare: Miniflare;
  /** What Cloudflare's cron would do. */
  tick(): Promise<void>;
  stop(): Promise<void>;
}

/** Miniflare's signal handlers kill workerd in mid-step, so they are removed for any signal that the caller handles. */
function createMiniflare(options: MiniflareOptions): Miniflare {
  const listening = STOP_SIGNALS.map((signal) => [signal, process.listeners(signal)] as const);
  const miniflare = new Miniflare(options);
  for (const [signal, ours] of listening.filter(([, ours]) => ours.length > 0)) {
    for (const listener of process.listeners(signal)) if (!ours.includes(listener)) process.off(signal, listener);
  }
  return miniflare;
}

/** A variable of the same name would take a binding's place. */
function bindingNames({ d1Databases, r2Buckets, durableObjects, ratelimits }: WorkerDefinition["options"]): string[] {
  return [d1Databases, r2Buckets, durableObjects, ratelimits].flatMap((bindings) => Object.keys(bindings ?? {}));
}

/** A log line of the Worker, as JSON or text. Other lines are workerd's own, which marks harmless ones NOSENTRY. */
const WORKERS_OWN_LINE = /^(\{"time":"|\d{4}-\d\d-\d\dT)/;

function explainListenError(error: NodeJS.ErrnoException, host: string, port: number): Error {
  if (error.code === "ERR_ADDRESS_IN_USE" || error.code === "EADDRINUSE") {
    return new UsageError(`Port ${port} is in use. Choose another with --port.`);
  }
  if (error.syscall !== "listen" && error.syscall !== "getaddrinfo") return error;
  return new UsageError(`Cannot listen at --host ${host}, --port ${port}: ${error.message}`);
}

/** Runs a bundled Worker in workerd, by default on loopback. */
export async function runWorkerd(worker: WorkerDefinition, script: string, options: RuntimeOptions): Promise<Workerd> {
  const { host = LOOPBACK, port, inspectorPort, onLog, onRestart } = options;
  const hasProxy = host !== LOOPBACK;
  const bindings = { ...omit(options.variables, bindingNames(worker.options)), SELF_HOSTED: "true" };
  const serviceBindings = {
    ...(worker.options.serviceBindings as object),
    DISK_CHECK: () => new Response(diskProblem(options.stateDirectory)),
  };
  // Miniflare does not tell which process it started.
  const children: ChildProcess[] = [];
  const noteChild = (message: unknown) => children.push((message as { process: ChildProcess }).process);
  subscribe("child_process", noteChild);

  const miniflare = createMiniflare(
    convertV4MiniflareOptions({
      host: LOOPBACK,
      port: hasProxy ? 0 : port,
      inspectorPort,
      cf: false,
      unsafeHandleRuntimeRestart: onRestart,
      log: new Log(LogLevel.ERROR),
      // Where wrangler looks, given the folder as `--persist-to`.
      resourcePersistencePath: join(options.stateDirectory, "v3"),
      handleStructuredLogs: ({ message }) => {
        if (WORKERS_OWN_LINE.test(message)) onLog(message);
        else if (!message.includes("NOSENTRY")) console.error(message);
      },
      // The bundle holds every module already.
      workers: [
        {
          ...worker.options,
          name: "tidemark",
          modulesRules: undefined,
          modules: true,
          script,
          bindings,
          serviceBindings,
        },
      ],
    }),
  );
  let proxy: PublicProxy | undefined;
  const stop = () => {
    proxy?.close();
    unsubscribe("child_process", noteChild);
    return miniflare.dispose();
  };
  try {
    const url = (await miniflare.ready).origin;
    if (hasProxy) {
      const { openProxy } = await import("./proxy.ts");
      proxy = await openProxy(url, host, port);
    }
    return {
      url,
      publicUrl: proxy?.url ?? url,
      get pid() {
        return children.findLast(({ spawnfile }) => spawnfile.includes("workerd"))?.pid;
      },
      miniflare,
      tick: async () => void (await (await miniflare.getWorker()).scheduled({ cron: "* * * * *" })),
      stop,
    };
  } catch (error) {
    await stop().catch(() => {});
    throw explainListenError(error as NodeJS.ErrnoException, host, port);
  }
}
