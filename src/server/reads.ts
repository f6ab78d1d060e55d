import { getTableName, getViewName } from "drizzle-orm";
import { once, uniq } from "es-toolkit";
import { ConfigError } from "../core/errors.ts";
import { type Mark, worstMark } from "../core/freshness.ts";
import type { Range } from "../core/ranges.ts";
import { nowSeconds } from "../core/time.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Source } from "../runtime/source.ts";
import { SourceView } from "../runtime/source-view.ts";
import { type Database, inList, openDatabase } from "../store/database.ts";
import { observations } from "../store/grid.ts";
import { unpackState } from "../store/large-state.ts";
import { progress } from "../store/schema.ts";
import type { Cells, Query } from "../store/store.ts";
import { asPart, type Table } from "../store/table.ts";
import { ColumnReader } from "../sync/grid/segments/column-reader.ts";
import type { AnySeries } from "../sync/series/model.ts";
import { SeriesReader } from "../sync/series/reader.ts";
import { isStream } from "../sync/stream/define.ts";
import { READ_TOKENS, unauthorized } from "./auth.ts";
import { ApiError } from "./errors.ts";
import { PrunedReads } from "./pruned.ts";
import { refusingRoundedSums } from "./tables/exact-sum.ts";
import { keepingOrder, selectingSource } from "./tables/own-routes.ts";

