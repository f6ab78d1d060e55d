import { sql } from "drizzle-orm";
import type { Meter } from "../core/meter.ts";
import type { Reader } from "./database.ts";
import { FencedError, fenceLost } from "./errors.ts";
import { progress } from "./schema.ts";
import type { Fence } from "./store.ts";
import { stagedName, type Table } from "./table.ts";

/**
 * Reads as a step must: each fails unless its snapshot holds the step's own revision. The commit's fence is not enough
 * for the rows that a commit is computed from, since a restore can bring that revision back after another instance
 * has changed them.
 *
 * @param committed Resolves once the step has no commit under way.
 */
export function fenced(
  { dialect, read }: Reader,
  current: () => Fence | undefined,
  committed?: () => Promise<unknown>,
): Reader {
  return {
    dialect,
    async read(queries) {
      await committed?.();
      const fence = current();
      if (!fence) throw new FencedError("The step has ended.");
      const check = sql`SELECT revision FROM ${progress} WHERE number = ${fence.number}`;
      const [seen, ...results] = await read([dialect.sqlToQuery(check), ...queries]);
      const revision = seen?.[0]?.[0];
      if (revision === fence.revision) return results;
      // The step's own commit may have landed while the read was under way.
      await committed?.();
      if (revision && revision === current()?.revision) return results;
      throw fenceLost(fence);
    },
  };
}

/** Adds each round trip to the step's meter. */
export function metered({ dialect, read }: Reader, meter: Meter): Reader {
  return {
    dialect,
    read(queries) {
      meter.queries += 1;
      return read(queries);
    },
  };
}

/** Reads the staged copies of these tables wherever a query names the tables themselves. */
export function staging({ dialect, read }: Reader, tables: readonly Table[]): Reader {
  const copies = tables.map(
    (table) => sql`${table} AS NOT MATERIALIZED (SELECT * FROM ${sql.identifier(stagedName(table))})`,
  );
  const prefix = copies.length > 0 ? dialect.sqlToQuery(sql`WITH ${sql.join(copies, sql`, `)}`).sql : "";
  return {
    dialect,
    read: (queries) => read(queries.map((query) => ({ ...query, sql: `${prefix} SELECT * FROM (${query.sql}) AS q` }))),
  };
}
