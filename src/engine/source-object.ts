import { DurableObject } from "cloudflare:workers";
import { type Commit, commit, FencedError, loadProgress, type Progress, startProgress } from "../store/progress.ts";
import { budgetOf } from "./budget.ts";
import { ConfigError, HaltError } from "./errors.ts";
import type { Env, Runtime } from "./runtime.ts";
import type { Indexer, Source, StepResult } from "./source.ts";
import { identityConflict } from "./source-view.ts";
import { nowSeconds } from "./time.ts";

/** What the object knows of itself. It is kept in its own storage, so it can be told even when D1 cannot. */
export interface Activity {
  /** Cycles that have asked for a retry, and how many of those the source has since come to rest after. */
  retriesAsked: number;
  retriesBegun: number;
  retriesSettled: number;
  lastStepAt: number | null;
  problem: string | null;
  failuresInARow: number;
  /** Stored history that the coordinator has not been told of. */
  backfilled: boolean;
  rowsWritten: number;
}

const NEW_OBJECT: Activity = {
  retriesAsked: 0,
  retriesBegun: 0,
  retriesSettled: 0,
  lastStepAt: null,
  problem: null,
  failuresInARow: 0,
  backfilled: false,
  rowsWritten: 0,
};

const LONGEST_BACKOFF_MS = 60_000;

/** A source's only writer. It is named after the source, and works in bounded steps, one to an alarm. */
export class SourceObjectBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  #indexer: Indexer<unknown> | undefined;
  /** Set for the length of a step, and read from D1 anew for each: a restored database must win over memory. */
  #progress: Progress | undefined;

  constructor(ctx: DurableObjectState, runtime: Runtime) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
  }

  /** Asks for a step now. Cron does this every minute, which also makes up for any alarm that was lost. */
  async wake(sourceId: string): Promise<void> {
    if (!this.ctx.storage.kv.get("source")) this.ctx.storage.kv.put("source", sourceId);
    await this.ctx.storage.setAlarm(Date.now());
  }

  /** Has whatever failed or halted tried again. The source is at rest once `retriesSettled` reaches the result. */
  async retry(sourceId: string): Promise<number> {
    const { retriesAsked } = this.#note({ retriesAsked: this.activity().retriesAsked + 1 });
    await this.wake(sourceId);
    return retriesAsked;
  }

  activity(): Activity {
    return { ...NEW_OBJECT, ...this.ctx.storage.kv.get<Activity>("activity") };
  }

  override async alarm(): Promise<void> {
    const source = this.#runtime.sources.find(({ id }) => id === this.ctx.storage.kv.get("source"));
    if (!source) return;

    const before = this.activity();
    const result = await this.#attempt(source, before.retriesAsked > before.retriesBegun);
    const atRest = result.status !== "more";
    const { backfilled, retriesAsked } = this.#note({
      lastStepAt: nowSeconds(),
      retriesBegun: before.retriesAsked,
      retriesSettled: atRest ? before.retriesAsked : before.retriesSettled,
      backfilled: before.backfilled || result.backfilled === true,
    });

    if (!atRest || retriesAsked > before.retriesAsked) await this.ctx.storage.setAlarm(Date.now());
    else if (result.status === "waiting") await this.ctx.storage.setAlarm(result.untilMs);

    if (atRest && backfilled) {
      await this.#runtime.coordinator.backfillFinished();
      this.#note({ backfilled: false });
    }
  }

  /** Never throws: the runtime retries a failed alarm only six times, and says nothing of why. */
  async #attempt(source: Source, retry: boolean): Promise<StepResult> {
    try {
      const result = await this.#step(source, retry);
      this.#note({ failuresInARow: 0, problem: this.#progress?.problem ?? null });
      return result;
    } catch (error) {
      return await this.#fail(source, error);
    } finally {
      this.#progress = undefined;
    }
  }

  async #step(source: Source, retry: boolean): Promise<StepResult> {
    const { env, settings, log, redact, db } = this.#runtime;
    source.checkVariables(env);
    const progress =
      (await this.#runtime.withSchema(() => loadProgress(db, source.id))) ??
      (await startProgress(db, source.id, source.identity, nowSeconds()));
    const conflict = identityConflict(source, progress);
    if (conflict) throw new ConfigError(conflict);
    this.#progress = progress;
    if (progress.halted && !retry) return { status: "idle" };

    this.#indexer ??= source.open({ env, settings, log, redact, db, memory: this.ctx.storage.kv });
    const result = await this.#indexer.step({
      state: progress.state,
      number: progress.number,
      retry,
      budget: budgetOf(settings),
      commit: (work) => this.#commit({ ...work, identity: source.identity }),
    });
    await this.#report(source, result.problem ?? null, false);
    return result;
  }

  async #fail(source: Source, error: unknown): Promise<StepResult> {
    const failuresInARow = this.activity().failuresInARow + 1;
    const problem = this.#runtime.describe(error);
    if (problem !== this.activity().problem) this.#runtime.log.error(problem, { source: source.id });
    this.#note({ failuresInARow, problem });

    const halted = error instanceof HaltError;
    if (!(error instanceof FencedError)) {
      // D1 may be what failed. Then `activity` is the only witness, and health asks it.
      await this.#report(source, problem, halted || this.#progress?.halted === true).catch(() => {});
    }
    if (halted || error instanceof ConfigError) return { status: "idle" };
    return { status: "waiting", untilMs: Date.now() + Math.min(LONGEST_BACKOFF_MS, 500 * 2 ** failuresInARow) };
  }

  /** Writes only when the news differs from what is stored, so that a long outage costs no rows. */
  async #report(source: Source, text: string | null, halted: boolean): Promise<void> {
    const problem = text && this.#runtime.describe(text);
    if (!this.#progress || (this.#progress.problem === problem && this.#progress.halted === halted)) return;
    if (problem && problem !== this.activity().problem) this.#runtime.log.warn(problem, { source: source.id });
    await this.#commit({ problem, halted });
  }

  async #commit(work: Commit): Promise<void> {
    if (!this.#progress) throw new FencedError("The step has ended.");
    // A replaced instance only finds out when it touches its own storage, which then throws.
    this.#note({ lastStepAt: nowSeconds() });
    await this.ctx.storage.sync();
    const { progress, rowsWritten } = await commit(this.#runtime.db, this.#progress, work, nowSeconds());
    this.#progress = progress;
    this.#note({ rowsWritten: this.activity().rowsWritten + rowsWritten });
  }

  #note(news: Partial<Activity>): Activity {
    const activity = { ...this.activity(), ...news };
    this.ctx.storage.kv.put("activity", activity);
    return activity;
  }
}
