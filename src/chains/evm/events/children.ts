// The contracts that factories have announced: stored with the logs that announce them, and kept in memory to read by.
import { and, eq, gt, sql } from "drizzle-orm";
import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import { differenceBy } from "es-toolkit";
import type { Address } from "viem";
import { type Database, inTuples } from "../../../store/database.ts";
import { engineTable, shared } from "../../../store/table.ts";
import { remove, upsert, type Write } from "../../../store/write.ts";
import type { Filter } from "./filters.ts";
import type { RawLog } from "./model.ts";

export const childTable = shared(
  engineTable(
    "evm_children",
    {
      /** The source's number. */
      source: integer().notNull(),
      block: integer().notNull(),
      /** The id of the filter that found it. */
      filter: text().notNull(),
      address: text().notNull().$type<Address>(),
    },
    ({ source, block, filter, address }) => [primaryKey({ columns: [source, block, filter, address] })],
  ),
  { column: "source", holds: "number" },
);

export type Child = Omit<typeof childTable.$inferSelect, "source">;

const ROWS_PER_READ = 20_000;

/** The children that the logs announce. `matched` gives the ids of a log's filters. */
export function announcements(
  filters: readonly Filter[],
  logs: readonly RawLog[],
  matched = (log: RawLog) => log.filters,
): Child[] {
  return filters.flatMap(({ id, announced }) =>
    announced
      ? logs
          .filter((log) => matched(log).includes(id))
          .flatMap((log) => announced(log).map((address) => ({ block: log.block, filter: id, address })))
      : [],
  );
}

/** Those of the children that are not among the others. */
export function withoutChildren(children: readonly Child[], others: readonly Child[]): Child[] {
  return differenceBy(children, others, ({ block, filter, address }) => `${block} ${filter} ${address}`);
}

export function storeChildren(source: number, children: readonly Child[]): Write[] {
  const rows = children.map((child) => ({ source, ...child }));
  return rows.length > 0 ? [upsert(childTable, rows)] : [];
}

export function removeChildren(source: number, children: readonly Child[]): Write {
  const columns = [childTable.source, childTable.block, childTable.filter, childTable.address];
  const keys = children.map(({ block, filter, address }) => [source, block, filter, address]);
  return remove(childTable, inTuples(columns, keys));
}

export function removeChildrenAfter(source: number, block: number): Write {
  return remove(childTable, and(eq(childTable.source, source), gt(childTable.block, block)));
}

/** The stored children, and those in blocks that have been read and are still to be committed. */
export class KnownChildren {
  /** By filter, the block in which each child was first announced. */
  readonly #byFilter = new Map<string, Map<Address, number>>();
  #newestBlock = -1;

  static async load(db: Database, source: number): Promise<KnownChildren> {
    const known = new KnownChildren();
    const { block, filter, address } = childTable;
    let last: Child | undefined = { block: -1, filter: "", address: "0x" };
    while (last) {
      const follows = sql`(${block}, ${filter}, ${address}) > (${last.block}, ${last.filter}, ${last.address})`;
      const rows: Child[] = await db
        .select({ block, filter, address })
        .from(childTable)
        .where(and(eq(childTable.source, source), follows))
        .orderBy(block, filter, address)
        .limit(ROWS_PER_READ);
      known.add(rows);
      last = rows[ROWS_PER_READ - 1];
    }
    return known;
  }

  /** Gives those that are news. */
  add(children: readonly Child[]): Child[] {
    return children.filter(({ block, filter, address }) => {
      if (this.since(filter, address) <= block) return false;
      this.#byFilter.set(filter, (this.#byFilter.get(filter) ?? new Map()).set(address, block));
      this.#newestBlock = Math.max(this.#newestBlock, block);
      return true;
    });
  }

  /** The block from which the address is a child. Infinite if it is none. */
  since(filter: string, address: Address): number {
    return this.#byFilter.get(filter)?.get(address) ?? Number.POSITIVE_INFINITY;
  }

  /** Those that were announced up to the block, or null if they are more than `max`. */
  list(filter: string, through: number, max: number): Address[] | null {
    const found: Address[] = [];
    for (const [address, block] of this.#byFilter.get(filter) ?? []) {
      if (block <= through && found.push(address) > max) return null;
    }
    return found;
  }

  /** For blocks that were read but not committed, and may have been replaced since. */
  forgetAfter(through: number): void {
    if (this.#newestBlock <= through) return;
    this.#newestBlock = through;
    for (const children of this.#byFilter.values()) {
      for (const [address, block] of children) if (block > through) children.delete(address);
    }
  }
}
