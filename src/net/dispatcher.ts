import { maxBy } from "es-toolkit";
import { BudgetSpentError, OutageError } from "../core/errors.ts";
import { backoff } from "./backoff.ts";
import { Connection } from "./connection.ts";
import { ENDPOINT_BACKOFF, type Endpoint, type NetHost } from "./endpoint.ts";
import { Fault } from "./fault.ts";

/** Shows that an endpoint serves the right network, before it is asked anything else. */
export interface Identity<E extends Endpoint> {
  /** Such as a chain id. A check that was passed under another value does not count. */
  expected: string;
  /** Throws a `Fault`: of the kind `wrong-network` if the endpoint named another. */
  check(connection: Connection<E>): Promise<void>;
}

/** Sends items. Those that wait for the same transport travel together, up to its batch size. */
export interface Transport<E extends Endpoint, Item = unknown, Result = unknown> {
  batchSize(endpoint: E): number;
  /** Roughly what the item adds to a request, if that can be much. */
  bytes?(item: Item): number;
  /** Gives an outcome for each item. `release` frees the connection early, while a good reply is still being parsed. */
  send(connection: Connection<E>, items: Item[], release: () => void): Promise<(Result | Fault)[]>;
}

/** Where and how one attempt may be sent. */
export interface Route<E extends Endpoint> {
  among: readonly E[];
  lane?: string;
  holdMs?: number;
  /** Whether an endpoint is likely to lack what is asked for. */
  isUnlikely?(endpoint: E): boolean;
  /** Where it has failed so far, once for each time. */
  failedAt: E[];
  stalls: number;
  /** The largest batch that it may travel in. */
  batchSize: number;
}

export interface Delivery<E extends Endpoint, Result> {
  endpoint: E;
  outcome: Result | Fault;
  batchSize: number;
}

export interface Limits {
  /** The reading of the meter at which no further request is sent. */
  maxRequests: number;
  untilMs: number;
  connections: number;
}

interface Waiting<E extends Endpoint> extends PromiseWithResolvers<Delivery<E, unknown>> {
  item: unknown;
  transport: Transport<E>;
  route: Route<E>;
}

/** A step waits for a cooldown of up to this long. A longer one is an outage, during which the object sleeps. */
const MAX_WAIT_MS = { overall: 5_000, lane: 1_000 };
const CHECKS_BEFORE_OUTAGE = 3;
/** Every connection may hold a request of this size, and a reply about as large, in an isolate of 128 MB. */
const MAX_BATCH_BYTES = 2_000_000;
/** Without jitter, of two sources that share a pace, the one whose timer was set first would win every turn. */
const WAKE_JITTER_MS = 5;

/** Keeps the connections busy with waiting requests, preferring endpoints in the order given. */
export class Dispatcher<E extends Endpoint> {
  readonly #endpoints: readonly E[];
  readonly #host: NetHost;
  readonly #limits: () => Limits;
  readonly #identity: Identity<E> | undefined;
  readonly #outageMessage: string;
  readonly #checking = new Set<E>();
  #waiting: Waiting<E>[] = [];
  #connections = 0;
  #timer: { id: ReturnType<typeof setTimeout>; atMs: number } | undefined;

  constructor(
    endpoints: readonly E[],
    host: NetHost,
    options: { limits(): Limits; identity?: Identity<E>; outageMessage: string },
  ) {
    this.#endpoints = endpoints;
    this.#host = host;
    this.#limits = options.limits;
    this.#identity = options.identity;
    this.#outageMessage = options.outageMessage;
  }

  /** Makes one attempt, once a connection and a suitable endpoint are free. */
  deliver<Item, Result>(item: Item, transport: Transport<E, Item, Result>, route: Route<E>) {
    const waiting = { ...Promise.withResolvers<Delivery<E, unknown>>(), item, transport, route };
    this.#waiting.push(waiting);
    // A timer lets calls of the same moment share a request. A lone one that cannot be batched is sent at once,
    // so that a stream's next page is under way while the last is being projected.
    const isAlone = this.#waiting.length === 1 && route.among.every((one) => transport.batchSize(one) === 1);
    if (isAlone) this.#dispatch();
    else this.#dispatchAt(Date.now());
    return waiting.promise as Promise<Delivery<E, Result>>;
  }