/** The words that may name a table: those after the first FROM, but for columns as Drizzle writes them. */
function possibleTableNames({ sql }: Query): string[] {
  const text = sql.toLowerCase();
  const afterFrom = text.slice(Math.max(0, text.search(/\bfrom\b/)));
  // A quoted name can have a hyphen.
  const words = afterFrom.replace(/"\."[^"]+"/g, '"').match(/[\w-]+/g) ?? [];
  return words.flatMap((word) => [word, ...word.split("-")]);
}

/** In lower case, as are the names that are found in a query. */
const tableNames = (table: Table): string[] =>
  [getTableName(table), asPart(table)?.view ?? []].flat().map((name) => name.toLowerCase());

function readableNames({ tables, kind }: Source): string[] {
  return [...tables.flatMap(tableNames), ...(kind === "grid" ? [getViewName(observations)] : [])];
}

export function refuseIfPartial({ syncStatus: { partial } }: SourceView): void {
  if (partial) throw new ApiError(503, "rebuilding", `${partial} Nothing is served until the tables are whole again.`);
}

export interface EncodedBody {
  bytes: Uint8Array;
  hash: string;
}

/**
 * How one request reads stored data. Each read notes the mark of what it read, from which the freshness middleware
 * states the answer's freshness, and refuses a private source's data to a request without a token.
 */
export class Reads {
  /** The answer holds a private source's data. */
  isPrivate = false;
  /** The body is a published file, which has its freshness in it already. */
  isFile = false;
  /** The body, if the route has encoded and hashed it already. */
  encoded: EncodedBody | undefined;
  readonly pruned = new PrunedReads();
  readonly #runtime: Runtime;
  readonly #hasToken: boolean;
  /** By what was read. They are functions, so that a source's whole mark is not worked out if `setMark` replaces it. */
  readonly #marks = new Map<object, () => Mark>();

  constructor(runtime: Runtime, hasToken: boolean) {
    this.#runtime = runtime;
    this.#hasToken = hasToken;
  }

  /** The worst mark of all that was read, or undefined if nothing was. */
  get mark(): Mark | undefined {
    if (this.#marks.size === 0) return undefined;
    const mark = worstMark([...this.#marks.values()].map((one) => one()));
    return this.pruned.notice ? { ...mark, complete: false } : mark;
  }

  /** Notes the mark of something that was read. For a view, it replaces the mark of the whole source. */
  setMark(subject: object, mark: Mark): void {
    this.#marks.set(subject, () => mark);
  }

  /** Every source's progress. That is public for private sources too, since it holds only positions and counts. */
  async views(): Promise<SourceView[]> {
    return (await this.#runtime.views()).map((view) => this.#note(view));
  }

  /** One source's progress, for a route that goes on to read the rows which it accounts for. */
  async view(source: Source): Promise<SourceView> {
    this.#authorize([source]);
    return this.#note(await this.#runtime.view(source));
  }

  /** A reader of these series. The answer gets their freshness, in which `complete` speaks of `times`. */
  async series(series: readonly AnySeries[], times?: Range): Promise<SeriesReader> {
    const sources = uniq(series.flatMap((one) => one.sources));
    this.#authorize(sources);
    const runtime = this.#runtime;
    const [only] = sources;
    const views = only && sources.length === 1 ? [await runtime.view(only)] : await runtime.views();
    const reader = new SeriesReader(runtime, views, new ColumnReader(runtime.env.FILES));
    for (const one of series) this.setMark({}, reader.mark(one, times));
    return reader;
  }

  /** Runs one query or batch on the same snapshot as the sources' progress, so that the mark is that of its rows. */
  async snapshot<Result>(source: Source | readonly Source[], read: (db: Database) => PromiseLike<Result>) {
    let views: SourceView[] = [];
    const db = this.#open(async (queries) => {
      const snapshot = await this.#readWithProgress([source].flat(), queries);
      views = snapshot.views;
      return snapshot.results;
    });
    const result = await read(db);
    return { result, views, view: views[0] as SourceView };
  }

  /** A handle that finds the sources of each query by the tables that it names. With none, all public sources count. */
  database(): Database {
    const { sources } = this.#runtime;
    const read = async (queries: readonly Query[]) => {
      const named = new Set(queries.flatMap(possibleTableNames));
      const owners = sources.filter((source) => readableNames(source).some((name) => named.has(name)));
      const counted = owners.length > 0 ? owners : sources.filter((source) => !source.private);
      const { views, results } = await this.#readWithProgress(counted, keepingOrder(queries, named, owners));
      for (const view of views) {
        if (view.source.derivedTables?.flatMap(tableNames).some((name) => named.has(name))) refuseIfPartial(view);
        const namesLog = isStream(view.source) && named.has(getTableName(view.source.logTable).toLowerCase());
        if (namesLog && view.syncStatus.coverage.pruned?.length) {
          this.setMark(view.source, { ...view.mark(), complete: false });
        }
      }
      return results;
    };
    // Opened at its first use, since the published files are served with no database bound.
    const open = once(() => {
      const db = selectingSource(this.#open(read), sources);
      return this.#runtime.config.store ? db : refusingRoundedSums(db);
    });
    return new Proxy({} as Database, { get: (_, name) => Reflect.get(open(), name) });
  }

  #open(read: (queries: readonly Query[]) => Promise<Cells[]>): Database {
    return openDatabase({ dialect: this.#runtime.store.dialect, read });
  }

  async #readWithProgress(sources: readonly Source[], queries: readonly Query[]) {
    this.#authorize(sources);
    const runtime = this.#runtime;
    const ids = sources.map(({ id }) => id);
    const { rows, results } = await runtime.withSchema(async (_, reader) => {
      let results: Cells[] = [];
      // The caller's queries go in one batch with the query for the progress rows, so that all see one snapshot.
      const db = this.#open(async (own) => {
        results = await reader.read([...own, ...queries]);
        return results.splice(0, own.length);
      });
      const rows = await db.select().from(progress).where(inList(progress.source, ids));
      return { rows: await Promise.all(rows.map(unpackState)), results };
    });

    const views = sources.map((source) => {
      const stored = rows.find((row) => row.source === source.id);
      const view = new SourceView(source, stored, runtime.env, runtime.settings, nowSeconds());
      // The rows are those of another network, or of another version of the source.
      if (view.conflict) throw new ConfigError(view.conflict);
      return this.#note(view);
    });
    const pruned = views.flatMap(({ syncStatus }) => syncStatus.prunedTables ?? []);
    const named = pruned.length > 0 ? queries.flatMap(possibleTableNames) : [];
    this.pruned.add(pruned.filter(({ sqlNames }) => sqlNames.some((name) => named.includes(name.toLowerCase()))));
    return { views, results };
  }

  #authorize(sources: readonly Source[]): void {
    if (!sources.some((source) => source.private)) return;
    if (!this.#hasToken) throw unauthorized(this.#runtime.env, READ_TOKENS);
    this.isPrivate = true;
  }

  #note(view: SourceView): SourceView {
    this.#marks.set(view, () => view.mark());
    return view;
  }
}
