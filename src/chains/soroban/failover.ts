import { HaltError, OutageError } from "../../core/errors.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { Fault, RpcError } from "../../net/fault.ts";
import { EndpointPool } from "../../net/pool.ts";
import { checkNetwork, type StellarConnection, StellarEndpoint } from "./endpoint.ts";

/** Every endpoint answered, and none has that part of history. */
export class PrunedError extends Error {
  override name = "PrunedError";
  /** The first later ledger that one of them has. */
  readonly oldest: number;

  constructor(oldest: number) {
    super(`No endpoint has the ledgers before ${oldest}.`);
    this.oldest = oldest;
  }
}

/** The fault of an endpoint whose history begins at `oldest`, after what was asked for. */
export const prunedBefore = (oldest: number): Fault =>
  new Fault("pruned", `its history begins at ledger ${oldest}`, { data: oldest });

/** The nodes of one network, or its archives. */
export class StellarPool extends EndpointPool<StellarEndpoint> {
  constructor(urls: readonly string[], passphrase: string, host: NetHost) {
    const check = (connection: StellarConnection) => checkNetwork(connection, passphrase);
    super(urls, host, { Endpoint: StellarEndpoint, identity: { expected: passphrase, check } });
  }

  /** As `request`. Throws a `PrunedError` if no endpoint has the history, and halts if all are on another network. */
  async ask<Result>(lane: string, work: (connection: StellarConnection) => Promise<Result>): Promise<Result> {
    if (this.endpoints.length === 0) throw new PrunedError(Number.POSITIVE_INFINITY);
    const oldest = new Map<StellarEndpoint, number>();
    const attempt = (connection: StellarConnection) =>
      work(connection).catch((error: unknown) => {
        if (error instanceof Fault && error.kind === "pruned") oldest.set(connection.endpoint, error.data as number);
        throw error;
      });
    try {
      return await this.request(attempt, { lane });
    } catch (error) {
      const noneCanServe = this.endpoints.every((endpoint) => oldest.has(endpoint) || endpoint.isOnWrongNetwork);
      if (!(noneCanServe && (error instanceof OutageError || error instanceof RpcError))) throw error;
      throw oldest.size > 0 ? new PrunedError(Math.min(...oldest.values())) : new HaltError(error.message);
    }
  }
}
