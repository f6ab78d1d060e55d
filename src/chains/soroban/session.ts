import { BudgetSpentError, OutageError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import { between } from "../../core/ranges.ts";
import { DAY, floorTo, NEVER } from "../../core/time.ts";
import type { Host, Step, StepResult } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Change } from "../../store/progress.ts";
import { follow } from "../../sync/stream/follow.ts";
import { advanced } from "../../sync/stream/state.ts";
import { TendedStep } from "../../sync/stream/tend.ts";
import { MAX_SECONDS } from "./endpoint.ts";
import { EventTable } from "./event-table.ts";
import { type Facts, factsOf, READ_OR_ACCEPT } from "./facts.ts";
import type { Projection, Visit } from "./projection.ts";
import { LEDGER_SECONDS, type Page, type Reader } from "./reader.ts";
import { gapsOf, type SorobanState, type Wanted } from "./state.ts";
import { type Answer, RESERVED_REQUESTS, type View, type Viewer } from "./views.ts";

/** What lasts from one step to the next. */
export interface Equipment {
  wanted: Wanted;
  projection: Projection | undefined;
  host: Host;
  reader: Reader;
  viewer: Viewer;
  maxLagSeconds: number;
}

/** Ledgers close every 5 s. A poll writes twice to the object, which the Free plan allows 100,000 times a day. */
const POLL_MS = { paid: 2_000, free: 10_000 };

const COST_PER_PAGE = { requests: 1, queries: 2 };
/** Views hold up the ranking and commands, so a step calls no more than this. */
const MAX_VIEWS = 120;
/** Kept back for `catchUp`, and for requests that have to be repeated. */
const SPARE_REQUESTS = 8;
/** Nodes behind one URL are rarely in step to the ledger. */
const VIEW_LAG_LEDGERS = 6;
/** Views are called at the head, so an answer from this far beyond it is damaged. */
const VIEW_LEAD_LEDGERS = 1_000;
/** Of a step's queries, for the ledgers that close while views are awaited. */
const SHARE_FOR_POLLS = 0.2;

/** Tells the files that nothing they were built from still stands. */
export const ALL_HISTORY: Change = { ranges: between(0, NEVER) };

/** A ledger keeps the time at which it was stored, so a frozen node cannot renew it by dating it later. */
function asFirstSeen(page: Page, { cursor, through }: SorobanState): Page {
  if (page.cursor !== cursor || through === null) return page;
  return { ...page, through, liveAt: page.liveAt && Math.min(page.liveAt, through + LEDGER_SECONDS) };
}

/** One step's work on the source: its state as it is committed, and its access to the chain. */
export class Session extends TendedStep<SorobanState> implements Visit {
  readonly equipment: Equipment;
  readonly db: Database;
  readonly table: EventTable;
  readonly budget: Budget;
  #views = 0;
  #unanswered = 0;
  #newestAnswer = 0;
  #pollsLeft: number;
  /** The poll under way beside the views. One that has failed stays, for them to throw. */
  #polling: Promise<void> | null = null;

  constructor(equipment: Equipment, step: Step<SorobanState>, state: SorobanState) {
    super(equipment.host, step, state);
    this.equipment = equipment;
    this.db = equipment.host.db;
    this.table = new EventTable(this.db, step.number);
    this.budget = step.budget;
    this.#pollsLeft = Math.floor((SHARE_FOR_POLLS * step.budget.queries) / COST_PER_PAGE.queries);
  }

  /** Applies what the views showed to hold at the cursor, and keeps it for rebuilds. */
  async commitSnapshot(snapshot: unknown, news: Partial<SorobanState> = {}): Promise<void> {
    const { cursor, snapshots } = this.state;
    const rows = (await this.equipment.projection?.restore(this.db, snapshot, cursor)) ?? [];
    const kept = this.table.addSnapshot(cursor, snapshots, snapshot);
    const changes = { ...news, snapshots: snapshots + 1, epoch: crypto.randomUUID() };
    await this.commit(changes, [kept, ...rows], news.bootstrap ? undefined : ALL_HISTORY);
  }

