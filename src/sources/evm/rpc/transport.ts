import { type HttpReply, type NoReplyError, ReplyTooLargeError, send } from "../../../engine/http.ts";
import { classify, Fault, type FaultKind } from "./faults.ts";

export interface Message {
  method: string;
  params: readonly unknown[];
}

export type Outcome = { result: unknown } | Fault;

interface Envelope {
  id?: unknown;
  result?: unknown;
  error?: { code?: unknown; message?: unknown; data?: unknown } | string | null;
}

const HEADERS = { "content-type": "application/json" };

/**
 * One HTTP request. Gives an outcome for each message, or one fault for all of them.
 * `onReply` runs as soon as the connection is free, so that the next request need not wait for this one's parsing.
 */
export async function exchange(
  url: string,
  messages: readonly Message[],
  timeoutSeconds: number,
  onReply: (healthy: boolean) => void,
): Promise<Outcome[] | Fault> {
  const calls = messages.map(({ method, params }, index) => ({ jsonrpc: "2.0", id: index + 1, method, params }));
  const body = JSON.stringify(calls.length === 1 ? calls[0] : calls);
  let reply: HttpReply;
  try {
    reply = await send(url, { headers: HEADERS, body, timeoutSeconds });
  } catch (error) {
    onReply(false);
    return new Fault(
      error instanceof ReplyTooLargeError ? "oversized" : "unreachable",
      (error as NoReplyError).message,
    );
  }
  onReply(reply.status === 200);
  return match(reply, messages.length);
}

function parse(text: string): Envelope[] {
  try {
    return [JSON.parse(text)].flat().filter((item) => typeof item === "object" && item !== null);
  } catch {
    return [];
  }
}

function faultOf({ status, retryAfterMs }: HttpReply, error: Envelope["error"], otherwise: FaultKind): Fault {
  const { code, message, data } = typeof error === "object" && error ? error : { message: error };
  const text = String(message ?? "");
  const kind = classify({ status, code, message: text }) ?? otherwise;
  return new Fault(kind, [status !== 200 && `HTTP ${status}`, text].filter(Boolean).join(": "), { retryAfterMs, data });
}

/** Replies come in any order, with ids as numbers or strings, and HTTP 200 proves nothing. */
function match(reply: HttpReply, count: number): Outcome[] | Fault {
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
