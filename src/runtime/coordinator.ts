import { DurableObject } from "cloudflare:workers";
import { isEqual } from "es-toolkit";
import type { CycleRequest } from "../core/commands.ts";
import { floorTo, NEVER, nowSeconds } from "../core/time.ts";
import { uploadTime } from "../core/version.ts";
import { applySchema, type SchemaOptions } from "../store/apply-schema.ts";
import { takeOverArchive } from "../store/archive/ownership.ts";
import { trimLog } from "../store/commit-log.ts";
import { isRestoring, refuseWhileRestoring } from "../store/restoring.ts";
import { logRun } from "../store/run-log.ts";
import { setAlarm } from "./alarm.ts";
import { type CycleStep, indexStep } from "./cycle.ts";
import { advanceRun, type RunHost } from "./cycle-run.ts";
import type { CoordinatorApi } from "./objects.ts";
import { ON_DEMAND_KEY, OnDemand } from "./on-demand.ts";
import { planWarning } from "./quotas.ts";
import type { Env, Runtime } from "./runtime.ts";
import {
  type CycleRun,
  loadSchedulerState,
  migrateSchedulerState,
  type QueuedCycle,
  SCHEDULER_KEY,
  type SchedulerState,
  saveSchedulerState,
} from "./scheduler-state.ts";

export interface CyclePlan {
  /** In order, after the index step. */
  steps: readonly CycleStep[];
  /** The one of `steps` that also runs between cycles: when a back-fill ends, and each minute after it has failed. */
  publish: CycleStep;
}

const RECENT_CYCLES = 8;

/** The coordinator's own keys in its storage. All others belong to the cycle's steps, and are backed up. */
const OWN_KEYS = [SCHEDULER_KEY, ON_DEMAND_KEY];

/** Owns what spans sources: migrations, and the cycle. Only its alarm runs steps, so cycles cannot overlap. */
export class CoordinatorBase extends DurableObject<Env> implements CoordinatorApi {
  readonly #runtime: Runtime;
  readonly #plan: CyclePlan;
  readonly #onDemand: OnDemand;
  #migrating: Promise<string[]> | undefined;
  #working: Promise<void> | undefined;
  #paused = false;

