// What an answer says of rows that `retain` has taken out of the store.
import { isoTime } from "../core/time.ts";
import type { PrunedTable } from "../runtime/source.ts";

export const ARCHIVED_HEADER = "Tidemark-Archived";

/** The tables that a request has read, and whose pruned rows its answer may lack. */
export class PrunedReads {
  #tables: PrunedTable[] = [];

  /** For the answer's body, or undefined if it lacks nothing. */
  get notice() {
    if (this.#tables.length === 0) return undefined;
    return [...Map.groupBy(this.#tables, ({ name }) => name)].map(([table, parts]) => {
      const through = isoTime(Math.max(...parts.map((part) => part.through)));
      return { table, through, manifest: "/archive/manifest.json" };
    });
  }

  add(tables: readonly PrunedTable[]): void {
    this.#tables.push(...tables);
  }

  /** The answer is whole, as when it has found the one row that it was to find. */
  clear(): void {
    this.#tables = [];
  }

  /** The answer has no row whose field is below `least`, so it lacks nothing of a table whose pruned rows all are. */
  noneBelow(field: string, least: unknown): void {
    if (!/^\s*-?\d+$/.test(String(least))) return;
    const isRuledOut = ({ greatest }: PrunedTable) =>
      Object.hasOwn(greatest, field) && BigInt(greatest[field] as string) < BigInt(String(least));
    this.#tables = this.#tables.filter((table) => !isRuledOut(table));
  }
}
