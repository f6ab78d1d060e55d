import { DurableObject } from "cloudflare:workers";
import pLimit from "p-limit";
import type { Command, RunScope } from "../core/commands.ts";
import { ConfigError, HaltError, RefusedError } from "../core/errors.ts";
import { Meter } from "../core/meter.ts";
import { nowSeconds } from "../core/time.ts";
import { uploadTime } from "../core/version.ts";
import { openDatabase } from "../store/database.ts";
import { FencedError, isFenced } from "../store/errors.ts";
import { type Commit, commit, loadProgress, type Progress, startProgress } from "../store/progress.ts";
import { commands } from "../store/schema.ts";
import { fenced, metered } from "../store/wrappers.ts";
import { insert } from "../store/write.ts";
import { type Activity, ActivityRecord } from "./activity.ts";
import { setAlarm } from "./alarm.ts";
import { budgetOf, sharedBy } from "./budget.ts";
import { joinCrowd, leaveCrowd } from "./isolate.ts";
import {
  affordableAt,
  eased,
  halved,
  type Plan,
  planOf,
  QuotaError,
  RESPITE_MS,
  rowsAllowed,
  shrunkBy,
} from "./limits.ts";
import type { Env, Runtime } from "./runtime.ts";
import type { Host, Indexer, Source, StepResult } from "./source.ts";
import { openProgress } from "./source-view.ts";

/** Hears of each commit once it is in D1. It is not waited for, so it cannot hold up indexing. */
export type CommitListener = (runtime: Runtime, source: Source) => Promise<void>;

/** The work that a command set off is over once `runsSettled` reaches `run`. */
export type Verdict = { run: number } | { refused: string };

/** A step's result as the engine has judged it. */
type Outcome = StepResult & {
  untilMs?: number;
  /** The source rests only until the Free plan's day gives it more rows. */
  heldBack?: boolean;
};

const MAX_BACKOFF_MS = 60_000;

