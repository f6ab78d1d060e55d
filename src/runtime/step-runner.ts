import { attempt } from "es-toolkit";
import { BudgetSpentError, ConfigError, HaltError, OutageError } from "../core/errors.ts";
import { Meter } from "../core/meter.ts";
import { nowSeconds } from "../core/time.ts";
import { backoff } from "../net/backoff.ts";
import { openDatabase } from "../store/database.ts";
import { isFenced } from "../store/errors.ts";
import type { Commit, Progress } from "../store/progress.ts";
import { fenced, metered, staging } from "../store/wrappers.ts";
import { markActive } from "./active-sources.ts";
import type { Activity, ActivityRecord } from "./activity.ts";
import { RETRY_DELAY_MS, recover, shareBudget, shrinkAfter, stepBudget } from "./budget.ts";
import { QuotaError, rowsAllowed } from "./quotas.ts";
import type { Runtime } from "./runtime.ts";
import type { Host, Indexer, Source, StepResult } from "./source.ts";
import { maxLagSeconds } from "./source-view.ts";
import type { SourceWriter } from "./source-writer.ts";

/** A step's result, or what its failure calls for. */
export type StepOutcome = StepResult & {
  untilMs?: number;
  /** The source waits only until the Free plan's day gives it more rows. */
  overQuota?: boolean;
};

const BACKOFF = { baseMs: 1_000, maxMs: 60_000 };

/** A source may gather one commit's data over a few steps, but work that takes this many will never fit. */
const MAX_STEPS_WITHOUT_COMMIT = 30;

