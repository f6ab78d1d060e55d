import { setTimeout as sleep } from "node:timers/promises";
import type { Health } from "../server/routes/health.ts";
import type { StatusReport } from "../server/routes/status.ts";
import { UsageError } from "./errors.ts";

/** Above the longest step, which a command or a pause may have to wait for. */
const TIMEOUT_MS = 120_000;
const PASSING_FAULTS = [429, 502, 504];
const READ_ATTEMPTS = 4;

export type SourceStatus = StatusReport["sources"][number];

/** A Worker's API, be it local or deployed. */
export class Client {
  readonly url: string;
  readonly #token: string | undefined;

  constructor(url: string, token: string | undefined) {
    this.url = url;
    this.#token = token;
  }

  get<Reply>(path: string): Promise<Reply> {
    return this.text(path).then((text) => this.#parse(path, text));
  }

  /** Sent once only, as a request that seems lost may have been obeyed. */
  async post<Reply>(path: string, body: object = {}): Promise<Reply> {
    const response = await this.#send(path, { method: "POST", body: JSON.stringify(body) });
    return this.#parse(path, (await this.#bodyOf(path, response)) || "null");
  }

  async text(path: string): Promise<string> {
    return this.#bodyOf(path, await this.#read(path));
  }

  status(): Promise<StatusReport> {
    return this.get("/v1/status");
  }

  /** Here a 503 is an answer like any other. */
  async health(): Promise<Health> {
    const response = await this.#read("/health");
    const text = await (response.status === 503 ? response.text() : this.#bodyOf("/health", response));
    const health = this.#parse<Health>("/health", text);
    if (!health?.sources) throw this.#notOurs("/health");
    return health;
  }

  /** Waiting for a back-fill takes hours of polling, which one lost request should not end. */
  async #read(path: string): Promise<Response> {
    for (let attempt = 1; attempt < READ_ATTEMPTS; attempt++) {
      const response = await this.#send(path).catch(() => null);
      if (response && !PASSING_FAULTS.includes(response.status)) return response;
      await sleep(200 * 2 ** attempt);
    }
    return this.#send(path);
  }

  async #send(path: string, init: RequestInit = {}): Promise<Response> {
    if (path.startsWith("/admin/") && !this.#token) {
      throw new UsageError("With --url this command needs ADMIN_TOKEN, and an https or loopback URL to send it to.");
    }
    const headers = {
      "Content-Type": "application/json",
      ...(this.#token && { Authorization: `Bearer ${this.#token}` }),
    };
    const request = { ...init, headers, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) } as const;
    return fetch(this.url + path, request).catch((error: Error) => {
      // The message of a bad header would repeat the token; only a network's failure has a cause.
      const why = error.cause instanceof Error ? error.cause.message || error.cause.name : error.name;
      throw new Error(`${this.url} does not answer: ${why}`);
    });
  }

  async #bodyOf(path: string, response: Response): Promise<string> {
    const text = await response.text();
    if (response.ok) return text;
    const message = this.#parse<{ error?: { message?: string } }>(path, text, response.status)?.error?.message;
    if (!message) throw this.#notOurs(path, response.status);
    if (response.status === 401) throw new UsageError(`${this.url} refused ADMIN_TOKEN. ${message}`);
    throw [400, 409].includes(response.status) ? new UsageError(message) : new Error(message);
  }

  #parse<Reply>(path: string, text: string, status?: number): Reply {
    try {
      return JSON.parse(text);
    } catch {
      throw this.#notOurs(path, status);
    }
  }

  #notOurs(path: string, status?: number): Error {
    return new Error(`${this.url}${path} did not answer as Tidemark does${status ? ` (HTTP ${status})` : ""}.`);
  }
}
