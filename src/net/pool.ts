import { delay } from "es-toolkit";
import { BudgetSpentError, PlatformLimitError } from "../core/errors.ts";
import type { Budget } from "../core/meter.ts";
import { endpointName } from "../core/secrets.ts";
import { backoff } from "./backoff.ts";
import type { Connection, EndpointRequest } from "./connection.ts";
import { type Delivery, Dispatcher, type Identity, type Limits, type Route, type Transport } from "./dispatcher.ts";
import { Endpoint, type NetHost } from "./endpoint.ts";
import { Fault, type FaultKind, RpcError, statusFault } from "./fault.ts";
import type { HttpReply } from "./http.ts";

export interface PoolOptions<E extends Endpoint> {
  identity?: Identity<E>;
  /** A subclass that holds what else the protocol learns of an endpoint. */
  Endpoint?: new (
    url: string,
    name: string,
    host: NetHost,
  ) => E;
  /** The sentence that comes before the endpoints' reasons, when none of them can be used. */
  outageMessage?: string;
}

export interface RequestOptions {
  /** Requests of one lane back off together, and apart from those of other lanes. */
  lane?: string;
  /** For each endpoint. 4 by default. */
  attempts?: number;
  /** How long upstream is asked to hold the request open, for a long poll. */
  holdMs?: number;
}

/** A request in full, for a protocol that sends batches or has its own rules for giving up. */
export interface Job<E extends Endpoint, Item, Raw, Result>
  extends Partial<Pick<Route<E>, "among" | "lane" | "holdMs" | "isUnlikely">> {
  /** What to call it when it fails. */
  purpose: string;
  item: Item;
  transport: Transport<E, Item, Raw>;
  /** Gives the result of an attempt, or throws a `Fault`. */
  accept(delivery: Delivery<E, Raw>): Result | Promise<Result>;
  /** The attempts after which to give up on such a fault. Null if the fault says nothing about this job. */
  maxAttempts(fault: Fault): number | null;
}

const RETRY_BACKOFF = { baseMs: 125, maxMs: 20_000 };
const NO_REQUESTS: Limits = { maxRequests: 0, untilMs: 0, connections: 0 };

/** One bad call can fail a whole batch in these ways, so a job that meets them is retried in ever smaller batches. */
const BATCH_FAULTS: readonly FaultKind[] = ["oversized", "unreachable", "timed-out", "unknown"];

/**
 * Endpoints that can stand in for each other. The pool fails over between them, backs off, learns their rate limits,
 * obeys `Retry-After`, keeps to the step's budget, and counts everything for `/metrics`.
 *
 * @example
 * const pool = new EndpointPool(readUrls("PRICES_URLS", host.env), host); // once, in `open`
 * const { text } = await pool.fetch({ path: "/v1/prices", query: { after: 10 } });
 */
export class EndpointPool<E extends Endpoint = Endpoint> {
  readonly endpoints: readonly E[];
  readonly #host: NetHost;
  readonly #dispatcher: Dispatcher<E>;
  readonly #running = new Set<Promise<unknown>>();
  #ownLimits: Limits | undefined;

  constructor(urls: readonly string[], host: NetHost, options: PoolOptions<E> = {}) {
    const { identity, outageMessage = "No RPC endpoint can be used." } = options;
    const names = urls.map(endpointName);
    this.endpoints = urls.map((url, index) => {
      const name = endpointName(url);
      return new (options.Endpoint ?? Endpoint)(
        url,
        names.indexOf(name) < index ? `${name}#${index + 1}` : name,
        host,
      ) as E;
    });
    this.#host = host;
    this.#dispatcher = new Dispatcher(this.endpoints, host, { limits: () => this.limits, identity, outageMessage });
  }

