import { messageOf } from "../../../engine/errors.ts";
import { classify, Fault, type FaultKind } from "./faults.ts";

export interface Message {
  method: string;
  params: readonly unknown[];
}

export type Outcome = { result: unknown } | Fault;

export interface Address {
  url: string;
  headers: Record<string, string>;
}

interface Envelope {
  id?: unknown;
  result?: unknown;
  error?: { code?: unknown; message?: unknown; data?: unknown } | string | null;
}

interface Reply {
  status: number;
  retryAfterMs: number | undefined;
  text: string;
}

/** `fetch` does not take a user and password from the URL. */
export function addressOf(endpointUrl: string): Address {
  const url = new URL(endpointUrl);
  const headers: Address["headers"] = { "content-type": "application/json" };
  if (url.username || url.password) {
    headers.authorization = `Basic ${btoa(decodeURIComponent(`${url.username}:${url.password}`))}`;
    url.username = url.password = "";
  }
  return { url: url.href, headers };
}

/**
 * One HTTP request. Gives an outcome for each message, or one fault for all of them.
 * `onReply` runs as soon as the connection is free, so that the next request need not wait for this one's parsing.
 */
export async function exchange(
  { url, headers }: Address,
  messages: readonly Message[],
  timeoutSeconds: number,
  onReply: (healthy: boolean) => void,
): Promise<Outcome[] | Fault> {
  const calls = messages.map(({ method, params }, index) => ({ jsonrpc: "2.0", id: index + 1, method, params }));
  // Not AbortSignal.timeout, whose timer would keep the object awake, and billed, long after the reply.
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutSeconds * 1000);
  let reply: Reply;
  try {
    const body = JSON.stringify(calls.length === 1 ? calls[0] : calls);
    // Following a redirect would hand the key to another host.
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal: abort.signal });
    reply = { status: response.status, retryAfterMs: retryAfter(response), text: await response.text() };
  } catch (error) {
    onReply(false);
    return new Fault("unreachable", abort.signal.aborted ? `no reply within ${timeoutSeconds} s` : messageOf(error));
  } finally {
    clearTimeout(timer);
  }
  onReply(reply.status === 200);
  return match(reply, messages.length);
}

function retryAfter(response: Response): number | undefined {
  const value = response.headers.get("retry-after") ?? "";
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms >= 0 ? ms : undefined;
}

function parse(text: string): Envelope[] {
  try {
    return [JSON.parse(text)].flat().filter((item) => typeof item === "object" && item !== null);
  } catch {
    return [];
  }
}

function faultOf({ status, retryAfterMs }: Reply, error: Envelope["error"], otherwise: FaultKind): Fault {
  const { code, message, data } = typeof error === "object" && error ? error : { message: error };
  const text = String(message ?? "");
  const kind = classify({ status, code, message: text }) ?? otherwise;
  return new Fault(kind, [status !== 200 && `HTTP ${status}`, text].filter(Boolean).join(": "), { retryAfterMs, data });
}

/** Replies come in any order, with ids as numbers or strings, and HTTP 200 proves nothing. */
function match(reply: Reply, count: number): Outcome[] | Fault {
  const envelopes = parse(reply.text);
  const byId = Map.groupBy(envelopes, ({ id }) => String(id));
  const own = Array.from({ length: count }, (_, index) => byId.get(String(index + 1)) ?? []);

  // A refusal of the whole batch is a lone error, under no id or under the first call's.
  const [lone] = envelopes;
  if (envelopes.length <= 1 && (count > 1 || own[0]?.length !== 1)) {
    if (lone?.error) return faultOf(reply, lone.error, "unreachable");
    if (reply.status !== 200)
      return faultOf(reply, reply.text.trimStart().startsWith("<") ? "" : reply.text, "unreachable");
    if (!own.some((found) => found.length > 0)) return new Fault("unreachable", "the reply is not JSON-RPC");
  }

  return own.map(([envelope, duplicate]) => {
    if (!envelope || duplicate) return new Fault("flaky", "the reply left a call out, or answered it twice");
    if (envelope.error) return faultOf(reply, envelope.error, "flaky");
    return envelope.result == null ? new Fault("flaky", "the answer is null") : { result: envelope.result };
  });
}