/** A source's only writer. It is named after the source, and works in bounded steps, one to an alarm. */
export class SourceObjectBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  readonly #onCommit: CommitListener | undefined;
  readonly #activity: ActivityRecord;
  readonly #meter = new Meter();
  /** Steps and commands take turns. */
  readonly #inTurn = pLimit(1);
  #indexer: Indexer<unknown> | undefined;
  /** Set for the length of a turn, and read from D1 anew for each: a restored database must win over memory. */
  #progress: Progress | undefined;
  #paused = false;

  constructor(ctx: DurableObjectState, runtime: Runtime, onCommit?: CommitListener) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#onCommit = onCommit;
    this.#activity = new ActivityRecord(ctx.storage.kv);
  }

  /** Asks for a step now. Cron does this every minute, which also makes up for any alarm that was lost. */
  async wake(sourceId: string): Promise<void> {
    this.#paused = false;
    if (!this.ctx.storage.kv.get("source")) this.ctx.storage.kv.put("source", sourceId);
    await this.#setAlarm();
  }

  /** Returns once the step under way has ended. No other begins before the next `wake`. */
  async pause(): Promise<void> {
    this.#paused = true;
    await this.#inTurn(() => {});
  }

  /** Has whatever failed or halted tried again. The source is at rest once `runsSettled` reaches the result. */
  retry(sourceId: string, scope: RunScope = {}): Promise<number> {
    // The account may have changed plans since it last refused a step.
    const shrinkage = { ...this.activity().shrinkage, freeCounts: false };
    return this.#askForRun(sourceId, { retry: true, scope, shrinkage });
  }

  /** Stores the command with its effect on the state, and sets the source to work. All but an audit lift a halt. */
  async applyCommand(sourceId: string, command: Command, scope: RunScope = {}): Promise<Verdict> {
    const source = this.#runtime.sources.find(({ id }) => id === sourceId) as Source;
    const { env, settings, log } = this.#runtime;
    try {
      await this.#withProgress(source, async ({ state, updatedAt, halted }) => {
        const now = nowSeconds();
        await this.#commit(source, {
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

  override async alarm(info?: AlarmInvocationInfo): Promise<void> {
    const source = this.#runtime.sources.find(({ id }) => id === this.ctx.storage.kv.get("source"));
    const before = this.activity();
    if (!source || !this.#mayWork(before)) return;

    const startedAtMs = Date.now();
    // Steps catch their errors, so the runtime repeats an alarm only if it ended the step, as for CPU or memory.
    if (info?.isRetry) this.#activity.save({ shrinkage: halved(before.shrinkage) });
    const result = this.#heedLimits(await this.#attempt(source, before));
    this.#activity.count("steps", 1);
    this.#activity.count("step_seconds", (Date.now() - startedAtMs) / 1000);

    const atRest = result.status !== "more";
    if (atRest) leaveCrowd(source.id);
    const askedAgain = this.activity().runsAsked > before.runsAsked;
    const { backfilled } = this.#activity.save({
      lastStepAt: nowSeconds(),
      ...(!askedAgain && { retry: false }),
      ...(atRest && { runsSettled: before.runsAsked }),
      ...(atRest && !askedAgain && { scope: {} }),
      backfilled: before.backfilled || result.backfilled === true,
    });

    if (askedAgain) await this.#setAlarm();
    else if (result.status !== "idle")
      await this.#setAlarm(Math.max(result.untilMs ?? 0, this.#affordableAtMs(source)));

    // A back-fill that is held back rests every minute, and has not finished.
    if (atRest && backfilled && !result.heldBack) {
      await this.#runtime.coordinator.backfillFinished();
      this.#activity.save({ backfilled: false });
    }
  }

  /** A step that hit one of the cloud's limits is followed by a smaller one. */
  #heedLimits(result: Outcome): Outcome {
    const { problem, shrinkage } = this.activity();
    const smaller = problem ? shrunkBy(problem, shrinkage) : null;
    this.#activity.note({ shrinkage: smaller ?? (problem ? shrinkage : eased(shrinkage)) });
    if (!smaller) return result;
    // What the source has learnt of its endpoints from that step is not true of them.
    this.#indexer = undefined;
    return { ...result, status: "more", untilMs: Date.now() + RESPITE_MS };
  }

  get #plan(): Plan {
    return planOf(this.#runtime.settings, this.activity().shrinkage);
  }

  #affordableAtMs({ kind }: Source): number {
    if (kind !== "stream") return 0;
    return affordableAt(this.#plan, this.#runtime.sources, this.#activity.writtenToday.own, nowSeconds()) * 1000;
  }

  #setAlarm(atMs?: number): Promise<void> {
    this.#activity.wrote("own", 1);
    return setAlarm(this.ctx.storage, atMs);
  }

  #rowsLeft(): number {
    return rowsAllowed(this.#plan, this.#runtime.sources.length, nowSeconds()) - this.#activity.writtenToday.rows;
  }

  #mayWork({ askedUnder, runsAsked, runsSettled }: Activity): boolean {
    const { onDemand } = this.#runtime;
    return !this.#paused && (onDemand === null || (askedUnder === onDemand && runsAsked > runsSettled));
  }

  async #askForRun(sourceId: string, news: Partial<Activity>): Promise<number> {
    const runsAsked = this.activity().runsAsked + 1;
    this.#activity.save({ ...news, runsAsked, askedUnder: this.#runtime.onDemand });
    await this.wake(sourceId);
    return runsAsked;
  }

  /** Never throws: the runtime retries a failed alarm only six times, and says nothing of why. */
  async #attempt(source: Source, asked: Activity): Promise<Outcome> {
    try {
      source.checkVariables(this.#runtime.env);
      return await this.#withProgress(source, (progress) => this.#step(source, progress, asked));
    } catch (error) {
      return this.#backOff(source, error);
    }
  }

  #withProgress<Result>(source: Source, work: (progress: Progress) => Promise<Result>): Promise<Result> {
    const runtime = this.#runtime;
    return this.#inTurn(async () => {
      const stored =
        (await runtime.withSchema((db) => loadProgress(db, source.id))) ??
        (await startProgress(runtime.store, source.id, source.identity, nowSeconds()));
      const { progress, conflict } = openProgress(source, stored);
      if (conflict) throw new ConfigError(conflict);
      this.#progress = progress;
      return work(progress).finally(() => {
        this.#progress = undefined;
      });
    });
  }

  async #step(source: Source, progress: Progress, asked: Activity): Promise<StepResult> {
    const { settings, log } = this.#runtime;
    const { retry, scope } = asked;
    if (progress.halted && asked.runsSettled >= asked.runsAsked) {
      this.#activity.note({ problem: progress.problem });
      return { status: "idle" };
    }
    try {
      if (this.#rowsLeft() <= 0) throw new QuotaError();
      const budget = sharedBy(joinCrowd(source.id), budgetOf(settings, this.activity().shrinkage, this.#rowsLeft()));
      this.#meter.start(budget);
      this.#indexer ??= source.open(this.#host());
      const result = await this.#indexer.step({
        state: progress.state,
        updatedAt: progress.updatedAt,
        number: progress.number,
        retry,
        scope,
        budget,
        commit: (work) => (this.#rowsLeft() > 0 ? this.#commit(source, work) : Promise.reject(new QuotaError())),
      });
      const problem = result.problem ? this.#runtime.describe(result.problem) : null;
      if (problem && problem !== this.activity().problem) log.warn(problem, { source: source.id });
      await this.#report(source, problem, result.halted === true);
      this.#activity.note({ failuresInARow: 0, problem });
      return result;
    } catch (error) {
      // D1 may be what failed. Then `activity` is the only witness, and health asks it.
      const halted = error instanceof HaltError || progress.halted;
      if (!isFenced(error)) await this.#report(source, this.#runtime.describe(error), halted).catch(() => {});
      throw error;
    }
  }

  #host(): Host {
    const { env, settings, log, redact } = this.#runtime;
    const db = openDatabase(
      metered(
        fenced(this.#runtime.store, () => this.#progress),
        this.#meter,
      ),
    );
    return {
      env,
      settings,
      log,
      redact,
      db,
      count: this.#activity.count,
      memory: this.ctx.storage.kv,
      meter: this.#meter,
    };
  }

  #backOff(source: Source, error: unknown): Outcome {
    const failuresInARow = this.activity().failuresInARow + 1;
    const problem = this.#runtime.describe(error);
    if (problem !== this.activity().problem) this.#runtime.log.error(problem, { source: source.id });
    this.#activity.note({ failuresInARow, problem });
    if (error instanceof QuotaError) return { status: "idle", heldBack: true };
    if (error instanceof HaltError || error instanceof ConfigError) return { status: "idle" };
    return { status: "waiting", untilMs: Date.now() + Math.min(MAX_BACKOFF_MS, 500 * 2 ** failuresInARow) };
  }

  /** Writes only when the news differs from what is stored, so that a long outage costs no rows. */
  async #report(source: Source, problem: string | null, halted: boolean): Promise<void> {
    if (this.#progress?.problem === problem && this.#progress.halted === halted) return;
    await this.#commit(source, { problem, halted });
  }

  async #commit(source: Source, work: Commit): Promise<void> {
    const base = this.#progress;
    if (!base) throw new FencedError("The step has ended.");
    // A replaced instance only finds out when it touches its own storage, which then throws.
    this.#activity.save({ lastStepAt: nowSeconds() });
    await this.ctx.storage.sync();
    const { identity } = source;
    this.#meter.queries += 1;
    const { progress, rowsWritten } = await commit(this.#runtime.store, base, { ...work, identity }, nowSeconds());
    this.#progress = progress;
    this.#activity.count("rows_written", rowsWritten);
    // An entry of the commit log is billed again when a cycle trims it.
    this.#activity.wrote("rows", rowsWritten + (work.change ? 1 : 0));
    this.#onCommit?.(this.#runtime, source).catch(() => {});
  }
}
