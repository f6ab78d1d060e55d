import { chunk, mapValues, noop } from "es-toolkit";
import type { Address } from "viem";
import { contains, intersect, type Range } from "../../../core/ranges.ts";
import { nowSeconds } from "../../../core/time.ts";
import { RpcError } from "../../../net/fault.ts";
import type { Host, StepResult } from "../../../runtime/source.ts";
import type { Write } from "../../../store/write.ts";
import { gapsBehindCursor } from "../../../sync/stream/coverage.ts";
import type { AuditPiece, Driver, ReadRequest, Reorg, Retraction } from "../../../sync/stream/definition.ts";
import { BranchChangedError, HistoryGoneError } from "../../../sync/stream/errors.ts";
import type { AuditJob, Checkpoint } from "../../../sync/stream/state.ts";
import { MULTICALL3 } from "../calls/multicall.ts";
import { fetchHead, fetchHeader, nullIfFailed } from "../chain.ts";
import { findDeployment } from "../deployment.ts";
import { clearNotes } from "../endpoint-notes.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { isOnChain } from "./ancestor.ts";
import { Auditor } from "./checks/audit.ts";
import { type RowCheck, rowChecksFor } from "./checks/rows.ts";
import {
  announcements,
  type Child,
  KnownChildren,
  removeChildren,
  removeChildrenAfter,
  storeChildren,
  withoutChildren,
} from "./children.ts";
import type { EventsConfig } from "./config.ts";
import { awaitingDeployment, bound, type Filter, lastBlock } from "./filters.ts";
import { type EventsPage, Follower } from "./follower.ts";
import { PrunedFault } from "./index-check.ts";
import { clearLogNotes, logNotes } from "./log-notes.ts";
import type { RawLog } from "./model.ts";
import { mayBeMisordered } from "./order.ts";
import { ReadAhead } from "./read-ahead.ts";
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
  readonly #rowChecks: readonly RowCheck[];
  /** Null for a source without series. */
  readonly #blockTimes: BlockTimes | null;
  readonly #history = new ReadAhead();
  readonly #checks = new ReadAhead();
  /** The children, and the history that they are those of: its epoch, and how far it has been read. */
  #known: { children: KnownChildren; epoch: string; through: number } | undefined;
  /** Children that were found behind the cursor. Later blocks were read without them. */
  readonly #lateChildren = new Set<Address>();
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
      if (through !== undefined) return await this.#readHistory([after + 1, through + 1], step, filters);
      // A read that is still running would forget the children that this one finds.
      await this.#lastRead;
      // Later blocks may have been seen before a reorg, and a node has to index the new branch afresh.
      if (!request.previous) for (const endpoint of this.rpc.endpoints) logNotes(endpoint).doubtIndexAfter(after);
      const known = await this.#children(step);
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
    const page = await this.#readHistory(range, step, bound(this.#filters, step.state), via ?? {});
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

  /** A child that is found behind the cursor may have logs in the later blocks that were read without it. */
  invalidates(logs: readonly RawLog[]): Record<string, number> {
    const late = announcements(this.#filters, logs).filter(({ address }) => this.#lateChildren.has(address));
    return this.#readAgainFor(late);
  }

  /** A child whose announcement is gone was none, so its logs must go too. */
  retracts(stored: readonly RawLog[], logs: readonly RawLog[], step: EventsStep): Retraction | undefined {
    const gone = withoutChildren(announcements(this.#filters, stored), announcements(this.#filters, logs));
    if (gone.length === 0) return undefined;
    this.#known = undefined;
    return { writes: [removeChildren(step.number, gone)], invalid: this.#readAgainFor(gone) };
  }

  /** By filter, the first block that was read with these children missing or wrong. */
  #readAgainFor(changed: readonly Child[]): Record<string, number> {
    const since = mapValues(
      Object.groupBy(changed, ({ filter }) => filter),
      (children) => children?.[0]?.block,
    );
    const stale = this.#filters.map(({ id, parent }) => [id, parent && since[parent.filter.id]] as const);
    const found = stale.filter((entry): entry is [string, number] => typeof entry[1] === "number");
    if (found.length > 0) this.#follower.forget();
    return Object.fromEntries(found);
  }

  rollBack({ cursor }: Checkpoint, step: EventsStep): Write[] {
    this.#forgetReads();
    // Also where the config has no factory: one that has left it may come back, and find its children stored.
    return [removeChildrenAfter(step.number, cursor)];
  }

  get #hasFactories(): boolean {
    return this.#filters.some(({ announced }) => announced);
  }

  #forgetReads(): void {
    this.#follower.forget();
    this.#history.clear();
  }

  /** Loaded again after a rollback, and if the database has been restored to a time that this object has not seen. */
  async #children({ state, db, number }: EventsStep) {
    const { epoch, cursor } = state;
    if (this.#known?.epoch === epoch && this.#known.through >= cursor) return this.#known;
    const children = this.#hasFactories ? await KnownChildren.load(db, number) : new KnownChildren();
    this.#forgetReads();
    this.#lateChildren.clear();
    this.#known = { children, epoch, through: cursor };
    return this.#known;
  }

  /** Reads behind the cursor, in the way that is given, or else as the repairs of those blocks say. */
  async #readHistory(
    [from, until]: Range,
    step: EventsStep,
    filters: ReturnType<typeof bound>,
    given?: ReadVia,
  ): Promise<EventsPage> {
    const { state, budget } = step;
    const repairs = given ? [] : state.repairs.filter(({ range }) => intersect([range], [[from, until]]).length > 0);
    const repair = repairs.find(({ range }) => contains([range], from));
    const edges = repairs.flatMap(({ range }) => range).filter((edge) => edge > from);
    const via = given ?? repair;
    const named = this.rpc.endpoints.filter(({ name }) => name === via?.endpoint);

    const finalized = state.finalized ?? -1;
    const isFinal = from <= finalized;
    const to = Math.min(until, ...edges, isFinal ? finalized + 1 : until) - 1;
    const { children } = await this.#children(step);
    const ranges = via ? this.#checks : this.#history;
    const doubtful: Child[] = [];
    const { logs, last, endpoint } = await ranges.next(
      named.length > 0 ? this.rpc.via(...named) : this.rpc,
      {
        from,
        to,
        filters,
        children,
        isFinal,
        receipts: via?.receipts,
        onNewChildren: (added) => {
          for (const { address } of added) this.#lateChildren.add(address);
          if (added.length === 0 || (isFinal && !given)) return;
          // A check may ask a node that is wrong, and recent blocks may be of another branch. Only stored children stay.
          this.#known = undefined;
          for (const child of added) doubtful.push(child);
        },
      },
      budget,
      isFinal && !via,
    );
    if (last.block < from) throw new Error(`No node's log index has reached block ${from}.`);
    // The checks make sure of the branch for themselves.
    if (!given) {
      await ranges.afford(this.#confirmBranch(endpoint, state));
      const unannounced = withoutChildren(doubtful, announcements(this.#filters, logs));
      if (unannounced.some(({ block }) => block <= last.block)) {
        throw new BranchChangedError(`Blocks ${from} to ${last.block} were read with the children of another branch.`);
      }
    }
    return { events: logs, cursor: last.block, head: state.head ?? last.block, liveAt: nowSeconds() };
  }

  /**
   * Logs that join the stored ones must be of their branch, or the newest would vouch for those of a replaced block.
   */
  async #confirmBranch(endpoint: Endpoint, { cursor, hash }: EventsState): Promise<void> {
    if (hash === null || (await isOnChain(this.rpc.via(endpoint), { block: cursor, hash }))) return;
    throw new BranchChangedError(`Block ${cursor} was replaced while earlier blocks were being read.`);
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
