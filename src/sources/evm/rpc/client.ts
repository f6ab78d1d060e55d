import { delay, sumBy } from "es-toolkit";
import type { Budget } from "../../../engine/budget.ts";
import { Dispatcher, NO_ALLOWANCE } from "./dispatcher.ts";
import { backoffMs, Endpoint, type RpcHost } from "./endpoint.ts";
import { BudgetSpentError, Fault, type FaultKind, OutageError, RpcError } from "./faults.ts";
import type { Message } from "./transport.ts";

export interface Call<T> extends Message {
  /** The block that it is about. */
  block?: number;
  /** Checks and converts the result. A `Fault` from here counts as a failed attempt, like one from the node. */
  accept(result: unknown, endpoint: Endpoint): T | Promise<T>;
  /** Makes an answer of an error that is one, such as a plain call's revert. */
  recover?(fault: Fault): T | undefined;
}

/** These say nothing about the call, and the endpoint has already adapted, so they cost no attempt. */
const NOT_THE_CALLS_FAULT: readonly FaultKind[] = ["throttled", "exhausted", "refused"];

/** A throttled call is sent again for free, but an endpoint that never lets it through has to be reported. */
const MOST_FREE_ATTEMPTS = 12;

/** JSON-RPC over several endpoints, any of which may throttle, lag, lie or be down. */
export class RpcClient {
  readonly endpoints: readonly Endpoint[];
  readonly #chainId: number;
  readonly #host: RpcHost;
  readonly #dispatcher: Dispatcher;
  readonly #answered: Set<Endpoint>;

  /** Makes no request. Calls work only inside `within`. */
  constructor(urls: readonly (string | Endpoint)[], chainId: number, host: RpcHost, parent?: RpcClient) {
    this.endpoints = urls.map((url) => (typeof url === "string" ? new Endpoint(url, host) : url));
    this.#chainId = chainId;
    this.#host = host;
    this.#dispatcher = parent ? parent.#dispatcher : new Dispatcher(this.endpoints, chainId);
    this.#answered = parent ? parent.#answered : new Set();
  }

  /** A client that asks only these endpoints. It shares this one's budget, batches and what has been learned. */
  via(...endpoints: readonly Endpoint[]): RpcClient {
    return new RpcClient(endpoints, this.#chainId, this.#host, this);
  }

  /** The endpoints whose word on some block's state was taken, since the latest `within` began. */
  get answered(): Endpoint[] {
    return this.endpoints.filter((endpoint) => this.#answered.has(endpoint));
  }

  get batchSize(): number {
    return Math.min(...this.#inUse.map(({ batchSize }) => batchSize));
  }

  /** How many calls to have under way: enough that a full batch is waiting whenever a connection comes free. */
  get capacity(): number {
    const allowed = sumBy(this.#inUse, ({ pace }) => pace.rate ?? Number.POSITIVE_INFINITY);
    const largestBatch = Math.max(...this.#inUse.map(({ batchSize }) => batchSize));
    return Math.ceil(Math.min((this.#dispatcher.allowance.connections + 2) * largestBatch, Math.max(4, allowed)));
  }

  /** Runs one step's calls within its budget. Calls under way get as long again to finish. */
  async within<T>(
    budget: Pick<Budget, "requests" | "seconds">,
    work: () => Promise<T>,
    concurrency?: number,
  ): Promise<T> {
    this.#answered.clear();
    this.#dispatcher.allow({
      requests: budget.requests,
      untilMs: Date.now() + 2 * budget.seconds * 1000,
      connections: concurrency ?? this.#host.settings.RPC_CONCURRENCY,
    });
    try {
      return await work();
    } finally {
      this.#dispatcher.allow(NO_ALLOWANCE);
      for (const endpoint of this.endpoints) endpoint.save();
    }
  }

  /** Gives endpoints that were set aside another chance. */
  forgive(): void {
    for (const endpoint of this.endpoints) endpoint.forgive();
  }

  async call<T>(call: Call<T>): Promise<T> {
    const { block } = call;
    const failedAt: Endpoint[] = [];
    let batchSize = Number.POSITIVE_INFINITY;

    for (let attempts = 1; ; attempts++) {
      const delivery = await this.#dispatcher.deliver(call, { block, among: this.endpoints, failedAt, batchSize });
      const { endpoint, outcome } = delivery;
      let fault: Fault;
      try {
        const answer = outcome instanceof Fault ? call.recover?.(outcome) : await call.accept(outcome.result, endpoint);
        if (outcome instanceof Fault && answer === undefined) throw outcome;
        if (block !== undefined) this.#answered.add(endpoint);
        return answer as T;
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        fault = error;
      }

      endpoint.countError();
      const tooBig = fault.kind === "batch-limit" || fault.kind === "oversized";
      if (tooBig && delivery.batchSize === 1) fault = new Fault("too-heavy", fault.message);
      // One call that a gateway chokes on must not keep sinking the others of its batch.
      if (fault.kind === "oversized" || fault.kind === "unreachable") batchSize = Math.ceil(delivery.batchSize / 3);
      if (fault.kind === "no-state") endpoint.noStateUpTo = Math.max(endpoint.noStateUpTo, block ?? -1);

      const free = NOT_THE_CALLS_FAULT.includes(fault.kind) || (tooBig && delivery.batchSize > 1);
      if (free && attempts - failedAt.length <= MOST_FREE_ATTEMPTS) continue;
      failedAt.push(endpoint);
      if (free || failedAt.length >= this.#attemptsFor(fault.kind, this.endpoints.length)) {
        const what = block === undefined ? call.method : `${call.method} at block ${block}`;
        const why = this.#host.redact(fault.message).slice(0, 200);
        throw new RpcError(`${what} failed on ${endpoint.host}: ${why}`, fault);
      }
      await this.#pause(failedAt);
    }
  }

  get #inUse(): readonly Endpoint[] {
    const verified = this.endpoints.filter((endpoint) => endpoint.verified);
    return verified.length > 0 ? verified : this.endpoints;
  }

  /** Every endpoint gets a try, whatever the setting. Missing state gets one more, as it can be a passing fault. */
  #attemptsFor(kind: FaultKind, endpoints: number): number {
    const most = Math.max(endpoints, this.#host.settings.RPC_MAX_RETRIES + 1);
    if (kind === "too-heavy") return 1;
    if (kind === "behind") return endpoints;
    return Math.min(
      most,
      kind === "no-state" || kind === "reverted" ? endpoints + 1 : kind === "flaky" ? endpoints + 3 : most,
    );
  }

  async #pause(failedAt: readonly Endpoint[]): Promise<void> {
    const untried = this.#inUse.some((endpoint) => !failedAt.includes(endpoint));
    if (untried) return;
    const waitMs = backoffMs(failedAt.length - 1);
    if (Date.now() + waitMs > this.#dispatcher.allowance.untilMs) throw new BudgetSpentError();
    await delay(waitMs);
  }
}

/** Runs calls that are tied to one endpoint inside another call's `accept`, so that all of it fails over together. */
export async function asOneAttempt<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof RpcError) throw error.fault.kind === "too-heavy" ? error : error.fault;
    throw error instanceof OutageError ? new Fault("unreachable", error.message) : error;
  }
}
