import { withTimeout } from "es-toolkit";
import { ConfigError, messageOf, SchemaBehindError } from "../core/errors.ts";
import { createLogger, type Logger } from "../core/log.ts";
import { isSecretName, type Redact, redactor, splitList } from "../core/secrets.ts";
import { locationHint, readFlag, readSettings, type Settings, textVariables } from "../core/settings.ts";
import { nowSeconds } from "../core/time.ts";
import type { SchemaOptions } from "../store/apply-schema.ts";
import { type Database, openDatabase, type Reader } from "../store/database.ts";
import { fingerprint } from "../store/declared.ts";
import { storeFailure } from "../store/errors.ts";
import { storeLimits } from "../store/limits.ts";
import { openStore, type StoreBindings } from "../store/open.ts";
import { loadAllProgress, loadProgress } from "../store/progress.ts";
import type { Inspection, Store, StoreDefinition, StoreLimits, StoreOptions } from "../store/store.ts";
import type { CoordinatorApi, HubApi, SourceObjectApi } from "./objects.ts";
import type { Source } from "./source.ts";
import { SourceView } from "./source-view.ts";

export interface Env extends StoreBindings {
  FILES: R2Bucket;
  SOURCES: DurableObjectNamespace<SourceObjectApi>;
  COORDINATOR: DurableObjectNamespace<CoordinatorApi>;
  STREAM: DurableObjectNamespace<HubApi>;
  /** Only where the command line runs the Worker. It answers with what is wrong with the disk, or with nothing. */
  DISK_CHECK?: Pick<Fetcher, "fetch">;
  [variable: string]: unknown;
}

/** Where the database said that it runs, by the `env` that all of an isolate's requests share. */
const databaseRegions = new WeakMap<Env, string | undefined>();

const LOCATE_TIMEOUT_MS = 2_000;

/** What the runtime needs of a config. */
export interface RuntimeConfig {
  readonly sources: readonly Source[];
  /** Where everything is kept, such as `postgres({ … })` of `tidemark/postgres`. By default in D1. */
  readonly store?: StoreDefinition;
}

/** The configured sources together with one Worker's bindings and variables. */
export class Runtime {
  readonly config: RuntimeConfig;
  readonly env: Env;
  readonly sources: readonly Source[];
  /** As of the last read through `withSchema`. */
  databaseBytes = 0;
  /** Health asks a stale source's object for the cause. False for a caller whose rate limit leaves no room for that. */
  mayCallObjects = true;
  #redactor: Redact | undefined;
  #settings: Settings | undefined;
  readonly #storeOptions: StoreOptions;
  #store: Store | undefined;
  #db: Database | undefined;

  constructor(config: RuntimeConfig, env: Env, storeOptions: StoreOptions = {}) {
    this.#storeOptions = storeOptions;
    this.env = env;
    this.config = config;
    this.sources = config.sources;
  }

