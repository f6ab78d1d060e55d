import { messageOf, SchemaBehindError } from "../core/errors.ts";
import { createLogger, type Logger } from "../core/log.ts";
import { isSecretName, type Redact, redactor, splitList } from "../core/secrets.ts";
import { readSettings, type Settings, textVariables } from "../core/settings.ts";
import { nowSeconds } from "../core/time.ts";
import { d1Store } from "../store/d1/store.ts";
import { type Database, openDatabase } from "../store/database.ts";
import { loadAllProgress, loadProgress } from "../store/progress.ts";
import type { Store, StoreOptions } from "../store/store.ts";
import type { CoordinatorBase } from "./coordinator.ts";
import type { Source } from "./source.ts";
import type { SourceObjectBase } from "./source-object.ts";
import { SourceView } from "./source-view.ts";

export interface Env {
  /** Optional, because the published files are served without it. */
  DB?: D1Database;
  FILES: R2Bucket;
  SOURCES: DurableObjectNamespace<SourceObjectBase>;
  COORDINATOR: DurableObjectNamespace<CoordinatorBase>;
  [variable: string]: unknown;
}

/** The configured sources together with one Worker's bindings and variables. */
export class Runtime {
  readonly env: Env;
  readonly sources: readonly Source[];
  /** As of the last read through `withSchema`. */
  databaseBytes = 0;
  databaseRegion: string | undefined;
  /** Set for a caller who may spend no calls to objects on a better diagnosis. */
  frugal = false;
  #redactor: Redact | undefined;
  #settings: Settings | undefined;
  readonly #storeOptions: StoreOptions;
  #store: Store | undefined;
  #db: Database | undefined;

  constructor(sources: readonly Source[], env: Env, storeOptions: StoreOptions = {}) {
    this.#storeOptions = storeOptions;
    this.env = env;
    this.sources = sources;
  }

  /** Made on first use, since most requests have nothing to redact. */
  readonly redact: Redact = (text) => {
    this.#redactor ??= redactor(this.#secrets());
    return this.#redactor(text);
  };

  #secrets(): string[] {
    const endpoints = new Set(this.sources.flatMap((source) => source.endpointVariables));
    const secret = Object.entries(textVariables(this.env)).filter(
      ([name]) => endpoints.has(name) || isSecretName(name),
    );
    return secret.flatMap(([, value]) => splitList(value));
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

  /** Set, to something random, for a Worker that is started for one command: it does only what it is then asked. */
  get onDemand(): string | null {
    return typeof this.env.ON_DEMAND === "string" ? this.env.ON_DEMAND : null;
  }

  get store(): Store {
    this.#store ??= d1Store(this.env.DB, this.#storeOptions);
    return this.#store;
  }

  get db(): Database {
    this.#db ??= openDatabase(this.store);
    return this.#db;
  }

  get coordinator(): DurableObjectStub<CoordinatorBase> {
    return this.env.COORDINATOR.getByName("coordinator");
  }

  objectOf(source: Source): DurableObjectStub<SourceObjectBase> {
    return this.env.SOURCES.getByName(source.id);
  }

  /** An error as it may be stored or shown. */
  describe(error: unknown): string {
    return this.redact(messageOf(error)).slice(0, 1_000);
  }

  /** Runs a read against a database that has every migration. Checked each time: a restore can take one away. */
  async withSchema<T>(read: (db: Database) => Promise<T>): Promise<T> {
    // The read almost always stands, so it does not wait for the check.
    const early = read(this.db);
    early.catch(() => {});
    const { pending, bytes, region } = await this.store.inspect();
    this.databaseBytes = bytes;
    this.databaseRegion = region;
    if (pending.length === 0) return early;
    if (!this.settings.SELF_MIGRATE) throw new SchemaBehindError(pending);
    await this.coordinator.migrate();
    return read(this.db);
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
