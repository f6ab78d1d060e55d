import { DurableObject } from "cloudflare:workers";
import { isEqual } from "es-toolkit";
import type { CycleRequest } from "../core/commands.ts";
import { floorTo, nowSeconds } from "../core/time.ts";
import { trimLog } from "../store/commit-log.ts";
import { logRun } from "../store/run-log.ts";
import { type Agenda, NEW_AGENDA, type Order, type Pass } from "./agenda.ts";
import { setAlarm } from "./alarm.ts";
import { budgetOf } from "./budget.ts";
import { type CycleStep, indexStep } from "./cycle.ts";
import { halved, RESPITE_MS, shrunkBy, UNSHRUNK } from "./limits.ts";
import type { Env, Runtime } from "./runtime.ts";

export interface CyclePlan {
  /** In order, after the index step. */
  steps: readonly CycleStep[];
  /** The one of `steps` that also runs between cycles: when a back-fill ends, and each minute after it has failed. */
  publish: CycleStep;
}

const RECENT_CYCLES = 8;

/** A turn that the runtime ends, as for CPU or memory, throws nothing, and would hold up every later step for good. */
const MAX_CUT_SHORT = 5;

/** Owns what spans sources: migrations, and the cycle. Only its alarm runs steps, so cycles cannot overlap. */
export class CoordinatorBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  readonly #plan: CyclePlan;
  #migrating: Promise<string[]> | undefined;
  #working: Promise<void> | undefined;
  #paused = false;

  constructor(ctx: DurableObjectState, runtime: Runtime, plan: CyclePlan) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#plan = plan;
  }

  /** Applies pending migrations once, however many ask at the same time. */
  migrate(): Promise<string[]> {
    this.#migrating ??= this.#runtime.store.migrate().finally(() => {
      this.#migrating = undefined;
    });
    return this.#migrating;
  }

  agenda(): Agenda {
    return { ...NEW_AGENDA, ...this.ctx.storage.kv.get<Agenda>("agenda") };
  }

  /** Cron's call. A slot that passes during a whole cycle is served by that cycle. */
  async tick(): Promise<void> {
    this.#paused = false;
    const { slot, cycle, publish } = this.agenda();
    const latest = this.#latestSlot();
    // On demand, a tick only makes up for a lost alarm.
    if (latest > slot && this.#runtime.onDemand === null) {
      if (!isEqual(cycle?.request, {})) this.#enqueue("schedule", {});
      this.#note({ slot: latest });
    }
    if (publish === "failed") this.#note({ publish: "wanted" });
    await this.#arm();
  }

  /** Starts a cycle, or queues one behind the cycle under way. Returns the number that it will have. */
  async requestCycle(request: CycleRequest = {}): Promise<number> {
    const runtime = this.#runtime;
    this.#paused = false;
    // A Worker started for one command does not pick up what an earlier one left half done.
    if (!this.#mayWork()) this.#note({ cycle: null, queued: [], interlude: null, askedUnder: runtime.onDemand });

    const number = this.#enqueue("request", request);
    if (isEqual(request, {})) {
      // A cycle that is waiting for one source must not make another wait for its retry.
      if (this.#note({ slot: this.#latestSlot() }).cycle) {
        await Promise.all(runtime.sources.map((source) => runtime.objectOf(source).retry(source.id)));
      }
    }
    await this.#arm();
    return number;
  }

  async backfillFinished(): Promise<void> {
    const { cycle } = this.#note({ publish: "wanted" });
    // By now the index step looks at the sources only every few seconds.
    if (cycle?.current?.name === indexStep.name) {
      this.#note({ cycle: { ...cycle, current: { ...cycle.current, resumeAtMs: 0 } } });
    }
    await this.#arm();
  }

  /** Returns once the turn under way has ended. No other begins before the next tick or request. */
  async pause(): Promise<void> {
    this.#paused = true;
    await this.#working;
  }

  override async alarm(): Promise<void> {
    if (this.#paused || !this.#mayWork()) return;
    this.#working = this.#work();
    await this.#working;
    await this.#arm();
  }

  #mayWork(): boolean {
    const { onDemand } = this.#runtime;
    return onDemand === null || onDemand === this.agenda().askedUnder;
  }

  async #work(): Promise<void> {
    const { cycle, interlude, cutShort } = this.#startWhatIsDue();
    this.#note({ cutShort: cutShort + 1 });
    if (interlude) {
      const pass = await this.#advance(interlude, [this.#plan.publish]);
      this.#note({ interlude: pass.current ? pass : null });
    } else if (cycle) {
      const steps = [indexStep, ...this.#plan.steps].filter(({ name }) => cycle.request.steps?.includes(name) ?? true);
      const pass = { ...cycle, ...(await this.#advance(cycle, steps)) };
      if (pass.current) this.#note({ cycle: pass });
      else await this.#finish(pass);
    }
    this.#note({ cutShort: 0 });
  }

  #latestSlot(): number {
    const { CYCLE_EVERY, CYCLE_OFFSET } = this.#runtime.settings;
    return floorTo(nowSeconds() - CYCLE_OFFSET, CYCLE_EVERY) + CYCLE_OFFSET;
  }

  /** Any number of like requests during a cycle queue one more. */
  #enqueue(trigger: Order["trigger"], request: CycleRequest): number {
    const { finished, cycle, queued } = this.agenda();
    const alike = queued.find((order) => isEqual(order.request, request));
    if (alike) return alike.number;
    const number = ((queued.at(-1) ?? cycle)?.number ?? finished) + 1;
    this.#note({ queued: [...queued, { number, trigger, request }] });
    return number;
  }

  #startWhatIsDue(): Agenda {
    const { cycle, queued } = this.agenda();
    const pass: Pass = { request: {}, startedAtMs: Date.now(), ended: [] };
    if (!cycle && queued[0]) return this.#note({ cycle: { ...pass, ...queued[0] }, queued: queued.slice(1) });
    return this.#mayPublish() ? this.#note({ interlude: pass }) : this.agenda();
  }

  /** Between cycles, or while one waits for a source whose delay should hold back no other's files. */
  #mayPublish(): boolean {
    const { cycle, interlude, publish } = this.agenda();
    if (this.#runtime.onDemand !== null) return false;
    return publish === "wanted" && !interlude && (!cycle || cycle.current?.name === indexStep.name);
  }

  /** Gives the pass's current step one turn. The result has no `current` once every step has ended. */
  async #advance(pass: Pass, plan: readonly CycleStep[]): Promise<Pass> {
    const runtime = this.#runtime;
    const [step, next] = plan.filter(
      (step) => !pass.ended.some(({ name }) => name === step.name) && !step.skip?.(runtime),
    );
    if (!step) return { ...pass, current: undefined };
    const begin = (name: string) => ({ name, startedAtMs: Date.now(), carry: undefined, report: {}, resumeAtMs: 0 });
    const current = pass.current?.name === step.name ? pass.current : begin(step.name);
    const publishing = step === this.#plan.publish;
    if (publishing && current.carry === undefined) this.#note({ publish: null });

    const { report } = current;
    const { request, startedAtMs, ended: earlier, shrinkage = UNSHRUNK } = pass;
    // This turn is among them.
    const cutShort = this.agenda().cutShort - 1;
    let error: string | null = null;
    try {
      if (cutShort >= MAX_CUT_SHORT) {
        throw new Error(`The runtime ended it ${MAX_CUT_SHORT} times in a row: it may need too much CPU or memory.`);
      }
      const budget = budgetOf(runtime.settings, halved(shrinkage, cutShort));
      const context = { runtime, budget, memory: this.ctx.storage.kv };
      const rest = await step.run({ ...context, request, startedAtMs, earlier, report }, current.carry);
      if (rest) {
        return { ...pass, current: { ...current, carry: rest.carry, resumeAtMs: Date.now() + (rest.waitMs ?? 0) } };
      }
    } catch (thrown) {
      error = runtime.describe(thrown);
      const smaller = shrunkBy(error, shrinkage);
      if (smaller) return { ...pass, shrinkage: smaller, current: { ...current, resumeAtMs: Date.now() + RESPITE_MS } };
      runtime.log.warn("Step failed", { step: step.name, error });
      if (publishing) this.#note({ publish: this.agenda().publish ?? "failed" });
    }
    const seconds = (Date.now() - current.startedAtMs) / 1000;
    const record = { name: step.name, ok: error === null, seconds, error, report };
    return { ...pass, ended: [...pass.ended, record], current: next && begin(next.name) };
  }

  async #finish({ number, trigger, startedAtMs, ended: steps }: Pass & Order): Promise<void> {
    const runtime = this.#runtime;
    const failed = steps.filter(({ ok }) => !ok).map(({ name }) => name);
    const startedAt = Math.floor(startedAtMs / 1000);
    const run = { trigger, startedAt, endedAt: nowSeconds(), ok: failed.length === 0, steps };
    try {
      await runtime.store.write([...logRun(run), trimLog()]);
    } catch (error) {
      runtime.log.warn("The cycle could not be logged", { error: runtime.describe(error) });
    }
    runtime.log.info("Cycle finished", { ok: run.ok, seconds: (Date.now() - startedAtMs) / 1000, failed });
    const recent = [{ number, ...run }, ...this.agenda().recent].slice(0, RECENT_CYCLES);
    this.#note({ cycle: null, recent, finished: number });
  }

  async #arm(): Promise<void> {
    const { cycle, interlude, queued } = this.agenda();
    const pass = interlude ?? cycle;
    if (!pass && queued.length === 0 && !this.#mayPublish()) return;
    const resumeAtMs = this.#mayPublish() ? 0 : (pass?.current?.resumeAtMs ?? 0);
    await setAlarm(this.ctx.storage, resumeAtMs);
  }

  #note(news: Partial<Agenda>): Agenda {
    const agenda = { ...this.agenda(), ...news };
    this.ctx.storage.kv.put("agenda", agenda);
    return agenda;
  }
}
