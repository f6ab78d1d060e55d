// Logs that do not decode stay in the log. Their count is a projected table, so that reorgs and rebuilds keep it right.

import { integer, text } from "drizzle-orm/sqlite-core";
import type { RowCache } from "../../../store/row-cache.ts";
import { engineTable, tablePerSource } from "../../../store/table.ts";
import type { Undecoded } from "./handlers/deliveries.ts";

export const undecodedTable = tablePerSource("undecoded", (name) =>
  engineTable(name, {
    /** Such as `Token:Transfer`. */
    event: text().primaryKey(),
    count: integer().notNull(),
    /** Where the latest is, and what is wrong with it. */
    latest: text().notNull(),
  }),
);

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
