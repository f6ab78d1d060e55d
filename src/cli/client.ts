import { setTimeout as sleep } from "node:timers/promises";
import { backoff } from "../net/backoff.ts";
import type { Health } from "../server/routes/health.ts";
import type { StatusReport } from "../server/routes/status.ts";
import { UsageError } from "./errors.ts";

/** Longer than the longest step, since a command or a pause waits for the step under way. */
const TIMEOUT_MS = 120_000;
const TRANSIENT_STATUSES = [429, 502, 504];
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

  /** Never retried, since a request that seems lost may have taken effect. */
  async post<Reply>(path: string, body: object = {}): Promise<Reply> {
    const response = await this.#send(path, { method: "POST", body: JSON.stringify(body) });
    return this.#parse(path, (await this.#readBody(path, response)) || "null");
  }

  async text(path: string): Promise<string> {
    return this.#readBody(path, await this.#read(path));
  }

  /** Fetches a file, and tries again after a failure that may pass. */
  async download(path: string): Promise<Uint8Array> {
    const response = await this.#read(path);
    if (!response.ok) await this.#readBody(path, response);
    return response.bytes();
  }

  /** Sends or fetches a file, once. Null if the answer is 204. */
  async bytes(path: string, init?: RequestInit): Promise<Uint8Array | null> {
    const response = await this.#send(path, init);
    if (!response.ok) await this.#readBody(path, response);
    return response.status === 204 ? null : response.bytes();
  }

  status(): Promise<StatusReport> {
    return this.get("/v1/status");
  }

  /** An unhealthy Worker answers 503 with the usual body, so that status is no error here. */
  async health(): Promise<Health> {
    const response = await this.#read("/health");
    const text = await (response.status === 503 ? response.text() : this.#readBody("/health", response));
    const health = this.#parse<Health>("/health", text);
    if (!health?.sources) throw this.#unexpectedReply("/health");
    return health;
  }

  /** Waiting for a back-fill takes hours of polling, which one lost request should not end. */
  async #read(path: string): Promise<Response> {
    for (let attempt = 1; attempt < READ_ATTEMPTS; attempt++) {
      const response = await this.#send(path).catch(() => null);
      if (response && !TRANSIENT_STATUSES.includes(response.status)) return response;
      await sleep(backoff(attempt, { baseMs: 500, maxMs: 2_000 }));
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

  async #readBody(path: string, response: Response): Promise<string> {
    const text = await response.text();
    if (response.ok) return text;
    const message = this.#parse<{ error?: { message?: string } }>(path, text, response.status)?.error?.message;
    if (!message) throw this.#unexpectedReply(path, response.status);
    if (response.status === 401) throw new UsageError(`${this.url} refused ADMIN_TOKEN. ${message}`);
    throw [400, 409].includes(response.status) ? new UsageError(message) : new Error(message);
  }

  #parse<Reply>(path: string, text: string, status?: number): Reply {
    try {
      return JSON.parse(text);
    } catch {
      throw this.#unexpectedReply(path, status);
    }
  }

  #unexpectedReply(path: string, status?: number): Error {
    return new Error(`${this.url}${path} did not answer as Tidemark does${status ? ` (HTTP ${status})` : ""}.`);
  }
}
