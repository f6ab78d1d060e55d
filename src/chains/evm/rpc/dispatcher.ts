import { BudgetSpentError, OutageError } from "../../../core/errors.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Message, Outcome } from "./transport.ts";

export interface Routing {
  /** The block whose state the call needs. */
  block?: number;
  /** The endpoints that will do. */
  among: readonly Endpoint[];
  /** Where it has failed so far, once for each time. */
  failedAt: readonly Endpoint[];
  /** The largest batch that it may travel in. */
  batchSize: number;
}

export interface Delivery {
  endpoint: Endpoint;
  outcome: Outcome;
  batchSize: number;
}

interface Waiting extends PromiseWithResolvers<Delivery> {
  message: Message;
  routing: Routing;
}

export interface Allowance {
  requests: number;
  untilMs: number;
  /** Requests in flight at once. */
  connections: number;
}

export const NO_ALLOWANCE: Allowance = { requests: 0, untilMs: 0, connections: 0 };

/** A step sits out a rest up to this long; for a longer one the object may as well sleep. */
const MAX_WAIT_MS = 5_000;
const CHECKS_BEFORE_OUTAGE = 3;

/** A call goes where it has had least trouble, even if it has to wait for that endpoint's check, pace or rest. */
function isBestFor(
  { among, failedAt, block }: Routing,
  endpoint: Endpoint,
  rivals: readonly Endpoint[],
  nowMs: number,
) {
  if (!among.includes(endpoint)) return false;
  const trouble = (candidate: Endpoint) =>
    failedAt.filter((failed) => failed === candidate).length +
    (candidate.reach.lacks(block) ? 0.5 : 0) +
    (candidate.shunnedUntilMs > nowMs ? 0.25 : 0);
  const own = trouble(endpoint);
  return own === 0 || rivals.every((rival) => !among.includes(rival) || trouble(rival) >= own);
}

/** Packs waiting calls into batches and keeps the connections busy, preferring endpoints in the order given. */
export class Dispatcher {
  readonly #endpoints: readonly Endpoint[];
  readonly #chainId: number;
  readonly #checking = new Set<Endpoint>();
  #allowance: Allowance = NO_ALLOWANCE;
  #waiting: Waiting[] = [];
  #connections = 0;
  #timer: { id: ReturnType<typeof setTimeout>; atMs: number } | undefined;

  constructor(endpoints: readonly Endpoint[], chainId: number) {
    this.#endpoints = endpoints;
    this.#chainId = chainId;
  }

  get allowance(): Readonly<Allowance> {
    return this.#allowance;
  }

