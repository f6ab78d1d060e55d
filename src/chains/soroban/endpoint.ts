import { z } from "zod";
import { AdaptiveLimit } from "../../net/adaptive-limit.ts";
import type { Connection } from "../../net/connection.ts";
import { Endpoint } from "../../net/endpoint.ts";
import { Fault, statusFault } from "../../net/fault.ts";
import type { HttpReply } from "../../net/http.ts";
import { EXHAUSTED, type FaultRule, readError, THROTTLED } from "../../net/json-rpc.ts";
import { jsonOf } from "../../net/upstream.ts";

export type StellarConnection = Connection<StellarEndpoint>;

/** Nodes give up on a request after 10 s, so waiting much longer only delays the next endpoint. */
export const MAX_SECONDS = 15;

/** The most ledgers that a node scans for one request. */
export const MAX_SCAN = 10_000;

const RULES: readonly FaultRule[] = [
  EXHAUSTED,
  THROTTLED,
  [
    "unsupported",
    { codes: [-32601], wording: /unsupported|not (supported|implemented|allowed)|unknown method|method not found/i },
  ],
];

const envelope = z.object({ id: z.unknown(), result: z.unknown(), error: z.unknown() }).partial();

/** Gateways that pass on only some methods have many ways to say so. Overload is none of them. */
const isBlocked = (error: unknown): boolean =>
  error instanceof Fault && (error.kind === "unsupported" || [400, 403, 404, 405, 501].includes(error.status ?? 0));

/** One Stellar RPC node, and what has been learned of it. */
export class StellarEndpoint extends Endpoint {
  /** The most events, and ledgers, that it gives in one reply. */
  readonly limits = { getEvents: new AdaptiveLimit({ max: 10_000 }), getLedgers: new AdaptiveLimit({ max: 200 }) };
  /** How many ledgers it is asked to scan, which falls when it runs out of time and slowly recovers. */
  readonly scan = new AdaptiveLimit({ max: MAX_SCAN, min: 10, growth: 1.1 });
  /** The ledgers whose events it had when it last said. */
  window: { oldest: number; latest: number } | null = null;
  /** False if it passed the identity check only by refusing to name any network. */
  namedItsNetwork = false;

  override reset(): void {
    super.reset();
    for (const limit of [this.limits.getEvents, this.limits.getLedgers, this.scan]) limit.reset();
    this.window = null;
  }
}

function post(connection: StellarConnection, body: object, calls = 1): Promise<HttpReply> {
  const timeoutSeconds = Math.min(MAX_SECONDS, connection.endpoint.host.settings.RPC_TIMEOUT);
  const headers = { "content-type": "application/json" };
  return connection.send({ headers, body: JSON.stringify(body), timeoutSeconds }, calls);
}

/** One JSON-RPC call. Gives the result, or throws a `Fault`. */
export async function call<Schema extends z.ZodType>(
  connection: StellarConnection,
  method: string,
  params: object | undefined,
  schema: Schema,
): Promise<z.output<Schema>> {
  const { endpoint } = connection;
  const reply = await post(connection, { jsonrpc: "2.0", id: 1, method, params });
  const { result, error } = envelope.safeParse(jsonOf(reply.text)).data ?? {};
  if (error || reply.status !== 200) {
    const fault = error ? readError(error, reply, RULES, "unknown") : statusFault(reply);
    // It may have been refusing everything, as for a bad key, and must not go unchecked once that is mended.
    if (!endpoint.namedItsNetwork && isBlocked(fault)) endpoint.verifiedAs = null;
    throw fault;
  }
  const parsed = schema.safeParse(result);
  if (parsed.success) return parsed.data;
  const field = parsed.error.issues[0]?.path.join(".") || "result";
  throw new Fault("flaky", `its ${method} reply has no readable ${field}`);
}

/** One JSON-RPC batch. Gives each call's result unchecked, or undefined unless the reply has just one for it. */
export async function callBatch(connection: StellarConnection, method: string, each: object[]): Promise<unknown[]> {
  const calls = each.map((params, index) => ({ jsonrpc: "2.0", id: index + 1, method, params }));
  const reply = await post(connection, calls, calls.length);
  if (reply.status === 429 || reply.retryAfterMs !== undefined) throw statusFault(reply);
  const byId = Map.groupBy(z.array(envelope).catch([]).parse(jsonOf(reply.text)), ({ id }) => id);
  return calls.map(({ id }) => {
    const [answer, duplicate] = byId.get(id) ?? [];
    return duplicate || answer?.error ? undefined : answer?.result;
  });
}

export async function checkNetwork(connection: StellarConnection, expected: string): Promise<void> {
  const { endpoint } = connection;
  endpoint.namedItsNetwork = false;
  try {
    const { passphrase } = await call(connection, "getNetwork", undefined, z.object({ passphrase: z.string() }));
    if (passphrase !== expected) throw new Fault("wrong-network", `it serves "${passphrase}", not "${expected}"`);
    endpoint.namedItsNetwork = true;
  } catch (error) {
    if (!isBlocked(error)) throw error;
    endpoint.host.log.warn("The endpoint does not say which network it serves", { endpoint: endpoint.name });
  }
}
