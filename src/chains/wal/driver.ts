import { clamp, delay, sumBy } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import type { Host, StepResult } from "../../runtime/source.ts";
import type { AuditPiece, Driver, Page, ReadRequest } from "../../sync/stream/definition.ts";
import type { AuditJob, Checkpoint } from "../../sync/stream/state.ts";
import { Auditor } from "./audit.ts";
import { TruncatedError, WalClient, WithheldError } from "./client.ts";
import { EMPTY_LOG, MAX_BATCH_RECORDS, MAX_PAGE_BYTES, MAX_PAGE_RECORDS, type Tip } from "./format.ts";
import type { WalProjection } from "./projection.ts";
import type { WalState, WalStep } from "./state.ts";
import { verifyStored } from "./stored-log.ts";
import { readWalVariables } from "./variables.ts";
import { type Verified, Verifier, type WalRecord } from "./verify.ts";

export interface WalOptions {
  maxLagSeconds: number;
  /** Sleep this long between polls, where by default a request is held open. */
  pollMs: number | undefined;
  projection: WalProjection;
  /** What another input says of the log, in one query: what is wrong with it, and a record that is known to exist. */
  crossCheck(step: WalStep): Promise<{ fault: string | null; knownSeq: number }>;
}

/** How long a step waits at the head. Commands wait for it, and each new step is billed. */
const HOLD_MS = { paid: 5_000, free: 15_000 };

/** The wait after an engine has not sent a record that is known to exist. */
const WITHHELD_WAIT_MS = 1_000;

/** The least time between two reads at the head. It bounds the commits that a trickle of records is billed for. */
const MIN_READ_INTERVAL_MS = 50;

/** Records that are already verified wait no longer than this for another page. */
const FURTHER_PAGE_SECONDS = 1;

/** The most that a usual record takes as text, as objects and as rows. */
const BYTES_PER_RECORD = 4_000;

/** A page has room for any one batch. */
const pageSize = ({ bytes }: Budget): number =>
  clamp(Math.floor(bytes / BYTES_PER_RECORD), MAX_BATCH_RECORDS, MAX_PAGE_RECORDS);

/** One commit of several pages rewrites fewer rows and index pages. The read-ahead needs its share of the bytes. */
const pagesPerCommit = ({ bytes }: Budget): number => Math.floor((0.75 * bytes) / BYTES_PER_RECORD / MAX_PAGE_RECORDS);

const tipAt = (seq: number, hash: string | null): Tip => (hash === null ? EMPTY_LOG : { seq, hash });

export class WalDriver implements Driver<WalRecord, WalState> {
  readonly #id: string;
  readonly #host: Host;
  readonly #options: WalOptions;
  readonly #logId: string;
  readonly #client: WalClient;
  readonly #verifier: Verifier;
  readonly #auditor: Auditor;
  #knownSeq: number | undefined;
  #holdUntilMs = 0;
  #lastRead = { askedAtMs: 0, maxSeq: 0, withheld: false };

  constructor(id: string, host: Host, options: WalOptions) {
    const variables = readWalVariables(host.env);
    this.#id = id;
    this.#host = host;
    this.#options = options;
    this.#logId = variables.logId;
    this.#client = new WalClient(host, variables);
    this.#verifier = new Verifier(variables.logId, variables.keys);
    this.#auditor = new Auditor(this.#client, this.#verifier, options.projection);
  }

