import { type HttpReply, type NoReplyError, ReplyTimeoutError, ReplyTooLargeError, send } from "../../../net/http.ts";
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
const MAX_MESSAGE_LENGTH = 4_000;

/** These describe one call's run, so a reply that does not name the call cannot mean them. */
const OF_ONE_CALL: readonly FaultKind[] = ["reverted", "too-heavy"];

/** No two requests share an id, so that a reply to one cannot pass for a reply to another. */
let lastId = 0;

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
  const calls = messages.map(({ method, params }) => ({ jsonrpc: "2.0", id: ++lastId, method, params }));
  const body = JSON.stringify(calls.length === 1 ? calls[0] : calls);
  let reply: HttpReply;
  try {
    reply = await send(url, { headers: HEADERS, body, timeoutSeconds });
  } catch (error) {
    onReply(false);
    const kind = error instanceof ReplyTimeoutError ? "timed-out" : "unreachable";
    return new Fault(error instanceof ReplyTooLargeError ? "oversized" : kind, (error as NoReplyError).message);
  }
  onReply(reply.status === 200);
  return match(
    reply,
    calls.map(({ id }) => id),
  );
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
  const text = typeof message === "string" ? message.slice(0, MAX_MESSAGE_LENGTH) : "";
  const kind = classify({ status, code, message: text }) ?? otherwise;
  return new Fault(
    kind,
    [status !== 200 && `HTTP ${status}`, text].filter(Boolean).join(": ") || `error ${JSON.stringify(code)}`,
    { retryAfterMs, data },
  );
}

/** Replies come in any order, with ids as numbers or strings, and HTTP 200 proves nothing. */
function match(reply: HttpReply, ids: readonly number[]): Outcome[] | Fault {
  const envelopes = parse(reply.text);
  const byId = Map.groupBy(envelopes, ({ id }) => (typeof id === "string" ? Number(id) : id));
  const own = ids.map((id) => byId.get(id) ?? []);
  const answered = own.filter((found) => found.length > 0).length;

  // A refusal of the whole batch is a lone error, under no id or under the first call's.
  if (envelopes.length <= 1 && answered < ids.length) {
    const page = reply.status === 200 || reply.text.trimStart().startsWith("<");
    const error = envelopes[0]?.error ?? (page ? "" : reply.text);
    const fault = error || reply.status !== 200 ? faultOf(reply, error, "unreachable") : undefined;
    if (fault && !OF_ONE_CALL.includes(fault.kind)) return fault;
  }
  if (answered === 0) return new Fault("unreachable", "the reply answers none of the calls");

  return own.map(([envelope, duplicate]) => {
    if (!envelope || duplicate) return new Fault("flaky", "the reply left a call out, or answered it twice");
    if (envelope.error) return faultOf(reply, envelope.error, "flaky");
    return envelope.result == null ? new Fault("flaky", "the answer is null") : { result: envelope.result };
  });
}
