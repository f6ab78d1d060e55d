import { chunk, clamp, isEqual } from "es-toolkit";
import { BudgetSpentError, messageOf, OutageError } from "../../../core/errors.ts";
import type { Budget } from "../../../core/meter.ts";
import { intersect, type Ranges, subtract, union } from "../../../core/ranges.ts";
import { describeDuration, floorTo, isoTime, MINUTE, nowSeconds } from "../../../core/time.ts";
import type { Host, Step, StepResult } from "../../../runtime/source.ts";
import type { Commit } from "../../../store/progress.ts";
import { countPoints, rangesOf } from "../../../sync/grid/grid.ts";
import { afterRetry, backOff, planPoints } from "../../../sync/grid/plan.ts";
import { PointTable } from "../../../sync/grid/point-table.ts";
import { withinScope } from "../../../sync/grid/scope.ts";
import { type GridState, type Span, spanOf, withOutcomes, withSpans } from "../../../sync/grid/state.ts";
import { dueUntil, missingPoints } from "../../../sync/grid/status.ts";
import type { RpcClient } from "../rpc/client.ts";
import { fetchHead } from "./chain.ts";
import { fill, type Outcome, tally } from "./fill.ts";
import { Sampler } from "./sampler.ts";
import type { EvmSeries } from "./series.ts";
import type { EvmSource } from "./source.ts";

type Head = NonNullable<GridState["head"]>;

/** A key, a value and their punctuation. */
const BYTES_PER_READING = 36;
const BYTES_PER_COMMIT = 1_000_000;
/** With room for a search that starts cold. */
const CALLS_PER_POINT = 4;
/** A node's head trails the clock by a block or so. Beyond this it has stopped, or the chain has. */
const FROZEN_AFTER = 2 * MINUTE;

const rowBytesOf = ({ series }: EvmSource): number => series.length * BYTES_PER_READING;

const pointsPerCommitOf = (source: EvmSource, { bytes }: Budget): number =>
  clamp(Math.floor(Math.min(BYTES_PER_COMMIT, bytes / 2) / rowBytesOf(source)), 1, 400);

export function affordablePoints(source: EvmSource, budget: Budget, batchSize: number): number {
  return Math.min(
    budget.bytes / rowBytesOf(source),
    (budget.requests * batchSize) / CALLS_PER_POINT,
    (budget.queries / 2) * pointsPerCommitOf(source, budget),
    budget.rows,
  );
}

/** One step of an EVM source: look at the head, place new series in time, and fill what is missing. */
export class GridStep {
  /** Points that the step set out to sample, and those that it stored or failed. */
  planned = 0;
  settled = 0;

  readonly #source: EvmSource;
  readonly #host: Host;
  readonly #rpc: RpcClient;
  readonly #step: Step<GridState>;
  readonly #table: PointTable;
  readonly #now = nowSeconds();
  readonly #dueUntil: number;
  #state: GridState;
  #committed: GridState;
  #stored = 0;
  #backfilled = false;

  constructor(source: EvmSource, host: Host, rpc: RpcClient, step: Step<GridState>, state: GridState) {
    this.#source = source;
    this.#host = host;
    this.#rpc = rpc;
    this.#step = step;
    this.#table = new PointTable(host.db, step.number, source.interval);
    this.#dueUntil = dueUntil(this.#now, source.interval, host.settings.FINALITY_SECONDS);
    this.#state = state;
    this.#committed = step.state ?? state;
  }

  async run(maxPoints: number): Promise<void> {
    const unplaced = this.#unplaced();
    const missing = this.#missing();
    const waiting = this.#now < this.#state.retryAt ? this.#state.failed : [];
    if (unplaced.length === 0 && subtract(missing, waiting).length === 0) return;

    const head = await this.#headFor(missing, unplaced);
    await this.#place(head, unplaced);
    await this.#fill(head, maxPoints);
    await this.#commit();
  }