  /** Ends every wait, because the step has no requests or no time left. */
  rejectWaiting(): void {
    const hasFailed = (endpoint: E) => endpoint.failedChecks > 0;
    this.#reject((route) =>
      route.among.every(hasFailed) ? this.outage(route) : new BudgetSpentError("the step has no requests left for it"),
    );
    this.#clearTimer();
  }

  isVerified(endpoint: E): boolean {
    return !this.#identity || endpoint.verifiedAs === this.#identity.expected;
  }

  outage({ among, lane }: Pick<Route<E>, "among" | "lane">): OutageError {
    const cooldowns = among.map((endpoint) => {
      const longest = maxBy([endpoint.overall, endpoint.lane(lane)], ({ cooldownUntilMs }) => cooldownUntilMs);
      return { untilMs: longest.cooldownUntilMs, reason: `${endpoint.name}: ${longest.reason}` };
    });
    const reasons = cooldowns.map(({ reason }) => reason).join("; ");
    return new OutageError(`${this.#outageMessage} ${reasons}.`, Math.min(...cooldowns.map(({ untilMs }) => untilMs)));
  }

  #dispatchAt(atMs: number): void {
    if (this.#waiting.length === 0 || (this.#timer && this.#timer.atMs <= atMs)) return;
    this.#clearTimer();
    const run = () => {
      this.#timer = undefined;
      this.#dispatch();
    };
    this.#timer = { id: setTimeout(run, Math.max(0, atMs - Date.now())), atMs };
  }

  #clearTimer(): void {
    if (this.#timer) clearTimeout(this.#timer.id);
    this.#timer = undefined;
  }

  /** `fullOnly` leaves a part batch waiting for the calls that a reply, about to be parsed, will lead to. */
  #dispatch(fullOnly = false): void {
    if (this.#waiting.length === 0) return;
    const nowMs = Date.now();
    if (!this.#hasRequestsLeft() || nowMs > this.#limits().untilMs) {
      this.rejectWaiting();
      return;
    }

    for (const endpoint of this.#endpoints) {
      endpoint.syncRetryAfter();
      if (endpoint.overall.cooldownUntilMs > nowMs) continue;
      const maySend = () =>
        this.#connections < this.#limits().connections && this.#hasRequestsLeft() && endpoint.pace.readyAtMs <= nowMs;
      const suits = ({ route }: Waiting<E>) => isBestFor(route, endpoint, nowMs);
      if (this.isVerified(endpoint)) while (maySend() && this.#sendBatch(endpoint, suits, fullOnly));
      else if (maySend() && !this.#checking.has(endpoint) && this.#waiting.some(suits)) void this.#check(endpoint);
    }

    this.#reject((route) =>
      route.among.every((one) => isUnavailable(one, route, nowMs)) ? this.outage(route) : undefined,
    );
    const lanes = [...new Set(this.#waiting.map(({ route }) => route.lane))];
    const wakeTimes = this.#endpoints.flatMap((endpoint) => lanes.map((lane) => readyAtMs(endpoint, lane)));
    const wakeAtMs = Math.min(nowMs + 1_000, ...wakeTimes.filter((atMs) => atMs > nowMs));
    if (this.#waiting.length === 0) this.#clearTimer();
    else this.#dispatchAt(wakeAtMs + Math.random() * WAKE_JITTER_MS);
  }

  #hasRequestsLeft = (): boolean => this.#host.meter.requests < this.#limits().maxRequests;

  #connect(endpoint: E, lane: string | undefined, stalls: number, holdMs = 0): Connection<E> {
    this.#connections += 1;
    const attempt = { lane: endpoint.lane(lane), stalls, holdMs, hasRequestsLeft: this.#hasRequestsLeft };
    return new Connection(endpoint, this.#host, attempt);
  }

  async #check(endpoint: E): Promise<void> {
    const { check, expected } = this.#identity as Identity<E>;
    const sentAtMs = Date.now();
    this.#checking.add(endpoint);
    try {
      await check(this.#connect(endpoint, "identity", endpoint.failedChecks));
      endpoint.learn([expected], sentAtMs);
      endpoint.verifiedAs = expected;
      endpoint.failedChecks = 0;
      endpoint.isOnWrongNetwork = false;
    } catch (error) {
      if (!(error instanceof Fault)) return this.#reject(() => error);
      endpoint.learn([error], sentAtMs);
      endpoint.count("rpc_errors");
      endpoint.failedChecks += 1;
      endpoint.isOnWrongNetwork = error.kind === "wrong-network";
      // While another endpoint works, one that hangs gets a cooldown that no request waits for.
      const hangs = error.kind === "stalled" || error.kind === "timed-out";
      const hasAlternative = hangs && this.#endpoints.some((other) => this.isVerified(other));
      const cooldownMs = hasAlternative ? ENDPOINT_BACKOFF.maxMs : backoff(endpoint.failedChecks, ENDPOINT_BACKOFF);
      endpoint.overall.coolDown(cooldownMs, endpoint.redact(error.message));
    } finally {
      this.#connections -= 1;
      this.#checking.delete(endpoint);
      this.#save(endpoint);
      this.#dispatch();
    }
  }

  #sendBatch(endpoint: E, suits: (waiting: Waiting<E>) => boolean, fullOnly: boolean): boolean {
    const first = this.#waiting.find(suits);
    if (!first) return false;
    const batch: Waiting<E>[] = [];
    let room = first.transport.batchSize(endpoint);
    let bytes = 0;
    for (const waiting of this.#waiting) {
      if (batch.length >= room) break;
      const { item, transport, route } = waiting;
      const fits = transport === first.transport && route.lane === first.route.lane && route.batchSize > batch.length;
      if (!fits || !suits(waiting)) continue;
      batch.push(waiting);
      bytes += transport.bytes?.(item) ?? 0;
      room = bytes < MAX_BATCH_BYTES ? Math.min(room, route.batchSize) : batch.length;
    }
    if (fullOnly && batch.length < room) return false;

    const taken = new Set(batch);
    this.#waiting = this.#waiting.filter((waiting) => !taken.has(waiting));
    void this.#send(endpoint, first, batch);
    return true;
  }

  async #send(endpoint: E, { transport, route }: Waiting<E>, batch: readonly Waiting<E>[]): Promise<void> {
    const sentAtMs = Date.now();
    const stalls = Math.max(...batch.map((waiting) => waiting.route.stalls));
    const connection = this.#connect(endpoint, route.lane, stalls, route.holdMs);
    let isReleased = false;
    const release = () => {
      isReleased = true;
      this.#connections -= 1;
      this.#dispatch(true);
    };
    try {
      const items = batch.map(({ item }) => item);
      const outcomes = await transport.send(connection, items, release);
      endpoint.learn(outcomes, sentAtMs, route.lane);
      endpoint.save();
      for (const [index, { resolve }] of batch.entries()) {
        resolve({ endpoint, outcome: outcomes[index], batchSize: batch.length });
      }
    } catch (error) {
      for (const { reject } of batch) reject(error);
    } finally {
      if (!isReleased) this.#connections -= 1;
      this.#dispatchAt(Date.now());
    }
  }

  /** The storage of an object that has been replaced throws, and the waiting requests have to hear of that. */
  #save(endpoint: E): void {
    try {
      endpoint.save();
    } catch (error) {
      this.#reject(() => error);
    }
  }

  #reject(errorFor: (route: Route<E>) => unknown): void {
    this.#waiting = this.#waiting.filter(({ route, reject }) => {
      const error = errorFor(route);
      if (error) reject(error);
      return !error;
    });
  }
}

