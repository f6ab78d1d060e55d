import type { Health } from "../server/routes/health.ts";
import type { AnyConfig, SeriesId, SeriesOfSource, SourceId, TableName, TableRow } from "./config-types.ts";
import { TidemarkError } from "./error.ts";
import {
  type Answer,
  type ClientOptions,
  Http,
  type ListOptions,
  type Page,
  type QueryParameters,
  type RequestOptions,
} from "./http.ts";
import {
  type Point,
  pointListing,
  type QueryRow,
  queryListing,
  type SeriesInfo,
  type SeriesOptions,
  type Snapshot,
  snapshotWithBigints,
  type Time,
} from "./series.ts";
import { type SubscribeOptions, subscribe } from "./subscribe.ts";
import { type TableOptions, Tables } from "./tables.ts";
import { type StreamEvent, type Topic, type TypedUpdate, typedUpdates } from "./updates.ts";

/** Each method that lists follows the pages by itself, and gives the worst freshness of them all. */
export interface Client<Config extends AnyConfig = AnyConfig> {
  /** One series' points. */
  series<Id extends SeriesId<Config>>(
    id: Id,
    options?: SeriesOptions,
  ): Promise<Answer & { series: SeriesInfo<Id>; points: Point[] }>;

  /** Up to 50 series, side by side. */
  query<Id extends SeriesId<Config>>(
    ids: readonly Id[],
    options?: SeriesOptions,
  ): Promise<Answer & { series: SeriesInfo<Id>[]; rows: QueryRow<Id>[] }>;

  /** All of a source's sampled series at one block: by default the newest point's, and with `"latest"` the head. */
  snapshot<Id extends SourceId<Config>>(
    source: Id,
    options?: RequestOptions & { at?: Time },
  ): Promise<Snapshot<SeriesOfSource<Config, Id>>>;

  /** A table's rows. `block` is the one that they are as of, or null if they are of several blocks or sources. */
  table<Name extends TableName<Config>>(
    name: Name,
    options?: TableOptions<TableRow<Config, Name>>,
  ): Promise<Answer & { items: TableRow<Config, Name>[]; block: number | null }>;

  /**
   * The same rows one at a time, for a table that does not fit in memory. If `retain` has left some of them only in the
   * archive it throws the error `archived`, unless `skipArchived` is set.
   */
  rows<Name extends TableName<Config>>(
    name: Name,
    options?: TableOptions<TableRow<Config, Name>> & { skipArchived?: boolean },
  ): AsyncGenerator<TableRow<Config, Name>>;

  /** Follows a source's commits, with no event lost or repeated. It acknowledges, reconnects and resumes by itself. */
  subscribe<Id extends SourceId<Config>, Name extends Topic<Config, Id> = Topic<Config, Id>>(
    source: Id,
    options?: Pick<SubscribeOptions, "cursor" | "signal"> & { topics?: readonly Name[]; throwIfStale?: boolean },
  ): AsyncGenerator<TypedUpdate<StreamEvent<Config, Id, Name>>>;

  /** The answer of `/health`, also when that is a 503. */
  health(options?: { signal?: AbortSignal }): Promise<Health>;

  /** Any other route, such as a preset's or your own. */
  get<Body>(path: string, parameters?: QueryParameters, options?: RequestOptions): Promise<Body & Answer>;

  /** Any other route that answers `{items, next}`. */
  list<Item>(path: string, parameters?: QueryParameters, options?: ListOptions): Promise<Answer & { items: Item[] }>;
}

/**
 * Reads the Worker at `url`. Given the config's type, it knows the series' ids, the tables and their rows.
 *
 * @example
 * import type config from "./tidemark.config.ts";
 *
 * const client = createClient<typeof config>("http://localhost:8787", { throwIfStale: true });
 * const { items } = await client.table("account", { order: "-balance", limit: 10 });
 */
export function createClient<Config extends AnyConfig = AnyConfig>(
  url: string,
  defaults: ClientOptions = {},
): Client<Config> {
  const http = new Http(url, defaults);
  const tables = new Tables(http);

  const client = {
    async series(id: string, options: SeriesOptions = {}) {
      const { items, pages, answer } = await http.collect(pointListing(id, options), options);
      return { series: pages[0].series, points: items, ...answer };
    },

    async query(ids: readonly string[], options: SeriesOptions = {}) {
      const { items, pages, answer } = await http.collect(queryListing(ids, options), options);
      return { series: pages[0].series, rows: items, ...answer };
    },

    async snapshot(source: string, options: RequestOptions & { at?: Time } = {}) {
      const path = `/v1/snapshots/${encodeURIComponent(source)}`;
      return snapshotWithBigints(await http.data(path, { at: options.at }, options));
    },

    async table(name: string, options: TableOptions = {}) {
      const { items, pages, answer } = await http.collect(await tables.listing(name, options), options);
      const { block } = pages[0];
      return { items, block: pages.every((page) => page.block === block) ? block : null, ...answer };
    },

    async *rows(name: string, options: TableOptions & { skipArchived?: boolean } = {}) {
      for await (const { page, items } of http.pages(await tables.listing(name, options), options)) {
        const [archived] = page.archived ?? [];
        if (archived && !options.skipArchived) {
          const message = `The rows of ${name} up to ${archived.through} are only in the archive. Set skipArchived to read the rest.`;
          throw new TidemarkError({ code: "archived", message });
        }
        yield* items;
      }
    },

    async *subscribe(source: string, options: Omit<SubscribeOptions, "source"> & { throwIfStale?: boolean } = {}) {
      const { throwIfStale = defaults.throwIfStale ?? false } = options;
      await tables.describe(options.signal);
      yield* typedUpdates(subscribe(url, { ...defaults, ...options, source }), tables, throwIfStale);
    },

    health: ({ signal }: RequestOptions = {}) => http.json("/health", {}, signal),

    get: (path: string, parameters = {}, options = {}) => http.data(path, parameters, options),

    async list(path: string, parameters = {}, options = {}) {
      const listing = { path, parameters, pageSize: 1_000, items: (page: Page & { items: unknown[] }) => page.items };
      const { items, answer } = await http.collect(listing, options);
      return { items, ...answer };
    },
  };
  return client as unknown as Client<Config>;
}
