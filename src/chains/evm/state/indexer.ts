import { clamp, isEqual } from "es-toolkit";
import type { RunScope } from "../../../core/commands.ts";
import { digest } from "../../../core/digest.ts";
import { BudgetSpentError, OutageError } from "../../../core/errors.ts";
import { nowSeconds } from "../../../core/time.ts";
import { uploadTime } from "../../../core/version.ts";
import type { Host, Indexer, Step, StepResult } from "../../../runtime/source.ts";
import { startCycleAudit, withComparisons } from "../../../sync/grid/audit.ts";
import { catalogueRows, replaceCatalogue } from "../../../sync/grid/catalogue-table.ts";
import { newestFirst, rangesOf } from "../../../sync/grid/grid.ts";
import { PointTable } from "../../../sync/grid/point-table.ts";
import type { GridState } from "../../../sync/grid/state.ts";
import { currentState } from "../../../sync/grid/status.ts";
import { clearNotes } from "../endpoint-notes.ts";
import { RpcClient } from "../rpc/client.ts";
import { compare } from "./audit.ts";
import type { EvmSource } from "./evm-source.ts";
import { affordablePoints, GridStep } from "./step.ts";

/** Steps aim at this length: long enough that their start and end cost little, short enough to lose little. */
const STEP_SECONDS = 6;
const FIRST_STEP_POINTS = 4_096;
/** Whoever asked for an audit waits only until the source comes to rest, so a step of it is tried this often first. */
const AUDIT_TRIES = 3;

/** What outlives a step: the endpoints, and how many points a step gets through. */
export class EvmIndexer implements Indexer<GridState> {
  readonly #source: EvmSource;
  readonly #host: Host;
  readonly #rpc: RpcClient;
  readonly #catalogue: Promise<string>;
  /** How many points each run has settled, which its `maxPoints` caps. */
  readonly #settledIn = new WeakMap<RunScope, number>();
  #stepPoints = FIRST_STEP_POINTS;
  #auditIsDue = false;
  #auditFailures = 0;
  /** Set when sampling came to rest with an audit to do, which gets steps of its own. */
  #beforeAudit: StepResult | null = null;

  constructor(source: EvmSource, host: Host) {
    this.#source = source;
    this.#host = host;
    this.#rpc = new RpcClient(source.rpcUrls(host.env), source.chainId, host);
    this.#catalogue = digest(catalogueRows(source));
  }