  /** Calls that still wait belong to the allowance before. */
  allow(allowance: Allowance): void {
    this.#allowance = { ...allowance };
    this.#reject(() => new BudgetSpentError());
    if (this.#timer) clearTimeout(this.#timer.id);
    this.#timer = undefined;
  }

  deliver(message: Message, routing: Routing): Promise<Delivery> {
    const waiting = { ...Promise.withResolvers<Delivery>(), message, routing };
    this.#waiting.push(waiting);
    // Not at once: the calls that are made in the same moment should share a request.
    this.#pumpAt(Date.now());
    return waiting.promise;
  }

  #pumpAt(atMs: number): void {
    if (this.#timer && this.#timer.atMs <= atMs) return;
    if (this.#timer) clearTimeout(this.#timer.id);
    const run = () => {
      this.#timer = undefined;
      this.#pump();
    };
    this.#timer = { id: setTimeout(run, Math.max(0, atMs - Date.now())), atMs };
  }

  /** `fullOnly` leaves a part batch waiting for the calls that a reply, about to be parsed, will lead to. */
  #pump(fullOnly = false): void {
    if (this.#waiting.length === 0) return;
    const nowMs = Date.now();
    const { requests, untilMs } = this.#allowance;
    if (requests <= 0 || nowMs > untilMs) {
      this.#reject(() => new BudgetSpentError());
      return;
    }

    const hopeful = this.#endpoints.filter((endpoint) => endpoint.failedChecks === 0 && !this.#isOut(endpoint, nowMs));
    for (const endpoint of this.#endpoints) {
      if (endpoint.restsUntilMs > nowMs) continue;
      const mayAsk = () => this.#mayRequest() && endpoint.pace.readyAtMs <= nowMs;
      const suits = (routing: Routing) => isBestFor(routing, endpoint, hopeful, nowMs);
      if (endpoint.verified) while (mayAsk() && this.#sendBatch(endpoint, suits, fullOnly));
      else if (mayAsk() && this.#waiting.some(({ routing }) => suits(routing))) this.#check(endpoint);
    }

    if (this.#endpoints.some((endpoint) => this.#isOut(endpoint, nowMs))) {
      this.#reject(({ among }) => this.#outage(among, nowMs));
    }
    const wakeTimes = this.#endpoints.map(({ restsUntilMs, pace }) => Math.max(restsUntilMs, pace.readyAtMs));
    if (this.#waiting.length > 0) this.#pumpAt(Math.min(nowMs + 1_000, ...wakeTimes.filter((atMs) => atMs > nowMs)));
  }

  #mayRequest(): boolean {
    return this.#connections < this.#allowance.connections && this.#allowance.requests > 0;
  }

  /** Takes a connection, and returns what gives it back. */
  #connect(): (healthy?: boolean) => void {
    this.#connections += 1;
    this.#allowance.requests -= 1;
    return (healthy) => {
      this.#connections -= 1;
      // After a refusal, the endpoint has to learn from it before it is sent more.
      if (healthy) this.#pump(true);
    };
  }

  #check(endpoint: Endpoint): void {
    if (this.#checking.has(endpoint)) return;
    this.#checking.add(endpoint);
    const release = this.#connect();
    void endpoint
      .check(this.#chainId, () => release())
      .finally(() => {
        this.#checking.delete(endpoint);
        this.#pump();
      });
  }

  #sendBatch(endpoint: Endpoint, suits: (routing: Routing) => boolean, fullOnly: boolean): boolean {
    const batch: Waiting[] = [];
    let room = endpoint.batchSize;
    for (const waiting of this.#waiting) {
      if (batch.length >= room) break;
      if (waiting.routing.batchSize <= batch.length || !suits(waiting.routing)) continue;
      batch.push(waiting);
      room = Math.min(room, waiting.routing.batchSize);
    }
    if (batch.length === 0 || (fullOnly && batch.length < room)) return false;

    const taken = new Set(batch);
    this.#waiting = this.#waiting.filter((waiting) => !taken.has(waiting));
    const messages = batch.map(({ message }) => message);
    void endpoint.send(messages, this.#connect()).then(
      (outcomes) => {
        for (const [index, outcome] of outcomes.entries())
          batch[index]?.resolve({ endpoint, outcome, batchSize: batch.length });
        if (this.#waiting.length > 0) this.#pumpAt(Date.now());
      },
      (error) => {
        for (const { reject } of batch) reject(error);
      },
    );
    return true;
  }

  #isOut({ restsUntilMs, failedChecks }: Endpoint, nowMs: number): boolean {
    return restsUntilMs > nowMs + MAX_WAIT_MS || (restsUntilMs > nowMs && failedChecks >= CHECKS_BEFORE_OUTAGE);
  }

  #outage(endpoints: readonly Endpoint[], nowMs: number): OutageError | undefined {
    if (!endpoints.every((endpoint) => this.#isOut(endpoint, nowMs))) return undefined;
    const reasons = endpoints.map(({ host, rest }) => `${host}: ${rest?.reason}`);
    const untilMs = Math.min(...endpoints.map(({ restsUntilMs }) => restsUntilMs));
    return new OutageError(`No RPC endpoint can be used. ${reasons.join("; ")}`, untilMs);
  }

  #reject(errorFor: (routing: Routing) => Error | undefined): void {
    this.#waiting = this.#waiting.filter(({ routing, reject }) => {
      const error = errorFor(routing);
      if (error) reject(error);
      return !error;
    });
  }
}
