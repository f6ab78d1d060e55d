import { sumBy } from "es-toolkit";
import { fenceLost, StoreError } from "../errors.ts";
import type { Fence, Inspection, Store, StoreOptions } from "../store.ts";
import type { RowWrite, Write } from "../write.ts";
import { storedTables } from "./catalog.ts";
import type { Connections, Outcome } from "./connections.ts";
import { dialect, render } from "./dialect.ts";
import { codeOf } from "./errors.ts";
import { findLongKeys, type LongKeys, NO_LONG_KEYS } from "./long-keys.ts";
import { DEPLOYED, inspect, migrate, placeCheck, type Schema } from "./migrate.ts";
import { compileRowWrite, FENCE_LOST, fenceCheck } from "./statements.ts";
import { compileChange, findAffected, isTableWrite, METHODS } from "./table-writes.ts";
import { Transactions } from "./transactions.ts";

/** An entry is too long for its index, or an upsert names its key otherwise than the index has it. */
const LONG_KEY = /^(54000|42P10)/;

/** A view is in the way, belongs to another role, or no longer fits the columns. */
const VIEW_IN_THE_WAY = /^(2BP01|42501|42P16|42804|42703|42883)/;

async function commit(
  db: Transactions,
  schema: Schema,
  writes: readonly Write[],
  fence: Fence | undefined,
  longKeys: LongKeys,
): Promise<Outcome[]> {
  const opening = [...placeCheck(schema), ...(fence ? [fenceCheck(fence)] : []), ...longKeys.statements];
  if (!writes.some(isTableWrite) && longKeys.statements.length === 0) {
    const statements = (writes as RowWrite[]).flatMap((write) => compileRowWrite(write, longKeys));
    return db.write([...opening, ...statements], fence !== undefined);
  }

  const found = await findAffected(db, writes.filter(isTableWrite));
  let failure: unknown;
  for (const method of METHODS) {
    try {
      return await db.change([...opening, ...compileChange(writes, found, method, longKeys)]);
    } catch (error) {
      if (!VIEW_IN_THE_WAY.test(`${codeOf(error)}`)) throw error;
      failure = error;
    }
  }
  if (found.views.length === 0) throw failure;
  throw new StoreError(
    "other",
    `Nothing was changed, since one of the views ${found.views.map(({ name }) => name).join(", ")} could not be kept. ` +
      `Drop it, or let Tidemark's role own it. ${(failure as Error).message}`,
  );
}

export function postgresStore(connections: Connections, schema: Schema, options: StoreOptions = {}): Store {
  const db = new Transactions(connections, schema.name);
  let knownKeys = NO_LONG_KEYS;

  async function commitAnyKeys(writes: readonly Write[], fence?: Fence): Promise<Outcome[]> {
    try {
      return await commit(db, schema, writes, fence, knownKeys);
    } catch (error) {
      if (!LONG_KEY.test(`${codeOf(error)}`)) throw error;
      const longKeys = await findLongKeys(db, writes);
      knownKeys = { ...NO_LONG_KEYS, hashed: longKeys.hashed };
      return commit(db, schema, writes, fence, longKeys);
    }
  }

  async function countedInspection(): Promise<Inspection> {
    const inspection = await inspect(db, schema);
    options.onUsage?.({ rowsRead: 1, rowsWritten: 0 });
    return inspection;
  }

  return {
    dialect,
    inspect: countedInspection,
    migrate: () => migrate(db, schema),
    storedTables: (names) => storedTables(db, names),
    release: () => connections.release(),

    async read(queries, onInspection) {
      // As a subquery it is one statement, whatever it holds.
      const [results] = await Promise.all([
        db.read(queries.map((query) => `SELECT * FROM (${render(query)}\n) AS q`)),
        onInspection && countedInspection().then(onInspection),
      ]);
      options.onUsage?.({ rowsRead: sumBy(results, ({ length }) => length), rowsWritten: 0 });
      return results;
    },

    async write(writes, fence) {
      try {
        const outcomes = await commitAnyKeys(writes, fence);
        const usage = { rowsRead: 0, rowsWritten: sumBy(outcomes, ({ rowsWritten }) => rowsWritten) };
        options.onUsage?.(usage);
        return usage;
      } catch (error) {
        // An inspection throws the error that explains it.
        if (String(error).includes(DEPLOYED)) await inspect(db, schema);
        if (!fence || !String(error).includes(FENCE_LOST)) throw error;
        throw fenceLost(fence);
      }
    },
  };
}
