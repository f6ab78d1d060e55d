import { chunk, clamp, isEqual } from "es-toolkit";
import { BudgetSpentError, messageOf, OutageError } from "../../../core/errors.ts";
import type { Budget } from "../../../core/meter.ts";
import { between, intersect, type Ranges, subtract, union } from "../../../core/ranges.ts";
import { floorTo, isoTime, nowSeconds } from "../../../core/time.ts";
import type { Host, Step, StepResult } from "../../../runtime/source.ts";
import type { Commit } from "../../../store/progress.ts";
import { countPoints, rangesOf } from "../../../sync/grid/grid.ts";
import { afterRetry, backOff, compactFailed, isTooFragmented, planPoints } from "../../../sync/grid/plan.ts";
import { PointTable } from "../../../sync/grid/point-table.ts";
import { withAnchors, withoutUnwanted, withReorg } from "../../../sync/grid/reorg.ts";
import { withinScope } from "../../../sync/grid/scope.ts";
import {
  type GridState,
  type Head,
  isUnplaced,
  type Span,
  spanOf,
  withOutcomes,
  withSpans,
} from "../../../sync/grid/state.ts";
import { dueUntil, listNeeds, missingPoints } from "../../../sync/grid/status.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { EvmSource } from "./evm-source.ts";
import { fill, type Outcome, tally } from "./fill.ts";
import { waitForHead, withNewHead } from "./head.ts";
import { findReorg } from "./reorg.ts";
import { Sampler } from "./sampler.ts";
import type { EvmSeries } from "./series.ts";
import { ImpossibleSpanError, SpanFinder } from "./span-finder.ts";

/** A key, a value and their punctuation. */
const BYTES_PER_READING = 36;
const BYTES_PER_COMMIT = 1_000_000;
/** With room for a search that starts cold. */
const CALLS_PER_POINT = 4;

const rowBytes = ({ series }: EvmSource): number => series.length * BYTES_PER_READING;

const pointsPerCommit = (source: EvmSource, { bytes }: Budget): number =>
  clamp(Math.floor(Math.min(BYTES_PER_COMMIT, bytes / 2) / rowBytes(source)), 1, 400);

export function affordablePoints(source: EvmSource, budget: Budget, batchSize: number): number {
  return Math.min(
    budget.bytes / rowBytes(source),
    (budget.requests * batchSize) / CALLS_PER_POINT,
    (budget.queries / 2) * pointsPerCommit(source, budget),
    budget.rows,
  );
}

