import { z } from "zod";
import { BudgetSpentError, messageOf } from "../../engine/errors.ts";
import { ReplyTooLargeError, send } from "../../engine/http.ts";
import type { Host } from "../../engine/source.ts";
import { jsonOf } from "../../engine/stream/upstream.ts";

/** What the endpoints of one source have in common. */
export interface Network {
  host: Host;
  passphrase: string;
  /** The requests that the current step may still make. */
  allowance: number;
}

/** This endpoint cannot help, though another may. */
export class Fault extends Error {
  override name = "Fault";
  readonly kind: "failed" | "refused" | "oversized" | "foreign" | "dropped";
  readonly code: number | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(kind: Fault["kind"], message: string, more: Partial<Pick<Fault, "code" | "retryAfterMs">> = {}) {
    super(message);
    this.kind = kind;
    this.code = more.code;
    this.retryAfterMs = more.retryAfterMs;
  }
}

const envelope = z.object({
  result: z.unknown().optional(),
  error: z.object({ code: z.number(), message: z.string() }).nullish(),
});

const METHOD_NOT_FOUND = -32601;

/** Nodes give up on a request after 10 s, so waiting much longer only delays the next endpoint. */
const MOST_SECONDS = 15;

/** One Stellar RPC node, and what we have learnt of it. */
export class Endpoint {
  /** Safe to show: keys are in the path or the query. */
  readonly name: string;
  /** The most events, and ledgers, that it gives in one reply. */
  readonly limits = { getEvents: 10_000, getLedgers: 200 };
  /** The ledgers whose events it had when it last said. */
  window: { oldest: number; latest: number } | null = null;
  readonly #url: string;
  readonly #network: Network;
  #checked: Promise<void> | undefined;

  constructor(url: string, network: Network) {
    this.name = new URL(url).host;
    this.#url = url;
    this.#network = network;
  }

  /** Gives the result, or throws a `Fault`. */
  async call<Schema extends z.ZodType>(method: string, params: object, schema: Schema): Promise<z.output<Schema>> {
    this.#checked ??= this.#checkNetwork().catch((error) => {
      this.#checked = undefined;
      throw error;
    });
    await this.#checked;
    return this.#post(method, params, schema);
  }

  async #checkNetwork(): Promise<void> {
    try {
      const { passphrase } = await this.#post("getNetwork", undefined, z.object({ passphrase: z.string() }));
      if (passphrase === this.#network.passphrase) return;
      throw new Fault("foreign", `serves "${passphrase.slice(0, 80)}", not "${this.#network.passphrase}"`);
    } catch (error) {
      // Some gateways pass on only the methods that they bill for.
      if (!(error instanceof Fault && error.code === METHOD_NOT_FOUND)) throw error;
      this.#network.host.log.warn("The endpoint does not say which network it serves", { endpoint: this.name });
    }
  }

  async #post<Schema extends z.ZodType>(method: string, params: object | undefined, schema: Schema) {
    const { host } = this.#network;
    if (--this.#network.allowance < 0) throw new BudgetSpentError();
    host.count("rpc_calls", 1, { endpoint: this.name });

    const { status, text, retryAfterMs } = await send(this.#url, {
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
      timeoutSeconds: Math.min(MOST_SECONDS, host.settings.RPC_TIMEOUT),
    }).catch((error) => {
      throw new Fault(error instanceof ReplyTooLargeError ? "oversized" : "failed", messageOf(error));
    });

    const { result, error } = envelope.safeParse(jsonOf(text)).data ?? {};
    if (error) throw new Fault("refused", host.redact(error.message).slice(0, 200), { code: error.code, retryAfterMs });
    if (status !== 200) throw new Fault("failed", `HTTP ${status}`, { retryAfterMs });
    const parsed = schema.safeParse(result);
    if (parsed.success) return parsed.data;
    throw new Fault(
      "failed",
      `its ${method} reply has no readable ${parsed.error.issues[0]?.path.join(".") || "result"}`,
    );
  }
}
