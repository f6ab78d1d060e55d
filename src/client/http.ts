import type { Freshness } from "../core/freshness.ts";
import type { Duration } from "../core/time.ts";
import { refuseIfStale, TidemarkError } from "./error.ts";

export interface ClientOptions {
  /** `READ_TOKEN`, for private sources. */
  token?: string;
  /** Throws the error `stale` in place of an answer whose source is further behind than it allows, or is halted. */
  throwIfStale?: boolean;
  /** The same, with a lag of your own choice, such as `"5m"`. */
  maxLag?: Duration;
  /** In place of the global one, such as a service binding's. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface RequestOptions extends Pick<ClientOptions, "throwIfStale" | "maxLag"> {
  signal?: AbortSignal;
}

export type QueryParameters = Record<string, string | number | bigint | boolean | Date | undefined>;

export interface Answer {
  freshness: Freshness;
  /** The answer may lack a table's rows up to `through`, which `retain` has left only in the archive. */
  archived?: { table: string; through: string; manifest: string }[];
  /** The data is made up by the simulated networks. */
  simulated?: boolean;
}

export interface Page extends Answer {
  next: string | null;
}

export interface ListOptions extends RequestOptions {
  /** The most to give, however many pages that takes. By default all. */
  limit?: number;
}

/** A route that answers in pages. */
export interface Listing<Body extends Page, Item> {
  path: string;
  parameters: QueryParameters;
  /** The largest `limit` that the route takes. */
  pageSize: number;
  items(page: Body): Item[];
}

function toQuery(parameters: QueryParameters): string {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  const texts = given.map(([name, value]) => [name, value instanceof Date ? value.toISOString() : String(value)]);
  return given.length > 0 ? `?${new URLSearchParams(texts)}` : "";
}

/** What was read in several answers is as fresh as the worst of them. */
function worstFreshness(a: Freshness, b: Freshness): Freshness {
  const longer = (x: number | null, y: number | null) => (x === null || y === null ? null : Math.max(x, y));
  return {
    ...a,
    ...b,
    through: (b.through ?? "") < (a.through ?? "") ? b.through : a.through,
    lagSeconds: longer(a.lagSeconds, b.lagSeconds),
    ageSeconds: longer(a.ageSeconds, b.ageSeconds),
    stale: a.stale || b.stale,
    complete: a.complete && b.complete,
  };
}

export class Http {
  readonly #url: string;
  readonly #options: ClientOptions;

  constructor(url: string, options: ClientOptions) {
    this.#url = url.replace(/\/+$/, "");
    this.#options = options;
  }

  /** Gives the body of any answer that is JSON and not a refusal, such as the 503 of `/health`. */
  async json<Body>(path: string, parameters: QueryParameters = {}, signal?: AbortSignal): Promise<Body> {
    const { token, fetch: send = fetch } = this.#options;
    const headers: Record<string, string> = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await send(this.#url + path + toQuery(parameters), { headers, signal });
    const { status } = response;
    if (!response.headers.get("Content-Type")?.includes("json")) {
      await response.body?.cancel();
      throw new TidemarkError({ code: "bad_answer", message: `${path} answered ${status}, and not in JSON.`, status });
    }
    const body = (await response.json()) as Body & { error?: { code: string; message: string }; ok?: boolean };
    if (response.ok || body.ok === false) return body;
    throw new TidemarkError({ code: "bad_answer", message: `${path} answered ${status}.`, ...body.error, status });
  }

  /** For a route that states its freshness. */
  async data<Body extends Answer>(path: string, parameters: QueryParameters, options: RequestOptions): Promise<Body> {
    const { maxLag = this.#options.maxLag, throwIfStale = this.#options.throwIfStale, signal } = options;
    const body = await this.json<Body>(path, { ...parameters, maxLag }, signal);
    if (throwIfStale && body.freshness) refuseIfStale(path, body.freshness);
    return body;
  }

  /** Follows `next` to the end, or to `limit` items. A page can be empty and still have a next. */
  async *pages<Body extends Page, Item>(listing: Listing<Body, Item>, options: ListOptions) {
    const { path, parameters, pageSize } = listing;
    let left = options.limit ?? Number.POSITIVE_INFINITY;
    let cursor: string | undefined;
    do {
      const page: Body = await this.data(path, { ...parameters, limit: Math.min(left, pageSize), cursor }, options);
      const items = listing.items(page);
      yield { page, items };
      left -= items.length;
      cursor = page.next ?? undefined;
    } while (cursor !== undefined && left > 0);
  }

  /** All the items, with what their pages say besides. */
  async collect<Body extends Page, Item>(listing: Listing<Body, Item>, options: ListOptions) {
    const read = [];
    for await (const one of this.pages(listing, options)) read.push(one);
    const pages = read.map(({ page }) => page) as [Body, ...Body[]];
    const archived = pages.findLast((page) => page.archived)?.archived;
    const answer: Answer = {
      freshness: pages.map(({ freshness }) => freshness).reduce(worstFreshness),
      ...(archived && { archived }),
      ...(pages[0].simulated && { simulated: true }),
    };
    return { items: read.flatMap(({ items }) => items), pages, answer };
  }
}
