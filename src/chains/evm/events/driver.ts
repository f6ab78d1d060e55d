import { chunk, noop } from "es-toolkit";
import type { Address } from "viem";
import type { Range } from "../../../core/ranges.ts";
import { RpcError } from "../../../net/fault.ts";
import type { Host, StepResult } from "../../../runtime/source.ts";
import type { Write } from "../../../store/write.ts";
import { gapsBehindCursor } from "../../../sync/stream/coverage.ts";
import type { AuditPiece, Driver, ReadRequest, Reorg, Retraction } from "../../../sync/stream/definition.ts";
import { HistoryGoneError } from "../../../sync/stream/errors.ts";
import type { AuditJob, Checkpoint } from "../../../sync/stream/state.ts";
import { MULTICALL3 } from "../calls/multicall.ts";
import { fetchHead, fetchHeader, nullIfFailed } from "../chain.ts";
import { findDeployment } from "../deployment.ts";
import { clearNotes } from "../endpoint-notes.ts";
import type { RpcClient } from "../rpc/client.ts";
import { Auditor } from "./checks/audit.ts";
import { type RowCheck, rowChecksFor } from "./checks/rows.ts";
import { ChildTracker } from "./child-tracker.ts";
import { announcements, removeChildrenAfter, storeChildren } from "./children.ts";
import type { EventsConfig } from "./config.ts";
import { awaitingDeployment, bound, type Filter, lastBlock } from "./filters.ts";
import { type EventsPage, Follower } from "./follower.ts";
import { HistoryReader } from "./history-reader.ts";
import { PrunedFault } from "./index-check.ts";
import { clearLogNotes, logNotes } from "./log-notes.ts";
import type { RawLog } from "./model.ts";
import { mayBeMisordered } from "./order.ts";
import { sharedRpc } from "./rpc.ts";
import { BlockTimes } from "./series/block-times.ts";
import type { SumsCoverage } from "./series/coverage.ts";
import type { EventsState, EventsStep, ReadVia } from "./state.ts";

/** Searches that run at once share their requests. */
const SEARCHES_AT_ONCE = 20;

export class EventsDriver implements Driver<RawLog, EventsState> {
  readonly rpc: RpcClient;
  readonly mayBeMisordered = mayBeMisordered;
  readonly #filters: readonly Filter[];
  readonly #follower: Follower;
  readonly #history: HistoryReader;
  readonly #children: ChildTracker;
  readonly #rowChecks: readonly RowCheck[];
  /** Null for a source without series. */
  readonly #blockTimes: BlockTimes | null;
  /** Settles when the last read from the cursor has ended, which may be after its step has. */
  #lastRead = Promise.resolve();
  /** How the last poll ended, if it reached the head. */
  #waiting: Extract<StepResult, { status: "waiting" }> | undefined;

  constructor(config: EventsConfig, filters: readonly Filter[], host: Host, sums?: SumsCoverage) {
    this.rpc = sharedRpc(host, config);
    this.#blockTimes = sums ? new BlockTimes(this.rpc, sums) : null;
    this.#filters = filters;
    this.#rowChecks = rowChecksFor(config);
    this.#follower = new Follower(this.rpc, config.finality, lastBlock(filters));
    this.#children = new ChildTracker(filters, () => this.#forgetReads());
    this.#history = new HistoryReader(this.rpc, filters, this.#children);
  }

