import { delay } from "es-toolkit";
import type { LimitFunction } from "p-limit";
import { AdaptiveLimit } from "../../net/adaptive-limit.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { callBatch, type StellarConnection } from "./endpoint.ts";
import type { StellarPool } from "./failover.ts";

/** A node queues 100 simulations by default, and five connections may each bring a batch. */
const MAX_BATCH_SIZE = 20;

type Waiting = PromiseWithResolvers<unknown> & { params: object };

/** Sends simulations of the same moment in JSON-RPC batches, which nodes take and some gateways do not. */
export class ViewBatches {
  readonly #nodes: StellarPool;
  readonly #connections: LimitFunction;
  readonly #size: AdaptiveLimit;
  readonly #waiting: Waiting[] = [];

  constructor(nodes: StellarPool, { settings }: NetHost, connections: LimitFunction) {
    this.#nodes = nodes;
    this.#connections = connections;
    this.#size = new AdaptiveLimit({ max: Math.min(MAX_BATCH_SIZE, settings.RPC_MAX_BATCH_SIZE), initial: 2 });
  }

  /** A full batch that is answered whole doubles it. One that is not caps it at half its size, until `reset`. */
  get size(): number {
    return Math.min(this.#size.value, ...this.#nodes.endpoints.map(({ pace }) => pace.batchSize));
  }

  reset(): void {
    this.#size.reset();
  }

  /** The unchecked result. Undefined if no batch brought one, so that the caller has to ask by itself. */
  simulate(params: object): Promise<unknown> {
    const waiting = { ...Promise.withResolvers(), params };
    this.#waiting.push(waiting);
    void this.#connections(() => this.#sendSome());
    return waiting.promise;
  }

  /** It runs once for each call, and mostly finds that an earlier batch has taken that call along. */
  async #sendSome(): Promise<void> {
    if (this.#waiting.length === 0) return;
    await delay(0);
    const batch = this.#waiting.splice(0, this.size);
    const each = batch.map(({ params }) => params);
    const work = (connection: StellarConnection) => callBatch(connection, "simulateTransaction", each);
    const options = { lane: "batched views", attempts: 1 };
    const results = batch.length > 1 ? await this.#nodes.request(work, options).catch(() => [undefined]) : [];
    if (results.includes(undefined)) this.#size.refused(batch.length);
    else if (results.length >= this.size) this.#size.grow();
    for (const [index, { resolve }] of batch.entries()) resolve(results[index]);
  }
}
