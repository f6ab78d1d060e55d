import type { z } from "zod";
import { HaltError } from "../../core/errors.ts";
import { MAX_REPLY_BYTES, NoReplyError, ReplyTooLargeError } from "../../net/http.ts";
import { blame, parseReply, sendCounted, urlUnder } from "../../net/upstream.ts";
import type { Host } from "../../runtime/source.ts";
import { faultOf, ParticipantError } from "./faults.ts";
import { Tokens } from "./token.ts";
import type { CantonVariables } from "./variables.ts";
import {
  ledgerEndSchema,
  prunedSchema,
  type Scope,
  synchronizersSchema,
  type Update,
  updatesRequest,
  updatesSchema,
} from "./wire.ts";

export const PARTICIPANT = "The participant";

/** A node's default `http-list-max-elements-limit`. */
const MAX_ELEMENTS = 200;

const NOT_FOR_US = [403, 404, 405, 501];

export interface Stretch {
  updates: Update[];
  /** Everything up to and including this offset is in `updates`. */
  reached: number;
}

/** A client that learns how much the node will give at once. */
export class Participant {
  readonly host: Pick<Host, "count" | "settings">;
  readonly url: string;
  readonly scope: Scope;
  readonly tokens: Tokens;
  maxBytes = MAX_REPLY_BYTES;
  #limit = MAX_ELEMENTS;
  /** How many offsets one request may cover. */
  #span = Number.POSITIVE_INFINITY;
  #tellsOfSynchronizers = true;

  constructor(host: Pick<Host, "count" | "settings">, variables: CantonVariables, templates: readonly string[]) {
    this.host = host;
    this.url = variables.CANTON_URL;
    this.scope = { party: variables.CANTON_PARTY, templates };
    this.tokens = new Tokens(host, variables);
  }

  /** One large transaction should not keep pages small for ever. */
  forgetLimits(): void {
    this.#limit = MAX_ELEMENTS;
  }

  async ledgerEnd(): Promise<number> {
    return (await this.#call(ledgerEndSchema, "/v2/state/ledger-end")).offset;
  }

  async prunedUpTo(): Promise<number> {
    return (await this.#call(prunedSchema, "/v2/state/latest-pruned-offsets")).participantPrunedUpToInclusive;
  }

  /** Then its ledger end stands still, and proves nothing. Null without a plain answer. */
  async isCutOff(): Promise<boolean | null> {
    if (!this.#tellsOfSynchronizers) return null;
    try {
      const reply = await this.#call(synchronizersSchema, "/v2/state/connected-synchronizers");
      return reply.connectedSynchronizers.length === 0;
    } catch (error) {
      // Not every token may ask, and not every gateway passes the question on.
      const refused =
        error instanceof ParticipantError ? NOT_FOR_US.includes(error.status) : error instanceof HaltError;
      if (refused) this.#tellsOfSynchronizers = false;
      return null;
    }
  }

  /** The updates after one offset, as far towards another as one reply goes. */
  async updates(after: number, upTo: number): Promise<Stretch> {
    const end = Math.min(upTo, after + this.#span);
    const { items, full } = await this.list(updatesSchema, "/v2/updates", updatesRequest(this.scope, after, end)).catch(
      (error: unknown) => {
        const slow = error instanceof NoReplyError || (error instanceof ParticipantError && error.status >= 503);
        if (slow) this.#span = Math.ceil((end - after) / 2);
        throw error;
      },
    );
    this.#span *= 2;

    const fresh = new Map<number, Update>();
    let last = after;
    for (const update of items) {
      const repeated = update.offset <= after || fresh.has(update.offset);
      if (repeated) continue;
      if (update.offset < last || update.offset > end) throw new Error(`${PARTICIPANT} sent offsets out of order.`);
      fresh.set(update.offset, update);
      last = update.offset;
    }
    if (full && last === after) throw new Error(`${PARTICIPANT} sends nothing but offsets that were read before.`);
    return { updates: [...fresh.values()], reached: full ? last : end };
  }

  /** A full list may have been cut, which nothing in the reply marks. No idle timeout is sent, as that cuts it too. */
  async list<Item>(schema: z.ZodType<Item[]>, path: string, body: object): Promise<{ items: Item[]; full: boolean }> {
    const limit = this.#limit;
    try {
      const items = await this.#call(schema, path, { limit }, body);
      return { items, full: items.length >= limit };
    } catch (error) {
      const tooMuch =
        error instanceof ReplyTooLargeError || (error instanceof ParticipantError && error.status === 413);
      if (!tooMuch || limit === 1) throw error;
      this.#limit = Math.floor(limit / 2);
      return this.list(schema, path, body);
    }
  }

  async #call<Reply>(schema: z.ZodType<Reply>, path: string, query = {}, body?: object): Promise<Reply> {
    for (let renewed = false; ; renewed = true) {
      const token = await this.tokens.current();
      const { status, text } = await sendCounted(this.host, urlUnder(this.url, path, query), {
        headers: {
          ...(token && { authorization: `Bearer ${token}` }),
          ...(body && { "content-type": "application/json" }),
        },
        body: body && JSON.stringify(body),
        timeoutSeconds: this.host.settings.RPC_TIMEOUT,
        maxBytes: this.#limit === 1 ? MAX_REPLY_BYTES : this.maxBytes,
      }).catch(blame(PARTICIPANT));
      if (status === 200) return parseReply(schema, text, PARTICIPANT);
      const fault = faultOf(status, text);
      if (renewed || !(fault instanceof ParticipantError && fault.wantsToken && this.tokens.discard())) throw fault;
    }
  }
}
