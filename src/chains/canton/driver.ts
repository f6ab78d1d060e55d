import { getTableName } from "drizzle-orm";
import { digest } from "../../core/digest.ts";
import { HaltError } from "../../core/errors.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Host, StepResult } from "../../runtime/source.ts";
import type { RowCache } from "../../store/row-cache.ts";
import { hasEffect, type Write } from "../../store/write.ts";
import type { AuditPiece, Driver, Page, ReadRequest } from "../../sync/stream/definition.ts";
import { readStored } from "../../sync/stream/rebuild.ts";
import type { AuditJob, Checkpoint } from "../../sync/stream/state.ts";
import { audit } from "./audit.ts";
import { bootstrap } from "./bootstrap.ts";
import type { ContractTable } from "./columns.ts";
import { Participant } from "./participant.ts";
import { admitEvents, toLedgerEvents } from "./projection.ts";
import type { LedgerEvent } from "./schema.ts";
import type { CantonState, CantonStep } from "./state.ts";
import type { Templates } from "./templates.ts";
import { readCantonVariables } from "./variables.ts";

export interface CantonOptions {
  maxLagSeconds: number;
  pollMs: number | undefined;
  templates: Templates;
  /** Those that no template fills at present too. */
  tables: readonly ContractTable[];
  /** The protocol's check of the stored contracts, in one query. Those that are `isWaived` are exempt. */
  check(step: CantonStep): Promise<{ fault: string | null; writes: Write[] }>;
}

type CantonPage = Page<LedgerEvent, CantonState>;

/** How often a ledger that stands still is asked who it is, and whether it is connected. */
const CHECK_EVERY_SECONDS = 15;

/** Of a step's memory, for the text of a page's replies. The rest is for their events and rows, and the read-ahead. */
const BACKLOG_SHARE = 1 / 6;

export class CantonDriver implements Driver<LedgerEvent, CantonState> {
  readonly #options: CantonOptions;
  readonly #participant: Participant;
  readonly #scope: Promise<string>;
  readonly #remedy: string;
  #cutOff = false;
  #checkedAt = 0;

  constructor(id: string, host: Host, options: CantonOptions) {
    const { all } = options.templates;
    const variables = readCantonVariables(host.env);
    const templateIds = all.map((template) => template.id);
    this.#options = options;
    this.#participant = new Participant(host, variables, templateIds);
    this.#scope = digest([variables.CANTON_PARTY, all.map((template) => [getTableName(template.table), template.id])]);
    this.#remedy = `Change that back, bootstrap from the active contracts, or start over with \`tidemark drop ${id}\`.`;
  }

  async follow(step: CantonStep): Promise<StepResult> {
    const { templates, tables, pollMs, check } = this.#options;
    const participant = this.#participant;
    const scope = await this.#scope;
    participant.maxBytes = step.budget.bytes / 2;
    if (step.retry) participant.reset();
    if (step.state.jobs.length > 0) return bootstrap({ participant, templates, tables, scope }, step);

    if (step.state.cursor === 0 && step.state.lastKey === 0) step.state = { ...step.state, scope, participant: null };
    const result = await step.follow({ pollMs });
    const { fault, writes } = await check(step);
    if (fault !== step.state.fault || hasEffect(writes)) await step.commit({ fault }, writes);
    return { ...result, problem: this.#cutOff ? "The participant is connected to no synchronizer." : null };
  }

  async read(
    { after, through, previous }: ReadRequest<LedgerEvent, CantonState>,
    step: CantonStep,
  ): Promise<CantonPage> {
    await this.#checkScope(step.state);
    const { head, liveAt } = previous ?? (await this.#readHead(step));
    const nothing = { events: [], cursor: after, head, liveAt };
    if (after === head) return nothing;

    // The id is asked for with every page, since another participant can take over the URL at any moment.
    const [read, id] = await Promise.allSettled([
      this.#participant.updates(after, through ?? head),
      this.#checkId(step),
    ]);
    if (id.status === "rejected") throw id.reason;
    if (read.status === "rejected") {
      // As an empty page, so that the head is stored, and `/health` can say how much is missing.
      if (read.reason instanceof HaltError) return { ...nothing, halt: read.reason.message };
      throw read.reason;
    }
    const backlog = await this.#participant.backlog(read.value, through ?? head, step.budget.bytes * BACKLOG_SHARE);
    if (backlog.length > 0) await this.#checkId(step);
    const updates = [read.value, ...backlog].flatMap((stretch) => stretch.updates);
    const { reached } = backlog.at(-1) ?? read.value;
    const recordTime = updates.findLast((update) => update.recordTime)?.recordTime;
    return {
      events: updates.flatMap((update) => toLedgerEvents(this.#options.templates, update)),
      cursor: reached,
      through: recordTime ? Math.floor(Date.parse(recordTime) / 1000) : null,
      head,
      liveAt,
    };
  }

  admit(events: LedgerEvent[], rows: RowCache): Promise<LedgerEvent[]> {
    return admitEvents(this.#options.templates, events, rows);
  }

  /** Under other templates a rebuild would empty the mapped columns of the stored contracts. */
  async readStored({ lastKey }: Checkpoint, throughKey: number, step: CantonStep): Promise<LedgerEvent[]> {
    if (step.state.jobs.length === 0) await this.#checkScope(step.state);
    return readStored(step, lastKey, throughKey);
  }

  async audit(job: AuditJob, step: CantonStep): Promise<AuditPiece> {
    await this.#checkScope(step.state);
    await this.#checkId(step);
    return audit({ participant: this.#participant, templates: this.#options.templates }, job, step);
  }

  async #checkScope({ scope }: CantonState): Promise<void> {
    if (scope === null || scope === (await this.#scope)) return;
    throw new HaltError(`The stored contracts were read for another CANTON_PARTY or other templates. ${this.#remedy}`);
  }

  /** Offsets belong to one participant. The first that gives its id is taken to be that one. */
  async #checkId(step: CantonStep): Promise<void> {
    const id = await this.#participant.id();
    const known = step.state.participant;
    if (known === null) step.state = { ...step.state, participant: id };
    else if (id !== known) {
      const problem = id === null ? "a participant that does not give its id" : "another participant";
      throw new HaltError(`CANTON_URL now leads to ${problem}, whose offsets are not the stored ones. ${this.#remedy}`);
    }
  }

  async #readHead(step: CantonStep): Promise<Pick<CantonPage, "head" | "liveAt">> {
    const { cursor } = step.state;
    const now = nowSeconds();
    const head = await this.#participant.ledgerEnd();
    if (head < cursor) {
      await this.#checkId(step);
      const problem = `The participant's ledger ends at offset ${head}, before our cursor ${cursor}`;
      throw new HaltError(`${problem}: it was reset or restored. ${this.#remedy}`);
    }
    // A ledger that moves is connected.
    if (head > cursor) this.#cutOff = false;
    else if (step.retry || this.#cutOff || now - this.#checkedAt >= CHECK_EVERY_SECONDS) {
      await this.#checkId(step);
      this.#cutOff = (await this.#participant.isCutOff()) ?? this.#cutOff;
      this.#checkedAt = now;
    }
    return { head, liveAt: this.#cutOff ? null : now };
  }
}
