import { delay, withTimeout } from "es-toolkit";
import pg from "pg";
import type { Redact } from "../../core/secrets.ts";
import { storeFailure } from "../errors.ts";
import type { Cells } from "../store.ts";
import { codeOf, toStoreError } from "./errors.ts";
import { cellReader } from "./values.ts";

export interface Outcome {
  rows: Cells;
  rowsWritten: number;
}

export interface Transaction {
  /** What follows `BEGIN`. */
  mode: string;
  /** Asked for once there is a connection. */
  statements(): readonly string[];
  /** It does no harm to send it again when its outcome is unknown. */
  isRepeatable: boolean;
  timeoutMs: number;
}

/** So that a step can read while its last commit is under way. */
const MAX_CONNECTIONS = 2;

/** Long enough for an object to keep its connection from one step to the next while it has work. */
const IDLE_MS = 3_000;

const CONNECT_TIMEOUT_MS = 15_000;

const MAX_ATTEMPTS = 5;

/** A serialization failure, a deadlock, or too many clients. Nothing was changed, and it may work in a moment. */
const WORTH_REPEATING = ["40001", "40P01", "53300"];

function toOutcome({ command, rowCount, fields, rows }: pg.QueryArrayResult): Outcome {
  for (const [place, read] of fields.map(cellReader).entries()) {
    for (const row of rows) if (row[place] !== null) row[place] = read(row[place]);
  }
  return { rows, rowsWritten: ["INSERT", "UPDATE", "DELETE"].includes(command) ? (rowCount ?? 0) : 0 };
}

const ignore = () => {};

/** The connections of one request or object. Each transaction is one message, and leaves nothing in its session. */
export class Connections {
  readonly #server: pg.ClientConfig;
  readonly #redact: Redact;
  #pool: pg.Pool | undefined;
  #underWay = 0;

  constructor(server: pg.ClientConfig, redact: Redact) {
    this.#server = server;
    this.#redact = redact;
  }

  /** Gives an outcome for each statement. */
  async run(transaction: Transaction): Promise<Outcome[]> {
    for (let attempt = 1; ; attempt++) {
      const mayBeStale = (this.#pool?.idleCount ?? 0) > 0;
      try {
        return await this.#send(transaction);
      } catch (error) {
        const code = codeOf(error) ?? "08006";
        // A connection that was lost while idle, as by a restart, shows that only when it is used.
        const wasLost = mayBeStale && transaction.isRepeatable && /^(08|57P|25006)/.test(code);
        if (attempt === MAX_ATTEMPTS || !(wasLost || WORTH_REPEATING.includes(code))) throw error;
        await delay(Math.random() * 25 * 2 ** attempt);
      }
    }
  }

  /** Closes the connections, unless one is in use. The next transaction opens another. */
  release(): void {
    if (this.#underWay > 0) return;
    this.#pool?.end().catch(ignore);
    this.#pool = undefined;
  }

  #openPool(): pg.Pool {
    const pool = new pg.Pool({
      ...this.#server,
      fallback_application_name: "tidemark",
      max: MAX_CONNECTIONS,
      idleTimeoutMillis: IDLE_MS,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      types: { getTypeParser: () => String },
    });
    // A failure also reaches whatever transaction it ends. Without a listener it would be thrown a second time.
    return pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  async #send({ mode, statements, timeoutMs }: Transaction): Promise<Outcome[]> {
    let client: pg.PoolClient | undefined;
    this.#underWay += 1;
    try {
      this.#pool ??= this.#openPool();
      const connected = await this.#pool.connect();
      client = connected;
      const text = [`BEGIN ${mode}`, ...statements(), "COMMIT"].join(";\n");
      const results = await withTimeout(() => connected.query({ text, rowMode: "array" }), timeoutMs);
      client.release();
      return (results as unknown as pg.QueryArrayResult[]).slice(1, -1).map(toOutcome);
    } catch (thrown) {
      const error = toStoreError(thrown, this.#redact);
      const failed = client;
      if (failed && storeFailure(error) !== "transient") {
        await withTimeout(() => failed.query("ROLLBACK"), CONNECT_TIMEOUT_MS).then(
          () => failed.release(),
          () => failed.release(true),
        );
      } else {
        failed?.release(true);
      }
      throw error;
    } finally {
      this.#underWay -= 1;
    }
  }
}
