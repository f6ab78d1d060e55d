import { messageOf } from "../core/errors.ts";

/** No reply arrived whole. The message never holds the URL. */
export class NoReplyError extends Error {
  override name = "NoReplyError";
}

export class ReplyTimeoutError extends NoReplyError {
  override name = "ReplyTimeoutError";
}

/** The reply was cut off at the limit, since an isolate has 128 MB for all its sources. Asking for less may work. */
export class ReplyTooLargeError extends NoReplyError {
  override name = "ReplyTooLargeError";
}

export interface HttpRequest {
  /** By default POST with a body, and GET without. */
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutSeconds: number;
  maxBytes?: number;
}

export interface HttpReply {
  status: number;
  headers: Headers;
  retryAfterMs: number | undefined;
  text: string;
}

export const MAX_REPLY_BYTES = 16_000_000;

/** One request to the outside, bounded in time and size. Any status is a reply; what it means is the caller's. */
export async function send(target: string, request: HttpRequest): Promise<HttpReply> {
  const { body, method = body === undefined ? "GET" : "POST", timeoutSeconds, maxBytes = MAX_REPLY_BYTES } = request;
  // Not AbortSignal.timeout, whose timer would keep an object awake, and billed, long after the reply.
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutSeconds * 1000);
  try {
    const { url, login } = withoutLogin(target);
    const headers = { ...login, ...request.headers };
    // Following a redirect would hand the key to another host.
    const response = await fetch(url, { method, headers, body, redirect: "manual", signal: abort.signal });
    const text = await readText(response, maxBytes);
    return { status: response.status, headers: response.headers, retryAfterMs: retryAfter(response), text };
  } catch (error) {
    if (error instanceof NoReplyError) throw error;
    if (abort.signal.aborted) throw new ReplyTimeoutError(`no reply within ${timeoutSeconds} s`);
    throw new NoReplyError(messageOf(error));
  } finally {
    clearTimeout(timer);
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

async function readText({ body }: Response, maxBytes: number): Promise<string> {
  const reader = body?.getReader({ mode: "byob" });
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let buffer = new ArrayBuffer(READ_BYTES);
  for (let bytes = 0; reader; ) {
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) break;
    chunks.push(value.slice());
    buffer = value.buffer;
    bytes += value.length;
    if (bytes > maxBytes) {
      await reader.cancel();
      throw new ReplyTooLargeError(`the reply is larger than ${maxBytes / 1e6} MB`);
    }
  }
  return new Blob(chunks).text();
}

function retryAfter(response: Response): number | undefined {
  const value = response.headers.get("retry-after") ?? "";
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms >= 0 ? ms : undefined;
}
