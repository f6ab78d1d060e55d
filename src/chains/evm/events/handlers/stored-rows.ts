// The handlers' rows, on the row cache. Handlers ask for one row at a time, so most of this is about fetching a row
// before it is asked for. In order of preference: by keys that are predicted from the events, as a whole small table,
// or by keys that a trial run of the handlers shows.

import { sql } from "drizzle-orm";
import { readAll } from "../../../../store/database.ts";
import type { CachedTable, RowCache } from "../../../../store/row-cache.ts";
import type { Row, Table } from "../../../../store/table.ts";
import { storedTable } from "../../../../store/user-tables/table.ts";
import type { Subscription } from "../model.ts";
import type { EvmEvent } from "../types.ts";
import type { Rows } from "./db.ts";
import type { Delivery } from "./deliveries.ts";
import { MemoryRows } from "./memory-rows.ts";
import type { RowHistory } from "./row-history.ts";
import type { RowRules } from "./row-rules.ts";
import { learnText, type Pattern, withPattern } from "./template.ts";

interface KeyPattern extends Pattern {
  rules: RowRules;
  /** Throws for an event that it does not suit. */
  key(event: EvmEvent): Row;
}

/** What outlasts a batch. */
export interface RowMemory {
  patterns: Map<Subscription, Map<RowRules, KeyPattern[]>>;
  /** Tables that have been found too large to load whole. */
  large: Set<RowRules>;
}

/** What the rows need of the batch that they are for. */
export interface RowsBatch {
  readonly history: RowHistory;
  /** Many of the deliveries, from the one under way on. */
  upcoming(): readonly Delivery[];
  /** Runs their handlers on these rows, and drops whatever goes wrong. */
  trialRun(rows: Rows): Promise<void>;
  /** Runs the queries if the step can afford them. If not, or if they fail, the handler never goes on. */
  query(work: () => Promise<void>): Promise<void>;
}

const MAX_PATTERNS = 8;
const SMALL_TABLE_ROWS = 2_000;
/** With fewer events to come, a few more round trips cost less than a whole table or a trial run does. */
const MIN_EVENTS_TO_COME = 8;
/** With this many to come, the source is catching up, and a look at each table saves many lookups. */
const MANY_EVENTS = 500;
/** A handler may well have two keys for a table, as a transfer has, and each costs one miss to learn. */
const MISSES_TO_LEARN = 2;
/** Each trial run finds the keys that the rows of the one before it lead to. */
const MAX_TRIAL_RUNS = 6;
const MAX_TRIAL_READS = 50_000;

const FROM_TEXT: Record<string, (text: string) => unknown> = {
  bigint: BigInt,
  number: Number,
  boolean: (text) => text === "true",
};

function learn(rules: RowRules, example: EvmEvent, given: Row): KeyPattern {
  const fields = rules.keyFields.map((field) => {
    const value = given[field];
    return { field, make: learnText(example, String(value)), convert: FROM_TEXT[typeof value] ?? String };
  });
  function key(event: EvmEvent): Row {
    const row: Row = {};
    for (const { field, make, convert } of fields) row[field] = convert(make(event));
    return rules.key(row);
  }
  return { rules, example, key, describe: (event) => String(fields.map(({ make }) => make(event))) };
}

export class StoredRows implements Rows {
  readonly rules: (table: Table) => RowRules;
  readonly #cache: RowCache;
  readonly #source: string;
  readonly #memory: RowMemory;
  readonly #batch: RowsBatch;
  readonly #tables = new Map<RowRules, CachedTable>();
  /** What the block under way has replaced, oldest first. */
  #replaced: { rules: RowRules; key: Row; before: Row | undefined }[] = [];
  /** Of the part under way: the patterns whose keys have been fetched, and the misses that they left. */
  readonly #applied = new Set<KeyPattern>();
  readonly #misses = new Map<string, number>();
  #trialRuns = 0;
  /** How much of `#replaced` was there before the handler under way began. */
  #replacedEarlier = 0;

  constructor(cache: RowCache, source: string, rules: Rows["rules"], memory: RowMemory, batch: RowsBatch) {
    this.rules = rules;
    this.#cache = cache;
    this.#source = source;
    this.#memory = memory;
    this.#batch = batch;
  }

  /** Further events have been decoded. */
  beginPart(): void {
    this.#applied.clear();
    this.#misses.clear();
    this.#trialRuns = 0;
  }

  beginEvent(isNewBlock: boolean): void {
    if (isNewBlock) this.#replaced = [];
    this.#replacedEarlier = this.#replaced.length;
  }

  /** Takes back what the block under way has written. */
  undoBlock(): void {
    for (const { rules, key, before } of this.#replaced.reverse()) {
      if (before) this.#cached(rules).put(before);
      else this.#cached(rules).delete(key);
    }
  }

  fetch(rules: RowRules, keys: readonly Row[]): Promise<void> | undefined {
    const cached = this.#cached(rules);
    for (const key of keys) if (!cached.has(key)) return this.#batch.query(() => this.#load(rules, keys, key));
    return undefined;
  }

