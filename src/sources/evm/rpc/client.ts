import { delay, sumBy } from "es-toolkit";
import { type Budget, CONNECTIONS } from "../../../engine/budget.ts";
import type { Host } from "../../../engine/source.ts";
import { Dispatcher } from "./dispatcher.ts";
import { backoffMs, Endpoint } from "./endpoint.ts";
import { BudgetSpentError, Fault, type FaultKind, OutageError, RpcError } from "./faults.ts";
import type { Message } from "./transport.ts";

export interface Call<T> extends Message {
  /** The block that it is about. */
  block?: number;
  only?: Endpoint;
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
  readonly #dispatcher: Dispatcher;
  readonly #host: Host;

  constructor(urls: readonly string[], chainId: number, host: Host) {
    this.endpoints = urls.map((url) => new Endpoint(url, host));
    this.#dispatcher = new Dispatcher(this.endpoints, chainId);
    this.#host = host;
  }

  get batchSize(): number {
    return Math.min(...this.#inUse.map(({ batchSize }) => batchSize));
  }

  /** How many calls to have under way: enough that a full batch is waiting whenever a connection comes free. */
  get capacity(): number {
    const allowed = sumBy(this.#inUse, ({ pace }) => pace.rate ?? Number.POSITIVE_INFINITY);
    const largestBatch = Math.max(...this.#inUse.map(({ batchSize }) => batchSize));
    return Math.ceil(Math.min((CONNECTIONS + 2) * largestBatch, Math.max(4, allowed)));
  }

  /** Runs one step's calls within its budget. Calls under way get as long again to finish. */
  async within<T>(budget: Budget, work: () => Promise<T>): Promise<T> {
    this.#dispatcher.allow({ requests: budget.requests, untilMs: Date.now() + 2 * budget.seconds * 1000 });
    try {
      return await work();
    } finally {
      this.#dispatcher.allow({ requests: 0, untilMs: 0 });
      for (const endpoint of this.endpoints) endpoint.save();
    }
  }

  /** Gives endpoints that were set aside another chance. */
  forgive(): void {
    for (const endpoint of this.endpoints) endpoint.forgive();
  }

  async call<T>(call: Call<T>): Promise<T> {
    const { block, only } = call;
    const failedAt: Endpoint[] = [];
    let batchSize = Number.POSITIVE_INFINITY;

    for (let attempts = 1; ; attempts++) {
      const delivery = await this.#dispatcher.deliver(call, { block, only, failedAt, batchSize });
      const { endpoint, outcome } = delivery;
      let fault: Fault;
      try {
        if (!(outcome instanceof Fault)) return await call.accept(outcome.result, endpoint);
        const recovered = call.recover?.(outcome);
        if (recovered !== undefined) return recovered;
        fault = outcome;
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        fault = error;
      }

      const tooBig = fault.kind === "batch-limit" || fault.kind === "oversized";
      if (tooBig && delivery.batchSize === 1) fault = new Fault("too-heavy", fault.message);
      // One call that a gateway chokes on must not keep sinking the others of its batch.
      if (fault.kind === "oversized" || fault.kind === "unreachable") batchSize = Math.ceil(delivery.batchSize / 3);
      if (fault.kind === "no-state") endpoint.noStateUpTo = Math.max(endpoint.noStateUpTo, block ?? -1);

      const free = NOT_THE_CALLS_FAULT.includes(fault.kind) || (tooBig && delivery.batchSize > 1);
      if (free && attempts - failedAt.length <= MOST_FREE_ATTEMPTS) continue;
      failedAt.push(endpoint);
      if (free || failedAt.length >= this.#attemptsFor(fault.kind, only ? 1 : this.endpoints.length)) {
        const what = block === undefined ? call.method : `${call.method} at block ${block}`;
        const why = this.#host.redact(fault.message).slice(0, 200);
        throw new RpcError(`${what} failed on ${endpoint.host}: ${why}`, fault);
      }
      await this.#pause(failedAt, only);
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

  async #pause(failedAt: readonly Endpoint[], only: Endpoint | undefined): Promise<void> {
    const untried = !only && this.#inUse.some((endpoint) => !failedAt.includes(endpoint));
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