/** Runs a source's steps within their budget, and decides what follows one that throws. */
export class StepRunner {
  readonly #runtime: Runtime;
  readonly #writer: SourceWriter;
  readonly #activity: ActivityRecord;
  readonly #memory: Host["memory"];
  readonly #meter = new Meter();
  #indexer: Indexer<unknown> | undefined;
  /** Steps in a row that spent their budget and committed nothing. */
  #stepsWithoutCommit = 0;
  /** Resolves once the last commit has ended, in whatever way. */
  #committed: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime, writer: SourceWriter, activity: ActivityRecord, memory: Host["memory"]) {
    this.#runtime = runtime;
    this.#writer = writer;
    this.#activity = activity;
    this.#memory = memory;
  }

  /** Never throws: the platform retries a failed alarm only six times, and says nothing of why it failed. */
  async run(source: Source, asked: Activity): Promise<StepOutcome> {
    try {
      const [unconfigured] = attempt(() => source.checkVariables(this.#runtime.env));
      if (unconfigured) {
        await this.#writer.correctMark(source).catch(() => {});
        throw unconfigured;
      }
      return await this.#writer.exclusively(source, (progress) => this.#step(source, progress, asked));
    } catch (error) {
      return this.#afterFailure(source, error);
    }
  }

  /** The next step opens the source anew, with nothing in memory. */
  closeIndexer(): void {
    this.#indexer = undefined;
  }

  async #step(source: Source, progress: Progress, asked: Activity): Promise<StepOutcome> {
    const { settings, log } = this.#runtime;
    if (progress.halted && asked.runsSettled >= asked.runsAsked) {
      this.#activity.note({ problem: progress.problem });
      return { status: "idle" };
    }
    try {
      const whole = stepBudget(settings, this.#activity.current.budgetScale, this.#requireRows());
      const budget = shareBudget(whole, markActive(source.id));
      this.#meter.start(budget);
      this.#indexer ??= source.open(this.#host(source));
      const result = await this.#indexer.step({
        state: progress.state,
        updatedAt: progress.updatedAt,
        number: progress.number,
        retry: asked.retry,
        scope: asked.scope,
        budget,
        size: { bytes: this.#runtime.databaseBytes, maxBytes: this.#runtime.storeLimits.bytes },
        commit: (work) => this.#commit(source, work),
      });
      this.#stepsWithoutCommit = 0;
      const problem = result.problem ? this.#runtime.describe(result.problem) : null;
      if (problem && problem !== this.#activity.current.problem) log.warn(problem, { source: source.id });
      await this.#writer.report(source, problem, result.halted === true);
      this.#activity.note({ failuresInARow: 0, problem, budgetScale: recover(this.#activity.current.budgetScale) });
      // A source may turn a wait into "more" to do other work first, which must not be put off until the wait ends.
      return result.status === "more" ? { ...result, untilMs: undefined } : result;
    } catch (thrown) {
      const error = thrown instanceof BudgetSpentError ? this.#whyStuck(progress) : thrown;
      if (!error) return { status: "more" };
      // The database may be what failed. Then only the object's activity has the problem, and health asks for it there.
      const halted = error instanceof HaltError || progress.halted;
      if (!isFenced(error)) await this.#writer.report(source, this.#runtime.describe(error), halted).catch(() => {});
      throw error;
    }
  }

  /** For a step that has spent its budget: null, unless so many have stored nothing that the operator must be told. */
  #whyStuck({ revision }: Progress): Error | null {
    this.#stepsWithoutCommit = this.#writer.progress?.revision === revision ? this.#stepsWithoutCommit + 1 : 0;
    if (this.#stepsWithoutCommit < MAX_STEPS_WITHOUT_COMMIT) return null;
    this.#stepsWithoutCommit = 0;
    return new Error(
      `${MAX_STEPS_WITHOUT_COMMIT} steps in a row have spent their budget and stored nothing: ` +
        "the next piece of work needs more requests or time than this plan gives one step.",
    );
  }

  async #commit(source: Source, work: Commit): Promise<void> {
    this.#requireRows();
    this.#meter.queries += 1;
    const commit = this.#writer.commit(source, work);
    this.#committed = commit.catch(() => {});
    await commit;
  }

  /** How many rows the source may still write today. Throws a `QuotaError` if that is none. */
  #requireRows(): number {
    const { storeLimits, sources } = this.#runtime;
    const left = rowsAllowed(storeLimits, sources.length, nowSeconds()) - this.#activity.writtenToday.rows;
    if (left <= 0) throw new QuotaError();
    return left;
  }

  #host(source: Source): Host {
    const { env, settings, log, redact, store } = this.#runtime;
    const fencedStore = fenced(
      store,
      () => this.#writer.progress,
      () => this.#committed,
    );
    const reader = metered(fencedStore, this.#meter);
    return {
      env,
      settings,
      maxLagSeconds: maxLagSeconds(source, settings),
      log,
      redact,
      db: openDatabase(reader),
      stagedDb: (tables) => openDatabase(staging(reader, tables)),
      count: this.#activity.count,
      memory: this.#memory,
      meter: this.#meter,
      bucket: env.FILES,
    };
  }

  #afterFailure(source: Source, error: unknown): StepOutcome {
    const before = this.#activity.current;
    const failuresInARow = before.failuresInARow + 1;
    const problem = this.#runtime.describe(error);
    if (problem !== before.problem) this.#runtime.log.error(problem, { source: source.id });
    this.#activity.note({ failuresInARow, problem });

    const smaller = shrinkAfter(error, before.budgetScale);
    if (smaller) {
      this.#activity.note({ budgetScale: smaller });
      // The indexer may have blamed its endpoints for requests that the platform refused, so it is opened anew.
      this.#indexer = undefined;
      return { status: "more", untilMs: Date.now() + RETRY_DELAY_MS };
    }
    if (error instanceof QuotaError) return { status: "idle", overQuota: true };
    if (error instanceof HaltError || error instanceof ConfigError) return { status: "idle" };
    if (error instanceof OutageError) return { status: "waiting", untilMs: error.untilMs };
    return { status: "waiting", untilMs: Date.now() + backoff(failuresInARow, BACKOFF) };
  }
}