const readyAtMs = (endpoint: Endpoint, lane: string | undefined): number =>
  Math.max(endpoint.overall.cooldownUntilMs, endpoint.lane(lane).cooldownUntilMs, endpoint.pace.readyAtMs);

/** Whether the endpoint is not worth waiting for in this step. */
function isUnavailable(endpoint: Endpoint, { lane }: { lane?: string }, nowMs: number): boolean {
  const maxWaitMs = endpoint.failedChecks >= CHECKS_BEFORE_OUTAGE ? 0 : MAX_WAIT_MS.overall;
  if (endpoint.overall.cooldownUntilMs > nowMs + maxWaitMs) return true;
  return lane !== undefined && endpoint.lane(lane).cooldownUntilMs > nowMs + MAX_WAIT_MS.lane;
}

/** A request goes to the endpoint with the lowest penalty, even if it has to wait for its check, pace or cooldown. */
function isBestFor<E extends Endpoint>(route: Route<E>, endpoint: E, nowMs: number): boolean {
  const { among, lane, failedAt } = route;
  if (!among.includes(endpoint) || endpoint.lane(lane).cooldownUntilMs > nowMs) return false;
  const penalty = (candidate: E) =>
    failedAt.filter((failed) => failed === candidate).length +
    (route.isUnlikely?.(candidate) ? 0.5 : 0) +
    (candidate.deprioritizedUntilMs > nowMs || candidate.lane(lane).failures > 0 ? 0.25 : 0);
  const own = penalty(endpoint);
  const isBetter = (other: E) =>
    other.failedChecks === 0 && !isUnavailable(other, route, nowMs) && penalty(other) < own;
  return own === 0 || !among.some(isBetter);
}
