import { delay, sumBy } from "es-toolkit";
import { BudgetSpentError, OutageError } from "../../../core/errors.ts";
import type { Budget } from "../../../core/meter.ts";
import { type Delivery, Dispatcher, NO_ALLOWANCE } from "./dispatcher.ts";
import { backoffMs, Endpoint, type RpcHost } from "./endpoint.ts";
import { Fault, type FaultKind, RpcError } from "./faults.ts";
import type { Message } from "./transport.ts";

export interface Call<T> extends Message {
  /** The block whose state it needs. */
  block?: number;
  /** What to call it when it fails, if not by its method. */
  purpose?: string;
  /** Checks and converts the result. A `Fault` from here counts as a failed attempt, like one from the node. */
  accept(result: unknown, endpoint: Endpoint): T | Promise<T>;
  /** Makes an answer of an error that is one, such as a plain call's revert. */
  recover?(fault: Fault): T | undefined;
}

/** These say nothing about the call, and the endpoint has already adapted, so they cost no attempt. */
const NOT_THE_CALLS_FAULT: readonly FaultKind[] = ["throttled", "exhausted", "refused", "batch-limit", "oversized"];

/** After these a call travels in ever smaller batches, so that one that a gateway chokes on stops sinking others. */
const OF_THE_BATCH: readonly FaultKind[] = ["oversized", "unreachable", "timed-out"];

/** JSON-RPC over several endpoints, any of which may throttle, lag, lie or be down. */
export class RpcClient {
  readonly endpoints: readonly Endpoint[];
  readonly #chainId: number;
  readonly #host: RpcHost;
  readonly #dispatcher: Dispatcher;
  readonly #underWay: Set<Promise<unknown>>;

  /** Makes no request. Calls work only inside `within`. */
  constructor(urls: readonly (string | Endpoint)[], chainId: number, host: RpcHost, parent?: RpcClient) {
    this.endpoints = urls.map((url) => (typeof url === "string" ? new Endpoint(url, host) : url));
    this.#chainId = chainId;
    this.#host = host;
    this.#dispatcher = parent ? parent.#dispatcher : new Dispatcher(this.endpoints, chainId);
    this.#underWay = parent ? parent.#underWay : new Set();
  }

  /** A client that asks only these endpoints. It shares this one's budget, batches and what has been learned. */
  via(...endpoints: readonly Endpoint[]): RpcClient {
    return new RpcClient(endpoints, this.#chainId, this.#host, this);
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
    this.#dispatcher.allow({
      requests: budget.requests,
      untilMs: Date.now() + 2 * budget.seconds * 1000,
      connections: concurrency ?? this.#host.settings.RPC_CONCURRENCY,
    });
    try {
      return await work();
    } finally {
      this.#dispatcher.allow(NO_ALLOWANCE);
      // Work that fails leaves its other calls running, and they must not carry on into the next step.
      while (this.#underWay.size > 0) await Promise.allSettled(this.#underWay);
      for (const endpoint of this.endpoints) endpoint.save();
    }
  }

  /** Gives endpoints that were set aside another chance. */
  forgive(): void {
    for (const endpoint of this.endpoints) endpoint.forgive();
  }

  call<T>(call: Call<T>): Promise<T> {
    const answer = this.#persist(call).finally(() => this.#underWay.delete(answer));
    this.#underWay.add(answer);
    return answer;
  }

  async #persist<T>(call: Call<T>): Promise<T> {
    const { block } = call;
    const failedAt: Endpoint[] = [];
    let batchSize = Number.POSITIVE_INFINITY;
    let failure: RpcError | undefined;

    for (;;) {
      const routing = { block, among: this.endpoints, failedAt, batchSize };
      const delivery = await this.#dispatcher.deliver(call, routing).catch((error: unknown) => {
        // If its failures outlast every step, a call that was merely put off would never be reported.
        throw error instanceof BudgetSpentError ? (failure ?? error) : error;
      });
      const { endpoint } = delivery;
      const judged = await judge(call, delivery);
      if (!(judged instanceof Fault)) {
        return judged.answer;
      }

      const { kind, message } = judged;
      endpoint.countError();
      if (OF_THE_BATCH.includes(kind)) batchSize = Math.ceil(delivery.batchSize / 3);
      if (NOT_THE_CALLS_FAULT.includes(kind)) continue;
      if (kind === "no-state" && block !== undefined) endpoint.reach.missed(block);

      failedAt.push(endpoint);
      const what = call.purpose ?? (block === undefined ? call.method : `${call.method} at block ${block}`);
      failure = new RpcError(`${what} failed on ${endpoint.host}: ${this.#host.redact(message).slice(0, 200)}`, judged);
      if (failedAt.length >= this.#attemptsFor(kind, block)) throw failure;
      const waitMs = this.#pauseAfter(failedAt);
      if (Date.now() + waitMs > this.#dispatcher.allowance.untilMs) throw failure;
      await delay(waitMs);
    }
  }

  get #inUse(): readonly Endpoint[] {
    const verified = this.endpoints.filter((endpoint) => endpoint.verified);
    return verified.length > 0 ? verified : this.endpoints;
  }

  /** Every endpoint gets a try, whatever the setting. More are for faults that may pass. */
  #attemptsFor(kind: FaultKind, block: number | undefined): number {
    const { length } = this.endpoints;
    const pruned = kind === "no-state" && this.endpoints.every(({ reach }) => reach.lacks(block));
    if (pruned || kind === "behind" || kind === "too-heavy" || kind === "unsupported") return length;
    const most = Math.max(length, this.#host.settings.RPC_MAX_RETRIES + 1);
    return kind === "no-state" || kind === "flaky" ? Math.min(most, length + 3) : most;
  }

  #pauseAfter(failedAt: readonly Endpoint[]): number {
    const untried = this.endpoints.filter((endpoint) => !failedAt.includes(endpoint));
    return untried.some(({ failedChecks }) => failedChecks === 0) ? 0 : backoffMs(failedAt.length - 1);
  }
}

/** One attempt's answer, or why it is none. */
async function judge<T>(call: Call<T>, { endpoint, outcome, batchSize }: Delivery): Promise<{ answer: T } | Fault> {
  if (!(outcome instanceof Fault)) {
    try {
      return { answer: await call.accept(outcome.result, endpoint) };
    } catch (error) {
      if (error instanceof Fault) return error;
      throw error;
    }
  }
  const tooBigAlone = batchSize === 1 && (outcome.kind === "batch-limit" || outcome.kind === "oversized");
  const fault = tooBigAlone ? new Fault("too-heavy", outcome.message) : outcome;
  const answer = call.recover?.(fault);
  if (answer !== undefined) return { answer };
  // A call that cannot revert did, which is how some nodes put it when they lack the state.
  return fault.kind === "reverted" ? new Fault("no-state", fault.message) : fault;
}

/** Runs calls that are tied to one endpoint inside another call's `accept`, so that all of it fails over together. */
export async function asOneAttempt<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof RpcError) throw error.fault;
    throw error instanceof OutageError ? new Fault("unreachable", error.message) : error;
  }
}