  /** Reads, stores and projects what follows the cursor. */
  async follow(budget: Budget): Promise<StepResult> {
    const { reader, projection, host, maxLagSeconds } = this.equipment;
    const options = { bytes: budget.bytes, eventsOnly: this.state.bootstrap !== null };
    const { state: _, ...result } = await follow<SorobanState, Page & Facts>({ ...this.step, budget }, this.state, {
      async read(previous, { cursor }) {
        const page = await reader.read(previous?.cursor ?? cursor, options);
        const { facts, unreadable } = factsOf(projection, page.events);
        if (!unreadable) return { ...page, facts };
        const events = page.events.filter(({ ledger }) => ledger < unreadable.ledger);
        const through = events.at(-1)?.closedAt ?? null;
        return {
          ...page,
          events,
          facts,
          halt: `${unreadable.problem} ${READ_OR_ACCEPT}`,
          cursor: unreadable.ledger - 1,
          through,
        };
      },
      project: (page, _, before) => this.#project(page, advanced(before, asFirstSeen(page, before))),
      costPerPage: COST_PER_PAGE,
      pollMs: POLL_MS[host.settings.CLOUDFLARE_PLAN],
      maxLagSeconds,
    });
    return result;
  }

  async #project({ events, facts }: Page & Facts, state: SorobanState) {
    const { projection } = this.equipment;
    const rows = projection && facts.length > 0 ? await projection.project(this.db, facts, gapsOf(state)) : [];
    const leftovers = this.table.clear(this.state.cursor, Math.min(state.cursor, state.rewoundFrom));
    const days = [floorTo(events[0]?.closedAt ?? 0, DAY), (events.at(-1)?.closedAt ?? 0) + 1] as const;
    return {
      state,
      writes: [...leftovers, ...this.table.add(events), ...rows],
      change: rows.length > 0 ? { ranges: [days] } : undefined,
    };
  }

  get calls(): number {
    return Math.max(0, Math.min(MAX_VIEWS - this.#views, this.equipment.host.meter.requestsLeft - SPARE_REQUESTS));
  }

  /** Runs work that calls views. They can take many seconds, so new ledgers are stored while it waits for them. */
  async visit<Result>(work: () => Promise<Result>): Promise<Result> {
    // A small budget's few polls are spread over the longest wait.
    const everyMs = Math.max(POLL_MS.paid, (MAX_SECONDS * 1000) / (this.#pollsLeft + 1));
    const timer = setInterval(() => this.#poll(), everyMs);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      await this.#polling;
    }
  }

  #poll(): void {
    const affordable = this.#pollsLeft > 0 && this.equipment.host.meter.requestsLeft > RESERVED_REQUESTS;
    if (this.#unanswered === 0 || this.#polling || !affordable) return;
    this.#pollsLeft -= 1;
    this.#polling = this.#followFor(1)
      .catch((error) => {
        if (!(error instanceof OutageError || error instanceof BudgetSpentError)) throw error;
      })
      .then(() => {
        this.#polling = null;
      });
    this.#polling.catch(() => {});
  }

  async view<Output>(view: View<Output>): Promise<Answer<Output>> {
    const { cursor } = this.state;
    const notBefore = Math.max(cursor - VIEW_LAG_LEDGERS, (gapsOf(this.state).at(-1)?.[1] ?? 0) - 1);
    this.#views += 1;
    this.#unanswered += 1;
    const answer = await this.equipment.viewer.call(view, [notBefore, cursor + VIEW_LEAD_LEDGERS]).finally(() => {
      this.#unanswered -= 1;
    });
    await this.#polling;
    if ("ledger" in answer) this.#newestAnswer = Math.max(this.#newestAnswer, answer.ledger);
    return answer;
  }

  async catchUp(): Promise<void> {
    if (this.#newestAnswer > this.state.cursor) await this.#followFor(2);
  }

  #followFor(pages: number): Promise<StepResult> {
    return this.follow({ ...this.budget, queries: pages * COST_PER_PAGE.queries });
  }

  closeTime(ledger: number): number | undefined {
    return this.equipment.reader.closeTime(ledger);
  }
}
