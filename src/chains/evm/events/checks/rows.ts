// Compares rows with what a check reads from the chain.
import { getTableColumns, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { isEqual, isPlainObject, mapValues, pick } from "es-toolkit";
import { BaseError, type Hex } from "viem";
import { messageOf } from "../../../../core/errors.ts";
import type { Database } from "../../../../store/database.ts";
import type { RowCache } from "../../../../store/row-cache.ts";
import type { Row, Table } from "../../../../store/table.ts";
import { rowChecks } from "../../../../store/user-tables/rows.ts";
import { storedTable, tableDefinition } from "../../../../store/user-tables/table.ts";
import { MULTICALL3 } from "../../calls/multicall.ts";
import { fetchHeader } from "../../chain.ts";
import type { RpcClient } from "../../rpc/client.ts";
import type { EventsConfig } from "../config.ts";
import { BlockCaller, type CallSite } from "../handlers/block-caller.ts";
import { type AnswerCalls, type CallOutcome, type CallRequest, contractClient } from "../handlers/client.ts";
import type { EventsStep } from "../state.ts";
import { byName, type Check } from "./reconcile.ts";
import { describeValue, type StoredKey } from "./report.ts";

/** What `read` made of one row. */
export type Reading =
  /** No values if it passed over the row. */
  | { kind: "read"; values: Row | undefined }
  /** `reverted` if it threw the chain's own answer. */
  | { kind: "threw"; error: unknown; reverted: boolean }
  /** A request failed, even if `read` caught that. */
  | { kind: "failed"; error: unknown };

/** Where to call contracts for the state at the end of a block. */
export async function callSite(step: EventsStep, rpc: RpcClient, block: number): Promise<CallSite> {
  const { cursor, hash } = step.state;
  const [last, numbered] = await Promise.all([step.log.lastAt(step.db, block), fetchHeader(rpc, { block })]);
  // Not every node gives a header by its hash, so that is left for when a reorg has replaced the tables' block.
  const isReplaced = block === cursor && hash !== null && hash !== numbered.hash;
  const header = isReplaced ? await fetchHeader(rpc, { block, hash: hash as Hex }) : numbered;
  return { block, blockHash: header.hash as Hex, timestamp: header.time, address: last?.address ?? MULTICALL3 };
}

/** Puts the calls that are made at one moment into one multicall. */
function gathering(caller: BlockCaller, site: CallSite): AnswerCalls {
  let waiting: { requests: CallRequest[]; outcomes: Promise<Promise<CallOutcome>[]> } | undefined;
  return async (requests) => {
    const all = waiting?.requests ?? [];
    waiting ??= {
      requests: all,
      outcomes: Promise.resolve().then(() => {
        waiting = undefined;
        return caller.call(site, all, true);
      }),
    };
    const end = all.push(...requests);
    return Promise.all((await waiting.outcomes).slice(end - requests.length, end));
  };
}

/** One check, on one source's rows. */
export class RowCheck {
  readonly name: string;
  readonly table: Table;
  readonly #check: Check;
  readonly #chainId: number;

  constructor(name: string, check: Check, { id, chainId }: EventsConfig) {
    this.name = name;
    this.table = storedTable(check.table, id);
    this.#check = check;
    this.#chainId = chainId;
  }

  keyOf(row: Row): StoredKey {
    const key = pick(row, tableDefinition(this.table).key);
    return mapValues(key, (value) => (typeof value === "bigint" ? String(value) : value)) as StoredKey;
  }

  /** The rows that follow a key, in the key's order. */
  async rowsAfter(db: Database, after: StoredKey | null, limit: number): Promise<Row[]> {
    const { key } = tableDefinition(this.table);
    const columns = key.map((field) => getTableColumns(this.table)[field] as SQLiteColumn);
    const last = after && this.#parseKey(after);
    const values = last && columns.map((column, index) => sql.param(last[key[index] as string], column));
    const follows = values ? sql`(${sql.join(columns, sql`, `)}) > (${sql.join(values, sql`, `)})` : undefined;
    return db
      .select()
      .from(this.table)
      .where(follows)
      .orderBy(...columns)
      .limit(limit);
  }

  async find(rows: RowCache, stored: StoredKey): Promise<Row | undefined> {
    const key = this.#parseKey(stored);
    if (!key) return undefined;
    const cached = rows.table(this.table);
    cached.want(key);
    await rows.load();
    return cached.get(key);
  }

  /** Several rows share multicalls. One alone is read with the very calls that `read` makes. */
  read(rows: readonly Row[], rpc: RpcClient, site: CallSite): Promise<Reading[]> {
    const caller = new BlockCaller(rpc);
    const direct: AnswerCalls = (requests, together) => Promise.all(caller.call(site, requests, together));
    const answer = rows.length > 1 ? gathering(caller, site) : direct;
    return Promise.all(rows.map((row) => this.#readOne(row, answer, site.block)));
  }

  /** Says how the row differs from the values. Empty if it does not. */
  compare(row: Row, values: Row): string {
    return Object.entries(values)
      .filter(([field, value]) => !isEqual(row[field], value))
      .map(([field, value]) => `${field} is ${describeValue(row[field])} and the chain has ${describeValue(value)}`)
      .slice(0, 3)
      .join("; ");
  }

  async #readOne(row: Row, answer: AnswerCalls, block: number): Promise<Reading> {
    const failures: unknown[] = [];
    const client = contractClient((...call) =>
      answer(...call).catch((error: unknown) => {
        failures.push(error);
        throw error;
      }),
    );
    const context = { client, block: { number: BigInt(block) }, chain: { id: this.#chainId } };
    let reading: Reading;
    try {
      const given = await this.#check.read(structuredClone(row) as never, context);
      if (given !== undefined && !isPlainObject(given)) {
        throw new Error("expected the columns to compare, such as { balance }, or undefined");
      }
      const values = given && rowChecks(this.table).fields(given);
      reading = { kind: "read", values: values && Object.keys(values).length > 0 ? values : undefined };
    } catch (error) {
      reading = { kind: "threw", error, reverted: (error as Error)?.name === "ContractFunctionExecutionError" };
    }
    return failures.length > 0 ? { kind: "failed", error: failures[0] } : reading;
  }

  /** Null for one that was stored when the table had another key. */
  #parseKey(stored: StoredKey): Row | null {
    const { columns } = tableDefinition(this.table);
    try {
      const key = mapValues(stored, (value, field) => (columns[field]?.type === "bigint" ? BigInt(value) : value));
      return rowChecks(this.table).key(key);
    } catch {
      return null;
    }
  }
}

export const rowChecksFor = (config: EventsConfig): RowCheck[] =>
  [...byName(config.checks)].map(([name, check]) => new RowCheck(name, check, config));

export const shortMessage = (error: unknown): string =>
  error instanceof BaseError ? error.shortMessage : messageOf(error);
