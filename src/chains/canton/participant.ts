import type { z } from "zod";
import { digest } from "../../core/digest.ts";
import { HaltError } from "../../core/errors.ts";
import { AdaptiveLimit } from "../../net/adaptive-limit.ts";
import type { Connection, EndpointRequest } from "../../net/connection.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { Fault } from "../../net/fault.ts";
import { MAX_REPLY_BYTES } from "../../net/http.ts";
import { EndpointPool, type RequestOptions } from "../../net/pool.ts";
import { parseReply } from "../../net/upstream.ts";
import { ParticipantError, readError } from "./faults.ts";
import { Tokens } from "./token.ts";
import type { CantonVariables } from "./variables.ts";
import {
  ledgerEndSchema,
  participantIdSchema,
  prunedSchema,
  type Scope,
  synchronizersSchema,
  type Update,
  updatesRequest,
  updatesSchema,
} from "./wire.ts";

const PARTICIPANT = "The participant";

/** A node's default `http-list-max-elements-limit`. */
const MAX_ELEMENTS = 200;

/** Updates that have been read wait no longer than this for another request to begin. */
const BACKLOG_MS = 500;

const ID_PATH = "/v2/parties/participant-id";

const NOT_FOR_US = [403, 404, 405, 501];

/** One attempt's connection, with the token to send on it. */
export interface Authorized {
  connection: Connection;
  token: string | undefined;
}

export interface Stretch {
  updates: Update[];
  /** Everything up to and including this offset is in `updates`. */
  reached: number;
  /** The length of the reply. */
  bytes: number;
}

/** A client that learns how much the node will give at once. */
export class Participant {
  readonly host: NetHost;
  readonly scope: Scope;
  maxBytes = MAX_REPLY_BYTES;
  readonly #pool: EndpointPool;
  readonly #tokens: Tokens;
  readonly #elements = new AdaptiveLimit({ max: MAX_ELEMENTS });
  /** How many offsets one request may cover. */
  readonly #span = new AdaptiveLimit({ max: Number.MAX_SAFE_INTEGER });
  readonly #refusedPaths = new Set<string>();

  constructor(host: NetHost, variables: CantonVariables, templates: readonly string[]) {
    this.host = host;
    this.scope = { party: variables.CANTON_PARTY, templates };
    this.#pool = new EndpointPool([variables.CANTON_URL], host, { outageMessage: `${PARTICIPANT} cannot be read.` });
    this.#tokens = new Tokens(host, variables);
  }

  /** For a new cycle. Cooldowns end, and one large transaction does not keep pages small for ever. */
  reset(): void {
    this.#elements.reset();
    this.#refusedPaths.delete(ID_PATH);
    this.#pool.reset();
    this.#tokens.reset();
  }

  async ledgerEnd(): Promise<number> {
    return (await this.get(ledgerEndSchema, "/v2/state/ledger-end")).offset;
  }

  async prunedUpTo(): Promise<number> {
    return (await this.get(prunedSchema, "/v2/state/latest-pruned-offsets")).participantPrunedUpToInclusive;
  }

  /** A digest of the participant's id. Null if it will not say. */
  async id(): Promise<string | null> {
    const reply = await this.#getIfAllowed(participantIdSchema, ID_PATH);
    return reply && digest(reply.participantId);
  }

  /** A participant without a synchronizer has a ledger end that stands still. Null if it gives no plain answer. */
  async isCutOff(): Promise<boolean | null> {
    const path = "/v2/state/connected-synchronizers";
    const reply = await this.#getIfAllowed(synchronizersSchema, path, { attempts: 1 }).catch(() => null);
    return reply && reply.connectedSynchronizers.length === 0;
  }