  async follow(step: EventsStep): Promise<StepResult> {
    if (step.retry) {
      this.rpc.reset();
      clearNotes(this.rpc.endpoints);
      clearLogNotes(this.rpc.endpoints);
      this.#forgetReads();
      this.#blockTimes?.retry();
    }
    if (awaitingDeployment(this.#filters, step.state).length > 0) return this.#findDeployments(step);
    const blockTimes = await this.#blockTimes?.update(step.state);
    if (blockTimes) await step.commit({ blockTimes });
    const result = await this.#poll(step);
    return { ...result, problem: result.problem ?? this.#blockTimes?.problem };
  }

  async #poll(step: EventsStep): Promise<StepResult> {
    if (hasEnded(this.#filters, step.state)) return { status: "idle" };
    // During an audit, steps follow each other with no pause, so the wait between polls is kept here.
    const isAuditing = step.state.audits.length > 0 && !step.retry;
    if (isAuditing && this.#waiting && Date.now() < this.#waiting.untilMs) return this.#waiting;
    this.#waiting = undefined;
    const result = await step.follow();
    if (result.status === "waiting") this.#waiting = result;
    return result;
  }

  async read(request: ReadRequest<RawLog, EventsState>, step: EventsStep): Promise<EventsPage | Reorg> {
    const { after, through, filters: ids } = request;
    const filters = bound(this.#filters, step.state).filter(({ filter }) => ids.includes(filter.id));
    try {
      if (through !== undefined) return await this.#history.read([after + 1, through + 1], step, filters);
      // A read that is still running would forget the children that this one finds.
      await this.#lastRead;
      // Later blocks may have been seen before a reorg, and a node has to index the new branch afresh.
      if (!request.previous) for (const endpoint of this.rpc.endpoints) logNotes(endpoint).doubtIndexAfter(after);
      const known = await this.#children.known(step);
      const isWhole = gapsBehindCursor(step.state, step.wanted).length === 0;
      const reading = this.#follower.read(request, step, { filters, children: known.children }, isWhole);
      this.#lastRead = reading.then(noop, noop);
      const page = await reading;
      if ("ancestor" in page) return page;
      known.through = Math.max(known.through, page.cursor);
      // The page before this one may not have been committed yet.
      const state = { ...step.state, ...request.previous?.changes, cursor: page.cursor };
      const blockTimes = (await this.#blockTimes?.update(state, after)) ?? state.blockTimes;
      return { ...page, changes: { ...page.changes, blockTimes } };
    } catch (error) {
      if (!(error instanceof RpcError && error.fault.kind === "pruned")) throw error;
      throw new HistoryGoneError(
        error.message,
        (error.fault instanceof PrunedFault ? error.fault.block : after + 1) + 1,
      );
    }
  }

  /** The logs of the range's first blocks, those before `until`, as they would be stored. Nothing is stored. */
  async readBlocks(range: Range, step: EventsStep, via?: ReadVia): Promise<{ logs: RawLog[]; until: number }> {
    const page = await this.#history.read(range, step, bound(this.#filters, step.state), via ?? {});
    const until = Math.min(range[1], page.cursor + 1);
    return { logs: page.events.filter(({ block }) => block < until), until };
  }

  audit(job: AuditJob, step: EventsStep): Promise<AuditPiece> {
    return new Auditor(this, this.#rowChecks, step, job).run();
  }

  async hashBefore({ block, blockHash }: RawLog): Promise<string | null> {
    const header = await fetchHeader(this.rpc, { block }).catch(nullIfFailed);
    return header?.hash === blockHash ? (header.parentHash ?? null) : null;
  }

  writesFor(logs: readonly RawLog[], step: EventsStep): Write[] {
    return storeChildren(step.number, announcements(this.#filters, logs));
  }

  invalidates(logs: readonly RawLog[]): Record<string, number> {
    const invalid = this.#children.invalidates(logs);
    if (Object.keys(invalid).length > 0) this.#follower.forget();
    return invalid;
  }

  retracts(stored: readonly RawLog[], logs: readonly RawLog[], step: EventsStep): Retraction | undefined {
    return this.#children.retracts(stored, logs, step);
  }

  rollBack({ cursor }: Checkpoint, step: EventsStep): Write[] {
    this.#forgetReads();
    // Also where the config has no factory: one that has left it may come back, and find its children stored.
    return [removeChildrenAfter(step.number, cursor)];
  }

  #forgetReads(): void {
    this.#follower.forget();
    this.#history.forget();
  }

  async #findDeployments(step: EventsStep): Promise<StepResult> {
    const { block: head } = await fetchHead(this.rpc);
    const [addresses = []] = chunk(awaitingDeployment(this.#filters, step.state), SEARCHES_AT_ONCE);
    const search = async (address: Address) => {
      const query = { address, calls: [], endBlock: null, head, multicall: MULTICALL3, prove: async () => {} };
      const block = await findDeployment(this.rpc, query).catch((error: unknown) => {
        throw error instanceof RpcError ? new Error(`${error.message}. With a startBlock there is no search.`) : error;
      });
      if (block !== null) return [address, block];
      clearNotes(this.rpc.endpoints);
      throw new Error(`There is no contract at ${address}. Correct the address, or give it a startBlock.`);
    };
    const found = Object.fromEntries(await Promise.all(addresses.map(search)));
    await step.commit({ deployments: { ...step.state.deployments, ...found } });
    return { status: "more" };
  }
}

/** Every contract's last block has been read, and is final. */
export function hasEnded(filters: readonly Filter[], { cursor, finalized, head }: EventsState): boolean {
  const last = lastBlock(filters);
  return head !== null && cursor >= last && (finalized ?? -1) >= last;
}
