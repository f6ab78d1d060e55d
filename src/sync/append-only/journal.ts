// A handler's rows do not say which block they come from, so each commit lists the keys that it has inserted, until
// those rows are archived. The list is a projected table, so that reorgs and rebuilds keep it right.

import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import { chunk } from "es-toolkit";
import type { RowCache } from "../../store/row-cache.ts";
import { engineTable, tablePerSource } from "../../store/table.ts";

/** A row's position and time, and then the values of its key, with a bigint as text. */
export type Insertion = [position: number, time: number, ...key: unknown[]];

/** The position of the entry that says that a table has been updated. It comes before all others. */
export const UPDATED = -1;

const INSERTIONS_PER_ENTRY = 500;

export const journalOf = tablePerSource("insertions", (name) =>
  engineTable(
    name,
    {
      table: text("table_name").notNull(),
      /** Of its last insertion. */
      position: integer().notNull(),
      part: integer().notNull(),
      count: integer().notNull(),
      /** A JSON array. */
      insertions: text().notNull(),
    },
    ({ table, position, part }) => [primaryKey({ columns: [table, position, part] })],
  ),
);

export type Journal = ReturnType<typeof journalOf>;

/** What one batch of events does to the tables. */
export class BatchJournal {
  /** Null for a table in which a row has been updated or deleted. */
  readonly #tables = new Map<string, Insertion[] | null>();
  readonly #knownUpdated: readonly string[];

  constructor(knownUpdated: readonly string[]) {
    this.#knownUpdated = knownUpdated;
    for (const table of knownUpdated) this.#tables.set(table, null);
  }

  inserted(table: string, insertion: Insertion): void {
    if (!this.#tables.has(table)) this.#tables.set(table, []);
    this.#tables.get(table)?.push(insertion);
  }

  updated(table: string): void {
    this.#tables.set(table, null);
  }

  /** Adds the entries to the commit. Insertions past the position have been taken back. */
  write(rows: RowCache, journal: Journal, through: number): void {
    for (const [table, all] of this.#tables) {
      if (this.#knownUpdated.includes(table)) continue;
      const entries = rows.table(journal);
      if (all === null) entries.put({ table, position: UPDATED, part: 0, count: 0, insertions: "[]" });
      const kept = (all ?? []).filter(([position]) => position <= through);
      for (const [part, some] of chunk(kept, INSERTIONS_PER_ENTRY).entries()) {
        const [position] = some.at(-1) as Insertion;
        entries.put({ table, position, part, count: some.length, insertions: JSON.stringify(some) });
      }
    }
  }
}
