import { HaltError, OutageError } from "../../core/errors.ts";
import { Endpoint, Fault, type Network } from "./endpoint.ts";

/** Every endpoint answered, and none has that part of history. */
export class DroppedError extends Error {
  override name = "DroppedError";
  /** The first later ledger that one of them has. */
  readonly oldest: number;

  constructor(oldest: number) {
    super(`No endpoint has the ledgers before ${oldest}.`);
    this.oldest = oldest;
  }
}

interface Member {
  endpoint: Endpoint;
  failures: number;
  restsUntilMs: number;
  fault: Fault | null;
}

const ROUNDS = 4;
/** A longer rest is taken between steps. */
const MAX_WAIT_MS = 1_000;
const MAX_BACKOFF_MS = 10_000;
const MAX_REST_MS = 60_000;

/** Endpoints that can stand in for each other. The one that last answered is asked first. */
export class Failover {
  readonly #urls: readonly string[];
  readonly #network: Network;
  #members: Member[] = [];

  constructor(urls: readonly string[], network: Network) {
    this.#urls = urls;
    this.#network = network;
    this.forgive();
  }

  get endpoints(): Endpoint[] {
    return this.#members.map(({ endpoint }) => endpoint);
  }

  /** Forgets all that was learnt of the endpoints: what is behind a URL can be replaced. */
  forgive(): void {
    const fresh = { failures: 0, restsUntilMs: 0, fault: null };
    this.#members = this.#urls.map((url) => ({ endpoint: new Endpoint(url, this.#network), ...fresh }));
  }

  /** Runs `work` on one endpoint after another, until it ends without a `Fault`. */
  async ask<Result>(work: (endpoint: Endpoint) => Promise<Result>): Promise<Result> {
    for (let round = 1; ; round++) {
      const members = this.#members;
      const lacking = new Map<Member, number>();
      for (const member of members) {
        if (member.restsUntilMs > Date.now()) continue;
        try {
          const result = await work(member.endpoint);
          Object.assign(member, { failures: 0, fault: null });
          this.#members = [member, ...members.filter((other) => other !== member)];
          return result;
        } catch (error) {
          if (!(error instanceof Fault)) throw error;
          if (error.oldest) lacking.set(member, error.oldest);
          else this.#rest(member, error);
        }
      }

      const failing = members.filter((member) => !lacking.has(member));
      const hopeful = failing.filter(({ fault }) => fault?.kind !== "foreign");
      const reasons = failing.map(({ endpoint, fault }) => `${endpoint.name}: ${fault?.message}`).join("; ");
      if (hopeful.length === 0 && (lacking.size > 0 || members.length === 0))
        throw new DroppedError(Math.min(...lacking.values()));
      if (hopeful.length === 0) throw new HaltError(`The endpoints are on the wrong network. ${reasons}.`);
      const untilMs = Math.min(...hopeful.map(({ restsUntilMs }) => restsUntilMs));
      if (round === ROUNDS || untilMs > Date.now() + MAX_WAIT_MS) {
        throw new OutageError(`No endpoint can be read. ${reasons}.`, untilMs);
      }
      await scheduler.wait(Math.max(0, untilMs - Date.now()));
    }
  }

  #rest(member: Member, fault: Fault): void {
    const { host } = this.#network;
    const { name } = member.endpoint;
    host.count("rpc_errors", 1, { endpoint: name });
    if (fault.kind === "foreign") host.log.warn(`${name} ${fault.message}`);
    // Requests that were in flight together fail together, and count as one failure.
    if (member.restsUntilMs <= Date.now()) member.failures += 1;
    const backoffMs = Math.min(MAX_BACKOFF_MS, 50 * 2 ** member.failures);
    const restMs = Math.min(MAX_REST_MS, Math.max(backoffMs, fault.retryAfterMs ?? 0));
    member.restsUntilMs = fault.kind === "foreign" ? Number.POSITIVE_INFINITY : Date.now() + restMs;
    member.fault = fault;
  }
}
