import { attempt } from "es-toolkit";
import { FULL_BUDGET, halve, RETRY_DELAY_MS, shrinkAfter, stepBudget } from "./budget.ts";
import type { CycleContext, CycleStep } from "./cycle.ts";
import type { Runtime } from "./runtime.ts";
import type { CurrentStep, CycleRun } from "./scheduler-state.ts";

/** An alarm that the platform ends, as for CPU or memory, throws nothing, and would hold up every later step for good. */
const MAX_INTERRUPTIONS = 5;

export interface RunHost {
  runtime: Runtime;
  memory: CycleContext["memory"];
  /** How many alarms in a row, before this one, began and never ended. */
  interruptions: number;
  /** Stores a run that is to go on. */
  save(run: CycleRun): void;
  onBegin(step: CycleStep): void;
  onEnd(step: CycleStep, error: string | null): void;
}

function begin({ name }: CycleStep): CurrentStep {
  return { name, startedAtMs: Date.now(), checkpoint: undefined, report: {}, resumeAtMs: 0 };
}

/** The steps that have yet to end. A step whose `skip` throws is among them, and fails with that error. */
function remainingSteps({ runtime, memory }: RunHost, run: CycleRun, steps: readonly CycleStep[]): CycleStep[] {
  return steps.flatMap((step) => {
    if (run.ended.some(({ name }) => name === step.name)) return [];
    const [error, skipped] = attempt(() => step.skip?.(runtime, memory));
    if (error) return [{ name: step.name, run: () => Promise.reject(error) }];
    return skipped ? [] : [step];
  });
}

/** Gives the run's current step one alarm. Returns the run once every step has ended, and until then saves it. */
export async function advanceRun(host: RunHost, run: CycleRun, steps: readonly CycleStep[]): Promise<CycleRun | null> {
  const { runtime, memory, interruptions } = host;
  const [step, next] = remainingSteps(host, run, steps);
  if (!step) return run;
  const current = run.current?.name === step.name ? run.current : begin(step);
  if (current.checkpoint === undefined) host.onBegin(step);

  const { report } = current;
  const { request, startedAtMs, ended: earlier, budgetScale = FULL_BUDGET } = run;
  let error: string | null = null;
  try {
    if (interruptions >= MAX_INTERRUPTIONS) {
      throw new Error(`The runtime ended it ${MAX_INTERRUPTIONS} times in a row: it may need too much CPU or memory.`);
    }
    const budget = stepBudget(runtime.settings, halve(budgetScale, interruptions));
    const context = { runtime, budget, memory, request, startedAtMs, earlier, report };
    const unfinished = await step.run(context, current.checkpoint);
    if (unfinished) {
      const { checkpoint, waitMs = 0 } = unfinished;
      // Inside the `try`, so that a checkpoint which cannot be stored fails its step, with that reason.
      host.save({ ...run, current: { ...current, checkpoint, resumeAtMs: Date.now() + waitMs } });
      return null;
    }
  } catch (thrown) {
    const smaller = shrinkAfter(thrown, budgetScale);
    if (smaller) {
      host.save({ ...run, budgetScale: smaller, current: { ...current, resumeAtMs: Date.now() + RETRY_DELAY_MS } });
      return null;
    }
    error = runtime.describe(thrown);
    runtime.log.warn("Step failed", { step: step.name, error });
  }

  host.onEnd(step, error);
  const seconds = (Date.now() - current.startedAtMs) / 1000;
  const ended = [...earlier, { name: step.name, ok: error === null, seconds, error, report }];
  if (!next) return { ...run, ended };
  host.save({ ...run, ended, current: begin(next) });
  return null;
}
