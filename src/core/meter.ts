/** What one alarm may spend. Local workerd enforces none of the cloud's limits, so steps keep to these themselves. */
export interface Budget {
  /** Requests to the outside. */
  requests: number;
  /** Database queries; a batch counts as one. */
  queries: number;
  /** R2 operations. */
  objects: number;
  /** Rows held in memory, all sources of one isolate sharing 128 MB. */
  bytes: number;
  /** Requests in flight at once. Each holds its reply in memory. */
  connections: number;
  /** Rows that the database may still be given today. A commit past it throws a `QuotaError`. */
  rows: number;
  /** After this a step starts nothing new. */
  seconds: number;
}

/** Counts a step's requests and queries against its budget. The endpoint pool and the store add to it. */
export class Meter {
  requests = 0;
  queries = 0;
  #budget: Budget | undefined;
  #deadlineMs = Number.POSITIVE_INFINITY;

  /** Begins a step. Until the first one, nothing is limited. */
  start(budget: Budget): void {
    this.requests = 0;
    this.queries = 0;
    this.#budget = budget;
    this.#deadlineMs = Date.now() + budget.seconds * 1000;
  }

  get budget(): Readonly<Budget> | undefined {
    return this.#budget;
  }

  get requestsLeft(): number {
    return (this.#budget?.requests ?? Number.POSITIVE_INFINITY) - this.requests;
  }

  get queriesLeft(): number {
    return (this.#budget?.queries ?? Number.POSITIVE_INFINITY) - this.queries;
  }

  get msLeft(): number {
    return this.#deadlineMs - Date.now();
  }
}