  get(rules: RowRules, key: Row): Row | undefined {
    return this.#cached(rules).get(key);
  }

  missed(rules: RowRules, key: Row): void {
    this.#batch.history.missed(rules, key);
  }

  set(rules: RowRules, key: Row, row: Row | undefined, before: Row | undefined): void {
    const cached = this.#cached(rules);
    this.#replaced.push({ rules, key, before });
    this.#batch.history.changed(rules, key, before);
    if (row) cached.put(row);
    else cached.delete(key);
  }

  #cached(rules: RowRules): CachedTable {
    let cached = this.#tables.get(rules);
    if (!cached) {
      cached = this.#cache.table<Table>(storedTable(rules.table, this.#source));
      cached.trustRows();
      this.#tables.set(rules, cached);
    }
    return cached;
  }

  async #load(rules: RowRules, keys: readonly Row[], missed: Row): Promise<void> {
    const upcoming = this.#batch.upcoming();
    const cached = this.#cached(rules);
    const { subscription, event } = upcoming[0] as Delivery;
    const byTable = this.#memory.patterns.get(subscription) ?? new Map<RowRules, KeyPattern[]>();
    const patterns = byTable.get(rules) ?? [];
    const learned = learn(rules, event, missed);

    if (!patterns.some(({ describe }) => describe(event) === learned.describe(event))) {
      this.#memory.patterns.set(subscription, byTable.set(rules, withPattern(patterns, learned, MAX_PATTERNS)));
      const kind = `${subscription.name} ${rules.name}`;
      const misses = (this.#misses.get(kind) ?? 0) + 1;
      this.#misses.set(kind, misses);
      if (misses > (upcoming.length > MIN_EVENTS_TO_COME ? MISSES_TO_LEARN : MIN_EVENTS_TO_COME)) {
        const [isSmall] = await this.#wantIfSmall([rules]);
        if (!isSmall && misses > MISSES_TO_LEARN + 1 && this.#trialRuns < MAX_TRIAL_RUNS) await this.#trialRun();
      }
    }
    if (upcoming.length >= MANY_EVENTS) await this.#prefetchTables();
    for (const key of keys) cached.want(key);
    this.#wantPredicted(upcoming);
    await this.#cache.load();
  }

  #wantPredicted(upcoming: readonly Delivery[]): void {
    for (const [subscription, byTable] of this.#memory.patterns) {
      const fresh = [...byTable.values()]
        .flat()
        .filter((pattern) => !this.#applied.has(pattern) && !this.#cached(pattern.rules).isWhole);
      const deliveries = fresh.length > 0 ? upcoming.filter((one) => one.subscription === subscription) : [];
      for (const pattern of fresh) {
        this.#applied.add(pattern);
        const cached = this.#cached(pattern.rules);
        for (const { event } of deliveries) {
          try {
            cached.want(pattern.key(event));
          } catch {
            // What it made of this event is no key, so no handler can ask for it.
          }
        }
      }
    }
  }

  /** Once a step for each table. Rows with JSON are not kept from one commit to the next, and may be of any size. */
  async #prefetchTables(): Promise<void> {
    const used = [...this.#memory.patterns.values()].flatMap((byTable) => [...byTable.keys()]);
    const unseen = used.filter((rules) => this.#cached(rules).wantHighest());
    await this.#wantIfSmall(unseen.filter(({ hasJson }) => !hasJson));
  }

  /** Gives those of the tables that are to be loaded whole. */
  async #wantIfSmall(tables: readonly RowRules[]): Promise<RowRules[]> {
    const { db } = this.#cache;
    const { large } = this.#memory;
    const unknown = tables.filter((rules) => !large.has(rules));
    const rowBeyond = (rules: RowRules) =>
      db.select({ one: sql`1` }).from(this.#cached(rules).table).limit(1).offset(SMALL_TABLE_ROWS);
    const found = await readAll(db, unknown.map(rowBeyond));
    for (const [index, rules] of unknown.entries()) {
      if (found[index]?.length) large.add(rules);
      else this.#cached(rules).wantAll();
    }
    return unknown.filter((rules) => !large.has(rules));
  }

  /** A row that is not at hand is noted as wanted, and shown to the trial run as absent. */
  #trialRun(): Promise<void> {
    this.#trialRuns += 1;
    let reads = 0;
    const beneath = (rules: RowRules, key: Row) => {
      // A handler that searches until it finds a row would never end.
      if (++reads > MAX_TRIAL_READS) throw new Error("The trial run has read enough.");
      const cached = this.#cached(rules);
      cached.want(rules.key(key));
      return cached.has(key) ? cached.get(key) : undefined;
    };
    const rows = Object.assign(new MemoryRows(this.rules, beneath), { isTrial: true });
    // The handler under way starts again, on the rows as it found them.
    for (const { rules, key, before } of this.#replaced.slice(this.#replacedEarlier).reverse())
      rows.set(rules, key, before);
    return this.#batch.trialRun(rows);
  }
}
