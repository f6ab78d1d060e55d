// Logs that do not decode stay in the log. Their count is a projected table, so that reorgs and rebuilds keep it right.
import { integer, text } from "drizzle-orm/sqlite-core";
import { memoize } from "es-toolkit";
import type { RowCache } from "../../../store/row-cache.ts";
import { engineTable, markPart, RESERVED_PREFIX, type Table } from "../../../store/table.ts";
import type { Undecoded } from "./handlers/deliveries.ts";

const build = (source: string) =>
  engineTable(`undecoded_${source}`, {
    /** Such as `Token:Transfer`. */
    event: text().primaryKey(),
    count: integer().notNull(),
    /** Where the latest is, and what is wrong with it. */
    latest: text().notNull(),
  });

export const undecodedTable: (source: string) => ReturnType<typeof build> = memoize((source: string) => {
  const part = { view: `${RESERVED_PREFIX}undecoded`, underId: (id: string): Table => undecodedTable(id) };
  return markPart(build(source), part) as ReturnType<typeof build>;
});

export async function countUndecoded(source: string, rows: RowCache, logs: readonly Undecoded[]): Promise<void> {
  if (logs.length === 0) return;
  const counts = rows.table(undecodedTable(source));
  counts.wantAll();
  await rows.load();
  for (const [event, some] of Map.groupBy(logs, ({ subscription }) => subscription.name)) {
    const { log, reason } = some.at(-1) as Undecoded;
    const latest = `block ${log.block}, log ${log.logIndex}, from ${log.address}: ${reason}`;
    counts.put({ event, count: (counts.get({ event })?.count ?? 0) + some.length, latest });
  }
}
