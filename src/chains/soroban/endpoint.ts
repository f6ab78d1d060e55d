import { z } from "zod";
import { BudgetSpentError, messageOf } from "../../core/errors.ts";
import { ReplyTimeoutError, ReplyTooLargeError, send } from "../../net/http.ts";
import { isCloudLimit, jsonOf } from "../../net/upstream.ts";
import type { Host } from "../../runtime/source.ts";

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
  readonly kind: "failed" | "refused" | "slow" | "oversized" | "foreign" | "dropped";
  readonly code: number | undefined;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  /** Where the history of an endpoint begins, if it has dropped what was asked for. */
  readonly oldest: number | undefined;

  constructor(
    kind: Fault["kind"],
    message: string,
    more: Partial<Pick<Fault, "code" | "status" | "retryAfterMs" | "oldest">> = {},
  ) {
    super(message);
    this.kind = kind;
    this.code = more.code;
    this.status = more.status;
    this.retryAfterMs = more.retryAfterMs;
    this.oldest = more.oldest;
  }
}

const envelope = z.object({
  result: z.unknown().optional(),
  error: z.object({ code: z.number(), message: z.string() }).nullish(),
});

export const lacksMethod = ({ code, message }: Fault): boolean =>
  code === -32601 || /unsupported|not (supported|implemented|allowed)|unknown method|method not found/i.test(message);

/** Gateways that pass on only some methods have many ways to say so. Overload is none of them. */
const isUnsupported = (fault: Fault): boolean =>
  lacksMethod(fault) || [400, 403, 404, 405, 501].includes(fault.status ?? 0);

/** Nodes give up on a request after 10 s, so waiting much longer only delays the next endpoint. */
export const MAX_SECONDS = 15;

/** One Stellar RPC node, and what we have learnt of it. */
export class Endpoint {
  /** Safe to show: keys are in the path or the query. */
  readonly name: string;
  /** The most events, and ledgers, that it gives in one reply. */
  readonly limits = { getEvents: 10_000, getLedgers: 200 };
  /** The part of a whole page that it is asked for, which falls when it runs out of time and slowly recovers. */
  share = 1;
  /** The ledgers whose events it had when it last said. */
  window: { oldest: number; latest: number } | null = null;
  readonly #url: string;
  readonly #network: Network;
  /** Whether it named the right network, or would name none. */
  #checked: Promise<boolean> | undefined;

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
    const named = await this.#checked;
    return this.#post(method, params, schema).catch((error) => {
      // It may have been refusing everything, as for a bad key, and must not go unchecked once that is mended.
      if (!named && error instanceof Fault && isUnsupported(error)) this.#checked = undefined;
      throw error;
    });
  }

  async #checkNetwork(): Promise<boolean> {
    try {
      const { passphrase } = await this.#post("getNetwork", undefined, z.object({ passphrase: z.string() }));
      if (passphrase === this.#network.passphrase) return true;
      throw new Fault("foreign", `serves "${passphrase.slice(0, 80)}", not "${this.#network.passphrase}"`);
    } catch (error) {
      if (!(error instanceof Fault) || error.kind === "foreign" || !isUnsupported(error)) throw error;
      this.#network.host.log.warn("The endpoint does not say which network it serves", { endpoint: this.name });
      return false;
    }
  }

  async #post<Schema extends z.ZodType>(method: string, params: object | undefined, schema: Schema) {
    const { host } = this.#network;
    if (--this.#network.allowance < 0) throw new BudgetSpentError();
    host.count("rpc_calls", 1, { endpoint: this.name });

    const { status, text, retryAfterMs } = await send(this.#url, {
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
      timeoutSeconds: Math.min(MAX_SECONDS, host.settings.RPC_TIMEOUT),
    }).catch((error) => {
      if (isCloudLimit(error)) throw error;
      if (error instanceof ReplyTooLargeError) throw new Fault("oversized", error.message);
      throw new Fault(error instanceof ReplyTimeoutError ? "slow" : "failed", messageOf(error));
    });

    const { result, error } = envelope.safeParse(jsonOf(text)).data ?? {};
    if (error)
      throw new Fault("refused", host.redact(error.message).slice(0, 200), { code: error.code, status, retryAfterMs });
    if (status !== 200) throw new Fault("failed", `HTTP ${status}`, { status, retryAfterMs });
    const parsed = schema.safeParse(result);
    if (parsed.success) return parsed.data;
    throw new Fault(
      "failed",
      `its ${method} reply has no readable ${parsed.error.issues[0]?.path.join(".") || "result"}`,
    );
  }
}
