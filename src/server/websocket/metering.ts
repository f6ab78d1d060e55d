import type { Audience } from "../../runtime/announcer.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { ALLOWANCE_SPENT, Allowance } from "../anonymous/allowance.ts";
import { RequestRuntime, ROWS_PER_OBJECT_CALL } from "../request-runtime.ts";
import { CLOSE, type Subscriber, type Subscription } from "./subscriber.ts";

/** Cloudflare bills this many incoming frames as one call to an object. */
const FRAMES_PER_CALL = 20;

type Matches = (subscription: Subscription, subscriber: Subscriber) => boolean;

/** Charges a hub's work to the clients that cause it. Only anonymous clients pay, and only where there is a quota. */
export class Metering {
  readonly #runtime: Runtime;
  readonly #allowance: Allowance;
  readonly #subscribers: ReadonlyMap<WebSocket, Subscriber>;
  readonly #audience: () => Audience;

  constructor(runtime: Runtime, subscribers: ReadonlyMap<WebSocket, Subscriber>, audience: () => Audience) {
    this.#runtime = runtime;
    this.#allowance = new Allowance(runtime);
    this.#subscribers = subscribers;
    this.#audience = audience;
  }

  chargeFrame({ client }: Subscriber): void {
    if (this.#applies) this.#charge([client], ROWS_PER_OBJECT_CALL / FRAMES_PER_CALL);
  }

  /** Splits one call to the hub between the subscriptions that match. */
  chargeCall(matches: Matches): void {
    if (this.#applies) this.#charge(this.#clientsWith(matches), ROWS_PER_OBJECT_CALL);
  }

  /** A runtime whose reads are charged to the subscribers. */
  runtimeForRound(): Runtime {
    if (!this.#applies) return this.#runtime;
    // Catching up is what reads many rows, so clients that keep up do not pay for a round in which others do that.
    const behind = this.#clientsWith(({ caughtUpAt }, { stalledAt }) => caughtUpAt === null && stalledAt === null);
    const payers = behind.length > 0 ? behind : this.#clientsWith(() => true);
    const { config, env } = this.#runtime;
    return new RequestRuntime(config, env, { charge: (rows) => this.#charge(payers, rows) });
  }

  report(): Promise<void> {
    return this.#allowance.report();
  }

  /** Closes those of the sockets whose clients have used their share. */
  async closeSpent(subscribers: readonly Subscriber[]): Promise<void> {
    if (!this.#applies) return;
    await this.report();
    for (const [client, own] of Map.groupBy(subscribers, ({ client }) => client)) {
      if ((await this.#allowance.rowsLeft(client)) > 0) continue;
      for (const subscriber of own) subscriber.close(CLOSE.allowanceSpent, ALLOWANCE_SPENT);
    }
  }

  get #applies(): boolean {
    return this.#audience() === "anonymous" && this.#allowance.applies;
  }

  /** The client of each subscription that matches. */
  #clientsWith(matches: Matches): string[] {
    return [...this.#subscribers.values()].flatMap((subscriber) =>
      subscriber.subscriptions.filter((one) => matches(one, subscriber)).map(() => subscriber.client),
    );
  }

  /** Splits a cost evenly. A client that is listed twice pays two parts. */
  #charge(clients: readonly string[], rows: number): void {
    for (const [client, parts] of Map.groupBy(clients, (client) => client)) {
      this.#allowance.charge(client, (rows * parts.length) / clients.length);
    }
  }
}