  /** Made on first use, since most requests have nothing to redact. */
  readonly redact: Redact = (text) => {
    this.#redactor ??= redactor(
      this.#secrets(),
      this.sources.map(({ id }) => id),
    );
    return this.#redactor(text);
  };

  #secrets(): string[] {
    const endpoints = new Set(this.sources.flatMap((source) => source.endpointVariables));
    const secret = Object.entries(textVariables(this.env)).filter(
      ([name]) => endpoints.has(name) || isSecretName(name),
    );
    return [...secret.flatMap(([, value]) => splitList(value)), ...(this.config.store?.secrets(this.env) ?? [])];
  }

  /** Read on first use, so that a bad setting fails only what depends on it. */
  get settings(): Settings {
    this.#settings ??= readSettings(this.env);
    return this.#settings;
  }

  /** Works with bad settings too, since those need reporting most. */
  get log(): Logger {
    try {
      return createLogger(this.settings, this.redact);
    } catch {
      return createLogger(readSettings({}), this.redact);
    }
  }

  /** A local simulation ignores the config's store, since made-up data must not reach a database that outlives it. */
  get #chosenStore(): StoreDefinition | undefined {
    return this.env.SELF_HOSTED && readFlag(this.env.SIMULATED) ? undefined : this.config.store;
  }

  get store(): Store {
    this.#store ??= openStore(this.#chosenStore, this.env, this.#storeOptions);
    return this.#store;
  }

  get storeLimits(): StoreLimits {
    return storeLimits(this.settings.CLOUDFLARE_PLAN, this.#chosenStore);
  }

  /** Closes the store's connections, as when a request ends. Those that are left idle close within seconds anyway. */
  release(): void {
    this.#store?.release?.();
  }

  get db(): Database {
    this.#db ??= openDatabase(this.store);
    return this.#db;
  }

  /**
   * Puts a new Durable Object near the database, which every step queries. An object never moves once it exists.
   * @see https://developers.cloudflare.com/durable-objects/reference/data-location
   */
  get placement(): DurableObjectNamespaceGetDurableObjectOptions {
    const hint = (place: unknown) => locationHint.safeParse(String(place).trim()).data;
    return { locationHint: hint(this.env.LOCATION_HINT) ?? hint(databaseRegions.get(this.env)) };
  }

  /** Finds the database's region for `placement`, once in an isolate. Call it before using objects without a read. */
  async locateDatabase(): Promise<void> {
    if (databaseRegions.has(this.env) || this.placement.locationHint) return;
    try {
      databaseRegions.set(this.env, (await withTimeout(() => this.store.inspect(), LOCATE_TIMEOUT_MS)).region);
    } catch {
      // Objects must be reachable while the database is not. `/health` reports the failure.
    }
  }

  get coordinator(): DurableObjectStub<CoordinatorApi> {
    return this.env.COORDINATOR.getByName("coordinator", this.placement);
  }

  objectOf(source: Pick<Source, "id">): DurableObjectStub<SourceObjectApi> {
    return this.env.SOURCES.getByName(source.id, this.placement);
  }

  hub(audience: string): DurableObjectStub<HubApi> {
    return this.env.STREAM.getByName(audience, this.placement);
  }

  /** An error as it may be stored or shown. */
  describe(error: unknown): string {
    return this.redact(messageOf(error)).slice(0, 1_000);
  }

  /** Runs a read against a database that fits the config. Checked each time, since a restore can undo that. */
  async withSchema<T>(read: (db: Database, reader: Reader) => Promise<T>): Promise<T> {
    const { store } = this;
    let inspection: Inspection | undefined;
    const onInspection = (found: Inspection) => {
      inspection ??= found;
    };
    // The schema almost always fits, so the read is made at once, and the check shares its round trip.
    const reader: Reader = { dialect: store.dialect, read: (queries) => store.read(queries, onInspection) };
    const early = read(openDatabase(reader), reader);
    const failure = await early.then(() => undefined, storeFailure);
    if (!(await this.hasSchema(inspection))) await this.migrate({ trustFingerprint: true });
    // Another caller may have made the tables between the read and the check.
    else if (failure !== "schema") return early;
    return read(this.db, store);
  }

  /** Whether the database was last made to fit this very config. Throws if it lacks a file that we may not apply. */
  async hasSchema(inspection?: Inspection): Promise<boolean> {
    const stored = inspection ?? (await this.store.inspect());
    this.databaseBytes = stored.bytes;
    databaseRegions.set(this.env, stored.region);
    if (stored.pending.length > 0 && !this.settings.SELF_MIGRATE) throw new SchemaBehindError(stored.pending);
    return stored.fingerprint === (await fingerprint(this.sources));
  }

  /** Has the coordinator make the database fit the config. Gives the migration files that it applied. */
  async migrate(options: SchemaOptions = {}): Promise<string[]> {
    try {
      return [...(await this.coordinator.migrate(options))];
    } catch (error) {
      // An error from another object keeps its name, but not its class.
      throw error instanceof Error && error.name === "ConfigError" ? new ConfigError(error.message) : error;
    }
  }

  async view<State>(source: Source<State>): Promise<SourceView<State>> {
    const progress = await this.withSchema((db) => loadProgress(db, source.id));
    return new SourceView(source, progress, this.env, this.settings, nowSeconds());
  }

  async views(): Promise<SourceView[]> {
    const rows = await this.withSchema(loadAllProgress);
    const now = nowSeconds();
    return this.sources.map((source) => new SourceView(source, rows.get(source.id), this.env, this.settings, now));
  }
}
