import { BudgetSpentError, ConfigError, HaltError, OutageError } from "../../core/errors.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Host, Indexer, Step, StepResult } from "../../runtime/source.ts";
import { tablesWithRows } from "../../store/database.ts";
import { hasEffect } from "../../store/write.ts";
import { auditsAnew } from "../../sync/stream/audits.ts";
import { clearing } from "../../sync/stream/chores.ts";
import { audit, QUERIES_PER_AUDIT, sorobanAudit } from "./audit.ts";
import { purge, replay } from "./chores.ts";
import { positionAfter } from "./event-table.ts";
import { DroppedError, StellarPool } from "./failover.ts";
import type { Watcher } from "./projection.ts";
import { Reader } from "./reader.ts";
import { describeDropped, reread } from "./reread.ts";
import { ALL_HISTORY, type Equipment, Session } from "./session.ts";
import type { SorobanSource } from "./source.ts";
import { currentState, type SorobanState, skipTo, underway } from "./state.ts";
import { Viewer } from "./views.ts";

const MORE = { status: "more" } as const;

/** After this many commits a step leaves its other work to the next, which has a whole budget. */
const COMMITS_BEFORE_OTHER_WORK = 3;

/** New ledgers come first. At the head, a step goes on to one turn of whatever else is waiting. */
export class SorobanIndexer implements Indexer<SorobanState> {
  readonly #source: SorobanSource;
  readonly #equipment: Equipment;
  readonly #watcher: Watcher<unknown> | undefined;
  /** A cycle has begun, and the source has not been at the head since. */
  #cycleBegun = false;

  constructor(source: SorobanSource, host: Host) {
    const { projection, passphrase, contracts } = source;
    const maxLagSeconds = host.settings.MAX_LAG ?? source.maxLagSeconds;
    const urls = source.urls(host.env);
    const nodes = new StellarPool(urls.nodes, passphrase, host);
    const reader = new Reader(contracts, nodes, new StellarPool(urls.archives, passphrase, host));
    const viewer = new Viewer(nodes, host);
    this.#source = source;
    this.#equipment = { wanted: source, projection, host, reader, viewer, maxLagSeconds };
    this.#watcher = projection?.watcher(host, maxLagSeconds);
  }

  async step(step: Step<SorobanState>): Promise<StepResult> {
    const { reader, projection, host } = this.#equipment;
    const tables = projection?.tables ?? [];
    const before = currentState(step.state, this.#source);
    const unbegun = projection && before.head === null && !before.rebuilding;
    if (unbegun && (await tablesWithRows(host.db, tables)).length > 0) {
      const { id } = this.#source;
      throw new ConfigError(`The tables that ${id} would fill hold another source's rows. Give it its own database.`);
    }
    if (step.retry) reader.reset();
    this.#cycleBegun ||= step.retry;

    const session = new Session(this.#equipment, { ...step, retry: this.#cycleBegun }, before);
    if (before !== step.state) await session.commit();
    const result = await session
      .run({
        follow: (narrowed) => this.#follow(session, narrowed),
        replaying: [clearing(tables), { name: "replay", after: positionAfter(before.start - 1) }],
        work: (chore) => (chore.name === "purge" ? purge(session, chore) : replay(session, chore.after)),
        reopened: () => ({ changes: { epoch: crypto.randomUUID() }, change: ALL_HISTORY, audit: sorobanAudit([]) }),
        sample: () => sorobanAudit(null, { turn: Math.floor(nowSeconds() / host.settings.CYCLE_EVERY) }),
        audit: (chore) => audit(session, chore),
        auditCost: QUERIES_PER_AUDIT,
      })
      .catch((error): StepResult => {
        if (error instanceof BudgetSpentError) return MORE;
        if (error instanceof OutageError) return { status: "waiting", untilMs: error.untilMs, problem: error.message };
        throw error;
      });
    const wasWhole = before.confirmedAt !== null && !underway(before);
    return { ...result, backfilled: !wasWhole && session.state.confirmedAt !== null };
  }

  async #follow(session: Session, { budget }: Step<SorobanState>): Promise<StepResult> {
    const followed = await session.follow(budget).catch((error) => this.#passDropped(session, error));
    if (followed.status === "more" || session.commits > COMMITS_BEFORE_OTHER_WORK) return MORE;
    if (session.state.bootstrap) {
      await this.#bootstrap(session, session.state.bootstrap);
      return MORE;
    }

    const problem = await this.#watch(session);
    if (session.state.rereads.length === 0) return { ...followed, problem };
    await reread(session);
    return { ...MORE, problem };
  }

  async #bootstrap(session: Session, job: NonNullable<SorobanState["bootstrap"]>): Promise<void> {
    const slice = await session.visit(async () => this.#source.projection?.bootstrap(session, job.carry));
    if (!slice) return session.commit({ bootstrap: null });
    const { snapshot, carry } = slice;
    if (carry !== null) return session.commitSnapshot(snapshot, { bootstrap: { ...job, carry } });
    const audits = auditsAnew(sorobanAudit([]), session.state.audits);
    return session.commitSnapshot(snapshot, { bootstrap: null, audits });
  }

  async #watch(session: Session): Promise<string | null> {
    const retry = this.#cycleBegun;
    this.#cycleBegun = false;
    const watcher = this.#watcher;
    if (!watcher) return null;
    const { writes, snapshot, problem } = await session.visit(() => watcher.look(session, retry));
    // Once a cycle the files take up what was polled, though no day's events have changed.
    if (hasEffect(writes)) await session.commit({}, writes, retry ? { ranges: [] } : undefined);
    if (snapshot) await session.commitSnapshot(snapshot);
    return problem;
  }

  /** Only a bootstrap goes on past ledgers that nobody has. */
  async #passDropped(session: Session, error: unknown): Promise<StepResult> {
    if (!(error instanceof DroppedError)) throw error;
    const { state } = session;
    const [{ oldest }, { latest: head }] = [error, this.#equipment.reader.window];
    if (state.bootstrap) {
      const { reason } = state.bootstrap;
      const skipped = skipTo(state, oldest, reason, nowSeconds());
      await session.commit({ ...skipped, head, bootstrap: { reason, carry: null } });
      return MORE;
    }
    await session.commit({ head });
    throw new HaltError(
      `${describeDropped(session, state.cursor + 1, oldest)} Either set ${this.#source.archiveUrlsVar} to an archive ` +
        "that has them, or run `tidemark bootstrap` to go on without that history.",
    );
  }
}
