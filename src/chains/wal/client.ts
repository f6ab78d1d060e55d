import { z } from "zod";
import { HaltError } from "../../core/errors.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { statusFault } from "../../net/fault.ts";
import type { HttpReply } from "../../net/http.ts";
import { EndpointPool, type RequestOptions } from "../../net/pool.ts";
import { jsonOf, parseReply } from "../../net/upstream.ts";
import { MAX_PAGE_BYTES, PULL_PATH, type WalPage, walName } from "./format.ts";
import type { WalVariables } from "./variables.ts";

/** The engine no longer keeps the records asked for. */
export class TruncatedError extends HaltError {
  override name = "TruncatedError";
  readonly maxSeq: number | undefined;

  constructor(after: number, minSeq: number | undefined, maxSeq: number | undefined) {
    super(
      `The engine's log is truncated: record ${after + 1} is gone${minSeq ? `, and the oldest kept is ${minSeq}` : ""}. ` +
        "Positions depend on every record, so point WAL_URL at a copy that has it.",
    );
    this.maxSeq = maxSeq;
  }
}

/** The engine says that it has more, and sends none of it. */
export class WithheldError extends Error {
  override name = "WithheldError";
  readonly maxSeq: number;

  constructor(after: number, maxSeq: number) {
    super(`The engine says that its log ends at ${maxSeq}, but sends nothing after ${after}.`);
    this.maxSeq = maxSeq;
  }
}

const seq = z.int().nonnegative();

const pageSchema = z.object({
  log_id: walName,
  min_seq: seq,
  max_seq: seq,
  batches: z
    .array(
      z.object({ key_id: z.string(), first_seq: seq, last_seq: seq, sig: z.string(), records: z.array(z.string()) }),
    )
    .default([]),
});

const refusalSchema = z.object({ error: walName, min_seq: seq, max_seq: seq }).partial().catch({});

function shorterLog(after: number, maxSeq: number | undefined): HaltError {
  return new HaltError(
    `The engine's log ends ${maxSeq === undefined ? "" : `at ${maxSeq}, `}before our record ${after} (ahead_of_log). ` +
      "It has lost records that it signed, or WAL_URL names another engine.",
  );
}

function refusal(reply: HttpReply, after: number): Error {
  const { status, text } = reply;
  if (status === 429 || status >= 500) return statusFault(reply);
  const { error = "no code", min_seq, max_seq } = refusalSchema.parse(jsonOf(text));
  if (status === 410) return new TruncatedError(after, min_seq, max_seq);
  if (error === "ahead_of_log") return shorterLog(after, max_seq);
  if (status === 409) {
    return new HaltError(
      `No batch of the engine's ends at ${after}, as ours does (${error}). ` +
        "Its log was rewritten, or WAL_URL names another engine.",
    );
  }
  if (status === 400) return new HaltError(`The engine refused to read on from record ${after} (${error}).`);
  return new Error(`The engine answered HTTP ${status}${status === 401 || status === 403 ? ": check WAL_TOKEN" : ""}.`);
}

function readPage(reply: HttpReply, logId: string, after: number): WalPage {
  if (reply.status !== 200) throw refusal(reply, after);

  const page = parseReply(pageSchema, reply.text);
  if (page.log_id !== logId)
    throw new HaltError(`The engine serves the log ${page.log_id}, but WAL_LOG_ID is ${logId}.`);
  if (page.max_seq < after) throw shorterLog(after, page.max_seq);

  let newest = after;
  const batches = page.batches.filter(({ last_seq }) => {
    const fresh = last_seq > newest;
    if (fresh) newest = last_seq;
    return fresh;
  });
  if (batches.length === 0 && page.max_seq > after) throw new WithheldError(after, page.max_seq);
  return { ...page, max_seq: Math.max(page.max_seq, newest), batches };
}

/** Pulls pages of the right log, without any batch that was delivered before. Nothing in them is verified yet. */
export class WalClient {
  readonly #pool: EndpointPool;
  readonly #variables: WalVariables;

  constructor(host: NetHost, variables: WalVariables) {
    this.#pool = new EndpointPool([variables.url], host, { outageMessage: "The engine cannot be read." });
    this.#variables = variables;
  }

  reset(): void {
    this.#pool.reset();
  }

  /** @param waitMs How long the engine may hold the request until it has news. */
  pull(after: number, limit: number, waitMs = 0): Promise<WalPage> {
    return this.#pull(after, limit, { holdMs: waitMs });
  }

  /** For a page that the caller can do without: it is asked for once, and any failure gives null. */
  pullIfQuick(after: number, limit: number, timeoutSeconds: number): Promise<WalPage | null> {
    return this.#pull(after, limit, { lane: "optional", attempts: 1 }, timeoutSeconds).catch(() => null);
  }

  #pull(after: number, limit: number, options: RequestOptions, timeoutSeconds?: number): Promise<WalPage> {
    const { logId, token } = this.#variables;
    const request = {
      path: PULL_PATH,
      query: { after_seq: after, limit, wait_ms: options.holdMs ?? 0 },
      headers: token ? { authorization: `Bearer ${token}` } : undefined,
      timeoutSeconds,
      // Quoting a record can double it.
      maxBytes: 3 * MAX_PAGE_BYTES,
    };
    return this.#pool.request(async (connection) => readPage(await connection.send(request), logId, after), options);
  }
}
