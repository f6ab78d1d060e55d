import { DurableObject } from "cloudflare:workers";
import type { Command, RunScope } from "../core/commands.ts";
import { ConfigError, RefusedError } from "../core/errors.ts";
import { nowSeconds } from "../core/time.ts";
import { uploadTime } from "../core/version.ts";
import { commands } from "../store/schema.ts";
import { insert } from "../store/write.ts";
import { markIdle } from "./active-sources.ts";
import { type Activity, ActivityRecord } from "./activity.ts";
import { setAlarm } from "./alarm.ts";
import { AlertWaker } from "./alert-waker.ts";
import { Announcer } from "./announcer.ts";
import { halve } from "./budget.ts";
import { type Latest, LatestReader } from "./latest.ts";
import type { CommandResult, SourceObjectApi } from "./objects.ts";
import { OnDemand } from "./on-demand.ts";
import { affordableAt } from "./quotas.ts";
import type { Env, Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";
import { SourceWriter } from "./source-writer.ts";
import { StepRunner } from "./step-runner.ts";

/** A source's only writer. It is named after the source, and schedules its bounded steps, one to an alarm. */
export class SourceObjectBase extends DurableObject<Env> implements SourceObjectApi {
  readonly #runtime: Runtime;
  readonly #activity: ActivityRecord;
  readonly #announcer: Announcer;
  readonly #writer: SourceWriter;
  readonly #steps: StepRunner;
  readonly #onDemand: OnDemand;
  readonly #latest: LatestReader;
  #paused = false;

  /** @param watched The ids of the sources that alerts depend on. */
  constructor(ctx: DurableObjectState, runtime: Runtime, watched: ReadonlySet<string>) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#activity = new ActivityRecord(ctx.storage.kv);
    this.#announcer = new Announcer(runtime);
    const alerts = new AlertWaker(runtime, watched);
    this.#writer = new SourceWriter(runtime, ctx.storage, this.#activity, this.#announcer, alerts);
    this.#steps = new StepRunner(runtime, this.#writer, this.#activity, ctx.storage.kv);
    this.#latest = new LatestReader(runtime);
    this.#onDemand = new OnDemand(runtime.env, ctx.storage.kv);
  }

  async wake(sourceId: string): Promise<void> {
    this.#paused = false;
    if (!this.ctx.storage.kv.get("source")) this.ctx.storage.kv.put("source", sourceId);
    await this.#setAlarm();
  }

  async pause(): Promise<void> {
    this.#paused = true;
    await this.#writer.idle();
  }

  async hold(until: number): Promise<void> {
    this.#activity.save({ heldUntil: until });
    await this.#writer.idle();
    await this.#setAlarm(this.activity().heldUntil * 1000);
  }

  retry(sourceId: string, scope: RunScope = {}): Promise<number> {
    // The account may have changed plans since the platform last refused a step's calls.
    const budgetScale = { ...this.activity().budgetScale, fewCalls: false };
    return this.#askForRun(sourceId, { retry: true, scope, budgetScale });
  }

  async applyCommand(sourceId: string, command: Command, scope: RunScope = {}): Promise<CommandResult> {
    const source = this.#runtime.sources.find(({ id }) => id === sourceId) as Source;
    const { env, settings, log } = this.#runtime;
    try {
      await this.#writer.exclusively(source, async ({ state, updatedAt, halted }) => {
        const now = nowSeconds();
        await this.#writer.commit(source, {
          state: source.applyCommand(state, command, { now, settings, updatedAt, uploadedAt: uploadTime(env) }),
          halted: halted && command.name === "audit",
          writes: [insert(commands, [{ source: sourceId, at: now, command }])],
        });
      });
    } catch (error) {
      if (error instanceof RefusedError || error instanceof ConfigError) return { refused: error.message };
      throw error;
    }
    log.info("Command applied", { source: sourceId, ...command });
    return { run: await this.#askForRun(sourceId, { scope }) };
  }

  activity(): Activity {
    return this.#activity.current;
  }

  latest(sourceId: string): Promise<Latest> {
    return this.#latest.get(this.#runtime.sources.find(({ id }) => id === sourceId) as Source);
  }

  async forget(): Promise<void> {
    await this.#writer.idle();
    this.#steps.closeIndexer();
    await this.ctx.storage.deleteAll();
    this.#activity.save({ problem: null, failuresInARow: 0 });
  }

  announceAgain(): void {
    this.#announcer.reset();
  }

  override async alarm(info?: AlarmInvocationInfo): Promise<void> {
    const source = this.#runtime.sources.find(({ id }) => id === this.ctx.storage.kv.get("source"));
    const before = this.activity();
    if (!source || !this.#mayWork(before)) return;
    if (before.heldUntil > nowSeconds()) return this.#setAlarm(before.heldUntil * 1000);

    const startedAtMs = Date.now();
    // Steps catch their errors, so the platform repeats an alarm only if it ended the step, as for CPU or memory.
    if (info?.isRetry) this.#activity.save({ budgetScale: halve(before.budgetScale) });
    const result = await this.#steps.run(source, before);
    this.#activity.count("steps", 1);
    this.#activity.count("step_seconds", (Date.now() - startedAtMs) / 1000);

    const atRest = result.status !== "more";
    if (atRest) markIdle(source.id);
    const askedAgain = this.activity().runsAsked > before.runsAsked;
    const { backfilled } = this.#activity.save({
      lastStepAt: nowSeconds(),
      ...(!askedAgain && { retry: false }),
      ...(atRest && { runsSettled: before.runsAsked }),
      ...(atRest && !askedAgain && { scope: {} }),
      backfilled: before.backfilled || result.backfilled === true,
    });

    if (askedAgain) {
      await this.#setAlarm();
    } else if (result.status !== "idle") {
      await this.#setAlarm(Math.max(result.untilMs ?? 0, this.#affordableAtMs(source)));
    }

    // A back-fill that has used its quota of rows goes idle every minute, though it has not finished.
    if (atRest && backfilled && !result.overQuota) {
      await this.#runtime.coordinator.backfillFinished();
      this.#activity.save({ backfilled: false });
    }
  }

  #affordableAtMs(source: Source): number {
    return affordableAt(this.#runtime, source, this.#activity.writtenToday.own, nowSeconds()) * 1000;
  }

  #setAlarm(atMs?: number): Promise<void> {
    this.#activity.wrote("own", 1);
    return setAlarm(this.ctx.storage, atMs);
  }

  #mayWork({ runsAsked, runsSettled }: Activity): boolean {
    if (this.#paused || this.#onDemand.isLeftOver) return false;
    return !this.#onDemand.isOn || runsAsked > runsSettled;
  }

  async #askForRun(sourceId: string, changes: Partial<Activity>): Promise<number> {
    const runsAsked = this.activity().runsAsked + 1;
    this.#onDemand.noteRequest();
    this.#activity.save({ ...changes, runsAsked });
    await this.wake(sourceId);
    return runsAsked;
  }
}
