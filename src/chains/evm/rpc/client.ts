import { sumBy } from "es-toolkit";
import { isHex } from "viem";
import { OutageError } from "../../../core/errors.ts";
import { type Budget, Meter } from "../../../core/meter.ts";
import type { Connection } from "../../../net/connection.ts";
import type { Delivery, Transport } from "../../../net/dispatcher.ts";
import type { NetHost } from "../../../net/endpoint.ts";
import { Fault, type FaultKind, RpcError } from "../../../net/fault.ts";
import { EndpointPool } from "../../../net/pool.ts";
import { Endpoint } from "./endpoint.ts";
import { exchange, type Message } from "./transport.ts";

export interface Call<T> extends Message {
  /** The block whose state it needs. */
  block?: number;
  /** What to call it when it fails, if not by its method. */
  purpose?: string;
  /** Checks and converts the result. A `Fault` from here counts as a failed attempt, like one from the node. */
  accept(result: unknown, endpoint: Endpoint): T | Promise<T>;
  /**
   * Makes an answer of an error that is one, such as a plain call's revert. A `Fault` from here replaces the node's.
   */
  recover?(fault: Fault, endpoint: Endpoint): T | undefined | Promise<T | undefined>;
}

/** These say nothing about the call, and the endpoint has already adapted, so they cost no attempt. */
const NOT_THE_CALLS_FAULT: readonly FaultKind[] = ["throttled", "exhausted", "refused", "batch-limit", "oversized"];

/** An endpoint would say these again, so each is asked once. */
const REPEATABLE: readonly FaultKind[] = ["behind", "too-heavy", "unsupported", "no-block"];

const BATCHES: Transport<Endpoint, Message, { result: unknown }> = {
  batchSize: (endpoint) => endpoint.batchSize,
  bytes: ({ params }) => (params[0] as { data?: string } | undefined)?.data?.length ?? 0,
  send: async (connection, messages, release) =>
    connection.endpoint.learnFromBatch(messages, await exchange(connection, messages, release)),
};

const ALONE: typeof BATCHES = { ...BATCHES, batchSize: () => 1 };

/** Throws a `Fault` unless the node gives one. */
export async function fetchChainId(connection: Pick<Connection, "send">): Promise<number> {
  const [outcome] = [await exchange(connection, [{ method: "eth_chainId", params: [] }])].flat();
  if (outcome instanceof Fault) throw outcome;
  const chainId = isHex(outcome?.result) || typeof outcome?.result === "number" ? Number(outcome.result) : 0;
  if (chainId > 0) return chainId;
  throw new Fault("flaky", "its chain id is malformed");
}

function openPool(urls: readonly string[], chainId: number, host: NetHost): EndpointPool<Endpoint> {
  const check = async (connection: Connection) => {
    const served = await fetchChainId(connection);
    if (served !== chainId) throw new Fault("wrong-network", `it serves chain id ${served}, not ${chainId}`);
  };
  return new EndpointPool<Endpoint>(urls, host, { Endpoint, identity: { expected: String(chainId), check } });
}

/**
 * Batched JSON-RPC over a pool of EVM nodes, any of which may throttle, lag, lie or be down.
 *
 * @example
 * const rpc = new RpcClient(urls, 1, host);
 * const head = await rpc.call({ method: "eth_blockNumber", params: [], accept: Number });
 */
export class RpcClient {
  readonly endpoints: readonly Endpoint[];
  readonly #chainId: number;
  readonly #host: NetHost;
  readonly #pool: EndpointPool<Endpoint>;

  /** Makes no request. Outside a step there is no meter to give. */
  constructor(
    urls: readonly string[],
    chainId: number,
    host: Omit<NetHost, "meter"> & Partial<NetHost>,
    shared?: { pool: EndpointPool<Endpoint>; endpoints: readonly Endpoint[] },
  ) {
    this.#chainId = chainId;
    this.#host = { ...host, meter: host.meter ?? new Meter() };
    this.#pool = shared?.pool ?? openPool(urls, chainId, this.#host);
    this.endpoints = shared?.endpoints ?? this.#pool.endpoints;
  }

