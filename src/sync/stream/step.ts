import { getTableName } from "drizzle-orm";
import { ConfigError, HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import type { Range } from "../../core/ranges.ts";
import { RpcError } from "../../net/fault.ts";
import type { Host, Step, StepResult } from "../../runtime/source.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { type Database, tablesWithRows } from "../../store/database.ts";
import type { Change } from "../../store/progress.ts";
import { RowCache } from "../../store/row-cache.ts";
import { ownershipOf } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import { PrunedRowError } from "../append-only/model.ts";
import { afterWrites } from "../append-only/progress.ts";
import { AppendOnlyWork } from "../append-only/work.ts";
import { catchUpWithArchive, noteDamage, replaceLostEvents } from "./archive-repair.ts";
import type { Archiver } from "./archiver.ts";
import { audit, compareLog, planAudit } from "./audit.ts";
import { backfill } from "./backfill.ts";
import { coverageBehindCursor, nextBackfill, type Wanted } from "./coverage.ts";
import type { Driver, FollowOptions, StreamDefinition, StreamStep } from "./definition.ts";
import { drop } from "./drop.ts";
import { BranchChangedError, HistoryGoneError } from "./errors.ts";
import { type EventLog, LostEventsError } from "./event-log.ts";
import type { Findings } from "./findings.ts";
import { follow } from "./follow.ts";
import { projectEvents } from "./ingest.ts";
import { isKnownDamage } from "./placement.ts";
import { matchesVersion, rebuild } from "./rebuild.ts";
import { rollBack } from "./rollback.ts";
import { newRebuild, outdated, type StreamState, type TablesVersion } from "./state.ts";

/** What lasts from one step to the next. */
export interface OpenStream<Event, State extends StreamState> {
  definition: StreamDefinition<Event, State>;
  driver: Driver<Event, State>;
  host: Host;
  version: TablesVersion;
  /** The last step worked on a rebuild, whose end an operator may be waiting for. */
  wasRebuilding: boolean;
  archiver: Archiver<Event, State>;
  /** A cycle has begun, and no step since has come as far as to queue its audit. */
  isAuditDue?: boolean;
}

/** With fewer queries left, the archive's turn waits for the next step. */
const QUERIES_TO_ARCHIVE = 10;

/** One step of a stream: a rebuild if one is due, or else new events, then history, some auditing and the archive. */
export class StreamRunner<Event, State extends StreamState> implements StreamStep<Event, State> {
  readonly definition: StreamDefinition<Event, State>;
  readonly driver: Driver<Event, State>;
  readonly host: Host;
  readonly db: Database;
  readonly budget: Budget;
  readonly log: EventLog<Event>;
  readonly wanted: Wanted;
  readonly number: number;
  readonly retry: boolean;
  state: State;
  readonly #stream: OpenStream<Event, State>;
  readonly #step: Step<State>;
  readonly #appendOnly: AppendOnlyWork<Event, State>;

  constructor(
    stream: OpenStream<Event, State>,
    step: Step<State>,
    { state, wanted, log }: Pick<StreamStep<Event, State>, "state" | "wanted" | "log">,
  ) {
    this.definition = stream.definition;
    this.driver = stream.driver;
    this.host = stream.host;
    this.db = stream.host.db;
    this.budget = step.budget;
    this.log = log;
    this.wanted = wanted;
    this.number = step.number;
    this.retry = step.retry;
    this.state = state;
    this.#stream = stream;
    this.#step = step;
    this.#appendOnly = new AppendOnlyWork(this, stream.version);
  }

  get urgent(): boolean {
    return (
      this.retry ||
      this.#appendOnly.isDue ||
      this.#stream.wasRebuilding ||
      this.#hasOtherWork() ||
      this.#stream.archiver.isDue(this)
    );
  }

  async commit(changes: Partial<State> | Partial<StreamState>, writes?: readonly Write[], change?: Change) {
    const state = { ...this.state, ...changes };
    if (this.definition.projection?.appendOnly?.length) state.appendOnly = afterWrites(state, writes ?? []);
    const ranges = this.definition.changedTimes?.(this.state, state) ?? [];
    await this.#step.commit({ state, writes, change: ranges.length > 0 ? { ranges } : change });
    // Not just `state`: a read that ran beside the commit may have assigned fields of its own.
    this.state = { ...this.state, ...changes, ...(state.appendOnly && { appendOnly: state.appendOnly }) };
    this.log.pruned = state.placement.pruned;
    if (changes.placement?.stale.length) this.#stream.archiver.noteChange();
  }

  noteStored(events: number): void {
    this.#stream.archiver.noteEvents(events);
  }

  follow(options: FollowOptions = {}): Promise<StepResult> {
    const share = this.retry || this.#hasOtherWork() ? 0.5 : 0.9;
    return follow(this, { ...options, share, maxEvents: this.#stream.archiver.room(this) });
  }

  async project(events: readonly Event[], rows = new RowCache(this.db)): Promise<Write[]> {
    if (this.state.tables === "outdated") return [];
    const { writes } = await projectEvents(this, events, rows);
    return [...rows.writes(), ...writes];
  }

  compareLog(range: Range, maxEvents?: number): Promise<{ findings: Findings; until: number }> {
    return compareLog(this, range, maxEvents);
  }

  async run(): Promise<StepResult> {
    const { confirmedAt, epoch, rebuild } = this.state;
    const { changes } = this.#stream.archiver;
    const announced = changes.count;
    const result = await this.#work().catch((error: unknown) => this.#recoverFromLoss(error));
    const caughtUp = confirmedAt === null && this.state.confirmedAt !== null;
    const { exported, changedTimes } = this.definition;
    const isReplaced = epoch !== this.state.epoch && (exported || rebuild !== null);
    const backfilled = changes.count > announced || Boolean((exported || changedTimes) && (caughtUp || isReplaced));
    return { ...result, backfilled, problem: result.problem ?? this.state.notice ?? this.#stream.archiver.problem };
  }

  /** The next step makes up for rows or events that the store or the archive turns out to lack. */
  async #recoverFromLoss(error: unknown): Promise<StepResult> {
    const { placement } = this.state;
    if (error instanceof PrunedRowError) await this.#appendOnly.keep(error.table);
    else if (error instanceof LostEventsError) await replaceLostEvents(this, error);
    else if (error instanceof DamagedFileError && !isKnownDamage(placement, error.range)) await noteDamage(this, error);
    else throw error;
    return { status: "more", problem: error.message };
  }

  /** A rebuild does not follow the head, so it could fail for ever on a position that upstream has since taken back. */
  async #rollBackOrThrow(error: unknown): Promise<void> {
    const { cursor, hash, finalized } = this.state;
    const isUpstreams = [HaltError, RpcError, BranchChangedError].some((kind) => error instanceof kind);
    if (!isUpstreams || !this.definition.reorgs || cursor <= (finalized ?? -1)) throw error;
    const request = { after: cursor, hash, filters: this.wanted.filters, maxEvents: 1, previous: null };
    const page = await this.driver.read(request, this).catch(() => null);
    if (!page || !("ancestor" in page)) throw error;
    await rollBack(this, page.ancestor);
  }

  #hasOtherWork(): boolean {
    return this.state.audits.length > 0 || nextBackfill(this.state, this.wanted) !== null;
  }

  /** What could not be done is tried again with each cycle, and forgotten once the config no longer asks for it. */
  #isNoticeOver(): boolean {
    const { state, wanted, retry } = this;
    if (state.postponed.length === 0) return retry && state.notice !== null;
    return retry || coverageBehindCursor(state, wanted).missing.length === 0;
  }

  async #work(): Promise<StepResult> {
    this.#stream.isAuditDue ||= this.retry && this.host.settings.AUDIT_POINTS > 0;
    const { archiver } = this.#stream;
    archiver.beginStep(this, this.#step.size);
    await archiver.check(this);
    // Room is made first, since a database that is nearly full may refuse anything else.
    if (archiver.isUrgent(this)) await archiver.turn(this, { urgent: true });
    if (this.#isNoticeOver()) await this.commit({ notice: null, postponed: [] });
    await this.#checkTablesAreEmpty();
    if (this.state.dropping.length > 0) {
      await drop(this);
      return { status: "more" };
    }
    await this.#checkVersion();
    if (await this.#appendOnly.beforeReading()) return { status: "more" };

    const { state } = this;
    if (state.rebuild && this.#canRebuild()) {
      this.#stream.wasRebuilding = true;
      await rebuild(this, this.#stream.version, state.rebuild).catch((error) => this.#rollBackOrThrow(error));
      return { status: "more" };
    }

    const result = await this.#followHead();
    this.#stream.wasRebuilding = false;
    if (this.#stream.isAuditDue && this.state.audits.length === 0) {
      const audits = planAudit(this.definition, this.state, this.wanted, { cause: "cycle" });
      if (audits.length > 0) await this.commit({ audits });
    }
    this.#stream.isAuditDue = false;
    if (result.status === "more" && !result.halted) return result;

    await (nextBackfill(this.state, this.wanted) ? backfill(this) : audit(this));
    const mayArchive = !nextBackfill(this.state, this.wanted) && this.host.meter.queriesLeft >= QUERIES_TO_ARCHIVE;
    if (mayArchive && archiver.isDue(this)) await archiver.turn(this);
    const hasRowsLeft = await this.#appendOnly.afterReading();
    const hasWork =
      hasRowsLeft || this.#hasOtherWork() || archiver.isDue(this) || (this.state.rebuild && this.#canRebuild());
    return hasWork ? { ...result, status: "more" } : result;
  }

  /** Not while history is still to read, nor from a damaged archive, unless it is to read that again. */
  #canRebuild(): boolean {
    const { placement, rebuild } = this.state;
    return !nextBackfill(this.state, this.wanted) && (placement.damaged.length === 0 || rebuild?.rereadFrom != null);
  }

  /** A new source must not carry on from the rows of one that had another id. */
  async #checkTablesAreEmpty(): Promise<void> {
    const { head, cursor, lastKey, tables } = this.state;
    // Partial tables are the source's own, though it may have gone back to its start.
    if (head !== null || cursor >= this.wanted.start || lastKey > 0 || tables === "partial") return;
    const { id, log, projection } = this.definition;
    const own = [log.table, ...(projection?.tables ?? [])].filter((table) => !ownershipOf(table));
    const [filled] = await tablesWithRows(this.db, own);
    if (!filled) return;
    throw new ConfigError(
      `${id} is new, but ${getTableName(filled)} holds another source's rows. ` +
        "Name that source as `formerId`, or delete it with `tidemark drop`.",
    );
  }

  /** Tables that were made by another projection, in another shape or from other filters have to be rebuilt. */
  async #checkVersion(): Promise<void> {
    const { state } = this;
    const { version } = this.#stream;
    const matches = matchesVersion(state.tablesVersion ?? {}, version);
    if (matches) this.state = { ...state, tablesVersion: version };
    // While history is read so are new events, and those must not be projected onto tables of another version.
    if (!matches && state.tables === "current" && !this.#canRebuild()) await this.commit(outdated(state));
    else if ((!matches || state.tables !== "current") && !state.rebuild) await this.commit({ rebuild: newRebuild() });
  }

  /**
   * A halt that is thrown puts the source to sleep. So while history, an audit or the archive is waiting, it is
   * returned instead.
   */
  async #followHead(): Promise<StepResult> {
    try {
      return await (this.driver.follow?.(this) ?? this.follow());
    } catch (error) {
      if (error instanceof HaltError && (await catchUpWithArchive(this))) {
        // The driver may remember the rows of its own tables.
        this.#stream.driver = this.definition.open(this.host);
        return { status: "more" };
      }
      // Only positions up to a known head can be accepted as lost.
      if (error instanceof HistoryGoneError && error.oldest - 1 > (this.state.head ?? 0)) {
        await this.commit({ head: error.oldest - 1 });
      }
      if (!(error instanceof HaltError && (this.#hasOtherWork() || this.#stream.archiver.isDue(this)))) throw error;
      return { status: "more", halted: true, problem: error.message };
    }
  }
}