  result(): StepResult {
    const { head, failed, retryAt, failure, interval } = this.#state;
    const missing = this.#missing();
    const readable = this.#readable();
    const unread = intersect(missing, failed);
    const inDoubt = this.#source.series.some((series) => spanOf(this.#state, series)?.doubt === "unknown");
    const headAge = head && !isEqual(missing, readable) ? nowSeconds() - head.time : null;

    const problems = [
      head &&
        headAge !== null &&
        headAge > FROZEN_AFTER &&
        `The newest block on any node, ${head.block}, is ${describeDuration(headAge)} old: the node is frozen or the chain has halted.`,
      unread[0] && `${countPoints(unread, interval)} points could not be read, the oldest at ${isoTime(unread[0][0])}.`,
      (unread[0] || inDoubt) && failure,
    ];
    const news = { problem: problems.filter(Boolean).join(" ") || null, backfilled: this.#backfilled };

    const retrying = unread.length > 0 || inDoubt;
    const untried = subtract(readable, failed).length > 0 && this.planned > 0;
    if (untried || (retrying && retryAt <= this.#now && this.settled > 0)) return { status: "more", ...news };
    if (headAge !== null && headAge <= FROZEN_AFTER) return { status: "waiting", untilMs: Date.now() + 4_000, ...news };
    return retrying
      ? { status: "waiting", untilMs: Math.max(retryAt, this.#now + 2) * 1000, ...news }
      : { status: "idle", ...news };
  }

  #missing(): Ranges {
    return this.#workUntil(this.#dueUntil);
  }

  /** The missing points that lie far enough behind the head. */
  #readable(): Ranges {
    return this.#workUntil(Math.min(this.#dueUntil, this.#finalUntil()));
  }

  #workUntil(until: number): Ranges {
    const { interval, rereads } = this.#state;
    return withinScope(union(missingPoints(this.#state, until), rereads), interval, this.#step.scope);
  }

  #finalUntil(): number {
    const { head, interval } = this.#state;
    return head ? floorTo(head.horizon, interval) + interval : 0;
  }

  #unplaced(): EvmSeries[] {
    return this.#source.series.filter((series) => {
      const span = spanOf(this.#state, series);
      return !span || (span.doubt === "unknown" && this.#now >= this.#state.retryAt);
    });
  }

  /** The stored head serves as long as everything asked for lies behind it. */
  async #headFor(missing: Ranges, unplaced: readonly EvmSeries[]): Promise<Head> {
    const known = this.#state.head;
    const behind = (block: number | null) => known !== null && block !== null && block < known.block;
    const pointsBehind = (missing.at(-1)?.[1] ?? 0) <= this.#finalUntil();
    if (known && pointsBehind && unplaced.every(({ startBlock }) => behind(startBlock))) return known;

    // Even without a finality margin, a point needs some block after it.
    const margin = Math.max(1, this.#host.settings.FINALITY_SECONDS);
    const { block, time } = await fetchHead(this.#rpc, this.#dueUntil - this.#source.interval + margin);
    const horizon = Math.min(time, nowSeconds()) - margin;
    // A head that steps backwards comes from a slower node, and takes nothing back.
    const head = known && known.horizon > horizon ? known : { block, time, horizon };
    this.#state = { ...this.#state, head };
    return head;
  }

  /** Finds where series begin and end. One that cannot be placed is read from now on, and stays unhealthy. */
  async #place(head: Head, unplaced: readonly EvmSeries[]): Promise<void> {
    const open = this.#source.series.filter((series) => {
      const span = spanOf(this.#state, series);
      return span?.doubt === "ahead" || (span && !span.doubt && series.endBlock !== null && span.until === null);
    });
    const sampler = new Sampler(this.#rpc, this.#source, this.#state, head);
    const newestPoint = this.#finalUntil() - this.#source.interval;
    const byStart = Map.groupBy([...unplaced, ...open], ({ startBlock, contract }) => startBlock ?? contract);

    let failure: string | undefined;
    // One batch's worth at a time, so that a small budget still gets to the end of some searches.
    for (const group of chunk([...byStart.values()], this.#rpc.batchSize)) {
      const found = group.flat().map(async (series): Promise<[string, Span]> => {
        const known = spanOf(this.#state, series);
        try {
          return [series.track, await sampler.locate(series, known, newestPoint)];
        } catch (error) {
          if (error instanceof OutageError || error instanceof BudgetSpentError) throw error;
          failure = `The start of ${series.id} could not be found: ${this.#describe(error)}`;
          return [
            series.track,
            known ?? { firstBlock: series.startBlock, from: newestPoint, until: null, doubt: "unknown" },
          ];
        }
      });
      this.#state = withSpans(this.#state, new Map(await Promise.all(found)));
      if (unplaced.length > 0) await this.#commit();
    }
    if (failure) this.#state = { ...backOff(this.#state, this.#now), failure };
  }

  async #fill(head: Head, maxPoints: number): Promise<void> {
    const { budget } = this.#step;
    const affordable = affordablePoints(this.#source, budget, this.#rpc.batchSize);
    const plan = planPoints(this.#state, this.#readable(), Math.ceil(Math.min(maxPoints, affordable)), this.#now);
    this.planned = plan.times.length;
    if (this.planned === 0) return;

    const interruption = await fill({
      rpc: this.#rpc,
      sampler: new Sampler(this.#rpc, this.#source, this.#state, head),
      table: this.#table,
      interval: this.#source.interval,
      times: plan.times,
      rereads: this.#state.rereads,
      pointsPerCommit: pointsPerCommitOf(this.#source, budget),
      untilMs: Date.now() + budget.seconds * 1000,
      commit: (outcomes) => this.#record(outcomes),
    });
    if (plan.isRetry && this.settled > 0) {
      this.#state = afterRetry(this.#state, plan, this.#stored > 0, nowSeconds());
      await this.#commit();
    }
    if (interruption) throw interruption;
  }

  async #record(outcomes: readonly Outcome[]): Promise<void> {
    const { interval } = this.#source;
    const read = outcomes.filter((outcome) => outcome.kind === "read");
    const failed = outcomes.filter((outcome) => outcome.kind === "failed");
    const stored = [...read, ...outcomes.filter(({ kind }) => kind === "held")].map(({ ts }) => ts);
    if (stored.length + failed.length === 0) return;

    const state = withOutcomes(
      this.#state,
      stored,
      failed.map(({ ts }) => ts),
    );
    const allDone = missingPoints(state, this.#dueUntil).length === 0 && state.rereads.length === 0;
    this.#state = {
      ...state,
      ...(failed[0] && { failure: this.#describe(failed[0].error) }),
      ...(allDone && { synced: true, failed: [] }),
    };
    const calls = read.every(({ added }) => added) ? [...new Set(read.flatMap(({ added }) => added ?? []))] : null;
    const change = {
      ranges: rangesOf(
        read.map(({ ts }) => ts),
        interval,
      ),
      calls,
    };
    await this.#commit(read.length > 0 ? { writes: this.#table.write(read.map(({ point }) => point)), change } : {});

    for (const [name, amount] of Object.entries(tally(outcomes))) this.#host.count(name, amount);
    this.#stored += stored.length;
    this.settled += stored.length + failed.length;
    this.#backfilled ||= stored.some((ts) => ts < this.#dueUntil - interval) || read.some(({ added }) => added);
  }

  /** A new head alone is not worth a write. */
  async #commit(rows: Pick<Commit, "writes" | "change"> = {}): Promise<void> {
    if (!rows.writes && isEqual({ ...this.#state, head: null }, { ...this.#committed, head: null })) return;
    await this.#step.commit({ ...rows, state: this.#state });
    this.#committed = this.#state;
  }

  #describe(error: unknown): string {
    return this.#host.redact(messageOf(error)).slice(0, 400);
  }
}
