import { debounce } from "es-toolkit";
import { messageOf, PlatformLimitError } from "../core/errors.ts";
import { Fault, type FaultKind } from "./fault.ts";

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
  /** Only the status and the headers are wanted, so the reply's body is not read, however long or slow it is. */
  skipsBody?: boolean;
  /** For a reply that is parsed as it arrives. Takes the unparsed text so far, and gives back what it has not used. */
  consume?(text: string): string;
}

export interface HttpReply {
  status: number;
  headers: Headers;
  retryAfterMs: number | undefined;
  text: string;
}

export const MAX_REPLY_BYTES = 16_000_000;

/** A timer for any longer fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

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
  const maxSilenceMs = Math.min(request.maxSilenceMs ?? MAX_TIMER_MS, MAX_TIMER_MS);
  const abort = new AbortController();
  const giveUp = (kind: FaultKind, seconds: number) => abort.abort(new Fault(kind, `no reply within ${seconds} s`));
  // Not AbortSignal.timeout, whose timer would keep an object awake, and billed, long after the reply.
  const timer = setTimeout(() => giveUp("timed-out", timeoutSeconds), timeoutSeconds * 1000);
  const watchForSilence = debounce(() => giveUp("stalled", Math.round(maxSilenceMs / 1000)), maxSilenceMs);
  try {
    watchForSilence();
    const { url, login } = withoutLogin(target);
    const headers = { ...login, ...request.headers };
    // Following a redirect would hand the key to another host.
    const response = await fetch(url, { method, headers, body, redirect: "manual", signal: abort.signal });
    if (request.skipsBody) await response.body?.cancel();
    const text = request.skipsBody ? "" : await readText(response, maxBytes, watchForSilence, request.consume);
    return { status: response.status, headers: response.headers, retryAfterMs: retryAfter(response), text };
  } catch (error) {
    if (error instanceof Fault) throw error;
    if (abort.signal.aborted) throw abort.signal.reason;
    const message = messageOf(error);
    throw TOO_MANY_REQUESTS.test(message)
      ? new PlatformLimitError("calls", message)
      : new Fault("unreachable", message);
  } finally {
    clearTimeout(timer);
    watchForSilence.cancel();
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

async function readText(
  { body }: Response,
  maxBytes: number,
  onProgress: () => void,
  consume: HttpRequest["consume"],
): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  const reader = body?.getReader({ mode: "byob" });
  let buffer = new ArrayBuffer(READ_BYTES);
  for (let bytes = 0; reader; ) {
    onProgress();
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) break;
    buffer = value.buffer;
    bytes += value.length;
    try {
      text += decoder.decode(value, { stream: true });
      text = consume?.(text) ?? text;
      if (bytes > maxBytes) throw new Fault("oversized", `the reply is larger than ${maxBytes / 1e6} MB`);
      if (consume && text.length > MAX_REPLY_BYTES)
        throw new Fault("oversized", "too much of the reply has to be kept");
    } catch (error) {
      await reader.cancel();
      throw error;
    }
  }
  return text + decoder.decode();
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
