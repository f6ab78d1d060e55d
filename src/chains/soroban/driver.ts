import { between as betweenKeys } from "drizzle-orm";
import { OutageError } from "../../core/errors.ts";
import { between, contains } from "../../core/ranges.ts";
import { HOUR, MINUTE, NEVER, nowSeconds } from "../../core/time.ts";
import type { Host, StepResult } from "../../runtime/source.ts";
import { auditsAfterRebuild } from "../../sync/stream/audit.ts";
import { backfill } from "../../sync/stream/backfill.ts";
import { filterCoverage, nextBackfill, skipTo, withLoss } from "../../sync/stream/coverage.ts";
import type { Driver, Page, ReadRequest } from "../../sync/stream/definition.ts";
import { EventError, HistoryGoneError } from "../../sync/stream/errors.ts";
import { type AuditJob, type Checkpoint, hasBegun } from "../../sync/stream/state.ts";
import { audit } from "./audit.ts";
import { POLL_MS, StepContext } from "./context.ts";
import { PrunedError, StellarPool } from "./failover.ts";
import { type LogEntry, logEntry, readEventsOrSnapshot, type SorobanStep, saveSnapshot, snapshotEntry } from "./log.ts";
import { decodeEvent } from "./projection.ts";
import type { Protocol, Watcher } from "./protocol.ts";
import { BYTES_PER_EVENT, LEDGER_SECONDS, Reader } from "./reader.ts";
import { KEYS_PER_SOURCE, sorobanEvents } from "./schema.ts";
import type { SorobanState } from "./state.ts";
import { Viewer } from "./views.ts";

export interface DriverOptions {
  passphrase: string;
  urls: { nodes: string[]; archives: string[] };
  archiveUrlsVar: string;
  protocol: Protocol | undefined;
}

type SorobanPage = Page<LogEntry, SorobanState>;
type Bootstrap = NonNullable<SorobanState["bootstrap"]>;

const MORE = { status: "more" } as const;

/** After this many pages a step leaves its views to the next, which has a whole budget. */
const MAX_PAGES_BEFORE_VIEWS = 3;

/** A start that the network will reach within this time is waited for. A later one is taken for a mistake. */
const MAX_WAIT_FOR_START_SECONDS = HOUR;

/** Reads a source's events. At the head it goes on to one turn of a bootstrap, or of the protocol's watcher. */
export class SorobanDriver implements Driver<LogEntry, SorobanState> {
  readonly #options: DriverOptions;
  readonly #reader: Reader;
  readonly #viewer: Viewer;
  readonly #watcher: Watcher<unknown> | undefined;
  #context: StepContext | undefined;
  #pagesRead = 0;
  /** A cycle has begun, and the watcher has not run since. */
  #newCycle = false;

  constructor(host: Host, options: DriverOptions) {
    const { urls, passphrase, protocol } = options;
    const nodes = new StellarPool(urls.nodes, passphrase, host);
    this.#options = options;
    this.#reader = new Reader(nodes, new StellarPool(urls.archives, passphrase, host));
    this.#viewer = new Viewer(nodes, host);
    this.#watcher = protocol?.watcher(host);
  }

