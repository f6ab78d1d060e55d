import { getTableName } from "drizzle-orm";
import { storeFailure } from "../errors.ts";
import { schemaVersion } from "../schema.ts";
import { quote } from "../statements.ts";
import type { Cells } from "../store.ts";
import type { Connections, Outcome } from "./connections.ts";
import { literal } from "./values.ts";

/** Hyperdrive's limit. A server that is silent for longer has most likely gone. */
const TIMEOUT_MS = 60_000;

/** An index on a large table takes a while. An alarm ends after 15 minutes. */
const CHANGE_TIMEOUT_MS = 14 * 60_000;

/** Every reader queues behind a change that waits for a lock, so the change gives way, and is tried again later. */
const LOCK_TIMEOUT = "SET LOCAL lock_timeout = '3s'";

/**
 * Every transaction first locks this table, and one that changes tables locks out the others. A snapshot is taken only
 * after that, so it never meets a table that is newer than itself, which would seem empty.
 * @see https://www.postgresql.org/docs/current/mvcc-caveats.html
 */
const lock = (mode: string): string => `LOCK TABLE ${quote(getTableName(schemaVersion))} IN ${mode} MODE`;

/** Values are read and printed alike on every server, and no time goes into compiling short queries. */
const SETTINGS = Object.entries({ extra_float_digits: "3", bytea_output: "hex", array_nulls: "on", jit: "off" }).map(
  ([name, value]) => `set_config('${name}', '${value}', true)`,
);

/** The kinds of transaction that the store runs, in one schema. */
export class Transactions {
  readonly #connections: Connections;
  readonly #schema: string;
  /** The reads that wait for a connection. */
  #pendingReads: { statements: string[]; outcomes: Promise<Outcome[]> } | undefined;

  constructor(connections: Connections, schema: string) {
    this.#connections = connections;
    this.#schema = schema;
  }

  /** Reads that are asked for together share a round trip, as a route's own does with the check of the schema. */
  async read(statements: readonly string[]): Promise<Cells[]> {
    this.#pendingReads ??= this.#beginReads();
    const { statements: all, outcomes } = this.#pendingReads;
    const start = all.length;
    all.push(...statements);
    const own = await outcomes.then(
      (some) => some.slice(start, start + statements.length),
      (error) => {
        if (all.length === statements.length || storeFailure(error) === "transient") throw error;
        // The fault may lie in another's statement.
        return this.#snapshot(() => statements);
      },
    );
    return own.map(({ rows }) => rows);
  }

  /** Writes rows. With a fence that is repeatable, since it cannot then take effect twice. */
  write(statements: readonly string[], isRepeatable: boolean): Promise<Outcome[]> {
    return this.#run("ISOLATION LEVEL READ COMMITTED", [lock("ACCESS SHARE")], () => statements, isRepeatable);
  }

  /** Changes tables, while nothing else of the store's runs. */
  change(statements: readonly string[]): Promise<Outcome[]> {
    const opening = [LOCK_TIMEOUT, lock("ACCESS EXCLUSIVE")];
    return this.#run("ISOLATION LEVEL READ COMMITTED", opening, () => statements, false, CHANGE_TIMEOUT_MS);
  }

  /** For a schema that has no table to lock yet. */
  create(statements: readonly string[]): Promise<Outcome[]> {
    return this.#run("ISOLATION LEVEL READ COMMITTED", [], () => statements, false);
  }

  #beginReads() {
    const statements: string[] = [];
    const close = () => {
      if (this.#pendingReads?.statements === statements) this.#pendingReads = undefined;
      return statements;
    };
    return { statements, outcomes: this.#snapshot(close).finally(close) };
  }

  #snapshot(statements: () => readonly string[]): Promise<Outcome[]> {
    return this.#run("ISOLATION LEVEL REPEATABLE READ READ ONLY", [lock("ACCESS SHARE")], statements, true);
  }

  async #run(
    mode: string,
    locks: readonly string[],
    statements: () => readonly string[],
    isRepeatable: boolean,
    timeoutMs = TIMEOUT_MS,
  ): Promise<Outcome[]> {
    const opening = [
      `SET LOCAL search_path = ${quote(this.#schema)}`,
      ...locks,
      // Hyperdrive caches no query that names `now()`, and no cache can have seen this text before.
      // https://developers.cloudflare.com/hyperdrive/concepts/query-caching/
      `SELECT ${SETTINGS}, now(), ${literal(crypto.randomUUID())}`,
    ];
    const all = () => [...opening, ...statements()];
    return (await this.#connections.run({ mode, statements: all, isRepeatable, timeoutMs })).slice(opening.length);
  }
}
