import type { Connection } from "../../../net/connection.ts";
import { Fault, type FaultKind } from "../../../net/fault.ts";
import type { HttpReply } from "../../../net/http.ts";
import { readError } from "../../../net/json-rpc.ts";
import { jsonOf } from "../../../net/upstream.ts";
import { RULES } from "./faults.ts";

export interface Message {
  method: string;
  params: readonly unknown[];
  /**
   * For a long list of logs or receipts. It gets a request to itself, and its reply is never held whole: each log, and
   * each receipt without its logs, goes to `keep` as it arrives. The result is `{ taken, rest }`: what `keep` gave,
   * unless that was undefined, and the result without those objects.
   */
  alone?: { maxBytes: number; keep(item: Record<string, unknown>): unknown };
}

export type Outcome = { result: unknown } | Fault;

interface Envelope {
  id?: unknown;
  result?: unknown;
  error?: unknown;
}

const HEADERS = { "content-type": "application/json" };

/** "Limit exceeded" in EIP-1474. In an error that names no call, the limit can only be the endpoint's rate. */
const LIMIT_EXCEEDED = -32005;

/** These describe one call's run, so an error that does not name the call cannot mean them. */
const OF_ONE_CALL: readonly FaultKind[] = ["reverted", "too-heavy", "no-block"];

/** No two requests share an id, so that a reply to one cannot pass for a reply to another. */
let lastId = 0;

/**
 * One HTTP request. Gives an outcome for each message, or one fault for all of them.
 * `onSuccess` runs as soon as an HTTP 200 is in, so that the next request need not wait for this one's parsing.
 */
export async function exchange(
  connection: Pick<Connection, "send">,
  messages: readonly Message[],
  onSuccess?: () => void,
): Promise<Outcome[] | Fault> {
  const calls = messages.map(({ method, params }) => ({ jsonrpc: "2.0", id: ++lastId, method, params }));
  const body = JSON.stringify(calls.length === 1 ? calls[0] : calls);
  try {
    const alone = messages[0]?.alone;
    const taken: unknown[] = [];
    const reading = alone && { maxBytes: alone.maxBytes, consume: itemConsumer(alone.keep, taken) };
    const reply = await connection.send({ headers: HEADERS, body, ...reading }, calls.length);
    if (reply.status === 200) onSuccess?.();
    const ids = calls.map(({ id }) => id);
    const outcomes = match(reply, ids);
    if (!alone || outcomes instanceof Fault) return outcomes;
    return outcomes.map((outcome) =>
      outcome instanceof Fault ? outcome : { result: { taken, rest: outcome.result } },
    );
  } catch (error) {
    if (error instanceof Fault) return error;
    throw error;
  }
}

/**
 * Objects in a row that have no other inside them, and the comma before them. Logs and receipts hold only hex, so no
 * brace is text.
 */
const FLAT_OBJECTS = /,?\s*(\{[^{}]*\}(?:\s*,\s*\{[^{}]*\})*)/g;

const isLogOrReceipt = (item: object) => "blockNumber" in item && ("topics" in item || "transactionHash" in item);

function itemConsumer(keep: (item: Record<string, unknown>) => unknown, taken: unknown[]): (text: string) => string {
  const take = (whole: string, objects: string) => {
    const items = jsonOf(`[${objects}]`) as Record<string, unknown>[] | undefined;
    if (!items?.every(isLogOrReceipt)) return whole;
    for (const item of items) {
      const kept = keep(item);
      if (kept !== undefined) taken.push(kept);
    }
    return "";
  };
  // A receipt is flat once its logs are gone. A comma is left where the object before it could not be taken.
  return (text) =>
    text
      .replace(FLAT_OBJECTS, take)
      .replace(FLAT_OBJECTS, take)
      .replace(/\[\s*,/g, "[");
}

/** Infura throttles inside a batch with items that are bare errors, with no envelope around them. */
function parse(text: string): Envelope[] {
  const items = [jsonOf(text)].flat().filter((item) => typeof item === "object" && item !== null);
  return items.map((item: Envelope) => ("result" in item || "error" in item ? item : { id: item.id, error: item }));
}

/** What an error that is not known to be any one call's says of the calls that have no answer. */
function sharedFault(error: unknown, reply: HttpReply, otherwise: FaultKind): Fault | undefined {
  const fault = readError(error, reply, [...RULES, ["throttled", { codes: [LIMIT_EXCEEDED] }]], otherwise);
  return OF_ONE_CALL.includes(fault.kind) ? undefined : fault;
}

/** Replies come in any order, with ids as numbers or strings, and HTTP 200 proves nothing. */
function match(reply: HttpReply, ids: readonly number[]): Outcome[] | Fault {
  const envelopes = parse(reply.text);
  const byId = Map.groupBy(envelopes, ({ id }) => (typeof id === "string" ? Number(id) : id));
  const own = ids.map((id) => byId.get(id) ?? []);
  const answered = own.filter((found) => found.length > 0).length;
  const nameless = envelopes.find(({ id, error }) => id == null && error)?.error;
  // A gateway's 502, 503 or 504 says that the node is down, in whatever words.
  const otherwise = reply.status > 500 ? "unreachable" : "unknown";

  // A refusal of the whole batch is a lone error, under no id or under the first call's.
  const [lone] = envelopes;
  if (envelopes.length <= 1 && answered < ids.length && (lone?.error || reply.status !== 200)) {
    const text = reply.text.trimStart().startsWith("<") ? "" : reply.text;
    const fault = sharedFault(lone?.error ?? text, reply, lone || reply.status < 500 ? otherwise : "unreachable");
    if (fault) return fault;
    // A refusal of a range of logs may come with no id, or as plain text, and can only be about the one call.
    const own = readError(lone?.error ?? text, reply, RULES, otherwise);
    if (ids.length === 1 && own.kind === "too-heavy" && /range|logs|results/i.test(own.message)) return [own];
  }
  const unanswered = nameless ? sharedFault(nameless, reply, otherwise) : undefined;
  if (answered === 0) return unanswered ?? new Fault("unreachable", "the reply answers none of the calls");

  return own.map(([envelope, duplicate]) => {
    if (!envelope && unanswered) return unanswered;
    if (!envelope || duplicate) return new Fault("flaky", "the reply left a call out, or answered it twice");
    if (envelope.error) return readError(envelope.error, reply, RULES, otherwise);
    return envelope.result == null ? new Fault("flaky", "the answer is null") : { result: envelope.result };
  });
}
