import { DurableObject } from "cloudflare:workers";
import { trimLog } from "../store/commit-log.ts";
import { transact } from "../store/database.ts";
import { migrate } from "../store/migrate.ts";
import { logRun, type Run } from "../store/run-log.ts";
import type { StepRecord } from "../store/schema.ts";
import { budgetOf } from "./budget.ts";
import { type CycleStep, indexStep } from "./cycle.ts";
import type { Env, Runtime } from "./runtime.ts";
import { floorTo, nowSeconds } from "./time.ts";

export interface CyclePlan {
  /** In order, after the index step. */
  steps: readonly CycleStep[];
  /** The one of `steps` that also runs between cycles: when a back-fill ends, and each minute after it has failed. */
  publish: CycleStep;
}

/** A run of steps, under way. */
interface Pass {
  startedAtMs: number;
  ended: StepRecord[];
  current?: { name: string; startedAtMs: number; carry: unknown; resumeAtMs: number };
}

export interface Agenda {
  /** Cycles are numbered from 1; the one under way, if any, is `finished + 1`. */
  finished: number;
  cycle: (Pass & { trigger: Run["trigger"] }) | null;
  queued: Run["trigger"] | null;
  lastRun: Omit<Run, "number"> | null;
  /** The last scheduled instant that has been served. */
  slot: number;
  /** Publishing outside a cycle's own turn. */
  interlude: Pass | null;
  publish: "wanted" | "failed" | null;
}

const NEW_AGENDA: Agenda = {
  finished: 0,
  cycle: null,
  queued: null,
  lastRun: null,
  slot: 0,
  interlude: null,
  publish: null,
};

