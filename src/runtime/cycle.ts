import type { CycleRequest } from "../core/commands.ts";
import type { Budget } from "../core/meter.ts";
import type { StepRecord } from "../store/schema.ts";
import { checkHealth } from "./health.ts";
import type { Runtime } from "./runtime.ts";

/**
 * One step of the cycle. It fails by throwing, which stops neither the next step nor the next cycle.
 *
 * @example
 * const notify: CycleStep = {
 *   name: "notify",
 *   skip: ({ env }) => !env.NOTIFY_URL,
 *   async run({ runtime }) {
 *     await fetch(String(runtime.env.NOTIFY_URL), { method: "POST" });
 *   },
 * };
 */
export interface CycleStep<Checkpoint = unknown> {
  readonly name: string;
  /** Leaves the step out, as when the service that it feeds is not set up. */
  skip?(runtime: Runtime, memory: CycleContext["memory"]): boolean;
  /** Does one alarm's worth. It is called again, with what it returned as `checkpoint`, until it returns nothing. */
  run(context: CycleContext, checkpoint: Checkpoint | undefined): Promise<Unfinished<Checkpoint> | undefined>;
}

export interface Unfinished<Checkpoint> {
  /** Kept in the coordinator's storage, so the step survives an eviction. It must stay well under 2 MB. */
  checkpoint: Checkpoint;
  waitMs?: number;
}

export interface CycleContext {
  runtime: Runtime;
  budget: Budget;
  /** The coordinator's own storage, for what a step keeps from one cycle to the next. */
  memory: Pick<SyncKvStorage, "get" | "put">;
  request: CycleRequest;
  startedAtMs: number;
  /** The steps of this cycle that have ended. */
  earlier: readonly StepRecord[];
  /** Counts for the run log, which the step adds to. They last from one of its alarms to the next. */
  report: StepRecord["report"];
}

/** A step that was asked for alone needs no deadline: no later step waits for it, and whoever asked wants its end. */
export const isOnlyStep = (request: CycleRequest): boolean => request.steps?.length === 1;

/** A long first sync must not keep the files and the heartbeat waiting for ever. */
export const INDEX_DEADLINE_MS = 10 * 60_000;

/** Has every source retry what failed, and waits until each is caught up, failing, or out of time. */
export const indexStep: CycleStep<number[]> = {
  name: "index",
  async run({ runtime, request, startedAtMs }, checkpoint) {
    const sources = runtime.sources.filter(({ id }) => request.sources?.includes(id) ?? true);
    const runs =
      checkpoint ??
      (await Promise.all(sources.map((source) => runtime.objectOf(source).retry(source.id, request.scope))));
    const activities = await Promise.all(sources.map((source) => runtime.objectOf(source).activity()));
    const busy = activities.map(({ runsSettled }, index) => runsSettled < (runs[index] ?? 0));

    const waitedMs = Date.now() - startedAtMs;
    if (busy.includes(true) && (isOnlyStep(request) || waitedMs < INDEX_DEADLINE_MS)) {
      return { checkpoint: runs, waitMs: Math.min(5_000, 50 + waitedMs / 20) };
    }
    const problems = sources.flatMap(({ id }, index) => {
      const problem = activities[index]?.problem ?? (busy[index] ? "still catching up" : null);
      return problem ? [`${id}: ${problem}`] : [];
    });
    if (problems.length > 0) throw new Error(problems.join("; "));
    return undefined;
  },
};

export const healthStep: CycleStep = {
  name: "health",
  async run({ runtime }) {
    const unhealthy = (await checkHealth(runtime, runtime.sources)).filter(({ ok }) => !ok);
    if (unhealthy.length > 0) throw new Error(unhealthy.map(({ id, reason }) => `${id}: ${reason}`).join("; "));
    return undefined;
  },
};
