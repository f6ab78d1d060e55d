import { pickBy } from "es-toolkit";
import { z } from "zod";
import { type Sealed, seal, unseal } from "../../core/seal.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { statusFault } from "../../net/fault.ts";
import { EndpointPool } from "../../net/pool.ts";
import { parseReply } from "../../net/upstream.ts";
import type { CantonVariables } from "./variables.ts";

/** Without `expires_in`, the five minutes that a participant allows by default. */
const grantSchema = z.object({
  access_token: z.string().min(1),
  expires_in: z.coerce.number().positive().default(300),
});

/** A token is renewed after this share of its life, so that it does not run out during a request. */
const RENEW_AFTER = 0.75;

const MEMORY_KEY = "oauth";

interface Grant {
  token: string;
  renewAtMs: number;
}

/**
 * The bearer token: none, a static one, or one from OAuth client credentials. An idle object loses its memory between
 * polls, so a granted token is also kept in the object's storage, encrypted with the credentials that obtained it.
 */
export class Tokens {
  readonly #host: NetHost;
  readonly #staticToken: string | undefined;
  readonly #provider: EndpointPool | undefined;
  readonly #form: string;
  /** Only the same provider and the same credentials can read a stored token. */
  readonly #password: string;
  #grant: Grant | undefined;

  constructor(host: NetHost, variables: CantonVariables) {
    const url = variables.CANTON_OAUTH_TOKEN_URL;
    const form = {
      grant_type: "client_credentials",
      client_id: variables.CANTON_OAUTH_CLIENT_ID,
      client_secret: variables.CANTON_OAUTH_CLIENT_SECRET,
      audience: variables.CANTON_OAUTH_AUDIENCE,
      scope: variables.CANTON_OAUTH_SCOPE,
    };
    this.#host = host;
    this.#staticToken = variables.CANTON_TOKEN;
    if (url) this.#provider = new EndpointPool([url], host, { outageMessage: "The OAuth provider gives no token." });
    this.#form = String(new URLSearchParams(pickBy(form, Boolean) as Record<string, string>));
    this.#password = `${url} ${this.#form}`;
  }

  async current(): Promise<string | undefined> {
    if (!this.#provider) return this.#staticToken;
    this.#grant ??= await unseal<Grant>(this.#host.memory?.get<Sealed>(MEMORY_KEY), this.#password);
    if (!this.#grant || Date.now() >= this.#grant.renewAtMs) {
      this.#grant = await this.#obtain(this.#provider);
      this.#host.memory?.put(MEMORY_KEY, await seal(this.#grant, this.#password));
    }
    return this.#grant.token;
  }

  /** Drops a token that was refused. False if there is no other to be had. */
  discard(): boolean {
    this.#grant &&= { ...this.#grant, renewAtMs: 0 };
    return this.#provider !== undefined;
  }

  reset(): void {
    this.#provider?.reset();
  }

  #obtain(provider: EndpointPool): Promise<Grant> {
    return provider.request(async (connection) => {
      const askedAtMs = Date.now();
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      const reply = await connection.send({ headers, body: this.#form });
      const { status } = reply;
      if (status === 429 || status >= 500) throw statusFault(reply);
      if (status !== 200)
        throw new Error(`The OAuth provider answered HTTP ${status}: check the CANTON_OAUTH settings.`);
      const { access_token: token, expires_in: seconds } = parseReply(grantSchema, reply.text);
      return { token, renewAtMs: askedAtMs + seconds * 1000 * RENEW_AFTER };
    });
  }
}
