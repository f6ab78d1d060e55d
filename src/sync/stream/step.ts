import { getTableName } from "drizzle-orm";
import { mapValues } from "es-toolkit";
import { ConfigError, HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import { type Range, subtract } from "../../core/ranges.ts";
import { RpcError } from "../../net/fault.ts";
import type { Host, Step, StepResult } from "../../runtime/source.ts";
import { type Database, tablesWithRows } from "../../store/database.ts";
import type { Change } from "../../store/progress.ts";
import { RowCache } from "../../store/row-cache.ts";
import { ownershipOf } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import { audit, compareLog, planAudit } from "./audit.ts";
import { backfill } from "./backfill.ts";
import { coverageBehindCursor, nextBackfill, type Wanted } from "./coverage.ts";
import {
  BranchChangedError,
  type Driver,
  type FollowOptions,
  HistoryGoneError,
  type StreamDefinition,
  type StreamStep,
} from "./definition.ts";
import { drop } from "./drop.ts";
import { type EventLog, LostEventsError } from "./event-log.ts";
import type { Findings } from "./findings.ts";
import { follow } from "./follow.ts";
import { projectEvents } from "./ingest.ts";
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
  commitsSinceCompaction: number;
  /** A cycle has begun, and no step since has come as far as to queue its audit. */
  isAuditDue?: boolean;
}

const COMMITS_PER_COMPACTION = 500;

/** One step of a stream: a rebuild if one is due, or else new events, then history, then some auditing. */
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
  }

  get urgent(): boolean {
    return this.retry || this.#stream.wasRebuilding || this.#hasOtherWork();
  }

  async commit(changes: Partial<State> | Partial<StreamState>, writes?: readonly Write[], change?: Change) {
    const state = { ...this.state, ...changes };
    await this.#step.commit({ state, writes, change });
    this.state = state;
    this.#stream.commitsSinceCompaction += 1;
  }

  follow(options: FollowOptions = {}): Promise<StepResult> {
    return follow(this, { ...options, share: this.retry || this.#hasOtherWork() ? 0.5 : 0.9 });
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
    const { confirmedAt, epoch } = this.state;
    const result = await this.#work().catch((error: unknown) => this.#readLostEventsAgain(error));
    const caughtUp = confirmedAt === null && this.state.confirmedAt !== null;
    const backfilled = this.definition.exported === true && (caughtUp || epoch !== this.state.epoch);
    return { ...result, backfilled, problem: result.problem ?? this.state.notice };
  }

  async #readLostEventsAgain(error: unknown): Promise<StepResult> {
    if (!(error instanceof LostEventsError)) throw error;
    const coverage = mapValues(this.state.coverage, (ranges) => subtract(ranges, [error.range]));
    await this.commit({ coverage }, error.writes);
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
    if (this.#isNoticeOver()) await this.commit({ notice: null, postponed: [] });
    await this.#checkTablesAreEmpty();
    if (this.state.dropping.length > 0) {
      await drop(this);
      return { status: "more" };
    }
    await this.#checkVersion();

    const { state } = this;
    if (state.rebuild && !nextBackfill(state, this.wanted)) {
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

    await this.#compact();
    await (nextBackfill(this.state, this.wanted) ? backfill(this) : audit(this));
    return this.#hasOtherWork() || this.state.rebuild ? { ...result, status: "more" } : result;
  }

  async #compact(): Promise<void> {
    const stream = this.#stream;
    if (!this.retry && stream.commitsSinceCompaction < COMMITS_PER_COMPACTION) return;
    const writes = await this.log.compact(this.db, Math.min(this.state.finalized ?? Infinity, this.state.cursor));
    // While there is something to gain, the next step goes on.
    stream.commitsSinceCompaction = writes.length > 0 ? COMMITS_PER_COMPACTION : 0;
    if (writes.length > 0) await this.commit({}, writes);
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
    if (!matches && state.tables === "current" && nextBackfill(state, this.wanted)) await this.commit(outdated(state));
    else if ((!matches || state.tables !== "current") && !state.rebuild) await this.commit({ rebuild: newRebuild() });
  }

  /** A halt would put the source to sleep, though history can still be read, and an audit is how one looks into it. */
  async #followHead(): Promise<StepResult> {
    try {
      return await (this.driver.follow?.(this) ?? this.follow());
    } catch (error) {
      // Only positions up to a known head can be accepted as lost.
      if (error instanceof HistoryGoneError && error.oldest - 1 > (this.state.head ?? 0)) {
        await this.commit({ head: error.oldest - 1 });
      }
      if (!(error instanceof HaltError) || !this.#hasOtherWork()) throw error;
      return { status: "more", halted: true, problem: error.message };
    }
  }
}