/** One step of an EVM source: check for a reorg, look at the head, place new series in time, and fill what is missing. */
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
    this.#dueUntil = dueUntil(this.#now, state);
    this.#state = state;
    this.#committed = step.state ?? state;
  }

  async run(maxPoints: number): Promise<void> {
    const { retry } = this.#step;
    const { head: known, anchors, rereads, clockFault } = this.#state;
    const isFinalized = (anchors.at(-1)?.block ?? 0) <= (known?.finalizedBlock ?? 0);
    const isCheckDue = retry && (!isFinalized || this.#host.settings.AUDIT_POINTS > 0);
    // New anchors would hide a reorg under the older ones, so those are checked first.
    const mayAddAnchors = this.#hasWork() && (!this.#knownHeadServes() || rereads.length > 0);
    if (isCheckDue || mayAddAnchors) await this.#checkForReorg();
    if (!this.#hasWork() && !(retry && clockFault)) return;

    if (!this.#knownHeadServes()) this.#state = await withNewHead(this.#rpc, this.#source, this.#host, this.#state);
    const head = this.#state.head as Head;
    await this.#place(head);
    await this.#fill(head, maxPoints);
    await this.#commit();
  }

  result(): StepResult {
    const { head, failed, retryAt, failure, interval, finalitySeconds } = this.#state;
    const missing = this.#missing();
    const readable = this.#readable();
    const unread = intersect(missing, failed);
    const provisional = new Set(this.#source.series.map((series) => spanOf(this.#state, series)?.provisional));
    const [notFinal] = subtract(missing, readable);
    const wait = head && notFinal ? waitForHead(head, notFinal[0], finalitySeconds) : {};

    const problems = [
      wait.problem,
      unread[0] && `${countPoints(unread, interval)} points could not be read, the oldest at ${isoTime(unread[0][0])}.`,
      (unread[0] || provisional.has("unknown")) && failure,
      isTooFragmented(this.#state) && "Older history waits until some of these gaps have been filled.",
    ];
    const news = { problem: problems.filter(Boolean).join(" ") || null, backfilled: this.#backfilled };

    const retrying = unread.length > 0 || provisional.has("unknown");
    const untried = subtract(readable, failed).length > 0 && this.planned > 0;
    if (untried || (retrying && retryAt <= this.#now && this.settled > 0)) return { status: "more", ...news };
    if (wait.seconds) return { status: "waiting", untilMs: Date.now() + wait.seconds * 1000, ...news };
    return retrying
      ? { status: "waiting", untilMs: Math.max(retryAt, this.#now + 2) * 1000, ...news }
      : { status: "idle", ...news };
  }

  #hasWork(): boolean {
    const waiting = this.#now < this.#state.retryAt ? this.#state.failed : [];
    return this.#unplaced().length > 0 || subtract(this.#missing(), waiting).length > 0;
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
    const work = union(missingPoints(this.#state, until), intersect(rereads, between(0, until)));
    return withinScope(work, interval, this.#step.scope);
  }

  #finalUntil(): number {
    const { head, interval } = this.#state;
    return head ? floorTo(head.horizon, interval) + interval : 0;
  }

  #unplaced(): EvmSeries[] {
    return this.#source.series.filter((series) => {
      const span = spanOf(this.#state, series);
      return !span || (isUnplaced(span) && this.#now >= this.#state.retryAt);
    });
  }

  /** The stored head serves as long as everything asked for lies behind it. */
  #knownHeadServes(): boolean {
    const { head, clockFault } = this.#state;
    if (!head || clockFault || (this.#missing().at(-1)?.[1] ?? 0) > this.#finalUntil()) return false;
    return this.#unplaced().every(({ startBlock }) => startBlock !== null && startBlock < head.block);
  }

  async #checkForReorg(): Promise<void> {
    const reorg = await findReorg(this.#rpc, this.#state.anchors).catch((error: unknown) => {
      // An outage is the source's problem only if it holds up some point, and then the next request reports it.
      if (error instanceof OutageError && !this.#hasWork()) return null;
      throw error;
    });
    if (!reorg) return;
    this.#state = withReorg(this.#state, reorg.from);
    await this.#commit();
    this.#host.count("reorgs", 1);
    const points = countPoints(this.#state.reorged, this.#source.interval);
    this.#host.log.warn("A reorg replaced blocks under stored points", {
      source: this.#source.id,
      block: reorg.block,
      points,
    });
  }

  /** Finds where series begin and end. One whose start cannot be found is read from now on, and stays unhealthy. */
  async #place(head: Head): Promise<void> {
    const unplaced = this.#unplaced();
    const open = this.#source.series.filter((series) => {
      const span = spanOf(this.#state, series);
      if (!span || span.provisional) return span?.provisional === "ahead";
      return series.endBlock !== null && span.until === null;
    });
    const finder = new SpanFinder(this.#rpc, this.#source, head);
    const newestPoint = this.#finalUntil() - this.#source.interval;
    const byStart = Map.groupBy([...unplaced, ...open], ({ startBlock, contract }) => startBlock ?? contract);

    const faults: { failure?: string; spanFault?: string } = {};
    const find = async (series: EvmSeries): Promise<[string, Span]> => {
      const known = spanOf(this.#state, series);
      try {
        return [series.coverageKey, await finder.find(series, known, newestPoint)];
      } catch (error) {
        if (error instanceof OutageError || error instanceof BudgetSpentError) throw error;
        const span = { firstBlock: series.startBlock, from: newestPoint, until: null };
        if (error instanceof ImpossibleSpanError) {
          faults.spanFault = error.message;
          return [series.coverageKey, { ...span, until: newestPoint, provisional: "impossible" }];
        }
        faults.failure = `The start of ${series.id} could not be found: ${this.#describe(error)}`;
        return [series.coverageKey, known ?? { ...span, provisional: "unknown" }];
      }
    };
    // One batch's worth at a time, so that a small budget still gets to the end of some searches.
    for (const some of chunk([...byStart.values()], this.#rpc.batchSize)) {
      const found = new Map(await Promise.all(some.flat().map(find)));
      this.#state = { ...withSpans(this.#state, found), ...faults };
      if (unplaced.length > 0) await this.#commit();
    }
    if (faults.failure || faults.spanFault) this.#state = backOff(this.#state, this.#now);
    this.#state = withoutUnwanted(this.#state);
  }

  async #fill(head: Head, maxPoints: number): Promise<void> {
    const { budget } = this.#step;
    const affordable = affordablePoints(this.#source, budget, this.#rpc.batchSize);
    const plan = planPoints(this.#state, this.#readable(), Math.ceil(Math.min(maxPoints, affordable)), this.#now);
    this.planned = plan.times.length;
    if (this.planned === 0) return;

    const sampler = new Sampler(this.#rpc, this.#source, this.#state, head);
    const interruption = await fill({
      rpc: this.#rpc,
      sampler,
      table: this.#table,
      interval: this.#source.interval,
      times: plan.times,
      rereads: this.#state.rereads,
      pointsPerCommit: pointsPerCommit(this.#source, budget),
      untilMs: Date.now() + budget.seconds * 1000,
      commit: (outcomes) => this.#record(outcomes, sampler),
    });
    if (plan.isRetry && this.settled > 0) {
      this.#state = afterRetry(this.#state, plan, this.#stored > 0, nowSeconds());
      await this.#commit();
    }
    if (interruption) throw interruption;
  }

  async #record(outcomes: readonly Outcome[], sampler: Sampler): Promise<void> {
    const { interval } = this.#source;
    const read = outcomes.filter((outcome) => outcome.kind === "read");
    const failed = outcomes.filter((outcome) => outcome.kind === "failed");
    const stored = [...read, ...outcomes.filter(({ kind }) => kind === "unchanged")].map(({ ts }) => ts);
    if (stored.length + failed.length === 0) return;

    const change = this.#describeChange(read, rangesOf(stored, interval));
    const anchors = stored.flatMap((ts) => sampler.anchor(ts) ?? []);
    const failedTimes = failed.map(({ ts }) => ts);
    const state = withAnchors(withOutcomes(this.#state, stored, failedTimes), anchors);
    const missing = union(missingPoints(state, this.#dueUntil), state.rereads);
    this.#state = {
      ...state,
      synced: state.synced || missing.length === 0,
      failed: compactFailed(state.failed, missing),
      failure: failed[0] ? this.#describe(failed[0].error) : state.failure,
    };
    const writes = read.length > 0 ? this.#table.write(read.map(({ point }) => point)) : undefined;
    await this.#commit({ ...(writes && { writes }), ...(change.ranges.length > 0 && { change }) });

    for (const [name, amount] of Object.entries(tally(outcomes))) this.#host.count(name, amount);
    this.#stored += stored.length;
    this.settled += stored.length + failed.length;
    this.#backfilled ||= stored.some((ts) => ts < this.#dueUntil - interval) || read.some(({ added }) => added);
  }

  /** A row that already held a series' reading is a change too, if the series only now counts it as stored. */
  #describeChange(read: readonly Extract<Outcome, { kind: "read" }>[], stored: Ranges) {
    const { interval, series } = this.#source;
    const gains = listNeeds(this.#state)
      .map(({ group, lacking, lost }) => ({ group, times: intersect(union(lacking, lost), stored) }))
      .filter(({ times }) => times.length > 0);
    const written = rangesOf(
      read.map(({ ts }) => ts),
      interval,
    );
    const ranges = union(written, ...gains.map(({ times }) => times));
    if (read.some(({ added }) => !added)) return { ranges, calls: null };
    const gained = series.filter(({ coverageKey }) => gains.some(({ group }) => coverageKey in group.spans));
    return {
      ranges,
      calls: [...new Set([...read.flatMap(({ added }) => added ?? []), ...gained.map(({ key }) => key)])],
    };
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
