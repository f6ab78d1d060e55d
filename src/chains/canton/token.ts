import { pickBy } from "es-toolkit";
import { z } from "zod";
import { blame, parseReply, sendCounted } from "../../net/upstream.ts";
import type { Host } from "../../runtime/source.ts";
import type { CantonVariables } from "./variables.ts";

const PROVIDER = "The OAuth provider";

/** Without `expires_in`, the five minutes that a participant allows by default. */
const grantSchema = z.object({
  access_token: z.string().min(1),
  expires_in: z.coerce.number().positive().default(300),
});

/** A token is renewed after this share of its life, so that it does not run out during a request. */
const RENEW_AFTER = 0.75;

/** The bearer token: none, a static one, or one from OAuth client credentials. It is held in memory only. */
export class Tokens {
  readonly #host: Pick<Host, "count" | "settings">;
  readonly #variables: CantonVariables;
  #held: { token: string; renewAtMs: number } | undefined;

  constructor(host: Pick<Host, "count" | "settings">, variables: CantonVariables) {
    this.#host = host;
    this.#variables = variables;
  }

  async current(): Promise<string | undefined> {
    const { CANTON_OAUTH_TOKEN_URL: url, CANTON_TOKEN } = this.#variables;
    if (!url) return CANTON_TOKEN;
    if (!this.#held || Date.now() >= this.#held.renewAtMs) this.#held = await this.#obtain(url);
    return this.#held.token;
  }

  /** Drops a token that was refused. False if there is no other to be had. */
  discard(): boolean {
    this.#held = undefined;
    return this.#variables.CANTON_OAUTH_TOKEN_URL !== undefined;
  }

  async #obtain(url: string) {
    const form = {
      grant_type: "client_credentials",
      client_id: this.#variables.CANTON_OAUTH_CLIENT_ID,
      client_secret: this.#variables.CANTON_OAUTH_CLIENT_SECRET,
      audience: this.#variables.CANTON_OAUTH_AUDIENCE,
      scope: this.#variables.CANTON_OAUTH_SCOPE,
    };
    const askedAtMs = Date.now();
    const { status, text } = await sendCounted(this.#host, url, {
      headers: { "content-type": "application/x-www-form-urlencoded" },
      body: String(new URLSearchParams(pickBy(form, Boolean) as Record<string, string>)),
      timeoutSeconds: this.#host.settings.RPC_TIMEOUT,
    }).catch(blame(PROVIDER));
    if (status !== 200) throw new Error(`${PROVIDER} answered HTTP ${status}: check the CANTON_OAUTH settings.`);
    const { access_token: token, expires_in: seconds } = parseReply(grantSchema, text, PROVIDER);
    return { token, renewAtMs: askedAtMs + seconds * 1000 * RENEW_AFTER };
  }
}
