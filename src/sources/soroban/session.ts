import type { Budget } from "../../engine/budget.ts";
import type { Host, Step, StepResult } from "../../engine/source.ts";
import { follow } from "../../engine/stream/follow.ts";
import { TendedStep } from "../../engine/stream/tend.ts";
import { DAY, floorTo } from "../../engine/time.ts";
import type { Database } from "../../store/database.ts";
import type { Network } from "./endpoint.ts";
import { EventTable } from "./event-table.ts";
import { type Facts, factsOf } from "./facts.ts";
import type { Projection, Visit } from "./projection.ts";
import type { Page, Reader } from "./reader.ts";
import { gapsOf, type SorobanState, type Wanted } from "./state.ts";
import type { Answer, View, Viewer } from "./views.ts";

/** What lasts from one step to the next. */
export interface Equipment {
  wanted: Wanted;
  projection: Projection | undefined;
  host: Host;
  network: Network;
  reader: Reader;
  viewer: Viewer;
  maxLagSeconds: number;
}

/** Ledgers close every 5 s, so this shows each within half of that. */
const POLL_MS = 2_000;

const COST_PER_PAGE = { requests: 1, queries: 2 };
/** Views hold up new ledgers, so a step calls no more than this. */
const MOST_VIEWS = 120;
/** Kept back for `catchUp`, and for requests that have to be repeated. */
const SPARE_REQUESTS = 8;
/** Nodes behind one URL are rarely in step to the ledger. */
const VIEW_LAG_LEDGERS = 6;

/** One step's work on the source: its state as it is committed, and its access to the chain. */
export class Session extends TendedStep<SorobanState> implements Visit {
  readonly equipment: Equipment;
  readonly db: Database;
  readonly table: EventTable;
  readonly budget: Budget;
  #views = 0;
  #newestAnswer = 0;

  constructor(equipment: Equipment, step: Step<SorobanState>, state: SorobanState) {
    super(equipment.host, step, state);
    this.equipment = equipment;
    this.db = equipment.host.db;
    this.table = new EventTable(this.db, step.number);
    this.budget = step.budget;
    equipment.network.allowance = step.budget.requests;
  }

  /** Applies what the views showed to hold at the cursor, and keeps it for rebuilds. */
  async commitSnapshot(snapshot: unknown, news: Partial<SorobanState> = {}): Promise<void> {
    const { cursor, snapshots } = this.state;
    const rows = (await this.equipment.projection?.restore(this.db, snapshot, cursor)) ?? [];
    const kept = this.table.addSnapshot(cursor, snapshots, snapshot);
    await this.commit({ ...news, snapshots: snapshots + 1, epoch: crypto.randomUUID() }, [kept, ...rows]);
  }

  /** Reads, stores and projects what follows the cursor. */
  async follow(budget: Budget): Promise<StepResult> {
    const { reader, projection, maxLagSeconds } = this.equipment;
    const options = { bytes: budget.bytes, eventsOnly: this.state.bootstrap !== null };
    const { state: _, ...result } = await follow<SorobanState, Page & Facts>({ ...this.step, budget }, this.state, {
      async read(previous, { cursor }) {
        const page = await reader.read(previous?.cursor ?? cursor, options);
        const { facts, unreadable } = factsOf(projection, page.events);
        if (!unreadable) return { ...page, facts };
        const events = page.events.filter(({ ledger }) => ledger < unreadable.ledger);
        const through = events.at(-1)?.closedAt ?? null;
        return { ...page, events, facts, halt: unreadable.problem, cursor: unreadable.ledger - 1, through };
      },
      project: (page, state) => this.#project(page, state),
      costPerPage: COST_PER_PAGE,
      pollMs: POLL_MS,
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
      statements: [...leftovers, ...this.table.add(events), ...rows],
      change: rows.length > 0 ? { ranges: [days] } : undefined,
    };
  }

  get calls(): number {
    return Math.max(0, Math.min(MOST_VIEWS - this.#views, this.equipment.network.allowance - SPARE_REQUESTS));
  }

  async view<Output>(view: View<Output>): Promise<Answer<Output>> {
    this.#views += 1;
    const notBefore = Math.max(this.state.cursor - VIEW_LAG_LEDGERS, (gapsOf(this.state).at(-1)?.[1] ?? 0) - 1);
    const answer = await this.equipment.viewer.call(view, notBefore);
    if ("ledger" in answer) this.#newestAnswer = Math.max(this.#newestAnswer, answer.ledger);
    return answer;
  }

  async catchUp(): Promise<void> {
    if (this.#newestAnswer > this.state.cursor)
      await this.follow({ ...this.budget, queries: 2 * COST_PER_PAGE.queries });
  }

  closeTime(ledger: number): number | undefined {
    return this.equipment.reader.closeTime(ledger);
  }
}