  /** Not every token may ask every question, and not every gateway passes it on. A refused one is not repeated. */
  async #getIfAllowed<Reply>(schema: z.ZodType<Reply>, path: string, options?: RequestOptions): Promise<Reply | null> {
    if (this.#refusedPaths.has(path)) return null;
    const ask = (authorized: Authorized) =>
      this.#call(authorized, schema, { path }).catch((error: unknown) => {
        const status = error instanceof ParticipantError || error instanceof Fault ? error.status : undefined;
        if (!(error instanceof HaltError || NOT_FOR_US.includes(status ?? 0))) throw error;
        this.#refusedPaths.add(path);
        return null;
      });
    return this.request(ask, { lane: path, ...options });
  }

  /** The updates after one offset, as far towards another as one reply goes. */
  async updates(after: number, upTo: number, options?: RequestOptions): Promise<Stretch> {
    const read = async (authorized: Authorized) => {
      const end = Math.min(upTo, after + this.#span.value);
      try {
        const body = updatesRequest(this.scope, after, end);
        return { ...(await this.#list(authorized, updatesSchema, "/v2/updates", body)), end };
      } catch (error) {
        const mayBeTooWide = error instanceof Fault && (error.kind === "unreachable" || error.kind === "timed-out");
        if (mayBeTooWide) this.#span.shrink((end - after) / 2);
        throw error;
      }
    };
    const { items, full, end, bytes } = await this.request(read, { lane: "updates", ...options });
    this.#span.grow();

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
    return { updates: [...fresh.values()], reached: full ? last : end, bytes };
  }

  /**
   * The updates that follow a stretch, for as long as replies come full and quickly. One commit of several replies costs
   * less than one of each. A reply that does not come is left to the next read, which says why.
   */
  async backlog(first: Stretch, upTo: number, maxBytes: number): Promise<Stretch[]> {
    const untilMs = Date.now() + BACKLOG_MS;
    const further: Stretch[] = [];
    let [last, bytes] = [first, first.bytes];
    while (last.updates.length >= MAX_ELEMENTS && last.reached < upTo && Date.now() < untilMs) {
      if (bytes + last.bytes > maxBytes) break;
      const next = await this.updates(last.reached, upTo, { attempts: 1 }).catch(() => null);
      if (!next) break;
      further.push(next);
      [last, bytes] = [next, bytes + next.bytes];
    }
    return further;
  }

  /** A full list may have been cut, which nothing in the reply marks. No idle timeout is sent, as that cuts it too. */
  list<Item>(schema: z.ZodType<Item[]>, path: string, body: object): Promise<{ items: Item[]; full: boolean }> {
    return this.request((authorized) => this.#list(authorized, schema, path, body), { lane: path });
  }

  get<Reply>(schema: z.ZodType<Reply>, path: string): Promise<Reply> {
    return this.request((authorized) => this.#call(authorized, schema, { path }));
  }

  /** Runs work through the pool, and once more with a new token if the participant refuses the one in hand. */
  async request<Result>(work: (authorized: Authorized) => Promise<Result>, options?: RequestOptions): Promise<Result> {
    const withToken = async () => {
      const token = await this.#tokens.current();
      return this.#pool.request((connection) => work({ connection, token }), options);
    };
    return withToken().catch((error: unknown) => {
      if (error instanceof ParticipantError && error.wantsToken && this.#tokens.discard()) return withToken();
      throw error;
    });
  }

  async #list<Item>(authorized: Authorized, schema: z.ZodType<Item[]>, path: string, body: object) {
    for (;;) {
      const limit = this.#elements.value;
      try {
        const text = await this.#send(authorized, { path, query: { limit }, body: JSON.stringify(body) });
        const items = parseReply(schema, text);
        return { items, full: items.length >= limit, bytes: text.length };
      } catch (error) {
        if (!(error instanceof Fault && error.kind === "oversized") || limit === 1) throw error;
        this.#elements.refused(limit);
      }
    }
  }

  async #call<Reply>(authorized: Authorized, schema: z.ZodType<Reply>, request: EndpointRequest): Promise<Reply> {
    return parseReply(schema, await this.#send(authorized, request));
  }

  async #send({ connection, token }: Authorized, request: EndpointRequest): Promise<string> {
    const reply = await connection.send({
      ...request,
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(request.body && { "content-type": "application/json" }),
      },
      maxBytes: this.#elements.value === 1 ? MAX_REPLY_BYTES : this.maxBytes,
    });
    if (reply.status === 200) return reply.text;
    // A granted token is in no variable, so nothing else would redact it.
    throw readError({ ...reply, text: token ? reply.text.replaceAll(token, "") : reply.text });
  }
}