  /** A client that asks only these endpoints. It shares this one's budget, batches and what has been learned. */
  via(...endpoints: readonly Endpoint[]): RpcClient {
    return new RpcClient([], this.#chainId, this.#host, { pool: this.#pool, endpoints });
  }

  get batchSize(): number {
    return Math.min(...this.#inUse.map(({ batchSize }) => batchSize));
  }

  /** How many calls to have under way: enough that a full batch is waiting whenever a connection comes free. */
  get capacity(): number {
    const allowed = sumBy(this.#inUse, ({ pace }) => pace.rate ?? Number.POSITIVE_INFINITY);
    const largestBatch = Math.max(...this.#inUse.map(({ batchSize }) => batchSize));
    return Math.ceil(Math.min((this.#pool.limits.connections + 2) * largestBatch, Math.max(4, allowed)));
  }

  /** As `EndpointPool.within`. */
  within<T>(
    budget: Pick<Budget, "requests" | "seconds">,
    work: () => Promise<T>,
    connections = this.#host.settings.RPC_CONCURRENCY,
  ): Promise<T> {
    return this.#pool.within({ ...budget, connections }, work);
  }

  /** As `EndpointPool.reset`. */
  reset(): void {
    this.#pool.reset();
  }

  /** Throws an `RpcError` if the call keeps failing, and an `OutageError` if no endpoint can be asked. */
  call<T>(call: Call<T>): Promise<T> {
    const { block, method } = call;
    return this.#pool.run({
      purpose: call.purpose ?? (block === undefined ? method : `${method} at block ${block}`),
      item: call,
      transport: call.alone ? ALONE : BATCHES,
      among: this.endpoints,
      isUnlikely: ({ history }) => history.lacks(block),
      accept: (delivery) =>
        answer(call, delivery).catch((error: unknown) => {
          const lacksState = error instanceof Fault && error.kind === "no-state";
          if (lacksState && block !== undefined) delivery.endpoint.history.missed(block);
          throw error;
        }),
      maxAttempts: ({ kind }) => this.#maxAttempts(kind, block),
    });
  }

  get #inUse(): readonly Endpoint[] {
    const verified = this.endpoints.filter(({ verifiedAs }) => verifiedAs !== null);
    return verified.length > 0 ? verified : this.endpoints;
  }

  /** Every endpoint gets a try, whatever the setting. More are for faults that may pass. */
  #maxAttempts(kind: FaultKind, block: number | undefined): number | null {
    if (NOT_THE_CALLS_FAULT.includes(kind)) return null;
    const { length } = this.endpoints;
    const isPruned = kind === "no-state" && this.endpoints.every(({ history }) => history.lacks(block));
    if (isPruned || REPEATABLE.includes(kind)) return length;
    // Two more, for a smaller batch and for the call alone.
    if (kind === "unknown") return length + 2;
    const max = Math.max(length, this.#host.settings.RPC_MAX_RETRIES + 1);
    return kind === "no-state" || kind === "flaky" ? Math.min(max, length + 3) : max;
  }
}

/** One attempt's answer. Throws a `Fault` if it has none. */
async function answer<T>(call: Call<T>, delivery: Delivery<Endpoint, { result: unknown }>): Promise<T> {
  const { endpoint, outcome, batchSize } = delivery;
  if (!(outcome instanceof Fault)) return call.accept(outcome.result, endpoint);
  const tooBigAlone = batchSize === 1 && (outcome.kind === "batch-limit" || outcome.kind === "oversized");
  const fault = tooBigAlone ? new Fault("too-heavy", outcome.message) : outcome;
  const recovered = await call.recover?.(fault, endpoint);
  if (recovered !== undefined) return recovered;
  // A call that cannot revert did, which is how some nodes put it when they lack the state.
  throw fault.kind === "reverted" ? new Fault("no-state", fault.message) : fault;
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
