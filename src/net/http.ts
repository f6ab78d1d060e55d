import { messageOf, PlatformLimitError } from "../core/errors.ts";
import { Fault } from "./fault.ts";

export interface HttpRequest {
  /** By default POST with a body, and GET without. */
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutSeconds: number;
  /** The request is given up sooner, as stalled, if nothing arrives for this long. */
  maxSilenceMs?: number;
  /** A longer reply is cut off, since an isolate has 128 MB for all its sources. */
  maxBytes?: number;
}

export interface HttpReply {
  status: number;
  headers: Headers;
  retryAfterMs: number | undefined;
  text: string;
}

export const MAX_REPLY_BYTES = 16_000_000;

/** How `fetch` itself rejects once an invocation has made too many requests. */
const TOO_MANY_REQUESTS = /^too many (subrequests|api requests)/i;

/**
 * One request to the outside, bounded in time and size. Any status is a reply. Throws a `Fault` if none arrives whole.
 *
 * @example
 * const { status, text } = await send("https://example.com/ping", { timeoutSeconds: 10 });
 */
export async function send(target: string, request: HttpRequest): Promise<HttpReply> {
  const { body, method = body === undefined ? "GET" : "POST", timeoutSeconds, maxBytes = MAX_REPLY_BYTES } = request;
  const watchdog = new Watchdog(timeoutSeconds, request.maxSilenceMs);
  try {
    const { url, login } = withoutLogin(target);
    const headers = { ...login, ...request.headers };
    // Following a redirect would hand the key to another host.
    const response = await fetch(url, { method, headers, body, redirect: "manual", signal: watchdog.signal });
    const text = await readText(response, maxBytes, watchdog);
    return { status: response.status, headers: response.headers, retryAfterMs: retryAfter(response), text };
  } catch (error) {
    if (error instanceof Fault) throw error;
    if (watchdog.signal.aborted) throw watchdog.signal.reason;
    const message = messageOf(error);
    throw TOO_MANY_REQUESTS.test(message)
      ? new PlatformLimitError("calls", message)
      : new Fault("unreachable", message);
  } finally {
    watchdog.stop();
  }
}

/** Aborts a request that is late or silent. `AbortSignal.timeout` would keep an object awake, and billed, after the reply. */
class Watchdog {
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  readonly #timeoutSeconds: number;
  readonly #deadlineMs: number;
  readonly #maxSilenceMs: number;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(timeoutSeconds: number, maxSilenceMs = Number.POSITIVE_INFINITY) {
    this.#timeoutSeconds = timeoutSeconds;
    this.#deadlineMs = Date.now() + timeoutSeconds * 1000;
    this.#maxSilenceMs = maxSilenceMs;
    this.restart();
  }

  restart(): void {
    this.stop();
    const leftMs = this.#deadlineMs - Date.now();
    const stalls = this.#maxSilenceMs < leftMs;
    const abort = () => {
      const seconds = stalls ? Math.round(this.#maxSilenceMs / 1000) : this.#timeoutSeconds;
      this.#controller.abort(new Fault(stalls ? "stalled" : "timed-out", `no reply within ${seconds} s`));
    };
    this.#timer = setTimeout(abort, Math.min(leftMs, this.#maxSilenceMs));
  }

  stop(): void {
    if (this.#timer) clearTimeout(this.#timer);
  }
}

/** `fetch` does not take a user and password from the URL. */
function withoutLogin(target: string): { url: string; login?: { authorization: string } } {
  const url = new URL(target);
  if (!url.username && !url.password) return { url: target };
  const authorization = `Basic ${btoa(decodeURIComponent(`${url.username}:${url.password}`))}`;
  url.username = url.password = "";
  return { url: url.href, login: { authorization } };
}

/** Left to itself workerd hands a body over 4 kB at a time, which took a quarter of a back-fill's CPU. */
const READ_BYTES = 128 * 1024;

async function readText({ body }: Response, maxBytes: number, watchdog: Watchdog): Promise<string> {
  const reader = body?.getReader({ mode: "byob" });
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let buffer = new ArrayBuffer(READ_BYTES);
  for (let bytes = 0; reader; ) {
    watchdog.restart();
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) break;
    chunks.push(value.slice());
    buffer = value.buffer;
    bytes += value.length;
    if (bytes > maxBytes) {
      await reader.cancel();
      throw new Fault("oversized", `the reply is larger than ${maxBytes / 1e6} MB`);
    }
  }
  return new Blob(chunks).text();
}

function retryAfter(response: Response): number | undefined {
  const value = response.headers.get("retry-after") ?? "";
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms >= 0 ? ms : undefined;
}

/** Adds to a base URL, which may have a path and a query of its own. */
export function urlUnder(base: string, path: string, query: Record<string, string | number> = {}): string {
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/+$/, "") + path;
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return url.href;
}
