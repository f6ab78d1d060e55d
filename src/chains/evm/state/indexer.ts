import { clamp, isEqual } from "es-toolkit";
import type { RunScope } from "../../../core/commands.ts";
import { digest } from "../../../core/digest.ts";
import { BudgetSpentError, OutageError } from "../../../core/errors.ts";
import { nowSeconds } from "../../../core/time.ts";
import { uploadTime } from "../../../core/version.ts";
import type { Host, Indexer, Step, StepResult } from "../../../runtime/source.ts";
import { type GridAudit, startAudit, withComparisons } from "../../../sync/grid/audit.ts";
import { catalogueRows, replaceCatalogue } from "../../../sync/grid/catalogue-table.ts";
import { newestFirst, samplePoints } from "../../../sync/grid/grid.ts";
import { PointTable } from "../../../sync/grid/point-table.ts";
import { type GridState, heldPoints } from "../../../sync/grid/state.ts";
import { currentState } from "../../../sync/grid/status.ts";
import { RpcClient } from "../rpc/client.ts";
import { compare } from "./audit.ts";
import type { EvmSource } from "./source.ts";
import { affordablePoints, GridStep } from "./step.ts";

/** Steps aim at this length: long enough that their start and end cost little, short enough to lose little. */
const STEP_SECONDS = 6;
const FIRST_STEP_POINTS = 1_024;

/** What outlives a step: the endpoints, and how many points a step gets through. */
export class EvmIndexer implements Indexer<GridState> {
  readonly #source: EvmSource;
  readonly #host: Host;
  readonly #rpc: RpcClient;
  readonly #catalogue: Promise<string>;
  /** How many points each run has settled, which its `maxPoints` caps. */
  readonly #settledIn = new WeakMap<RunScope, number>();
  #stepPoints = FIRST_STEP_POINTS;
  #sampleIsOwed = false;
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
    if (atRest && !step.retry) return (await this.#audit(step, state)) ? atRest : { ...atRest, status: "more" };

    if (step.retry) this.#rpc.forgive();
    this.#sampleIsOwed ||= step.retry && isEqual(step.scope, {}) && this.#host.settings.AUDIT_POINTS > 0;
    const result = await this.#sample(step, state);
    if (result.status === "more" || !(this.#sampleIsOwed || state.audit?.left.length)) return result;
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

  /** Compares as many points as a step affords, and says whether that was all. */
  async #audit({ budget, scope, commit, number }: Step<GridState>, state: GridState): Promise<boolean> {
    const { interval, head } = state;
    const sample = this.#sampleIsOwed
      ? samplePoints(heldPoints(state), interval, this.#host.settings.AUDIT_POINTS)
      : [];
    this.#sampleIsOwed = false;
    const audit = sample.length > 0 ? startAudit(state.audit, sample, nowSeconds()) : state.audit;
    if (!audit?.left.length || !head) return true;

    const most = Math.min(this.#stepPoints, affordablePoints(this.#source, budget, this.#rpc.batchSize)) / 4;
    const times = newestFirst(audit.left, interval).take(Math.ceil(most)).toArray();
    const points = await new PointTable(this.#host.db, number, interval).at(times);
    const work = () => compare(this.#rpc, this.#source, this.#host.redact, points, head);
    const compared = await this.#rpc.within(budget, work, scope.concurrency ?? budget.connections);
    const absent = times.filter((ts) => !points.some((point) => point.ts === ts));
    const gone = absent.map((ts) => ({ ts, checked: true, unchecked: [], difference: "the row is gone from D1." }));
    // An audit that no step can get anywhere with has to end, and say so.
    const stuck = compared.length === 0 && points.length > 0;
    const next: GridAudit = stuck
      ? { ...audit, left: [], unchecked: ["The endpoints answered too slowly to compare anything."] }
      : withComparisons(audit, [...compared, ...gone], interval);
    await commit({ state: { ...state, audit: next } });
    return next.left.length === 0;
  }

  #resize(pointsPerSecond: number): void {
    this.#stepPoints = Math.ceil(clamp(pointsPerSecond * STEP_SECONDS, 16, this.#stepPoints * 16));
  }

  /** Committed before any request, so that a new series is dated even if no node answers. */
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