  constructor(ctx: DurableObjectState, runtime: Runtime, plan: CyclePlan) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#plan = plan;
    this.#onDemand = new OnDemand(runtime.env, ctx.storage.kv);
    migrateSchedulerState(ctx.storage.kv);
  }

  migrate(options?: SchemaOptions): Promise<string[]> {
    this.#migrating ??= this.#migrate(options).finally(() => {
      this.#migrating = undefined;
    });
    return this.#migrating;
  }

  async #migrate(options?: SchemaOptions): Promise<string[]> {
    const { store, sources } = this.#runtime;
    refuseWhileRestoring(await store.inspect());
    const applied = await applySchema(store, sources, options);
    for (const source of sources) await takeOverArchive(this.env.FILES, source);
    return applied;
  }

  schedulerState(): SchedulerState {
    return loadSchedulerState(this.ctx.storage.kv);
  }

  async tick(): Promise<void> {
    this.#paused = false;
    // A restore holds the cycle for good, but its database may have been replaced or rewound since.
    const isAbandoned = this.schedulerState().heldUntil === NEVER && !isRestoring(await this.#runtime.store.inspect());
    if (isAbandoned) this.#update({ heldUntil: 0 });
    const { lastScheduledAt, firstScheduledAt, cycle, publish } = this.schedulerState();
    const scheduledAt = this.#latestScheduledAt();
    // A Worker that was started for one command schedules no cycles, so there a tick only replaces a lost alarm.
    if (scheduledAt > lastScheduledAt && !this.#onDemand.isOn) {
      if (!isEqual(cycle?.request, {})) this.#enqueue("schedule", {});
      this.#update({ lastScheduledAt: scheduledAt, firstScheduledAt: firstScheduledAt ?? nowSeconds() });
    }
    if (publish === "failed") this.#update({ publish: "wanted" });
    await this.#scheduleAlarm();
  }

  async requestCycle(request: CycleRequest = {}): Promise<number> {
    const runtime = this.#runtime;
    this.#paused = false;
    if (this.#onDemand.isLeftOver) this.#update({ cycle: null, queued: [], publishRun: null, interruptions: null });
    this.#onDemand.noteRequest();

    const number = this.#enqueue("request", request);
    if (isEqual(request, {})) {
      const { cycle } = this.#update({ lastScheduledAt: this.#latestScheduledAt() });
      // The cycle under way may be waiting for one slow source, and the others should not wait as long for their retry.
      if (cycle) await Promise.all(runtime.sources.map((source) => runtime.objectOf(source).retry(source.id)));
    }
    await this.#scheduleAlarm();
    return number;
  }

  async backfillFinished(): Promise<void> {
    const { cycle } = this.#update({ publish: "wanted" });
    // After a long wait the index step looks at the sources only every few seconds, so have it look now.
    if (cycle?.current?.name === indexStep.name) {
      this.#update({ cycle: { ...cycle, current: { ...cycle.current, resumeAtMs: 0 } } });
    }
    await this.#scheduleAlarm();
  }

  async pause(): Promise<void> {
    this.#paused = true;
    await this.#working;
  }

  async hold(until: number): Promise<void> {
    // A backup that fails on a restore under way must not end that restore's hold.
    if (this.schedulerState().heldUntil === NEVER && isRestoring(await this.#runtime.store.inspect())) return;
    this.#update({ heldUntil: until });
    await this.#working;
    await this.#scheduleAlarm();
  }

  exportMemory(): string {
    return JSON.stringify([...this.ctx.storage.kv.list()].filter(([key]) => !OWN_KEYS.includes(key)));
  }

  importMemory(json: string): void {
    const { kv } = this.ctx.storage;
    for (const [key] of JSON.parse(this.exportMemory())) kv.delete(key);
    for (const [key, value] of JSON.parse(json)) kv.put(key, value);
    // What is under way was begun on other data. The restored files may be old, so the next tick publishes them again.
    const { cycle } = this.schedulerState();
    const anew = cycle && { ...cycle, startedAtMs: Date.now(), ended: [], current: undefined };
    this.#update({ cycle: anew, publishRun: null, publish: "failed", publishFailures: null });
  }

  override async alarm(): Promise<void> {
    if (this.#paused || this.#onDemand.isLeftOver) return;
    if (this.schedulerState().heldUntil > nowSeconds()) return this.#scheduleAlarm();
    const uploadedAt = uploadTime(this.env);
    const { interruptions } = this.#startWhatIsDue();
    // A deploy ends the alarm under way too, which says nothing about the step.
    const count = interruptions?.uploadedAt === uploadedAt ? interruptions.count : 0;
    this.#update({ interruptions: { count: count + 1, uploadedAt } });
    this.#working = this.#work(count).finally(() => this.#update({ interruptions: null }));
    await this.#working;
    await this.#scheduleAlarm();
  }

  async #work(interruptions: number): Promise<void> {
    const { cycle, publishRun } = this.schedulerState();
    if (publishRun) {
      const host = this.#runHost(interruptions, (run) => this.#update({ publishRun: run }));
      if (await advanceRun(host, publishRun, [this.#plan.publish])) this.#update({ publishRun: null });
    } else if (cycle) {
      const host = this.#runHost(interruptions, (run) => this.#update({ cycle: { ...cycle, ...run } }));
      const steps = [indexStep, ...this.#plan.steps].filter(({ name }) => cycle.request.steps?.includes(name) ?? true);
      const finished = await advanceRun(host, cycle, steps);
      if (finished) await this.#finish({ ...cycle, ...finished });
    }
  }

  #runHost(interruptions: number, save: RunHost["save"]): RunHost {
    return {
      runtime: this.#runtime,
      memory: this.ctx.storage.kv,
      interruptions,
      save,
      onBegin: (step) => {
        if (step === this.#plan.publish) this.#update({ publish: null });
      },
      onEnd: (step, error) => {
        if (step === this.#plan.publish) this.#publicationEnded(error);
      },
    };
  }

  #publicationEnded(error: string | null): void {
    const { publish, publishFailures } = this.schedulerState();
    if (error !== null) {
      const count = (publishFailures?.count ?? 0) + 1;
      this.#update({ publish: publish ?? "failed", publishFailures: { count, error } });
    } else if (publishFailures) {
      this.#update({ publishFailures: null });
    }
  }

  #latestScheduledAt(): number {
    const { CYCLE_EVERY, CYCLE_OFFSET } = this.#runtime.settings;
    return floorTo(nowSeconds() - CYCLE_OFFSET, CYCLE_EVERY) + CYCLE_OFFSET;
  }

  /** Any number of equal requests during a cycle queue one more cycle. */
  #enqueue(trigger: QueuedCycle["trigger"], request: CycleRequest): number {
    const { finished, cycle, queued } = this.schedulerState();
    const same = queued.find((waiting) => isEqual(waiting.request, request));
    if (same) return same.number;
    const number = ((queued.at(-1) ?? cycle)?.number ?? finished) + 1;
    this.#update({ queued: [...queued, { number, trigger, request }] });
    return number;
  }

  #startWhatIsDue(): SchedulerState {
    const { cycle, queued } = this.schedulerState();
    const run: CycleRun = { request: {}, startedAtMs: Date.now(), ended: [] };
    if (!cycle && queued[0]) return this.#update({ cycle: { ...run, ...queued[0] }, queued: queued.slice(1) });
    return this.#mayPublish() ? this.#update({ publishRun: run }) : this.schedulerState();
  }

  /** Between cycles, and while a cycle waits for the sources: one slow source must not hold back the others' files. */
  #mayPublish(): boolean {
    const { cycle, publishRun, publish } = this.schedulerState();
    if (this.#onDemand.isOn) return false;
    return publish === "wanted" && !publishRun && (!cycle || cycle.current?.name === indexStep.name);
  }

  async #finish({ number, trigger, startedAtMs, ended: steps }: CycleRun & QueuedCycle): Promise<void> {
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
    const warning = planWarning(this.env);
    if (warning) runtime.log.warn(warning);
    const recent = [{ number, ...run }, ...this.schedulerState().recent].slice(0, RECENT_CYCLES);
    this.#update({ cycle: null, recent, finished: number });
  }

  async #scheduleAlarm(): Promise<void> {
    const { cycle, publishRun, queued, heldUntil } = this.schedulerState();
    const run = publishRun ?? cycle;
    if (heldUntil === NEVER) return;
    if (!run && queued.length === 0 && !this.#mayPublish()) return;
    const resumeAtMs = this.#mayPublish() ? 0 : (run?.current?.resumeAtMs ?? 0);
    await setAlarm(this.ctx.storage, Math.max(resumeAtMs, heldUntil * 1000));
  }

  #update(changes: Partial<SchedulerState>): SchedulerState {
    const state = { ...this.schedulerState(), ...changes };
    saveSchedulerState(this.ctx.storage.kv, state);
    return state;
  }
}
