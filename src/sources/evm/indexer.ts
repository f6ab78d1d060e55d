import { clamp } from "es-toolkit";
import { digest } from "../../engine/digest.ts";
import { catalogueRows, replaceCatalogue } from "../../engine/grid/catalogue-table.ts";
import { type GridState, reconcile } from "../../engine/grid/state.ts";
import type { Host, Indexer, Step, StepResult } from "../../engine/source.ts";
import { nowSeconds } from "../../engine/time.ts";
import { RpcClient } from "./rpc/client.ts";
import { BudgetSpentError, OutageError } from "./rpc/faults.ts";
import type { EvmSource } from "./source.ts";
import { GridStep } from "./step.ts";

/** Steps aim at this length: long enough that their start and end cost little, short enough to lose little. */
const STEP_SECONDS = 6;
const FIRST_STEP_POINTS = 512;

/** What outlives a step: the endpoints, and how many points a step gets through. */
export class EvmIndexer implements Indexer<GridState> {
  readonly #source: EvmSource;
  readonly #host: Host;
  readonly #rpc: RpcClient;
  readonly #catalogue: Promise<string>;
  #stepPoints = FIRST_STEP_POINTS;

  constructor(source: EvmSource, host: Host) {
    this.#source = source;
    this.#host = host;
    this.#rpc = new RpcClient(source.rpcUrls(host.env), source.chainId, host);
    this.#catalogue = digest(catalogueRows(source));
  }

  async step(step: Step<GridState>): Promise<StepResult> {
    const state = await this.#adoptConfig(step);
    if (step.retry) this.#rpc.forgive();
    const work = new GridStep(this.#source, this.#host, this.#rpc, step, step.retry ? { ...state, retryAt: 0 } : state);

    const startedAtMs = Date.now();
    try {
      await this.#rpc.within(step.budget, () => work.run(this.#stepPoints));
      if (work.settled >= this.#stepPoints / 2) this.#resize(work.settled / ((Date.now() - startedAtMs + 1) / 1000));
      return work.result();
    } catch (error) {
      if (error instanceof OutageError) return { status: "waiting", untilMs: error.untilMs, problem: error.message };
      if (!(error instanceof BudgetSpentError)) throw error;
      if (work.planned > 0) this.#stepPoints = Math.ceil(Math.max(work.settled, work.planned / 4));
      return { ...work.result(), status: "more" };
    }
  }

  #resize(pointsPerSecond: number): void {
    this.#stepPoints = Math.ceil(clamp(pointsPerSecond * STEP_SECONDS, 16, this.#stepPoints * 16));
  }

  /** Committed before any request, so that a new series is dated even if no node answers. */
  async #adoptConfig({ state: stored, commit }: Step<GridState>): Promise<GridState> {
    const reconciled = reconcile(stored, this.#source, nowSeconds());
    const catalogue = await this.#catalogue;
    if (reconciled === stored && stored.catalogue === catalogue) return stored;

    const state = { ...reconciled, catalogue };
    await commit({
      state,
      statements: stored?.catalogue === catalogue ? [] : replaceCatalogue(this.#host.db, this.#source),
    });
    return state;
  }
}
