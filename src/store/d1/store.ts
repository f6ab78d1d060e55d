import { sumBy } from "es-toolkit";
import { fenceLost, StoreError } from "../errors.ts";
import type { Cells, Query, Store, StoreOptions, Usage } from "../store.ts";
import { dialect } from "./dialect.ts";
import { toStoreError } from "./errors.ts";
import { fingerprintQuery, inspect, inspectionOf, migrate, storedTables } from "./migrate.ts";
import { compile, FENCE_VIOLATION, fenceCheck } from "./statements.ts";

/** A batch gives its rows as objects, in which a column that is named by a number would jump to the front. */
function toCells({ results }: D1Result<object>): Cells {
  const [first, second] = Object.keys(results[0] ?? {});
  if (second && /^\d+$/.test(`${first}`)) throw new StoreError("other", `Name the column ${first} with AS.`);
  return results.map(Object.values);
}

const totalUsage = (results: D1Result[]): Usage => ({
  rowsRead: sumBy(results, ({ meta }) => meta.rows_read),
  rowsWritten: sumBy(results, ({ meta }) => meta.rows_written),
});

export function d1Store(binding: D1Database | undefined, { onUsage }: StoreOptions = {}): Store {
  if (!binding) throw new StoreError("other", "No D1 database is bound as DB.");
  const prepare = ({ sql, params }: Query) => binding.prepare(sql).bind(...params);

  /** A batch is D1's only transaction. */
  const batch = async <Row>(queries: readonly Query[]): Promise<D1Result<Row>[]> => {
    if (queries.length === 0) return [];
    try {
      const results = await binding.batch<Row>(queries.map(prepare));
      onUsage?.(totalUsage(results));
      return results;
    } catch (error) {
      throw toStoreError(error);
    }
  };

  return {
    dialect,
    inspect: () => inspect(batch),
    migrate: () => migrate(batch),
    storedTables: (names) => storedTables(batch, names),

    async read(queries, onInspection) {
      // A subquery cannot write, and SQLite gives different names to those of its columns that share one.
      const selects = queries.map(({ sql, params }) => ({ sql: `SELECT * FROM (${sql})`, params }));
      if (onInspection) {
        const [inspected, ...results] = await batch<object>([fingerprintQuery(), ...selects]);
        const inspection = inspectionOf(inspected);
        if (inspection) onInspection(inspection);
        return results.map(toCells);
      }
      if (selects.length !== 1 || onUsage) return (await batch<object>(selects)).map(toCells);
      try {
        // This makes no object of each row, but neither does it tell how many were read.
        return [await prepare(selects[0] as Query).raw()];
      } catch (error) {
        throw toStoreError(error);
      }
    },

    async write(writes, fence) {
      try {
        return totalUsage(await batch([...(fence ? [fenceCheck(fence)] : []), ...writes.flatMap(compile)]));
      } catch (error) {
        if (!fence || !String(error).includes(FENCE_VIOLATION)) throw error;
        throw fenceLost(fence);
      }
    },
  };
}
