import { isEqual, mapValues } from "es-toolkit";
import pLimit from "p-limit";
import { ConfigError } from "../core/errors.ts";
import { NEVER, nowSeconds } from "../core/time.ts";
import { FencedError } from "../store/errors.ts";
import { type Commit, commit, loadProgress, type Progress, type StoredMark, startProgress } from "../store/progress.ts";
import { progress as progressTable } from "../store/schema.ts";
import { update } from "../store/write.ts";
import type { ActivityRecord } from "./activity.ts";
import type { AlertWaker } from "./alert-waker.ts";
import type { Announcer } from "./announcer.ts";
import type { Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";
import { openProgress, SourceView } from "./source-view.ts";

/** Makes a source's fenced commits. Steps and commands use it one at a time. */
export class SourceWriter {
  readonly #runtime: Runtime;
  readonly #storage: DurableObjectStorage;
  readonly #activity: ActivityRecord;
  readonly #announcer: Announcer;
  readonly #alerts: AlertWaker;
  readonly #queue = pLimit(1);
  /** Set only within `exclusively`, and read anew each time, so that a restored database wins over memory. */
  progress: Progress | undefined;

  constructor(
    runtime: Runtime,
    storage: DurableObjectStorage,
    activity: ActivityRecord,
    announcer: Announcer,
    alerts: AlertWaker,
  ) {
    this.#runtime = runtime;
    this.#storage = storage;
    this.#activity = activity;
    this.#announcer = announcer;
    this.#alerts = alerts;
  }

  /** Runs `work` on the stored progress, once all earlier work has ended. Only `work` may commit. */
  exclusively<Result>(source: Source, work: (progress: Progress) => Promise<Result>): Promise<Result> {
    const runtime = this.#runtime;
    return this.#queue(async () => {
      const stored = (await runtime.withSchema((db) => loadProgress(db, source.id))) ?? (await this.#start(source));
      const { progress, conflict } = openProgress(source, await this.#correctMark(source, stored));
      if (conflict) throw new ConfigError(conflict);
      this.progress = progress;
      return work(progress).finally(() => {
        this.progress = undefined;
      });
    });
  }

  /** For a source that cannot run, and so never commits: the view `freshness` has to show it as stale too. */
  async correctMark(source: Source): Promise<void> {
    const stored = await this.#runtime.withSchema((db) => loadProgress(db, source.id));
    if (stored) await this.#correctMark(source, stored);
  }

  /** A deploy can change a source's mark without giving it anything to commit. */
  async #correctMark(source: Source, stored: Progress): Promise<Progress> {
    if (stored.state === null) return stored;
    const mark = this.#markOf(source, stored);
    const corrected = { ...stored, ...mark };
    if (isEqual(corrected, stored)) return stored;
    await this.#runtime.store.write([update(progressTable, "number", [{ number: stored.number, ...mark }])], stored);
    return corrected;
  }

  #markOf(source: Source, progress: Progress): StoredMark {
    const { env, settings } = this.#runtime;
    const view = new SourceView(source, progress, env, settings, nowSeconds());
    const { through, dueAt, staleAt, rebuilding = false } = view.mark();
    // A source of a user's own may give any number, and the columns take whole ones.
    const times = mapValues({ through, dueAt, staleAt }, (time) => (time ? Math.min(Math.floor(time), NEVER) : null));
    return { ...times, rebuilding, cursor: view.syncStatus.position?.cursor ?? null };
  }

  async #start({ id, identity }: Source): Promise<Progress> {
    // An object can run old code for minutes after a deploy, and must not bring back an id that has been renamed.
    if (!(await this.#runtime.hasSchema())) throw new FencedError(`${id} waits for a deploy to reach every object.`);
    return startProgress(this.#runtime.store, id, identity, nowSeconds());
  }

  /** Resolves once the work that has been queued so far has ended. */
  idle(): Promise<void> {
    return this.#queue(() => {});
  }

  async commit(source: Source, work: Commit): Promise<void> {
    const base = this.progress;
    if (!base) throw new FencedError("The step has ended.");
    // An instance that has been replaced finds out only when it touches its own storage, which then throws.
    this.#activity.save({ lastStepAt: nowSeconds() });
    await this.#storage.sync();
    const now = nowSeconds();
    const next = { ...work, identity: source.identity };
    const mark = this.#markOf(source, { ...base, ...next, updatedAt: now });
    const { progress, rowsWritten } = await commit(this.#runtime.store, base, { ...next, ...mark }, now);
    this.progress = progress;
    this.#activity.count("rows_written", rowsWritten);
    // An entry of the commit log is billed again when a cycle trims it.
    this.#activity.wrote("rows", rowsWritten + (work.change ? 1 : 0));
    // Not waited for, so that a slow object cannot hold up indexing.
    this.#announcer.announce(source).catch(() => {});
    this.#alerts.committed(source.id, work.change !== undefined || "halted" in work).catch(() => {});
  }

  /** Commits only a problem that differs from the stored one, so that a long outage costs no rows. */
  async report(source: Source, problem: string | null, halted: boolean): Promise<void> {
    if (this.progress?.problem === problem && this.progress.halted === halted) return;
    await this.commit(source, { problem, halted });
  }
}