/** Owns what spans sources: migrations, and the cycle. Only its alarm runs steps, so cycles cannot overlap. */
export class CoordinatorBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  readonly #plan: CyclePlan;
  #migrating: Promise<string[]> | undefined;

  constructor(ctx: DurableObjectState, runtime: Runtime, plan: CyclePlan) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#plan = plan;
  }

  /** Applies pending migrations once, however many ask at the same time. */
  migrate(): Promise<string[]> {
    this.#migrating ??= migrate(this.#runtime.db).finally(() => {
      this.#migrating = undefined;
    });
    return this.#migrating;
  }

  agenda(): Agenda {
    return { ...NEW_AGENDA, ...this.ctx.storage.kv.get<Agenda>("agenda") };
  }

  /** Cron's call. A slot that passes during a cycle is served by that cycle. */
  async tick(): Promise<void> {
    const { slot, cycle, queued, publish } = this.agenda();
    const latest = this.#latestSlot();
    if (latest > slot) this.#note({ slot: latest, queued: queued ?? (cycle ? null : "schedule") });
    if (publish === "failed") this.#note({ publish: "wanted" });
    await this.#arm();
  }

  /** Starts a cycle, or queues one behind the cycle under way. Returns the number that it will have. */
  async requestCycle(): Promise<number> {
    const { finished, cycle } = this.#note({ queued: "request", slot: this.#latestSlot() });
    // A cycle that is waiting for one source must not make another wait for its retry.
    if (cycle)
      await Promise.all(this.#runtime.sources.map((source) => this.#runtime.objectOf(source).retry(source.id)));
    await this.#arm();
    return finished + (cycle ? 2 : 1);
  }

  async backfillFinished(): Promise<void> {
    this.#note({ publish: "wanted" });
    await this.#arm();
  }

  override async alarm(): Promise<void> {
    const { cycle, interlude } = this.#startWhatIsDue();
    if (interlude) {
      const pass = await this.#advance(interlude, [this.#plan.publish]);
      this.#note({ interlude: pass.current ? pass : null });
    } else if (cycle) {
      const pass = { ...cycle, ...(await this.#advance(cycle, [indexStep, ...this.#plan.steps])) };
      if (pass.current) this.#note({ cycle: pass });
      else await this.#finish(pass);
    }
    await this.#arm();
  }

  #latestSlot(): number {
    const { CYCLE_EVERY, CYCLE_OFFSET } = this.#runtime.settings;
    return floorTo(nowSeconds() - CYCLE_OFFSET, CYCLE_EVERY) + CYCLE_OFFSET;
  }

  #startWhatIsDue(): Agenda {
    const { cycle, queued } = this.agenda();
    const pass: Pass = { startedAtMs: Date.now(), ended: [] };
    if (!cycle && queued) return this.#note({ cycle: { ...pass, trigger: queued }, queued: null });
    return this.#mayPublish() ? this.#note({ interlude: pass }) : this.agenda();
  }

  /** Between cycles, or while one waits for a source whose delay should hold back no other's files. */
  #mayPublish(): boolean {
    const { cycle, interlude, publish } = this.agenda();
    return publish === "wanted" && !interlude && (!cycle || cycle.current?.name === indexStep.name);
  }

  /** Gives the pass's current step one turn. The result has no `current` once every step has ended. */
  async #advance(pass: Pass, plan: readonly CycleStep[]): Promise<Pass> {
    const runtime = this.#runtime;
    const [step, next] = plan.filter(
      (step) => !pass.ended.some(({ name }) => name === step.name) && !step.skip?.(runtime),
    );
    if (!step) return { ...pass, current: undefined };
    const begin = (name: string) => ({ name, startedAtMs: Date.now(), carry: undefined, resumeAtMs: 0 });
    const current = pass.current?.name === step.name ? pass.current : begin(step.name);
    const publishing = step === this.#plan.publish;
    if (publishing && current.carry === undefined) this.#note({ publish: null });

    let error: string | null = null;
    try {
      const budget = budgetOf(runtime.settings);
      const context = { runtime, budget, memory: this.ctx.storage.kv, startedAtMs: pass.startedAtMs };
      const rest = await step.run({ ...context, earlier: pass.ended }, current.carry);
      if (rest)
        return { ...pass, current: { ...current, carry: rest.carry, resumeAtMs: Date.now() + (rest.waitMs ?? 0) } };
    } catch (thrown) {
      error = runtime.describe(thrown);
      runtime.log.warn("Step failed", { step: step.name, error });
      if (publishing) this.#note({ publish: this.agenda().publish ?? "failed" });
    }
    const record = { name: step.name, ok: error === null, seconds: (Date.now() - current.startedAtMs) / 1000, error };
    return { ...pass, ended: [...pass.ended, record], current: next && begin(next.name) };
  }

  async #finish({ trigger, startedAtMs, ended: steps }: NonNullable<Agenda["cycle"]>): Promise<void> {
    const runtime = this.#runtime;
    const failed = steps.filter(({ ok }) => !ok).map(({ name }) => name);
    const startedAt = Math.floor(startedAtMs / 1000);
    const run = { trigger, startedAt, endedAt: nowSeconds(), ok: failed.length === 0, steps };
    try {
      await transact(runtime.db, [...logRun(runtime.db, run), trimLog(runtime.db)]);
    } catch (error) {
      runtime.log.warn("The cycle could not be logged", { error: runtime.describe(error) });
    }
    runtime.log.info("Cycle finished", { ok: run.ok, seconds: (Date.now() - startedAtMs) / 1000, failed });
    this.#note({ cycle: null, lastRun: run, finished: this.agenda().finished + 1 });
  }

  async #arm(): Promise<void> {
    const { cycle, interlude, queued } = this.agenda();
    const pass = interlude ?? cycle;
    if (!pass && !queued && !this.#mayPublish()) return;
    const resumeAtMs = this.#mayPublish() ? 0 : (pass?.current?.resumeAtMs ?? 0);
    await this.ctx.storage.setAlarm(Math.max(Date.now(), resumeAtMs));
  }

  #note(news: Partial<Agenda>): Agenda {
    const agenda = { ...this.agenda(), ...news };
    this.ctx.storage.kv.put("agenda", agenda);
    return agenda;
  }
}
