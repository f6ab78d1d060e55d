// The part of a list's page that lies in the archive. Files have no index but their keys, so filters are a scan.
import { getTableColumns } from "drizzle-orm";
import { findKey } from "es-toolkit";
import { between, intersect } from "../../core/ranges.ts";
import type { PageRequest, Value } from "../../store/page.ts";
import type { Found } from "../../store/page-merge.ts";
import type { Row } from "../../store/table.ts";
import type { EventLog } from "./event-log.ts";

/** A request stops at whichever comes first, and its page then ends with a cursor to go on from. */
const MAX_SCANNED_ROWS = 20_000;
const MAX_SCANNED_GROUPS = 8;

export function matchesFilters(row: Row, { table, filters }: PageRequest): boolean {
  for (const [column, values] of filters) {
    const value = row[findKey(getTableColumns(table), (one) => one === column) as string];
    if (values === null ? value !== null : !values.includes(value as Value)) return false;
  }
  return true;
}

/** @param stored What the store has for the page. The search goes no further than that does. */
export async function searchArchive(
  log: EventLog<Row>,
  request: PageRequest,
  stored: Found<Row>,
  matches = matchesFilters,
): Promise<Found<Row>> {
  const { range: [min, max] = [0, Number.MAX_SAFE_INTEGER], after, limit } = request;
  const descending = request.order === "desc";
  const end = stored.rows[limit] ?? stored.lastScanned;
  const bounds = [after && Number(after[0]), end && log.key(end)];
  const [below = -1, above = Number.MAX_SAFE_INTEGER] = descending ? bounds.reverse() : bounds;
  const ranges = intersect(log.pruned, between(Math.max(min, below + 1), Math.min(max + 1, above)));

  const rows: Row[] = [];
  let [scanned, groups] = [0, 0];
  for (const keys of descending ? ranges.toReversed() : ranges) {
    for await (const group of (await log.archive.covering(keys)).read(keys, { descending })) {
      let row: Row | undefined;
      for (const cells of group) {
        row = log.archive.toEvent(cells);
        if (matches(row, request) && rows.push(row) > limit) return { rows };
      }
      scanned += group.length;
      groups += 1;
      if (scanned >= MAX_SCANNED_ROWS || groups >= MAX_SCANNED_GROUPS) return { rows, lastScanned: row };
    }
  }
  return { rows };
}