  async follow(step: WalStep): Promise<StepResult> {
    const { settings, maxLagSeconds } = this.#host;
    const { pollMs, crossCheck } = this.#options;
    if (step.retry) this.#client.reset();
    this.#checkLogId(step.state);
    step.state = { ...step.state, logId: this.#logId };
    this.#knownSeq ??= (await crossCheck(step)).knownSeq;

    const holds = pollMs === undefined && !step.urgent && step.state.confirmedAt !== null;
    this.#holdUntilMs = holds ? Date.now() + Math.min(HOLD_MS[settings.CLOUDFLARE_PLAN], maxLagSeconds * 250) : 0;
    const result = await step.follow({ pollMs: pollMs ?? 0, holdUntilMs: this.#holdUntilMs });

    const { fault, knownSeq } = await crossCheck(step);
    this.#knownSeq = knownSeq;
    if (fault !== step.state.fault) await step.commit({ fault });

    if (!this.#lastRead.withheld) return result;
    const { cursor, head } = step.state;
    const problem = `The engine sends nothing after record ${cursor}, but record ${head} is known to exist.`;
    return { status: "waiting", untilMs: Date.now() + WITHHELD_WAIT_MS, problem };
  }

  async read({ after, hash, previous }: ReadRequest<WalRecord, WalState>, step: WalStep) {
    this.#checkLogId(step.state);
    const before = this.#lastRead;
    const progressed = (previous?.events.length ?? 0) > 0;
    if (previous && (!progressed || after >= before.maxSeq)) {
      await delay(Math.max(0, before.askedAtMs + MIN_READ_INTERVAL_MS - Date.now()));
    }

    const askedAtMs = Date.now();
    const { records, halt, maxSeq, liveAt } = await this.#pull(tipAt(after, hash), step.budget);
    const cursor = records.at(-1)?.seq ?? after;
    // `max_seq` is not signed, so an endpoint that has fallen behind its engine looks merely quiet.
    const promised = Math.max(step.state.promised, progressed ? before.maxSeq : 0);
    const head = Math.max(maxSeq, this.#knownSeq ?? 0, promised);
    this.#lastRead = { askedAtMs, maxSeq, withheld: cursor < head && (records.length === 0 || cursor === maxSeq) };

    const changes = { promised: Math.max(promised, records.length > 0 ? maxSeq : 0) };
    const page: Page<WalRecord, WalState> = { events: records, cursor, head, liveAt, halt, changes };
    return head > maxSeq ? { ...page, liveAt: null } : page;
  }

  async readStored({ cursor, hash }: Checkpoint, through: number, step: WalStep): Promise<WalRecord[]> {
    this.#checkLogId(step.state);
    if (through < 1) return [];
    const after = tipAt(cursor, hash);
    const { records, halt } = await verifyStored(step, this.#verifier, after, through);
    if (records.length > 0) return records;
    throw new HaltError(`The stored log is damaged. ${halt} Reread from record ${after.seq + 1}.`);
  }

  audit(job: AuditJob, step: WalStep): Promise<AuditPiece> {
    return this.#auditor.audit(job, step);
  }

  #checkLogId({ cursor, logId }: WalState): void {
    if (cursor === 0 || logId === this.#logId) return;
    throw new HaltError(
      `The mirror holds the log ${logId}, but WAL_LOG_ID is ${this.#logId}. ` +
        `Change it back, or delete the mirror with \`tidemark drop ${this.#id}\`.`,
    );
  }

  async #pull(after: Tip, budget: Budget): Promise<Verified & { maxSeq: number; liveAt: number | null }> {
    const askedAtMs = Date.now();
    const waitMs = Math.max(0, Math.ceil(this.#holdUntilMs - askedAtMs));
    try {
      const { batches, max_seq } = await this.#client.pull(after.seq, pageSize(budget), waitMs);
      const liveAt = Math.floor(Math.min(Date.now(), askedAtMs + waitMs) / 1000);
      const verified = await this.#withBacklog(await this.#verifier.verify(after, batches), max_seq, budget);
      return { ...verified, maxSeq: Math.max(max_seq, verified.records.at(-1)?.seq ?? 0), liveAt };
    } catch (error) {
      if (!((error instanceof TruncatedError || error instanceof WithheldError) && error.maxSeq)) throw error;
      // As an empty page, so that the head is stored, and `/health` can say how much is missing.
      const halt = error instanceof HaltError ? error.message : undefined;
      return { records: [], halt, maxSeq: error.maxSeq, liveAt: null };
    }
  }

  /** Adds pages while a whole one is waiting. One that does not come is left to the next read, which says why. */
  async #withBacklog(first: Verified, maxSeq: number, budget: Budget): Promise<Verified> {
    const limit = pageSize(budget);
    let { records, halt } = first;
    for (let pages = 1; pages < pagesPerCommit(budget) && !halt; pages++) {
      const last = records.at(-1);
      if (!last || maxSeq - last.seq < limit || sumBy(records, ({ text }) => text.length) > MAX_PAGE_BYTES / 2) break;
      const page = await this.#client.pullIfQuick(last.seq, limit, FURTHER_PAGE_SECONDS);
      if (!page?.batches.length) break;
      const further = await this.#verifier.verify(last, page.batches);
      records = records.concat(further.records);
      halt = further.halt;
    }
    return { records, halt };
  }
}
