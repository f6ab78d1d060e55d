import { getTableName } from "drizzle-orm";
import { BudgetSpentError, ConfigError, HaltError, OutageError } from "../../engine/errors.ts";
import type { Host, Indexer, Step, StepResult } from "../../engine/source.ts";
import { clearSome } from "../../engine/stream/chores.ts";
import { nowSeconds } from "../../engine/time.ts";
import { audit } from "./audit.ts";
import { DroppedError } from "./failover.ts";
import type { Watcher } from "./projection.ts";
import { Reader } from "./reader.ts";
import { rebuild } from "./rebuild.ts";
import { describeDropped, reread } from "./reread.ts";
import { type Equipment, Session } from "./session.ts";
import type { SorobanSource } from "./source.ts";
import { currentState, newAudit, type SorobanState, skipTo } from "./state.ts";
import { Viewer } from "./views.ts";

const MORE = { status: "more" } as const;

/** After this many commits a step leaves its other work to the next, which has a whole budget. */
const COMMITS_BEFORE_CHORES = 3;
const FEWEST_CALLS_FOR_A_CHORE = 8;

/** New ledgers come first. At the head, a step goes on to one turn of whatever else is waiting. */
export class SorobanIndexer implements Indexer<SorobanState> {
  readonly #source: SorobanSource;
  readonly #equipment: Equipment;
  readonly #watcher: Watcher<unknown> | undefined;
  /** A cycle has begun that the watcher has not heard of. */
  #cycleBegun = false;

  constructor(source: SorobanSource, host: Host) {
    const { projection, passphrase, contracts } = source;
    const maxLagSeconds = host.settings.MAX_LAG ?? source.maxLagSeconds;
    const urls = source.urls(host.env);
    const network = { host, passphrase, allowance: 0 };
    const [reader, viewer] = [new Reader(contracts, urls, network), new Viewer(urls.nodes, network)];
    this.#source = source;
    this.#equipment = { wanted: source, projection, host, network, reader, viewer, maxLagSeconds };
    this.#watcher = projection?.watcher(maxLagSeconds);
  }

  async step(step: Step<SorobanState>): Promise<StepResult> {
    const session = new Session(this.#equipment, step, currentState(step.state, this.#source));
    if (step.state === null) await this.#checkTablesAreFree(session);
    if (step.retry) await this.#beginCycle(session);
    else if (session.state !== step.state) await session.commit({});

    const wasComplete = session.state.confirmedAt !== null && !session.state.rebuild && !session.state.bootstrap;
    const result = await this.#work(session).catch((error) => this.#recover(session, error));
    const { notice, confirmedAt } = session.state;
    return { ...result, problem: result.problem ?? notice, backfilled: !wasComplete && confirmedAt !== null };
  }

  async #checkTablesAreFree({ db }: Session): Promise<void> {
    const { projection, id } = this.#source;
    if (projection && (await clearSome(db, projection.tables.map(getTableName))).next.length > 0) {
      throw new ConfigError(`The tables that ${id} would fill hold another source's rows. Give it its own database.`);
    }
  }

  #beginCycle(session: Session): Promise<void> {
    this.#equipment.reader.forgive();
    this.#equipment.viewer.forgive();
    this.#cycleBegun = true;
    return session.commit({ notice: null, auditing: session.state.auditing ?? newAudit() });
  }

  async #work(session: Session): Promise<StepResult> {
    const { projection } = this.#source;
    if (projection && session.state.rebuild) {
      await rebuild(session, projection);
      return MORE;
    }

    const followed = await session.follow();
    if (followed.status === "more" || session.commits > COMMITS_BEFORE_CHORES) return MORE;
    if (session.state.bootstrap) {
      await this.#bootstrap(session, session.state.bootstrap);
      return MORE;
    }

    const problem = await this.#watch(session);
    const { rereads, auditing } = session.state;
    if (rereads.length === 0 && !auditing) return { ...followed, problem };
    if (session.calls >= FEWEST_CALLS_FOR_A_CHORE) {
      await (auditing && rereads.length === 0 ? audit(session, auditing) : reread(session));
    }
    return { ...MORE, problem };
  }

  async #bootstrap(session: Session, job: NonNullable<SorobanState["bootstrap"]>): Promise<void> {
    const slice = await this.#source.projection?.bootstrap(session, job.carry);
    if (!slice) return session.commit({ bootstrap: null });
    const { snapshot, carry } = slice;
    const news = carry === null ? { bootstrap: null, auditing: newAudit([]) } : { bootstrap: { ...job, carry } };
    return session.commitSnapshot(snapshot, news);
  }

  async #watch(session: Session): Promise<string | null> {
    if (!this.#watcher) return null;
    const retry = this.#cycleBegun;
    this.#cycleBegun = false;
    const { statements, snapshot, problem } = await this.#watcher.look(session, retry);
    if (statements.length > 0) await session.commit({}, statements);
    if (snapshot) await session.commitSnapshot(snapshot);
    return problem;
  }

  async #recover(session: Session, error: unknown): Promise<StepResult> {
    if (error instanceof BudgetSpentError) return MORE;
    if (error instanceof OutageError) return { status: "waiting", untilMs: error.untilMs, problem: error.message };
    if (!(error instanceof DroppedError)) throw error;

    const { state } = session;
    const { oldest, latest: head } = this.#equipment.reader.window;
    if (state.bootstrap) {
      const { reason } = state.bootstrap;
      await session.commit({
        ...skipTo(state, oldest, reason, nowSeconds()),
        head,
        bootstrap: { reason, carry: null },
      });
      return MORE;
    }
    await session.commit({ head });
    throw new HaltError(
      `${describeDropped(session, state.cursor + 1, oldest)} Either set ${this.#source.archiveUrlsVar} to an archive ` +
        "that has them, or run `tidemark bootstrap` to go on without that history.",
    );
  }
}
