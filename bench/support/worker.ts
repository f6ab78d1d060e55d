import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { inspect } from "node:util";
import { retry } from "es-toolkit";
import { bundleWorker } from "../../src/cli/local/bundle.ts";
import { readWorker } from "../../src/cli/local/project.ts";
import { runWorkerd, type Workerd } from "../../src/cli/local/workerd.ts";
import type { Command, CycleRequest } from "../../src/core/commands.ts";
import type { EvmConfig } from "../../src/index.ts";
import type { ActivityReport, CycleReport } from "../../src/server/routes/admin.ts";
import type { Usage } from "./meter.ts";
import { scratchDirectory } from "./scratch.ts";
import { medianMs, until } from "./timing.ts";

export const ADMIN_TOKEN = "the-benchmark-admin-token";

export interface WorkerOptions {
  /** The path of a config file; `configFile` and `evmConfigFile` make one. */
  config: string;
  variables: Record<string, string>;
  /** The `state` of an earlier Worker, to carry on from it. */
  state?: string;
}

/** Saves the code of a config, which can import "tidemark", and gives its path. */
export function configFile(code: string): string {
  const file = join(scratchDirectory(), "bench.config.ts");
  writeFileSync(file, code);
  return file;
}

export function evmConfigFile(sources: readonly EvmConfig[]): string {
  const literal = inspect(sources, { depth: null, maxArrayLength: null, maxStringLength: null });
  return configFile(`import { defineConfig, evm } from "tidemark";
    export default defineConfig({ sources: ${literal}.map(evm) });`);
}

/** With these variables a Worker does only what it is asked, so that no other work runs into a timing. */
export const onDemand = () => ({ ON_DEMAND: randomUUID() });

/** The real Worker in workerd, with D1, R2 and its objects on disk. Hold it with `await using`. No cron ticks. */
export async function startWorker({ config, variables, state = scratchDirectory() }: WorkerOptions) {
  const worker = await readWorker();
  const metered = configFile(`import config from ${JSON.stringify(resolve(config))};
    import { metered } from ${JSON.stringify(join(import.meta.dirname, "meter.ts"))};
    export default metered(config);`);
  const workerd = await runWorkerd(worker, (await bundleWorker(worker.main, metered)).code, {
    stateDirectory: state,
    port: 0,
    inspectorPort: 0,
    variables: { ...worker.vars, ADMIN_TOKEN, LOG_LEVEL: "error", ...variables },
    onLog: console.error,
  });
  return new BenchWorker(workerd, state);
}

export class BenchWorker {
  readonly workerd: Workerd;
  readonly url: string;
  readonly state: string;

  constructor(workerd: Workerd, state: string) {
    this.workerd = workerd;
    this.url = workerd.url;
    this.state = state;
  }

  /** Throws unless the answer is a success, since timing an error would flatter. The token lifts the rate limit. */
  async fetch(path: string, { headers, ...init }: RequestInit = {}): Promise<Response> {
    // In the cloud it is the edge that compresses, after the Worker is done.
    const response = await fetch(this.url + path, {
      ...init,
      headers: { "Accept-Encoding": "identity", Authorization: `Bearer ${ADMIN_TOKEN}`, ...headers },
    });
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response;
  }

  async json<Reply>(path: string, init?: RequestInit): Promise<Reply> {
    return (await this.fetch(path, init)).json();
  }

  post<Reply>(path: string, body: unknown): Promise<Reply> {
    return this.json(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
  }

  /** Waits for the command's work by asking the source itself, since a cycle looks at it less and less often. */
  async applyCommand(source: string, command: Command): Promise<void> {
    const path = `/admin/sources/${source}`;
    const { run } = await this.post<{ run: number }>(`${path}/commands`, { command });
    await until(async () => (await this.json<ActivityReport>(path)).runsSettled >= run);
  }

  /** Runs a cycle, or the steps named, to its end. Throws if a step fails. */
  async cycle(request: CycleRequest = {}): Promise<NonNullable<CycleReport["run"]>> {
    const { cycle } = await this.post<{ cycle: number }>("/admin/run", request);
    // A long step can hold workerd's one thread past its keep-alive timeout, which drops the request that waits.
    const poll = () => retry(() => this.json<CycleReport>(`/admin/cycles/${cycle}`), 2);
    const run = await until(async () => (await poll()).run, 900);
    if (!run.ok) throw new Error(`The cycle failed: ${JSON.stringify(run.steps)}`);
    return run;
  }

  /** The median ms from sending a request to holding its whole answer. */
  latency(path: string, times?: number, init?: RequestInit): Promise<number> {
    return medianMs(async () => (await this.fetch(path, init)).arrayBuffer(), times);
  }

  /** What the Worker asks of D1 during the work. Counting runs most reads twice, which slows work that reads much. */
  async usage(work: () => Promise<unknown>): Promise<Usage> {
    await this.json("/bench/meter", { method: "PUT" });
    await work();
    return this.json("/bench/meter", { method: "DELETE" });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.workerd.stop();
  }
}