  /** Those of the step under way. Requests that it has begun get as long again as the step to be retried. */
  get limits(): Limits {
    const { meter, settings } = this.#host;
    return (
      this.#ownLimits ?? {
        maxRequests: meter.requests + meter.requestsLeft,
        untilMs: Date.now() + meter.msLeft + (meter.budget?.seconds ?? 0) * 1000,
        connections: meter.budget?.connections ?? settings.RPC_CONCURRENCY,
      }
    );
  }

  /** Gives the first reply with a 2xx status. Throws as `request` does. */
  fetch(request: EndpointRequest, options?: RequestOptions): Promise<HttpReply> {
    return this.request(async (connection) => {
      const reply = await connection.send(request);
      if (reply.status >= 300) throw statusFault(reply);
      return reply;
    }, options);
  }

  /**
   * Runs `work` on one endpoint after another, until it ends without a `Fault`. Any other error ends the request.
   * Throws an `OutageError` if no endpoint can help for now, an `RpcError` if all have pruned what is asked for, and a
   * `BudgetSpentError` if the step has no requests left.
   */
  async request<Result>(work: (connection: Connection<E>) => Promise<Result>, options: RequestOptions = {}) {
    const { lane = "default", attempts = 4, holdMs = 0 } = options;
    const pruned = new Set<E>();
    const attempt = async (connection: Connection<E>): Promise<Result | Fault> => {
      const { endpoint } = connection;
      const startedAtMs = Date.now();
      try {
        const result = await work(connection);
        endpoint.lane(lane).failures = 0;
        return result;
      } catch (error) {
        if (!(error instanceof Fault)) {
          if (!(error instanceof BudgetSpentError || error instanceof PlatformLimitError)) endpoint.count("rpc_errors");
          throw error;
        }
        if (error.kind === "pruned") pruned.add(endpoint);
        else if (error.kind === "stalled") endpoint.lane(lane).coolDown(0, error.message);
        else endpoint.backOff(endpoint.lane(lane), error, Date.now() - startedAtMs - holdMs);
        return error;
      }
    };

    try {
      return await this.run<null, Result, Result>({
        purpose: "The request",
        lane,
        holdMs,
        item: null,
        transport: { batchSize: () => 1, send: async (connection) => [await attempt(connection)] },
        accept({ outcome }) {
          if (outcome instanceof Fault) throw outcome;
          return outcome;
        },
        maxAttempts: () => attempts * this.endpoints.length,
      });
    } catch (error) {
      const among = this.endpoints.filter((endpoint) => !pruned.has(endpoint));
      throw error instanceof RpcError && among.length > 0 ? this.#dispatcher.outage({ among, lane }) : error;
    }
  }

  /** Makes attempts until one is accepted. Throws an `RpcError` on giving up, and otherwise as `request` does. */
  run<Item, Raw, Result>(job: Job<E, Item, Raw, Result>): Promise<Result> {
    const result = this.#retry(job).finally(() => this.#running.delete(result));
    this.#running.add(result);
    return result;
  }

  /**
   * Runs work under a budget of its own. Work that fails may leave requests behind, which must not carry on into the
   * next step, so afterwards the pool sends nothing until the next `within`.
   */
  async within<Result>(
    budget: Pick<Budget, "requests" | "seconds" | "connections">,
    work: () => Promise<Result>,
  ): Promise<Result> {
    const { meter } = this.#host;
    this.#ownLimits = {
      maxRequests: meter.requests + Math.min(budget.requests, meter.requestsLeft),
      untilMs: Date.now() + 2 * budget.seconds * 1000,
      connections: budget.connections,
    };
    try {
      return await work();
    } finally {
      this.#ownLimits = NO_REQUESTS;
      this.#dispatcher.rejectWaiting();
      while (this.#running.size > 0) await Promise.allSettled(this.#running);
      for (const endpoint of this.endpoints) endpoint.save();
    }
  }

  /**
   * Call it when a cycle begins (`step.retry`). Cooldowns end, but for `Retry-After`, and identities are checked again.
   */
  reset(): void {
    for (const endpoint of this.endpoints) endpoint.reset();
  }

  async #retry<Item, Raw, Result>(job: Job<E, Item, Raw, Result>): Promise<Result> {
    const { among = this.endpoints, lane, holdMs, isUnlikely } = job;
    const batchSize = Number.POSITIVE_INFINITY;
    const route: Route<E> = { among, lane, holdMs, isUnlikely, failedAt: [], stalls: 0, batchSize };
    let attempts = 0;
    let failure: RpcError | undefined;

    for (;;) {
      const delivery = await this.#dispatcher.deliver(job.item, job.transport, route).catch((error: unknown) => {
        // A job that has failed reports that, and not the end of the step, or its failure would never be seen.
        throw error instanceof BudgetSpentError ? (failure ?? error) : error;
      });
      const { endpoint } = delivery;
      let fault: Fault;
      try {
        return await job.accept(delivery);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        fault = error;
      }
      const error = new RpcError(`${job.purpose} failed on ${endpoint.name}: ${endpoint.redact(fault.message)}`, fault);

      if (fault.kind === "pruned") {
        route.among = route.among.filter((other) => other !== endpoint);
        if (route.among.length === 0) throw error;
        continue;
      }
      if (fault.kind === "stalled") {
        endpoint.count("rpc_stalls");
        route.failedAt.push(endpoint);
        route.stalls += 1;
        // One stall is chance. A second may be the fault of this job, or of another in its batch.
        if (route.stalls === 1) continue;
        route.batchSize = Math.ceil(delivery.batchSize / 3);
        failure = error;
        continue;
      }

      endpoint.count("rpc_errors");
      if (BATCH_FAULTS.includes(fault.kind)) {
        route.batchSize = fault.kind === "unknown" && attempts > 0 ? 1 : Math.ceil(delivery.batchSize / 3);
      }
      const maxAttempts = job.maxAttempts(fault);
      if (maxAttempts === null) continue;
      route.failedAt.push(endpoint);
      attempts += 1;
      if (attempts >= maxAttempts) throw error;
      // A lane has a backoff of its own, which reports an outage once it has grown long.
      if (lane !== undefined) continue;

      failure = error;
      const hasUntried = route.among.some((other) => !route.failedAt.includes(other) && other.failedChecks === 0);
      const waitMs = hasUntried ? 0 : backoff(attempts, RETRY_BACKOFF);
      if (Date.now() + waitMs > this.limits.untilMs) throw error;
      await delay(waitMs);
    }
  }
}