  async read(request: ReadRequest<LogEntry, SorobanState>, step: SorobanStep): Promise<SorobanPage> {
    const { after, through, filters: contracts, maxEvents = Number.POSITIVE_INFINITY } = request;
    const { state, budget } = step;
    if (through === undefined && isBeforeStart(state)) return this.#awaitStart(step);

    this.#pagesRead += 1;
    const bytes = Math.min(budget.bytes, maxEvents * BYTES_PER_EVENT);
    const options = { contracts, bytes, through, eventsOnly: state.bootstrap !== null };
    const page = await this.#reader.read(after, options).catch((error) => {
      throw error instanceof PrunedError ? this.#historyGone(request, error.oldest, step) : error;
    });
    return this.#decode(asFirstSeen({ ...page, events: page.events.map(logEntry) }, request.previous ?? state));
  }

  readStored({ lastKey }: Checkpoint, throughKey: number, step: SorobanStep): Promise<LogEntry[]> {
    return readEventsOrSnapshot(step, lastKey, throughKey);
  }

  async follow(step: SorobanStep): Promise<StepResult> {
    if (step.retry) {
      this.#reader.reset();
      this.#viewer.batches.reset();
    }
    this.#newCycle ||= step.retry;
    this.#pagesRead = 0;
    if (step.state.hasUnlistedEvents) await listStoredContracts(step);

    const pollMs = POLL_MS[step.host.settings.CLOUDFLARE_PLAN];
    const followed = await step.follow({ pollMs }).catch((error) => this.#recover(step, error));
    if (followed.status === "more" || this.#pagesRead > MAX_PAGES_BEFORE_VIEWS) return MORE;

    const { state, wanted } = step;
    if (state.tables !== "current" || isBeforeStart(state)) return followed;
    if (!state.bootstrap) return { ...followed, problem: (await this.#watch(step)) ?? followed.problem };
    // Whatever history can still be read comes before the views.
    await (nextBackfill(state, wanted) ? backfill(step) : this.#bootstrap(step, state.bootstrap));
    return MORE;
  }

  audit(job: AuditJob, step: SorobanStep) {
    return audit(job, this.#contextFor(step), this.#reader.window.oldest, this.#options.protocol);
  }

  #contextFor(step: SorobanStep): StepContext {
    if (this.#context?.step !== step) this.#context = new StepContext(step, this.#reader, this.#viewer);
    return this.#context;
  }

  /** Decodes while the page before this one commits. An event that cannot be read ends the page before its ledger. */
  #decode(page: SorobanPage): SorobanPage {
    const { protocol } = this.#options;
    if (!protocol) return page;
    try {
      for (const event of page.events) {
        event.fact = decodeEvent(protocol, event, "give up on that ledger with `tidemark gaps accept`");
      }
      return page;
    } catch (error) {
      if (!(error instanceof EventError)) throw error;
      const cursor = (error.event as LogEntry).ledger - 1;
      const events = page.events.filter(({ ledger }) => ledger <= cursor);
      return { ...page, events, cursor, through: null, halt: error.message };
    }
  }

  #historyGone({ after, through, filters }: ReadRequest<LogEntry, SorobanState>, oldest: number, step: SorobanStep) {
    const last = Math.min(oldest - 1, through ?? oldest);
    const whose = filters.length < step.wanted.filters.length ? ` of ${filters.join(", ")}` : "";
    const keep = this.#reader.hasArchive ? "the nodes and the archives keep" : "the nodes keep, and no archive is set";
    const giveUp = through === undefined || this.#options.protocol ? "bootstrap" : "gaps accept";
    const advice =
      `Either set ${this.#options.archiveUrlsVar} to an archive that has them, ` +
      `or run \`tidemark ${giveUp}\` to go on without that history.`;
    const problem = `Ledgers ${after + 1} to ${last}${whose} are older than ${keep}.`;
    const isStored = filters.every((contract) => contains(step.state.coverage[contract] ?? [], after + 1));
    return new HistoryGoneError(isStored ? problem : `${problem} ${advice}`, oldest);
  }

  /** Notes the head that a failed read has shown. Only a bootstrap goes on past ledgers that nobody has. */
  async #recover(step: SorobanStep, error: unknown): Promise<StepResult> {
    const { state, wanted } = step;
    const head = this.#reader.window.latest;
    if (error instanceof OutageError && head > 0 && !isBeforeStart(state) && isBeforeStart({ ...state, head })) {
      await step.commit({ head });
      this.#reader.reset();
      return MORE;
    }
    if (!(error instanceof HistoryGoneError)) throw error;
    if (!state.bootstrap) {
      await step.commit({ head });
      throw error;
    }
    const { reason } = state.bootstrap;
    const skipped = skipTo(state, error.oldest, { reason, at: nowSeconds(), filters: wanted.filters });
    await step.commit({ ...skipped, head, bootstrap: { reason, checkpoint: null } });
    return MORE;
  }

  /** A node refuses to be asked about a ledger that has not closed, so this asks about the last known head. */
  async #awaitStart(step: SorobanStep): Promise<SorobanPage> {
    const { state, wanted, budget } = step;
    const nothing = { events: [], cursor: state.cursor, liveAt: null };
    try {
      const options = { contracts: wanted.filters, bytes: budget.bytes, eventsOnly: true };
      const { head, liveAt } = await this.#reader.read(state.head ?? 0, options);
      const isNear = (wanted.start - head) * LEDGER_SECONDS <= MAX_WAIT_FOR_START_SECONDS;
      await step.commit({ head, confirmedAt: isNear ? liveAt : null });
      if (isNear) return { ...nothing, head };
      const problem = `startLedger is ${wanted.start}, but the network is at ledger ${head}. Correct it in the config.`;
      throw new OutageError(problem, Date.now() + MINUTE * 1000);
    } catch (error) {
      if (!(error instanceof PrunedError)) throw error;
      return { ...nothing, head: this.#reader.window.latest };
    }
  }

  async #bootstrap(step: SorobanStep, { reason, checkpoint }: Bootstrap): Promise<void> {
    const { wanted, definition } = step;
    for (const contract of wanted.filters) {
      for (const range of filterCoverage(step.state, wanted.start, contract).missing) {
        const loss = { range, reason, at: nowSeconds(), filters: [contract] };
        step.state = withLoss(step.state, loss);
      }
    }
    const { protocol } = this.#options;
    if (!protocol) return step.commit({ bootstrap: null });

    const chain = this.#contextFor(step);
    const slice = await chain.whilePolling(() => protocol.bootstrap(chain, checkpoint));
    const changes = slice.checkpoint
      ? { bootstrap: { reason, checkpoint: slice.checkpoint } }
      : { bootstrap: null, audits: auditsAfterRebuild(definition, step.state, wanted) };
    await commitSnapshot(step, slice.snapshot, changes);
  }

  async #watch(step: SorobanStep): Promise<string | null> {
    const watcher = this.#watcher;
    if (!watcher) return null;
    const newCycle = this.#newCycle;
    this.#newCycle = false;
    const chain = this.#contextFor(step);
    const { writes, snapshot, problem } = await chain.whilePolling(() => watcher.refresh(chain, newCycle));
    // An empty change has the files built again, so that once a cycle they take up the prices that were polled.
    if (writes.length > 0) await step.commit({}, writes, newCycle ? { ranges: [] } : undefined);
    if (snapshot) await commitSnapshot(step, snapshot, {});
    return problem;
  }
}

