import { BudgetSpentError, OutageError } from "../../core/errors.ts";
import type { Database } from "../../store/database.ts";
import { coverageBehindCursor, gapsBehindCursor } from "../../sync/stream/coverage.ts";
import { MAX_SECONDS } from "./endpoint.ts";
import type { SorobanStep } from "./log.ts";
import type { ChainContext } from "./protocol.ts";
import type { Reader } from "./reader.ts";
import type { SorobanState } from "./state.ts";
import { type Answer, RESERVED_REQUESTS, type View, type Viewer } from "./views.ts";

/** Ledgers close every 5 s. A poll writes twice to the object, which the Free plan allows 100,000 times a day. */
export const POLL_MS = { paid: 2_000, free: 10_000 };

/** Views hold up the ranking and commands, so a step calls no more than this. */
const MAX_VIEWS = 120;
/** Kept back for `catchUp`, and for requests that have to be repeated. */
const SPARE_REQUESTS = 8;
/** Nodes behind one URL are rarely in step to the ledger. */
const VIEW_LAG_LEDGERS = 6;
/** Views are called at the head, so an answer from this far beyond it is damaged. */
const VIEW_LEAD_LEDGERS = 1_000;
/** For each of a step's queries, how many polls it may make while views are awaited. A poll takes two queries. */
const POLLS_PER_QUERY = 0.1;

/** Calls views for one step, and goes on storing new ledgers while it waits for their answers. */
export class StepContext implements ChainContext {
  readonly step: SorobanStep;
  readonly db: Database;
  readonly #reader: Reader;
  readonly #viewer: Viewer;
  #viewsCalled = 0;
  #unanswered = 0;
  #newestAnswer = 0;
  #pollsLeft: number;
  /** The poll under way beside the views. One that has failed stays here, so that the next view throws its error. */
  #polling: Promise<void> | null = null;

  constructor(step: SorobanStep, reader: Reader, viewer: Viewer) {
    this.step = step;
    this.db = step.db;
    this.#reader = reader;
    this.#viewer = viewer;
    this.#pollsLeft = Math.floor(POLLS_PER_QUERY * step.budget.queries);
  }

  get state(): SorobanState {
    return this.step.state;
  }

  get lastUnreadLedger(): number {
    const { state, wanted } = this.step;
    const firstStored = coverageBehindCursor(state, wanted).stored[0]?.[0];
    return (gapsBehindCursor(state, wanted).at(-1)?.[1] ?? firstStored ?? wanted.start) - 1;
  }

  get viewsLeft(): number {
    return Math.max(0, Math.min(MAX_VIEWS - this.#viewsCalled, this.step.host.meter.requestsLeft - SPARE_REQUESTS));
  }

  get viewsPerRequest(): number {
    return this.#viewer.batches.size;
  }

  /** Runs work that calls views, which can take many seconds. */
  async whilePolling<Result>(work: () => Promise<Result>): Promise<Result> {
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
    const affordable = this.#pollsLeft > 0 && this.step.host.meter.requestsLeft > RESERVED_REQUESTS;
    if (this.#unanswered === 0 || this.#polling || !affordable) return;
    this.#pollsLeft -= 1;
    this.#polling = this.step
      .follow({ maxPages: 1 })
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
    const notBefore = Math.max(cursor - VIEW_LAG_LEDGERS, this.lastUnreadLedger);
    this.#viewsCalled += 1;
    this.#unanswered += 1;
    const answer = await this.#viewer.call(view, [notBefore, cursor + VIEW_LEAD_LEDGERS]).finally(() => {
      this.#unanswered -= 1;
    });
    await this.#polling;
    if ("ledger" in answer) this.#newestAnswer = Math.max(this.#newestAnswer, answer.ledger);
    return answer;
  }

  async catchUp(): Promise<void> {
    if (this.#newestAnswer > this.state.cursor) await this.step.follow({ maxPages: 2 });
  }

  closeTime(ledger: number): number | undefined {
    return this.#reader.closeTime(ledger);
  }
}
