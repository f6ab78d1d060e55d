import { getTableName } from "drizzle-orm";
import { digest } from "../../core/digest.ts";
import { HaltError } from "../../core/errors.ts";
import type { Ranges } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Host, Indexer, Step, StepResult } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import { withRebuild } from "../../sync/stream/chores.ts";
import { follow, type Projected } from "../../sync/stream/follow.ts";
import { advanced, type Reach } from "../../sync/stream/state.ts";
import { type Checked, TendedStep } from "../../sync/stream/tend.ts";
import { audit } from "./audit.ts";
import { isBootstrapChore, workOnBootstrap } from "./bootstrap.ts";
import { rebuilding, workOnLog } from "./chores.ts";
import type { ContractTable } from "./columns.ts";
import { journalOf } from "./journal.ts";
import type { Ledger } from "./ledger.ts";
import { Participant } from "./participant.ts";
import { type CantonState, EMPTY_STATE } from "./state.ts";
import type { Templates } from "./templates.ts";
import { readCantonVariables } from "./variables.ts";
import type { Update } from "./wire.ts";

export interface CantonOptions {
  maxLagSeconds: number;
  pollMs: number | undefined;
  templates: Templates;
  tables: readonly ContractTable[];
  /** The protocol's check of the stored contracts, in one query. Those created at the `waived` offsets are exempt. */
  check(db: Database, waived: Ranges): Promise<Checked>;
}

interface Page extends Reach {
  updates: readonly Update[];
}

/** Each poll is an alarm and two stored rows, and the Free plan has 100,000 of each a day. */
const POLL_MS = { paid: 1_000, free: 10_000 };

/** Kept from a step's budget for tokens, for the look at the synchronizers, and for halving a limit down to one. */
const SPARE_REQUESTS = 12;

const LOOK_EVERY_SECONDS = 15;

function throughOf(updates: readonly Update[]): number | null {
  const time = updates.findLast(({ recordTime }) => recordTime)?.recordTime;
  return time ? Math.floor(Date.parse(time) / 1000) : null;
}

export class CantonIndexer implements Indexer<CantonState> {
  readonly #host: Host;
  readonly #options: CantonOptions;
  readonly #participant: Participant;
  #digests: Ledger["digests"] | undefined;
  #connection = { cutOff: false, lookedAt: 0 };

  constructor(host: Host, options: CantonOptions) {
    this.#host = host;
    this.#options = options;
    const ids = options.templates.all.map(({ id }) => id);
    this.#participant = new Participant(host, readCantonVariables(host.env), ids);
  }

  async step(step: Step<CantonState>): Promise<StepResult> {
    const { templates, tables, check } = this.#options;
    const { db } = this.#host;
    const participant = this.#participant;
    participant.maxBytes = step.budget.bytes / 2;
    if (step.retry) participant.forgetLimits();
    this.#digests ??= {
      scope: await digest([participant.scope.party, templates.all.map(({ table, id }) => [getTableName(table), id])]),
      mapping: await digest(templates.all.map(({ fields }) => fields)),
    };
    const ledger = { db, budget: step.budget, participant, templates, tables, digests: this.#digests };

    const tended = new TendedStep(this.#host, step, underConfig(step.state ?? EMPTY_STATE, ledger));
    return tended.run({
      follow: (narrowed) => this.#follow(narrowed, tended.state),
      check: () => check(db, tended.state.waived),
      replaying: rebuilding(ledger),
      work: (chore) =>
        isBootstrapChore(chore) ? workOnBootstrap(ledger, chore, tended.state) : workOnLog(ledger, chore, tended.state),
      audit: (chore) => audit(ledger, chore, tended.state),
    });
  }

  async #follow(step: Step<CantonState>, state: CantonState): Promise<StepResult> {
    const { MAX_LAG: maxLagSeconds = this.#options.maxLagSeconds, CLOUDFLARE_PLAN } = this.#host.settings;
    const budget = { ...step.budget, requests: step.budget.requests - SPARE_REQUESTS };
    const result = await follow<CantonState, Page>({ ...step, budget }, state, {
      read: async (previous) =>
        this.#read(previous?.cursor ?? state.cursor, previous ?? (await this.#look(step, state))),
      project: (page, _, before) => this.#project(page, before),
      costPerPage: { requests: 1, queries: 2 },
      pollMs: this.#options.pollMs ?? POLL_MS[CLOUDFLARE_PLAN],
      maxLagSeconds,
    });
    return { ...result, problem: this.#connection.cutOff ? "The participant is connected to no synchronizer." : null };
  }

  async #look({ retry }: Step<CantonState>, { cursor }: CantonState): Promise<Pick<Reach, "head" | "liveAt">> {
    const now = nowSeconds();
    const head = await this.#participant.ledgerEnd();
    if (head < cursor) {
      throw new HaltError(
        `The participant's ledger ends at offset ${head}, before our cursor ${cursor}. It was reset or restored, ` +
          "or CANTON_URL names another participant. Reread everything, or bootstrap from the active contracts.",
      );
    }
    // A ledger that moves is connected.
    if (head > cursor) this.#connection.cutOff = false;
    else if (retry || this.#connection.cutOff || now - this.#connection.lookedAt >= LOOK_EVERY_SECONDS) {
      this.#connection = { cutOff: (await this.#participant.isCutOff()) ?? this.#connection.cutOff, lookedAt: now };
    }
    return { head, liveAt: this.#connection.cutOff ? null : now };
  }

  async #read(after: number, { head, liveAt }: Pick<Reach, "head" | "liveAt">): Promise<Page> {
    const nothing = { updates: [], cursor: after, through: null, head, liveAt };
    if (after === head) return nothing;
    try {
      const { updates, reached } = await this.#participant.updates(after, head);
      return { updates, cursor: reached, through: throughOf(updates), head, liveAt };
    } catch (error) {
      if (!(error instanceof HaltError)) throw error;
      // As a page, so that the head is stored, and `/health` can say how much is missing.
      return { ...nothing, halt: error.message };
    }
  }

  async #project(page: Page, before: CantonState): Promise<Projected<CantonState>> {
    const { journal, taken, halt } = await journalOf(
      this.#host.db,
      this.#options.templates,
      before.events,
      page.updates,
    );
    const reach = halt ? { ...page, cursor: taken.at(-1)?.offset ?? before.cursor, through: throughOf(taken) } : page;
    return { state: { ...advanced(before, reach), events: journal.number }, writes: journal.writes(), halt };
  }
}

/** A new mapping needs only the stored events. Another party or template needs history that was never read. */
function underConfig(state: CantonState, { digests }: Ledger): CantonState {
  if (state.cursor === 0 && state.events === 0) return { ...state, ...digests };
  const startingOver = state.chores.some(
    (chore) => isBootstrapChore(chore) || (chore.name === "rewind" && chore.to === 0),
  );
  if (state.scope !== digests.scope && !startingOver) {
    throw new HaltError(
      "The stored contracts were read for another CANTON_PARTY or other templates. " +
        "Change that back, reread everything, or bootstrap from the active contracts.",
    );
  }
  if (state.mapping === digests.mapping || state.chores.some(({ name }) => name === "bootstrap" || name === "rewind")) {
    return state;
  }
  return withRebuild({ ...state, mapping: digests.mapping });
}
