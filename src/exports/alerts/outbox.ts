// Messages wait in the object's storage until their webhook has taken them. Each webhook gets its own in order.
import { range } from "es-toolkit";
import { redactor } from "../../core/secrets.ts";
import { readFlag, textVariables } from "../../core/settings.ts";
import { backoff } from "../../net/backoff.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { post } from "../webhooks.ts";
import { webhookProblem } from "./variables.ts";

/** The messages for one webhook are those numbered from `first` up to `next`. */
interface Queue {
  variable: string;
  first: number;
  next: number;
  /** `notBeforeMs` is what the webhook asked for with `Retry-After`. */
  failure: { count: number; retryAtMs: number; notBeforeMs: number; error: string } | null;
}

export interface Message {
  /** Holds the webhook's URL. */
  variable: string;
  body: string;
}

const BACKOFF = { baseMs: 1_000, maxMs: 120_000 };
const MAX_RETRY_AFTER_MS = 3_600_000;

/** The Free plan allows an invocation 50 requests. */
const SENDS_AT_ONCE = 30;

const queueKey = (variable: string) => `queue:${variable}`;
const messageKey = (variable: string, number: number) => `message:${variable}:${number}`;

export class Outbox {
  readonly #runtime: Runtime;
  readonly #storage: SyncKvStorage;
  /** Those that the config names. */
  readonly #variables: readonly string[];

  constructor(runtime: Runtime, storage: SyncKvStorage, variables: readonly string[]) {
    this.#runtime = runtime;
    this.#storage = storage;
    this.#variables = variables;
  }

  add(variable: string, body: string): void {
    const { env, log } = this.#runtime;
    // Made-up values must not reach a real channel.
    if (readFlag(env.SIMULATED)) {
      log.info("An alert is not sent from a simulation", { text: JSON.parse(body).text });
      return;
    }
    const queue = this.#queue(variable);
    this.#storage.put(messageKey(variable, queue.next), body);
    this.#storage.put(queueKey(variable), { ...queue, next: queue.next + 1 });
  }

  status(variable: string): { undelivered: number; deliveryError: string | null } {
    const { env } = this.#runtime;
    const { first, next, failure } = this.#queue(variable);
    const problem = readFlag(env.SIMULATED) ? null : webhookProblem(variable, env);
    return { undelivered: next - first, deliveryError: problem ?? failure?.error ?? null };
  }

  /** The variables of the webhooks for which messages wait. */
  get waitingFor(): string[] {
    return this.#queues().map(({ variable }) => variable);
  }

  /** All that waits, in the order of each webhook. */
  messages(): Message[] {
    return this.#queues().flatMap(({ variable, first, next }) =>
      range(first, next).map((number) => ({
        variable,
        body: this.#storage.get(messageKey(variable, number)) as string,
      })),
    );
  }

  /** When `deliver` next has something to do. */
  get dueAtMs(): number {
    return Math.min(...this.#queues().map(({ failure }) => failure?.retryAtMs ?? 0));
  }

  /** Sends some of what is due. `retry` skips our own backoff. One call must end before the next. */
  async deliver(retry: boolean): Promise<void> {
    const due = this.#queues().filter(
      ({ failure }) => !failure || (retry ? failure.notBeforeMs : failure.retryAtMs) <= Date.now(),
    );
    let sends = 0;
    await Promise.all(
      due.map(async ({ variable }) => {
        let hasMore = true;
        while (hasMore && sends++ < SENDS_AT_ONCE) hasMore = await this.#sendFirst(variable);
      }),
    );
  }

  /** Says whether another message can follow it. */
  async #sendFirst(variable: string): Promise<boolean> {
    const key = messageKey(variable, this.#queue(variable).first);
    const refusal = await this.#send(variable, this.#storage.get(key) as string);
    // Messages may have been added meanwhile.
    const queue = this.#queue(variable);
    if (refusal) {
      const count = (queue.failure?.count ?? 0) + 1;
      const { error, retryAfterMs = 0 } = refusal;
      const notBeforeMs = Date.now() + Math.min(retryAfterMs, MAX_RETRY_AFTER_MS);
      const retryAtMs = Math.max(notBeforeMs, Date.now() + backoff(count, BACKOFF));
      this.#storage.put(queueKey(variable), { ...queue, failure: { count, retryAtMs, notBeforeMs, error } });
      if (error !== queue.failure?.error) this.#runtime.log.warn("An alert could not be delivered", { error });
      return false;
    }
    this.#storage.delete(key);
    const hasMore = queue.first + 1 < queue.next;
    if (hasMore) this.#storage.put(queueKey(variable), { ...queue, first: queue.first + 1, failure: null });
    else this.#storage.delete(queueKey(variable));
    return hasMore;
  }

  /** Gives nothing once the message is done with. */
  async #send(variable: string, body: string): Promise<{ error: string; retryAfterMs?: number } | undefined> {
    const { env } = this.#runtime;
    const problem = webhookProblem(variable, env);
    // A webhook that has left both the config and the variables will take nothing again.
    if (problem) return this.#variables.includes(variable) ? { error: problem } : undefined;
    const url = textVariables(env)[variable] as string;
    try {
      const headers = { "content-type": "application/json" };
      const { status, retryAfterMs } = await post(variable, url, { body, headers, timeoutSeconds: 10 });
      return status < 300 ? undefined : { error: `${variable} answered HTTP ${status}.`, retryAfterMs };
    } catch (error) {
      // The variable's name need not mark it as a secret.
      return { error: redactor([url])(this.#runtime.describe(error)) };
    }
  }

  #queue(variable: string): Queue {
    return this.#storage.get(queueKey(variable)) ?? { variable, first: 0, next: 0, failure: null };
  }

  #queues(): Queue[] {
    return Array.from(this.#storage.list<Queue>({ prefix: queueKey("") }), ([, queue]) => queue);
  }
}
