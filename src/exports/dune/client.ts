import { csvFormat } from "d3-dsv";
import { attempt } from "es-toolkit";
import { z } from "zod";
import type { Redact } from "../../core/secrets.ts";
import { Fault } from "../../net/fault.ts";
import { type HttpReply, type HttpRequest, send } from "../../net/http.ts";
import { type DuneAccount, fullName } from "./account.ts";
import type { DuneTable, Row } from "./layout.ts";

/** Dune did not confirm a request. One that `isInDoubt` may have been carried out all the same. */
export class DuneError extends Error {
  override name = "DuneError";
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(message: string, reply?: HttpReply) {
    super(message);
    this.status = reply?.status;
    this.retryAfterMs = reply?.retryAfterMs;
  }

  get isInDoubt(): boolean {
    return this.status === undefined || this.status >= 500;
  }
}

const TIMEOUT_SECONDS = 300;
const TABLES_PER_PAGE = 100;
const MAX_PAGES = 10;

const REMEDIES: Record<number, string> = {
  401: " Check DUNE_API_KEY.",
  402: " The plan's credits or storage are used up.",
  403: " The key needs Read/Write scope, and must belong to DUNE_NAMESPACE.",
};

/** Dune documents `full_name`, and clients report the other two. Each of these ends with the table's name. */
const listedName = z
  .object({ full_name: z.string(), table_name: z.string(), name: z.string() })
  .partial()
  .transform((entry) => (entry.full_name ?? entry.table_name ?? entry.name)?.split(".").at(-1)?.toLowerCase())
  .pipe(z.string());

const listSchema = z.object({ tables: z.array(listedName) });

const parseFields = ({ text }: HttpReply): Record<string, unknown> => Object(attempt(() => JSON.parse(text))[1]);

const succeeded = ({ status }: HttpReply): boolean => status >= 200 && status < 300;

/** Dune's Uploads API. It never retries: whether a repeat is harmless depends on the table. */
export class DuneClient {
  /** How many requests it has made. */
  requests = 0;

  readonly #account: DuneAccount;
  readonly #redact: Redact;

  constructor(account: DuneAccount, redact: Redact) {
    this.#account = account;
    this.#redact = redact;
  }

  nameOf(table: DuneTable): string {
    return fullName(this.#account, table);
  }

  /**
   * Those of the tables that Dune does not list, or null if the list cannot be read to its end. It costs no credit.
   * A page does not say whether another follows, so only an empty one ends the list.
   * @see https://docs.dune.com/api-reference/tables/endpoint/uploads-list
   */
  async unlisted(tables: readonly DuneTable[]): Promise<DuneTable[] | null> {
    let sought = [...tables];
    let offset = 0;
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const query = `?limit=${TABLES_PER_PAGE}&offset=${offset}`;
      const fields = await this.#send("list the tables", query, {}).then(parseFields, () => null);
      const page = listSchema.safeParse(fields).data;
      if (!page) break;
      sought = sought.filter(({ name }) => !page.tables.includes(`${this.#account.prefix}_${name}`));
      if (page.tables.length === 0 || sought.length === 0) return sought;
      offset += page.tables.length;
    }
    return null;
  }

  async create(table: DuneTable): Promise<{ existed: boolean }> {
    const { namespace, prefix } = this.#account;
    const schema = Object.entries(table.columns).map(([name, type]) => ({
      name,
      type: type.replace("?", ""),
      nullable: type.endsWith("?"),
    }));
    const { description } = table;
    const body = JSON.stringify({
      namespace,
      table_name: `${prefix}_${table.name}`,
      description,
      is_private: false,
      schema,
    });
    const what = `create ${this.nameOf(table)}`;
    const reply = await this.#send(what, "", { body, headers: { "content-type": "application/json" } });
    // `already_existed` is unreliable, and believing it of a new table would leave that without its history.
    if (succeeded(reply)) return { existed: reply.status !== 201 && parseFields(reply).already_existed === true };
    if (reply.status === 409 || /already exist/i.test(reply.text)) return { existed: true };
    throw this.#refusal(what, reply);
  }

  async clear(table: DuneTable): Promise<void> {
    await this.#write(table, "clear", { method: "POST" });
  }

  /** Appends. CSV, because it leaves no doubt about how a large number is to be quoted. */
  async insert(table: DuneTable, rows: readonly Row[]): Promise<void> {
    const body = `${csvFormat(rows, Object.keys(table.columns))}\n`;
    const reply = await this.#write(table, "insert", { body, headers: { "content-type": "text/csv" } });
    const written = parseFields(reply).rows_written;
    if (written === rows.length) return;
    const name = this.nameOf(table);
    throw new DuneError(`Dune confirmed ${Number(written) || 0} of the ${rows.length} rows sent to ${name}.`, reply);
  }

  async #write(table: DuneTable, action: string, request: Partial<HttpRequest>): Promise<HttpReply> {
    const { namespace, prefix } = this.#account;
    const what = `${action === "insert" ? "insert into" : action} ${this.nameOf(table)}`;
    const reply = await this.#send(what, `/${namespace}/${prefix}_${table.name}/${action}`, request);
    if (succeeded(reply)) return reply;
    throw this.#refusal(what, reply);
  }

  async #send(what: string, path: string, request: Partial<HttpRequest>): Promise<HttpReply> {
    const { url, key } = this.#account;
    const headers = { ...request.headers, "x-dune-api-key": key };
    this.requests += 1;
    try {
      return await send(`${url}/uploads${path}`, { ...request, headers, timeoutSeconds: TIMEOUT_SECONDS });
    } catch (error) {
      throw error instanceof Fault ? new DuneError(`Could not ${what}: ${error.message}`) : error;
    }
  }

  #refusal(what: string, reply: HttpReply): DuneError {
    const reason = this.#redact(String(parseFields(reply).error ?? reply.text)).slice(0, 300);
    return new DuneError(`Could not ${what}: HTTP ${reply.status}, ${reason}.${REMEDIES[reply.status] ?? ""}`, reply);
  }
}