/** Nothing has been read, and the network had not reached the start when it was last seen. */
function isBeforeStart(state: SorobanState): boolean {
  return state.head !== null && state.head < state.cursor && !hasBegun(state);
}

/** A ledger keeps the time at which it was first read, so a frozen node cannot renew it by dating it later. */
function asFirstSeen(page: SorobanPage, { cursor, through }: Pick<SorobanPage, "cursor" | "through">): SorobanPage {
  if (page.cursor !== cursor || !through) return page;
  return { ...page, through, liveAt: page.liveAt && Math.min(page.liveAt, through + LEDGER_SECONDS) };
}

/** Applies what the views showed to hold at the cursor, and keeps it for rebuilds. */
async function commitSnapshot(step: SorobanStep, snapshot: unknown, changes: Partial<SorobanState>): Promise<void> {
  const { cursor, snapshots } = step.state;
  const writes = snapshot
    ? [saveSnapshot(step, snapshot), ...(await step.project([snapshotEntry(snapshot, cursor)]))]
    : [];
  const counted = { ...changes, snapshots: snapshots + 1 };
  // Nothing is served or published during a bootstrap, so only its end needs announcing.
  if (changes.bootstrap) await step.commit(counted, writes);
  else await step.commit({ ...counted, epoch: crypto.randomUUID() }, writes, { ranges: between(0, NEVER) });
}

/** Gives every contract in the log an entry in `coverage`, so that those the config does not name are not served. */
async function listStoredContracts(step: SorobanStep): Promise<void> {
  const { key, contract } = sorobanEvents;
  const own = betweenKeys(key, step.number * KEYS_PER_SOURCE, (step.number + 1) * KEYS_PER_SOURCE - 1);
  const rows = await step.db.selectDistinct({ contract }).from(sorobanEvents).where(own);
  const unread = Object.fromEntries(rows.map((row) => [row.contract, []]));
  await step.commit({ coverage: { ...unread, ...step.state.coverage }, hasUnlistedEvents: false });
}
