import { delay } from "es-toolkit";
import { BudgetSpentError } from "../core/errors.ts";
import type { Endpoint, NetHost } from "./endpoint.ts";
import { type HttpReply, type HttpRequest, send, urlUnder } from "./http.ts";
import type { Lane } from "./lane.ts";

export interface EndpointRequest extends Partial<Omit<HttpRequest, "maxSilenceMs">> {
  /** Added to the endpoint's URL, as is `query`. */
  path?: string;
  query?: Record<string, string | number>;
}

export interface Attempt {
  lane: Lane;
  /** How often the request has stalled before. */
  stalls: number;
  /** How long upstream was asked to hold the request open. */
  holdMs: number;
  hasRequestsLeft(): boolean;
}

/** One attempt's use of one endpoint. What is sent through it is paced, metered and counted. */
export class Connection<E extends Endpoint = Endpoint> {
  readonly endpoint: E;
  readonly #host: NetHost;
  readonly #attempt: Attempt;

  constructor(endpoint: E, host: NetHost, attempt: Attempt) {
    this.endpoint = endpoint;
    this.#host = host;
    this.#attempt = attempt;
  }

  /** Any status is a reply. Throws a `Fault` if none arrives. `calls` is the length of a batch. */
  async send({ path, query, ...request }: EndpointRequest, calls = 1): Promise<HttpReply> {
    const { url, pace } = this.endpoint;
    const { lane, holdMs } = this.#attempt;
    // The dispatcher has already waited for the first request of an attempt.
    if (pace.readyAtMs > Date.now()) await delay(pace.readyAtMs - Date.now());
    this.spend(calls);

    const timeoutSeconds = request.timeoutSeconds ?? this.#host.settings.RPC_TIMEOUT;
    const sentAtMs = Date.now();
    const reply = await send(path || query ? urlUnder(url, path ?? "", query) : url, {
      ...request,
      timeoutSeconds: timeoutSeconds + holdMs / 1000,
      maxSilenceMs: this.stallTimeoutMs(timeoutSeconds) + holdMs,
    });
    lane.recordLatency(Date.now() - sentAtMs - holdMs);
    return reply;
  }

  /** Accounts for one request. Only what bypasses `send`, such as a WebSocket, has to call this. */
  spend(calls = 1): void {
    if (!this.#attempt.hasRequestsLeft()) throw new BudgetSpentError("the step has no requests left for it");
    this.#host.meter.requests += 1;
    this.endpoint.pace.spend(calls, Date.now());
    this.endpoint.count("rpc_requests");
    this.endpoint.count("rpc_calls", calls);
  }

  /** The silence after which this attempt has stalled. Infinite once it would be most of the timeout anyway. */
  stallTimeoutMs(timeoutSeconds: number): number {
    const ms = this.#attempt.lane.stallTimeoutMs(this.#attempt.stalls);
    return ms < (timeoutSeconds * 1000) / 2 ? ms : Number.POSITIVE_INFINITY;
  }
}