  async step(step: Step<GridState>): Promise<StepResult> {
    const state = await this.#adoptConfig(step);
    const atRest = this.#beforeAudit;
    this.#beforeAudit = null;
    if (atRest && !step.retry) return this.#auditWithRetries(step, state, atRest);

    if (step.retry) {
      this.#rpc.reset();
      clearNotes(this.#rpc.endpoints);
      const wantsAudit = this.#host.settings.AUDIT_POINTS > 0 || Boolean(state.audit?.wrong.length);
      this.#auditIsDue ||= wantsAudit && isEqual(step.scope, {});
    }
    const result = await this.#sample(step, state);
    if (result.status === "more" || !(this.#auditIsDue || state.audit?.left.length)) return result;
    this.#beforeAudit = result;
    return { ...result, status: "more" };
  }

  async #sample(step: Step<GridState>, state: GridState): Promise<StepResult> {
    const { scope, budget, retry } = step;
    const settledBefore = this.#settledIn.get(scope) ?? 0;
    const allowed = (scope.maxPoints ?? Number.POSITIVE_INFINITY) - settledBefore;
    const work = new GridStep(this.#source, this.#host, this.#rpc, step, retry ? { ...state, retryAt: 0 } : state);

    const startedAtMs = Date.now();
    try {
      await this.#rpc.within(
        budget,
        () => work.run(Math.min(this.#stepPoints, allowed)),
        scope.concurrency ?? budget.connections,
      );
      if (work.settled >= this.#stepPoints / 2) this.#resize(work.settled / ((Date.now() - startedAtMs + 1) / 1000));
      return work.settled < allowed ? work.result() : { ...work.result(), status: "idle" };
    } catch (error) {
      if (error instanceof OutageError) return { status: "waiting", untilMs: error.untilMs, problem: error.message };
      if (!(error instanceof BudgetSpentError)) throw error;
      if (work.planned > 0) this.#stepPoints = Math.ceil(Math.max(work.settled, work.planned / 4));
      return { ...work.result(), status: "more" };
    } finally {
      this.#settledIn.set(scope, settledBefore + work.settled);
    }
  }

  async #auditWithRetries(step: Step<GridState>, state: GridState, atRest: StepResult): Promise<StepResult> {
    try {
      const { done, repaired } = await this.#audit(step, state);
      this.#auditIsDue = false;
      this.#auditFailures = 0;
      const backfilled = atRest.backfilled || repaired;
      return done ? { ...atRest, backfilled } : { ...atRest, backfilled, status: "more" };
    } catch (error) {
      if (++this.#auditFailures % AUDIT_TRIES === 0) throw error;
      return { ...atRest, status: "more" };
    }
  }

  /** Compares as many points as a step affords. */
  async #audit({ budget, scope, commit, number }: Step<GridState>, stored: GridState) {
    const { settings, redact, db, log, count } = this.#host;
    const state = this.#auditIsDue ? startCycleAudit(stored, settings.AUDIT_POINTS, nowSeconds()) : stored;
    const { interval, head, audit } = state;
    if (!audit?.left.length || !head) return { done: true, repaired: false };

    const maxPoints = Math.min(this.#stepPoints, affordablePoints(this.#source, budget, this.#rpc.batchSize)) / 4;
    const times = newestFirst(audit.left, interval).take(Math.ceil(maxPoints)).toArray();
    const table = new PointTable(db, number, interval);
    const points = await table.at(times);
    const work = () => compare(this.#rpc, this.#source, redact, points, { ...state, head });
    const compared = await this.#rpc.within(budget, work, scope.concurrency ?? budget.connections);
    if (compared.length === 0 && points.length > 0) {
      const unchecked = ["The endpoints answered too slowly to compare anything."];
      await commit({ state: { ...state, audit: { ...audit, left: [], unchecked } } });
      return { done: true, repaired: false };
    }

    const gone = times.filter((ts) => !points.some((point) => point.ts === ts));
    const next = withComparisons(state, audit, compared, gone);
    const repairs = audit.reportOnly ? [] : compared.flatMap(({ replacement }) => replacement ?? []);
    const repaired = repairs.length > 0;
    const repairedTimes = repairs.map(({ ts }) => ts);
    const change = { ranges: rangesOf(repairedTimes, interval), calls: null };
    await commit(repaired ? { state: next, writes: table.write(repairs), change } : { state: next });

    if (repaired) count("points_repaired", repairs.length);
    const settled = compared.filter(({ difference, upheld }) => difference && (upheld || repaired));
    if (settled[0])
      log.warn(`The endpoints settled a dispute: ${settled[0].difference}`, {
        source: this.#source.id,
        repaired: repairs.length,
      });
    return { done: !next.audit?.left.length, repaired };
  }

  #resize(pointsPerSecond: number): void {
    this.#stepPoints = Math.ceil(clamp(pointsPerSecond * STEP_SECONDS, 16, this.#stepPoints * 16));
  }

  /** Commits a change of config before any request, so that a new series is dated even if no node answers. */
  async #adoptConfig({ state: stored, updatedAt, commit }: Step<GridState>): Promise<GridState> {
    const reconciled = currentState(this.#source, stored, {
      now: nowSeconds(),
      settings: this.#host.settings,
      updatedAt,
      uploadedAt: uploadTime(this.#host.env),
    });
    const catalogue = await this.#catalogue;
    if (reconciled === stored && stored.catalogue === catalogue) return stored;

    const state = { ...reconciled, catalogue };
    await commit({
      state,
      writes: stored?.catalogue === catalogue ? [] : replaceCatalogue(this.#source),
    });
    return state;
  }
}
